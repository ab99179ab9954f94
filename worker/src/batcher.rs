//! Sends a lane's calls through a provider's batch API, and watches the batches until they end.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use evalmill_shared::batch::{Batch, BatchRow};
use evalmill_shared::call::{Completion, Prompt};
use evalmill_shared::ids::{CallKey, LeaseId, MemberId};
use evalmill_shared::job::{CallJob, Halt, Parking, decode, encode};
use evalmill_shared::ledger::{Bill, Lease};
use evalmill_shared::locks::lock;
use evalmill_shared::member::{MemberKind, WorkerCard};
use evalmill_shared::money::Service;
use evalmill_shared::service::persist;
use evalmill_shared::store::{BATCH_HOLDER, Shelf};
use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use crate::executor::Executor;
use crate::health::Next;
use crate::provider::CallError;
use crate::provider::batch::BatchState;
use crate::teller::{Teller, Word, bill_of_error};

/// A wave is taken to be complete when no call has joined it for this long.
const QUIET: Duration = Duration::from_millis(1_000);
/// Well under both providers' limits, and small enough for one write to the store.
const MOST_ROWS: usize = 10_000;
const MOST_BYTES: usize = 24 << 20;

pub struct Batcher {
    pub executor: Arc<Executor>,
    gathered: Mutex<Gathered>,
}

#[derive(Default)]
struct Gathered {
    rows: Vec<BatchRow>,
    bytes: usize,
    last_joined: Option<Instant>,
}

/// Errors are never cached, and the instance that asked is parked, so it finds this when it asks again.
#[derive(Default, Serialize, Deserialize)]
struct RowFailure {
    retries: u32,
    given_up: Option<String>,
}

/// When to look at a batch next, and how often submitting it has failed.
struct Watch {
    next: Instant,
    retries: u32,
}

impl Batcher {
    pub fn new(executor: Arc<Executor>) -> Self {
        Self { executor, gathered: Mutex::default() }
    }

    fn teller(&self) -> &Teller {
        &self.executor.teller
    }

    /// Reserves the call's worst case and puts it in the next batch. Its instance parks.
    pub async fn enlist(&self, job: &CallJob, mut prompt: Prompt) -> Word {
        let Executor { teller, model, health, .. } = &*self.executor;
        if let Some(reason) = self.failure(job.key).await.given_up {
            return Err(Halt::Failed(reason));
        }
        if let Some(block) = health.block() {
            return Err(Halt::Parked(Parking::Blocked(block)));
        }
        if health.refuses_sampling() {
            (prompt.temperature, prompt.top_p) = (None, None);
        }
        let lease = teller.lease(job, Some(model), prompt.worst_case(model));
        let epoch = match teller.claim(&lease, false).await {
            Ok(epoch) => epoch,
            Err(word) => return word,
        };
        if teller.closing.is_cancelled() {
            teller.release(&lease, epoch).await;
            return Err(Halt::Parked(Parking::Closed));
        }
        let mut gathered = lock(&self.gathered);
        gathered.bytes += prompt.bytes();
        gathered.last_joined = Some(Instant::now());
        gathered.rows.push(BatchRow { lease, epoch, prompt, asked_by: job.instance });
        Err(Halt::Parked(Parking::Batch(teller.lane)))
    }

    pub async fn run(self: Arc<Self>) {
        let (teller, mut watches) = (self.teller(), HashMap::new());
        while !teller.closing.is_cancelled() {
            while let Some(rows) = self.take_wave() {
                self.submit_new(rows, &mut watches).await;
            }
            let pending = self.watch_all(&mut watches).await;
            if self.executor.model.service == Service::Live && pending == 0 {
                return;
            }
            teller.closing.run_until_cancelled(sleep(QUIET / 4)).await;
        }
        let unsent = std::mem::take(&mut lock(&self.gathered).rows);
        self.release(&unsent).await;
    }

    fn take_wave(&self) -> Option<Vec<BatchRow>> {
        let mut gathered = lock(&self.gathered);
        let full = gathered.rows.len() >= MOST_ROWS || gathered.bytes >= MOST_BYTES;
        if gathered.rows.is_empty() || !(full || gathered.last_joined?.elapsed() >= QUIET) {
            return None;
        }
        let mut bytes = 0;
        let fits = |row: &&BatchRow| {
            let room = bytes < MOST_BYTES;
            bytes += if room { row.prompt.bytes() } else { 0 };
            room
        };
        let count = gathered.rows.iter().take(MOST_ROWS).take_while(fits).count();
        gathered.bytes -= bytes;
        Some(gathered.rows.drain(..count).collect())
    }

    /// The intent is stored first, then the leases are made to outlive this worker, and only then is anything sent.
    async fn submit_new(&self, own: Vec<BatchRow>, watches: &mut HashMap<String, Watch>) {
        let teller = self.teller();
        let leases: Vec<_> = own.iter().map(|row| row.lease.clone()).collect();
        let handed = |row: &BatchRow| BatchRow {
            lease: Lease { holder: BATCH_HOLDER, ..row.lease.clone() },
            ..row.clone()
        };
        let rows: Vec<_> = own.iter().map(handed).collect();
        let mut batch = Batch {
            tag: LeaseId::random().to_string(),
            model: self.executor.model.clone(),
            ids: Vec::new(),
            owner: teller.me,
            calls: rows.len(),
            reserved: leases.iter().map(|lease| lease.reservation).sum(),
            created_at: Timestamp::now(),
        };
        self.shelve(Shelf::BatchRows, &batch.tag, Some(&encode(&rows))).await;
        self.save(&batch).await;
        if !persist(|| teller.store.hand_to_batch(teller.posting.sweep, &leases, false)).await {
            self.release(&own).await;
            return self.remove(&batch).await;
        }
        let watch = watches.entry(batch.tag.clone()).or_insert(Watch { next: Instant::now(), retries: 0 });
        self.submit(&mut batch, &rows, watch).await;
    }

    async fn submit(&self, batch: &mut Batch, rows: &[BatchRow], watch: &mut Watch) {
        let requests: Vec<_> = rows.iter().map(|row| (row.custom_id(), &row.prompt)).collect();
        let error =
            match self.executor.endpoint.client.submit_batch(&batch.model, &batch.tag, &requests).await {
                Ok(id) => {
                    self.executor.health.answered();
                    batch.ids = vec![id];
                    return self.save(batch).await;
                }
                Err(error) => error,
            };
        match self.executor.health.after(&error, &mut watch.retries, false) {
            // It may have been accepted all the same, so the next look is for it.
            Next::Retry { after, .. } => watch.next = Instant::now() + after.max(QUIET),
            _ if bill_of_error(&batch.model, &error) != Bill::Nothing => {
                watch.next = Instant::now() + 10 * QUIET
            }
            next => {
                for row in rows {
                    if let Next::Fail(reason) = &next {
                        self.note_failure(
                            row.lease.key,
                            RowFailure { retries: 0, given_up: Some(reason.clone()) },
                        )
                        .await;
                    }
                }
                self.release(rows).await;
                self.remove(batch).await;
            }
        }
    }

    /// Returns how many of this model's batches are pending.
    async fn watch_all(&self, watches: &mut HashMap<String, Watch>) -> usize {
        let (teller, model) = (self.teller(), &self.executor.model);
        let shelf = persist(|| teller.store.whole_shelf(teller.posting.sweep, Shelf::Batches)).await;
        let all: Vec<Batch> = shelf.iter().filter_map(|body| decode(body).ok()).collect();
        let known: HashSet<_> =
            all.iter().filter(|batch| batch.ids.len() == 1).map(|batch| batch.ids[0].clone()).collect();
        let is_ours = |batch: &Batch| {
            batch.model.settings.fingerprint == model.settings.fingerprint && batch.model.id() == model.id()
        };
        let ours: Vec<_> = all.into_iter().filter(is_ours).collect();
        watches.retain(|tag, _| ours.iter().any(|batch| batch.tag == *tag));
        let pending = ours.len();
        for mut batch in ours {
            let watch =
                watches.entry(batch.tag.clone()).or_insert(Watch { next: Instant::now(), retries: 0 });
            if watch.next > Instant::now() {
                continue;
            }
            let age = Timestamp::now().duration_since(batch.created_at).unsigned_abs();
            watch.next = Instant::now() + (age / 10).clamp(QUIET / 2, 60 * QUIET);
            if batch.owner != teller.me {
                if self.heir_of(batch.owner).await != Some(teller.me) {
                    continue;
                }
                batch.owner = teller.me;
                self.save(&batch).await;
            }
            if let Err(error) = self.watch(&mut batch, &known, watch).await {
                // Nothing is given up: the batch is paid for, and the provider keeps it for weeks.
                if let Next::Park(block) = self.executor.health.after(&error, &mut 0, false) {
                    tracing::warn!("cannot look at a batch of {}: {}", model.id(), block.reason);
                }
            }
        }
        pending
    }

    /// The one worker that takes over from an owner that died.
    async fn heir_of(&self, owner: MemberId) -> Option<MemberId> {
        let teller = self.teller();
        let cards = persist(|| teller.store.members(MemberKind::Worker)).await;
        let serves = |card: &WorkerCard| {
            card.lanes.iter().any(|load| (load.run, load.lane) == (teller.posting.run, teller.lane))
        };
        let able: Vec<_> =
            cards.iter().filter_map(|card| decode(card).ok()).filter(serves).map(|card| card.id).collect();
        if able.contains(&owner) { None } else { able.into_iter().min() }
    }

    async fn watch(
        &self,
        batch: &mut Batch,
        known: &HashSet<String>,
        watch: &mut Watch,
    ) -> Result<(), CallError> {
        let client = &self.executor.endpoint.client;
        let Some(id) = batch.ids.first() else {
            // Allows for a provider's clock that is behind ours.
            let since = batch.created_at - SignedDuration::from_mins(5);
            batch.ids = client.find_batches(&batch.model, &batch.tag, batch.calls, since).await?;
            batch.ids.retain(|id| !known.contains(id));
            match batch.ids.is_empty() {
                true => self.submit_again(batch, watch).await,
                false => self.save(batch).await,
            }
            return Ok(());
        };
        let results = match client.poll_batch(&batch.model, id).await {
            Ok(BatchState::Pending { .. }) => return Ok(()),
            Ok(BatchState::Ended(results)) => results,
            Ok(BatchState::Failed(error)) => {
                self.rows(batch).await.iter().map(|row| (row.custom_id(), Err(error.clone()))).collect()
            }
            Err(CallError::Misconfigured { reason }) => {
                tracing::warn!(
                    "{} no longer has batch {id}, so it is booked as unconfirmed: {reason}",
                    batch.model.provider
                );
                Vec::new()
            }
            Err(error) => return Err(error),
        };
        let mut results: HashMap<_, _> = results.into_iter().collect();
        let rows = self.rows(batch).await;
        if !results.is_empty() && !rows.iter().any(|row| results.contains_key(&row.custom_id())) {
            // A candidate that turned out to be someone else's batch.
            batch.ids.remove(0);
            match batch.ids.is_empty() {
                true => self.submit_again(batch, watch).await,
                false => self.save(batch).await,
            }
            return Ok(());
        }
        let ended: Vec<_> = rows.into_iter().map(|row| (results.remove(&row.custom_id()), row)).collect();
        let landing = futures::stream::iter(ended)
            .for_each_concurrent(256, |(result, row)| self.land(batch, row, result));
        landing.await;
        self.remove(batch).await;
        Ok(())
    }

    /// The provider has no such batch.
    async fn submit_again(&self, batch: &mut Batch, watch: &mut Watch) {
        let (teller, rows) = (self.teller(), self.rows(batch).await);
        let leases: Vec<_> = rows.iter().map(|row| row.lease.clone()).collect();
        if !rows.is_empty()
            && persist(|| teller.store.hand_to_batch(teller.posting.sweep, &leases, false)).await
        {
            self.submit(batch, &rows, watch).await;
        } else {
            // Its maker died before the reservations were handed over; the parked instances will ask again.
            self.release(&rows).await;
            self.remove(batch).await;
        }
    }

    async fn land(&self, batch: &Batch, row: BatchRow, result: Option<Result<Completion, CallError>>) {
        let (teller, health) = (self.teller(), &self.executor.health);
        let BatchRow { lease, epoch, prompt, asked_by } = row;
        let missing = || CallError::Transient {
            reason: "the batch ended without this call".into(),
            retry_after: None,
            billing: crate::provider::Billing::Maybe,
        };
        match result.unwrap_or_else(|| Err(missing())) {
            Ok(reply) => {
                health.answered();
                let (bill, record) = teller.receipt(&batch.model, prompt, reply, asked_by);
                teller.settle(&lease, epoch, bill, Some(&record), None).await;
            }
            Err(error) => {
                let mut failure = self.failure(lease.key).await;
                if let Next::Fail(reason) =
                    health.after(&error, &mut failure.retries, prompt.temperature.is_some())
                {
                    failure.given_up = Some(reason);
                }
                self.note_failure(lease.key, failure).await;
                teller.settle(&lease, epoch, bill_of_error(&batch.model, &error), None, None).await;
            }
        }
    }

    async fn release(&self, rows: &[BatchRow]) {
        futures::stream::iter(rows)
            .for_each_concurrent(256, |row| self.teller().release(&row.lease, row.epoch))
            .await;
    }

    async fn rows(&self, batch: &Batch) -> Vec<BatchRow> {
        self.shelved(Shelf::BatchRows, &batch.tag).await
    }

    /// By run, so that `--retry-failed` starts afresh.
    async fn failure(&self, key: CallKey) -> RowFailure {
        self.shelved(Shelf::BatchFailures, &format!("{}{key}", self.teller().posting.run)).await
    }

    async fn note_failure(&self, key: CallKey, failure: RowFailure) {
        self.shelve(
            Shelf::BatchFailures,
            &format!("{}{key}", self.teller().posting.run),
            Some(&encode(&failure)),
        )
        .await;
    }

    async fn save(&self, batch: &Batch) {
        self.shelve(Shelf::Batches, &batch.tag, Some(&encode(batch))).await;
    }

    async fn remove(&self, batch: &Batch) {
        self.shelve(Shelf::Batches, &batch.tag, None).await;
        self.shelve(Shelf::BatchRows, &batch.tag, None).await;
    }

    async fn shelve(&self, shelf: Shelf, name: &str, body: Option<&[u8]>) {
        persist(|| self.teller().store.shelve(self.teller().posting.sweep, shelf, name, body)).await;
    }

    async fn shelved<T: serde::de::DeserializeOwned + Default>(&self, shelf: Shelf, name: &str) -> T {
        let body = persist(|| self.teller().store.shelved(self.teller().posting.sweep, shelf, name)).await;
        body.and_then(|body| decode(&body).ok()).unwrap_or_default()
    }
}
