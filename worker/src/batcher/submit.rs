//! Hands a wave to the provider, so that no crash loses it or sends it twice.

use std::time::Duration;

use evalmill_base::batch::{Batch, BatchRow};
use evalmill_base::ids::LeaseId;
use evalmill_base::job::BlockKind;
use evalmill_base::ledger::Lease;
use evalmill_base::locks::lock;
use evalmill_base::money::Service;
use evalmill_shared::service::retry_until_available;
use evalmill_shared::store::BATCH_HOLDER;
use jiff::Timestamp;
use tokio::time::Instant;

use super::shelf::RowFailure;
use super::watch::{Watch, Watches};
use super::{Batcher, QUIET};
use crate::health::Next;
use crate::provider::CallError;

impl Batcher {
    /// The intent is stored first, then the leases are made to outlive this worker, and only then is anything sent.
    pub(super) async fn submit_new(&self, own: Vec<BatchRow>, watches: &mut Watches) {
        let lease_client = self.lease_client();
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
            owner: lease_client.me,
            calls: rows.len(),
            reserved: leases.iter().map(|lease| lease.reservation).sum(),
            created_at: Timestamp::now(),
        };
        let mut watch = self.attended.watch(&batch.tag).expect("a new tag");
        self.save_rows(&batch, &rows).await;
        self.save(&batch).await;
        if !retry_until_available(|| {
            lease_client.store.hand_to_batch(lease_client.descriptor.sweep, &leases, false)
        })
        .await
        {
            return self.withdraw(&batch, &own).await;
        }
        self.submit(&mut batch, &rows, &mut watch).await;
        watches.insert(batch.tag, watch);
    }

    /// The provider has no such batch.
    pub(super) async fn submit_again(&self, batch: &mut Batch, watch: &mut Watch) {
        if self.stuck.get().is_some() {
            return;
        }
        let (lease_client, rows) = (self.lease_client(), self.rows(batch).await);
        let leases: Vec<_> = rows.iter().map(|row| row.lease.clone()).collect();
        if !rows.is_empty()
            && self.executor.model.service == Service::Batch
            && retry_until_available(|| {
                lease_client.store.hand_to_batch(lease_client.descriptor.sweep, &leases, false)
            })
            .await
        {
            self.submit(batch, &rows, watch).await;
        } else {
            // The model no longer uses batches, or the maker died before the reservations were handed over.
            self.withdraw(batch, &rows).await;
        }
    }

    async fn submit(&self, batch: &mut Batch, rows: &[BatchRow], watch: &mut Watch) {
        let (client, health) = (&self.executor.endpoint.client, &self.executor.health);
        let requests: Vec<_> = rows.iter().map(|row| (row.custom_id(), &row.prompt)).collect();
        let error = match client.submit_batch(&batch.model, &batch.tag, &requests).await {
            Ok(id) => {
                health.answered();
                batch.ids = vec![id];
                return self.save(batch).await;
            }
            Err(CallError::Throttled { retry_after }) => {
                return self.put_back(batch, rows, retry_after).await;
            }
            Err(error) => error,
        };
        let reason = format!("cannot submit a batch: {error}");
        match health.after(&error, &mut watch.retries, false) {
            // It may have been accepted all the same, so it is kept, and the next look is for it.
            Next::Retry { after, .. } => {
                watch.next = Instant::now() + after.max(QUIET);
                watch.note_trouble(batch, reason, watch.retries);
            }
            _ if matches!(error, CallError::Transient { .. }) => self.get_stuck(
                BlockKind::Outage,
                format!("{reason} (sent {} times)", watch.retries + 1),
                "wait until the provider is back".into(),
            ),
            Next::Fail(reason) => {
                for row in rows {
                    let failure = RowFailure { retries: 0, given_up: Some(reason.clone()) };
                    self.note_failure(row.lease.key, failure).await;
                }
                self.withdraw(batch, rows).await;
            }
            Next::Park(_) => self.withdraw(batch, rows).await,
        }
    }

    /// The provider has no room for the batch now. Its rows use no retry, and join a later one.
    pub(super) async fn put_back(&self, batch: &Batch, rows: &[BatchRow], retry_after: Option<Duration>) {
        self.withdraw(batch, rows).await;
        let others = self.pending().await.iter().filter(|other| other.is_for(&batch.model)).count();
        lock(&self.throttle).tighten(batch.calls, others, retry_after);
    }
}
