//! What the store keeps of a sweep's batches.

use evalmill_base::batch::{Batch, BatchRow};
use evalmill_base::ids::CallKey;
use evalmill_base::job::{decode, encode};
use evalmill_shared::service::retry_until_available;
use evalmill_shared::store::BatchPart;
use futures::StreamExt;
use serde::{Deserialize, Serialize};

use super::Batcher;

/// Errors are never cached, and the instance that asked is parked, so it finds this when it asks again.
#[derive(Default, Serialize, Deserialize)]
pub struct RowFailure {
    pub retries: u32,
    pub given_up: Option<String>,
}

impl Batcher {
    /// Those of every model.
    pub(super) async fn pending(&self) -> Vec<Batch> {
        let lease_client = self.lease_client();
        let shelf = retry_until_available(|| {
            lease_client.store.batch_parts(lease_client.descriptor.sweep, BatchPart::Header)
        })
        .await;
        shelf.iter().filter_map(|body| decode(body).ok()).collect()
    }

    pub(super) async fn save_rows(&self, batch: &Batch, rows: &[BatchRow]) {
        self.shelve(BatchPart::Rows, &batch.tag, Some(&encode(&rows))).await;
    }

    /// Ends a batch that the provider did not run. Its instances wake, and ask again.
    pub(super) async fn withdraw(&self, batch: &Batch, rows: &[BatchRow]) {
        self.release(rows).await;
        self.remove(batch).await;
    }

    pub(super) async fn release(&self, rows: &[BatchRow]) {
        futures::stream::iter(rows)
            .for_each_concurrent(256, |row| self.lease_client().release(&row.lease, row.epoch))
            .await;
    }

    pub(super) async fn rows(&self, batch: &Batch) -> Vec<BatchRow> {
        self.shelved(BatchPart::Rows, &batch.tag).await
    }

    /// By run, so that `--retry-failed` starts afresh.
    pub(super) async fn failure(&self, key: CallKey) -> RowFailure {
        self.shelved(BatchPart::Failures, &format!("{}{key}", self.lease_client().descriptor.run)).await
    }

    pub(super) async fn note_failure(&self, key: CallKey, failure: RowFailure) {
        self.shelve(
            BatchPart::Failures,
            &format!("{}{key}", self.lease_client().descriptor.run),
            Some(&encode(&failure)),
        )
        .await;
    }

    pub(super) async fn save(&self, batch: &Batch) {
        self.shelve(BatchPart::Header, &batch.tag, Some(&encode(batch))).await;
    }

    pub(super) async fn remove(&self, batch: &Batch) {
        self.shelve(BatchPart::Header, &batch.tag, None).await;
        self.shelve(BatchPart::Rows, &batch.tag, None).await;
    }

    async fn shelve(&self, shelf: BatchPart, name: &str, body: Option<&[u8]>) {
        retry_until_available(|| {
            self.lease_client().store.set_batch_part(self.lease_client().descriptor.sweep, shelf, name, body)
        })
        .await;
    }

    async fn shelved<T: serde::de::DeserializeOwned + Default>(&self, shelf: BatchPart, name: &str) -> T {
        let body = retry_until_available(|| {
            self.lease_client().store.batch_part(self.lease_client().descriptor.sweep, shelf, name)
        })
        .await;
        body.and_then(|body| decode(&body).ok()).unwrap_or_default()
    }
}
