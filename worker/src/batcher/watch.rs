//! Looks at pending batches, and books those that have ended.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use evalmill_base::batch::{Batch, BatchRow};
use evalmill_base::call::Completion;
use evalmill_base::ids::MemberId;
use evalmill_base::job::BlockKind;
use evalmill_base::locks::lock;
use evalmill_shared::member::{Wait, WorkerStatus};
use evalmill_shared::service::retry_until_available;
use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use super::{Batcher, QUIET};
use crate::health::Next;
use crate::lease_client::bill_of_error;
use crate::provider::{BatchState, Billing, CallError};

/// A refusal, or word that a batch is gone, may be a gateway's slip. It is believed after this many in a row.
const BELIEVED_AFTER: u32 = 4;

/// The tags that some lane of this worker, of any run, submits or watches. To any other lane, a batch that is
/// still uploading would look like one that never reached the provider.
#[derive(Clone, Default)]
pub struct Attended(Arc<Mutex<HashSet<String>>>);

impl Attended {
    /// `None` if another lane has the batch.
    pub(super) fn watch(&self, tag: &str) -> Option<Watch> {
        let is_free = lock(&self.0).insert(tag.into());
        is_free.then(|| Watch {
            attended: self.clone(),
            tag: tag.into(),
            next: Instant::now(),
            retries: 0,
            failed_looks: 0,
            refusals: 0,
            missed: 0,
            trouble: None,
        })
    }
}

pub type Watches = HashMap<String, Watch>;

/// The sole right, within a worker, to act on a batch.
pub struct Watch {
    attended: Attended,
    tag: String,
    pub next: Instant,
    /// Of submitting it.
    pub retries: u32,
    /// These three count the looks in a row that failed, that were refused, and that found no such batch.
    failed_looks: u32,
    refusals: u32,
    missed: u32,
    pub trouble: Option<Wait>,
}

impl Watch {
    pub fn note_trouble(&mut self, batch: &Batch, reason: String, retries: u32) {
        let until = Timestamp::now().checked_add(self.next - Instant::now()).ok();
        self.trouble = Some(Wait { reason, calls: batch.calls, retries, until });
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        lock(&self.attended.0).remove(&self.tag);
    }
}

impl Batcher {
    /// Whoever takes a batch over acts only on a later reading of the shelf: this one may be stale by then, and
    /// another worker may have taken it at the same moment.
    pub(super) async fn watch_all(&self, watches: &mut Watches) {
        let (me, all) = (self.lease_client().me, self.pending().await);
        let known: HashSet<_> =
            all.iter().filter(|batch| batch.ids.len() == 1).map(|batch| batch.ids[0].clone()).collect();
        let ours: Vec<_> = all.into_iter().filter(|batch| batch.is_for(&self.executor.model)).collect();
        watches.retain(|tag, _| ours.iter().any(|batch| batch.tag == *tag));
        for mut batch in ours {
            let Some(watch) = watches.get_mut(&batch.tag) else {
                watches.extend(self.attended.watch(&batch.tag).map(|watch| (batch.tag, watch)));
                continue;
            };
            if watch.next > Instant::now() {
                continue;
            }
            watch.trouble = None;
            if batch.owner != me {
                if self.heir_of(batch.owner).await == Some(me) {
                    batch.owner = me;
                    self.save(&batch).await;
                }
                watch.next = Instant::now() + QUIET;
                continue;
            }
            let age = Timestamp::now().duration_since(batch.created_at).unsigned_abs();
            watch.next = Instant::now() + (age / 10).clamp(QUIET / 2, 60 * QUIET);
            match self.look(&mut batch, &known, watch).await {
                Ok(()) => (watch.failed_looks, watch.refusals) = (0, 0),
                Err(error) => self.failed_to_look(&batch, watch, error),
            }
        }
    }

    /// The one worker that takes over from an owner that died. One that lives may still be submitting for an
    /// earlier `run`, and has the key to serve this one.
    async fn heir_of(&self, owner: MemberId) -> Option<MemberId> {
        let lease_client = self.lease_client();
        let cards = retry_until_available(|| WorkerStatus::all(&*lease_client.store)).await;
        if cards.iter().any(|card| card.id == owner) {
            return None;
        }
        let serves =
            |card: &&WorkerStatus| card.load(lease_client.descriptor.run, lease_client.lane).is_some();
        cards.iter().filter(serves).map(|card| card.id).min()
    }

    /// The batch is never given up: it is paid for, and the provider keeps it for weeks.
    fn failed_to_look(&self, batch: &Batch, watch: &mut Watch, error: CallError) {
        (watch.failed_looks, watch.missed) = (watch.failed_looks + 1, 0);
        let reason = format!("cannot look at a batch: {error}");
        watch.note_trouble(batch, reason.clone(), watch.failed_looks);
        let provider = &batch.model.provider;
        let (kind, remedy) = match error {
            CallError::Throttled { .. } | CallError::Transient { .. } | CallError::Unreachable { .. } => {
                return;
            }
            CallError::KeyRejected { .. } | CallError::QuotaSpent { .. } => {
                (BlockKind::Account, format!("give the workers a valid key, with credit, for `{provider}`"))
            }
            _ => (BlockKind::Outage, format!("check `base_url` of [providers.{provider}] and any proxy")),
        };
        watch.refusals += 1;
        if watch.refusals >= BELIEVED_AFTER {
            self.get_stuck(kind, reason, remedy);
        }
    }

    async fn look(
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
            self.follow_candidates(batch, watch).await;
            return Ok(());
        };
        let state = client.poll_batch(&batch.model, id).await?;
        watch.missed = if state == BatchState::Gone { watch.missed + 1 } else { 0 };
        let results = match state {
            BatchState::Pending { .. } => return Ok(()),
            BatchState::Gone if watch.missed < BELIEVED_AFTER => return Ok(()),
            BatchState::Gone => {
                let provider = &batch.model.provider;
                tracing::warn!("{provider} no longer has batch {id}, so it is booked as unconfirmed");
                Vec::new()
            }
            BatchState::Failed(CallError::Throttled { retry_after }) => {
                self.put_back(batch, &self.rows(batch).await, retry_after).await;
                return Ok(());
            }
            BatchState::Failed(error) => {
                self.rows(batch).await.iter().map(|row| (row.custom_id(), Err(error.clone()))).collect()
            }
            BatchState::Ended(results) => results,
        };
        let mut results: HashMap<_, _> = results.into_iter().collect();
        let rows = self.rows(batch).await;
        if !results.is_empty() && !rows.iter().any(|row| results.contains_key(&row.custom_id())) {
            // A candidate that turned out to be someone else's batch.
            batch.ids.remove(0);
            self.follow_candidates(batch, watch).await;
            return Ok(());
        }
        let ended: Vec<_> = rows.into_iter().map(|row| (results.remove(&row.custom_id()), row)).collect();
        let landing = futures::stream::iter(ended)
            .for_each_concurrent(256, |(result, row)| self.land(batch, row, result));
        landing.await;
        self.remove(batch).await;
        lock(&self.throttle).ease();
        Ok(())
    }

    async fn follow_candidates(&self, batch: &mut Batch, watch: &mut Watch) {
        match batch.ids.is_empty() {
            true => self.submit_again(batch, watch).await,
            false => self.save(batch).await,
        }
    }

    async fn land(&self, batch: &Batch, row: BatchRow, result: Option<Result<Completion, CallError>>) {
        let (lease_client, health) = (self.lease_client(), &self.executor.health);
        let BatchRow { lease, epoch, prompt, asked_by } = row;
        let missing = || CallError::Transient {
            reason: "the batch ended without this call".into(),
            retry_after: None,
            billing: Billing::Maybe,
        };
        match result.unwrap_or_else(|| Err(missing())) {
            Ok(reply) => {
                health.answered();
                let (bill, record) = lease_client.receipt(&batch.model, prompt, reply, asked_by);
                lease_client.settle(&lease, epoch, bill, Some(&record), None).await;
            }
            Err(error) => {
                let mut failure = self.failure(lease.key).await;
                if let Next::Fail(reason) =
                    health.after(&error, &mut failure.retries, prompt.temperature.is_some())
                {
                    failure.given_up = Some(reason);
                }
                self.note_failure(lease.key, failure).await;
                lease_client.settle(&lease, epoch, bill_of_error(&batch.model, &error), None, None).await;
            }
        }
    }
}
