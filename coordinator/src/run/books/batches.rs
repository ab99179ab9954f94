//! The archive's copies of a sweep's batches, which say where each one is booked, so that it is booked once.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use evalmill_base::batch::{Batch, BatchRow};
use evalmill_base::ids::{Epoch, LeaseId, SweepId};
use evalmill_base::job::{decode, encode};
use evalmill_base::ledger::{Bill, Charge, Statement};
use evalmill_base::money::Usd;
use evalmill_shared::member::Lane;
use evalmill_shared::service::retry_until_available;
use evalmill_shared::store::{BatchPart, Settlement, Store};
use futures::StreamExt;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::write;
use evalmill_archive::{Archive, LiveBatch};
use evalmill_base::text::counted;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kept<Rows = Vec<BatchRow>> {
    /// In the store's ledger of this epoch; if it has `moved`, perhaps in another store's too.
    Pending { epoch: Epoch, moved: bool, batch: Batch, rows: Rows },
    /// Booked as unconfirmed while the sweep lacks its model, and so has no lane to look at it.
    SetAside { batch: Batch, rows: Rows },
    /// It had moved, and was booked in this epoch.
    Ended { epoch: Epoch, leases: Vec<LeaseId> },
}

pub struct BatchCopies<'a> {
    archive: &'a Archive,
    store: &'a dyn Store,
    sweep: SweepId,
    lanes: &'a [Lane],
    pub pending: HashMap<String, Batch>,
    pub ended: u64,
    moved: HashSet<String>,
    /// Rows that the archive has booked, and that this store must not book again.
    booked_elsewhere: HashSet<LeaseId>,
}

impl<'a> BatchCopies<'a> {
    pub fn new(archive: &'a Archive, store: &'a dyn Store, sweep: SweepId, lanes: &'a [Lane]) -> Self {
        let (pending, moved, booked_elsewhere) = Default::default();
        Self { archive, store, sweep, lanes, pending, ended: 0, moved, booked_elsewhere }
    }

    /// Gives the store any batch that it has lost or never had, and takes out those that are booked elsewhere.
    pub async fn take_over(&mut self, current: Epoch) -> Result<()> {
        for (tag, body) in self.archive.batches(self.sweep)? {
            match decode::<Kept>(&body)? {
                Kept::Pending { epoch, moved, batch, .. } if epoch == current => self.remember(batch, moved),
                Kept::Pending { batch, rows, .. } => self.restore(current, batch, rows).await?,
                Kept::Ended { epoch, .. } if epoch == current => {}
                Kept::Ended { leases, .. } => self.disown(current, &tag, leases).await?,
                Kept::SetAside { batch, mut rows } => {
                    self.disown(current, &tag, lease_ids(&rows)).await?;
                    if self.has_lane(&batch) {
                        // The store never takes back a lease that has ended.
                        rows.iter_mut().for_each(|row| row.lease.id = LeaseId::random());
                        let (epoch, copy) = (Epoch::random(), batch.clone());
                        let nowhere = Kept::Pending { epoch, moved: true, batch: copy, rows: &rows };
                        self.keep(&tag, &nowhere, unconfirmed(&rows, -1)).await?;
                        self.restore(current, batch, rows).await?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Keeps the charges' numbers, by which the archive knows how far it has read.
    pub fn void_repeats(&self, statement: &mut Statement) {
        for charge in &mut statement.charges {
            if charge.batch_row.is_some_and(|lease| self.booked_elsewhere.contains(&lease)) {
                *charge = Charge::nothing(charge.account.clone());
            }
        }
    }

    /// Brings the copies into line with the store's shelf.
    pub async fn follow(&mut self, epoch: Epoch, shelf: Vec<Batch>) -> Result<()> {
        let has_ended = |tag: &&String| shelf.iter().all(|batch| batch.tag != **tag);
        for tag in self.pending.keys().filter(has_ended).cloned().collect::<Vec<_>>() {
            self.end(epoch, &tag).await?;
        }
        for batch in shelf {
            let has_lane = self.has_lane(&batch);
            if has_lane && self.pending.get(&batch.tag) == Some(&batch) {
                continue;
            }
            let (tag, moved) = (batch.tag.clone(), self.moved.contains(&batch.tag));
            let Some(rows) = self.shelved_rows(&tag).await? else { continue };
            if has_lane {
                self.keep(&tag, &Kept::Pending { epoch, moved, batch: batch.clone(), rows }, vec![]).await?;
                self.remember(batch, moved);
            } else {
                self.set_aside(epoch, batch, rows).await?;
            }
        }
        Ok(())
    }

    fn has_lane(&self, batch: &Batch) -> bool {
        self.lanes.iter().filter_map(Lane::model).any(|model| batch.is_for(model))
    }

    fn remember(&mut self, batch: Batch, moved: bool) {
        self.moved.extend(moved.then(|| batch.tag.clone()));
        self.pending.insert(batch.tag.clone(), batch);
    }

    async fn restore(&mut self, epoch: Epoch, batch: Batch, rows: Vec<BatchRow>) -> Result<()> {
        let (store, sweep, tag) = (self.store, self.sweep, &batch.tag);
        let leases: Vec<_> = rows.iter().map(|row| row.lease.clone()).collect();
        let (header, kept_rows) = (encode(&batch), encode(&rows));
        retry_until_available(|| store.hand_to_batch(sweep, &leases, true)).await;
        retry_until_available(|| store.set_batch_part(sweep, BatchPart::Rows, tag, Some(&kept_rows))).await;
        retry_until_available(|| store.set_batch_part(sweep, BatchPart::Header, tag, Some(&header))).await;
        self.keep(tag, &Kept::Pending { epoch, moved: true, batch: batch.clone(), rows }, vec![]).await?;
        self.remember(batch, true);
        Ok(())
    }

    async fn end(&mut self, epoch: Epoch, tag: &str) -> Result<()> {
        let (archive, sweep) = (self.archive, self.sweep);
        let copy = if self.moved.remove(tag) { archive.batch(sweep, tag)? } else { None };
        match copy.map(|body| decode::<Kept>(&body)).transpose()? {
            Some(Kept::Pending { rows, .. }) => {
                self.keep(tag, &Kept::<()>::Ended { epoch, leases: lease_ids(&rows) }, vec![]).await?
            }
            _ => write(archive, || archive.set_batch(sweep, tag, None)).await?,
        }
        self.pending.remove(tag);
        self.ended += 1;
        Ok(())
    }

    async fn set_aside(&mut self, epoch: Epoch, batch: Batch, rows: Vec<BatchRow>) -> Result<()> {
        let reserved: Usd = rows.iter().map(|row| row.lease.reservation).sum();
        tracing::warn!(
            "{} is no longer in the sweep, so its pending batch of {} is booked as {reserved} unconfirmed; \
             run the sweep with that model to collect it",
            batch.model.id(),
            counted(rows.len() as u64, "call")
        );
        let tag = batch.tag.clone();
        self.keep(&tag, &Kept::SetAside { batch, rows: &rows }, unconfirmed(&rows, 1)).await?;
        self.pending.remove(&tag);
        self.disown(epoch, &tag, lease_ids(&rows)).await
    }

    /// Takes a batch out of the store with no charge.
    async fn disown(&mut self, epoch: Epoch, tag: &str, leases: Vec<LeaseId>) -> Result<()> {
        self.booked_elsewhere.extend(leases);
        let (store, sweep) = (self.store, self.sweep);
        let Some(rows) = self.shelved_rows(tag).await? else { return Ok(()) };
        let release = async |row: BatchRow| {
            let unbilled =
                Settlement { lease: &row.lease, epoch, bill: Bill::Nothing, record: None, waiter: None };
            retry_until_available(|| store.settle(&unbilled)).await;
        };
        futures::stream::iter(rows).for_each_concurrent(256, release).await;
        for shelf in [BatchPart::Header, BatchPart::Rows] {
            retry_until_available(|| store.set_batch_part(sweep, shelf, tag, None)).await;
        }
        Ok(())
    }

    async fn shelved_rows(&self, tag: &str) -> Result<Option<Vec<BatchRow>>> {
        let body = retry_until_available(|| self.store.batch_part(self.sweep, BatchPart::Rows, tag)).await;
        Ok(body.map(|body| decode(&body)).transpose()?)
    }

    /// `charges` are booked in the same transaction.
    async fn keep(&self, tag: &str, kept: &Kept<impl Serialize>, charges: Vec<Charge>) -> Result<()> {
        let (archive, sweep, body) = (self.archive, self.sweep, encode(kept));
        let statement = Statement::apart(charges);
        let change = || {
            archive.book(sweep, &statement)?;
            archive.set_batch(sweep, tag, Some(&body))
        };
        write(archive, change).await
    }
}

fn lease_ids(rows: &[BatchRow]) -> Vec<LeaseId> {
    rows.iter().map(|row| row.lease.id).collect()
}

/// The rows' reservations as unconfirmed or, with a `count` of -1, taken back.
fn unconfirmed(rows: &[BatchRow], count: i64) -> Vec<Charge> {
    let charge = |row: &BatchRow| Charge {
        calls_unconfirmed: count,
        unconfirmed: Usd::from_nanos(row.lease.reservation.nanos() * count),
        ..Charge::nothing(row.lease.account.clone())
    };
    rows.iter().map(charge).collect()
}

/// Those of a sweep that is not running too: they wait at the provider until it is resumed.
pub fn pending_batches(archive: &Archive, sweep: SweepId) -> Result<Vec<LiveBatch>> {
    let mut pending = Vec::new();
    for (_, body) in archive.batches(sweep)? {
        if let Kept::<IgnoredAny>::Pending { batch, .. } = decode(&body)? {
            pending.push(batch);
        }
    }
    Ok(crate::run::live::batches(&pending))
}
