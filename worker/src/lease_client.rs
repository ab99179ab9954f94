//! A lane's dealings with the store: taking a lease, settling it, and telling whoever waits.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use evalmill_base::call::{Completion, Prompt};
use evalmill_base::ids::{Epoch, InstanceId, LeaseId, MemberId};
use evalmill_base::job::{Announcement, Answer, CallJob, Content, Halt, LaneId, Origin, Parking, Record};
use evalmill_base::ledger::{Account, Bill, Lease};
use evalmill_base::money::{Usage, Usd};
use evalmill_base::provider::Model;
use evalmill_shared::member::RunDescriptor;
use evalmill_shared::service::retry_until_available;
use evalmill_shared::store::{Claim, Settlement, Store};
use evalmill_shared::wakeups::{Topic, Watch};
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::provider::{Billing, CallError};

/// How long a bill is held for a ledger that is missing. A live `run` makes it anew within a second.
const LEDGER_PATIENCE: Duration = Duration::from_secs(60);
/// An emptied store has lost the descriptor too, so the run seems to have ended until it has posted again.
const LEDGER_PATIENCE_WHILE_CLOSING: Duration = Duration::from_secs(5);
const LEDGER_PAUSE: Duration = Duration::from_millis(250);
/// Under a budget, at most this many of a lane's calls hold a reservation while they wait for their rate limit.
/// Otherwise a slow model would tie up the room that a fast one needs.
const MOST_RESERVED_AHEAD: usize = 4;

/// What a job's asker is told where the job makes no new record.
pub type Word = Result<Answer, Halt>;

pub struct LeaseClient {
    pub me: MemberId,
    pub descriptor: Arc<RunDescriptor>,
    pub lane: LaneId,
    pub store: Arc<dyn Store>,
    /// The sweep or this worker is stopping, so nothing new is begun.
    pub closing: CancellationToken,
    /// Only the head of this line watches and asks whether the budget has room.
    line_for_room: Mutex<()>,
    in_line: AtomicUsize,
    ahead: Semaphore,
    behind: AtomicUsize,
}

impl LeaseClient {
    pub fn new(
        me: MemberId,
        descriptor: Arc<RunDescriptor>,
        lane: LaneId,
        store: Arc<dyn Store>,
        closing: CancellationToken,
    ) -> Self {
        Self {
            me,
            descriptor,
            lane,
            store,
            closing,
            line_for_room: Mutex::new(()),
            in_line: 0.into(),
            ahead: Semaphore::new(MOST_RESERVED_AHEAD),
            behind: 0.into(),
        }
    }

    pub fn lease(&self, job: &CallJob, model: Option<&Model>, reservation: Usd) -> Lease {
        let account = Account {
            cell: job.cell,
            model: model.map(Model::id).unwrap_or_default(),
            purpose: job.purpose,
            priced: model.is_none_or(|model| model.price.is_some()),
        };
        Lease {
            id: LeaseId::next(self.me),
            key: job.key,
            sweep: self.descriptor.sweep,
            holder: self.me,
            reservation,
            account,
        }
    }

    /// For a call that may have to wait for its turn: to be held from before its claim until that turn.
    pub async fn place_ahead(&self) -> Option<SemaphorePermit<'_>> {
        if !self.descriptor.has_budget {
            return None;
        }
        let _counted = Counted::new(&self.behind);
        self.ahead.acquire().await.ok()
    }

    pub fn calls_behind(&self) -> usize {
        self.behind.load(Ordering::Relaxed)
    }

    /// Waits for another holder to finish, or for the budget to have room.
    pub async fn claim(&self, lease: &Lease, sent: bool) -> Result<Epoch, Word> {
        let parked = |parking| Err(Err(Halt::Parked(parking)));
        let (mut pause, mut place, mut watched) = (Duration::from_millis(20), None, None::<(Topic, Watch)>);
        loop {
            if self.closing.is_cancelled() {
                return parked(Parking::Closed);
            }
            let topic = match retry_until_available(|| self.store.claim(lease, sent)).await {
                Claim::Granted(epoch) => return Ok(epoch),
                Claim::Stored => return Err(Ok(Answer::InStore)),
                Claim::InBatch => return parked(Parking::Batch(self.lane)),
                Claim::NoRoom => return parked(Parking::Budget(lease.reservation)),
                Claim::Closed => return parked(Parking::Closed),
                Claim::NoRoomYet => {
                    if place.is_none() {
                        watched = None;
                        place = Some((Counted::new(&self.in_line), self.line_for_room.lock().await));
                    }
                    Topic::Budget(lease.sweep)
                }
                Claim::Held => {
                    place = None;
                    Topic::Call(lease.key)
                }
                Claim::NoLedger => {
                    place = None;
                    sleep(pause).await;
                    pause = pause.mul_f64(1.5).min(Duration::from_secs(1));
                    continue;
                }
            };
            match &mut watched {
                Some((known, watch)) if *known == topic => {
                    self.closing.run_until_cancelled(watch.changed()).await;
                }
                // A notice may have come before the watch began, so it asks once more before it waits.
                _ => watched = Some((topic, self.store.watch(topic))),
            }
        }
    }

    pub fn calls_waiting_for_room(&self) -> usize {
        self.in_line.load(Ordering::Relaxed)
    }

    /// Keeps the reply and the bill until the store has them.
    pub async fn settle(
        &self,
        lease: &Lease,
        epoch: Epoch,
        bill: Bill,
        record: Option<&Record>,
        waiter: Option<MemberId>,
    ) {
        let settlement = Settlement {
            lease,
            epoch,
            bill,
            record,
            waiter: waiter.map(|waiter| (waiter, self.descriptor.run)),
        };
        for waited in (0..).map(|tries| LEDGER_PAUSE * tries) {
            if retry_until_available(|| self.store.settle(&settlement)).await {
                return;
            }
            if waited
                >= if self.closing.is_cancelled() { LEDGER_PATIENCE_WHILE_CLOSING } else { LEDGER_PATIENCE }
            {
                break;
            }
            sleep(LEDGER_PAUSE).await;
        }
        tracing::warn!("a reply for sweep `{}` came after its books were closed", self.descriptor.name);
    }

    pub async fn release(&self, lease: &Lease, epoch: Epoch) {
        self.settle(lease, epoch, Bill::Nothing, None, None).await;
    }

    pub async fn tell(&self, job: &CallJob, outcome: Word) {
        let announcement = Announcement { run: self.descriptor.run, key: job.key, outcome };
        retry_until_available(|| self.store.announce(job.reply_to, &announcement)).await;
    }

    /// Returns the origin of a reply that this lane is about to store.
    pub fn origin(&self) -> Origin {
        Origin { sweep: Some(self.descriptor.sweep), stored_at: None }
    }

    pub fn receipt(
        &self,
        model: &Model,
        prompt: Prompt,
        reply: Completion,
        asked_by: InstanceId,
    ) -> (Bill, Record) {
        let billed = reply.usage.filter(|_| !reply.unbilled).map_or(Usd::ZERO, |usage| price(model, &usage));
        let bill = reply.usage.map_or(Bill::Unmetered, |usage| Bill::Paid { amount: billed, usage });
        (
            bill,
            Record {
                content: Content::Model { prompt, reply },
                asked_by,
                billed,
                service: model.service,
                worker: self.me,
                origin: self.origin(),
            },
        )
    }
}

pub fn bill_of_error(model: &Model, error: &CallError) -> Bill {
    match error {
        CallError::Transient { billing: Billing::Maybe, .. } => Bill::Unconfirmed,
        CallError::Transient { billing: Billing::Seen(usage), .. } => {
            Bill::Paid { amount: price(model, usage), usage: *usage }
        }
        _ => Bill::Nothing,
    }
}

fn price(model: &Model, usage: &Usage) -> Usd {
    model.price.as_ref().map_or(Usd::ZERO, |price| price.billed(usage, model.service))
}

/// Adds one to a count for as long as it lives.
pub struct Counted<'a>(&'a AtomicUsize);

impl<'a> Counted<'a> {
    pub fn new(count: &'a AtomicUsize) -> Self {
        count.fetch_add(1, Ordering::Relaxed);
        Self(count)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}
