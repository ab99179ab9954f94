//! Keeps a store's ledger in step with the archive, which owns it.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use evalmill_shared::batch::{Batch, BatchRow};
use evalmill_shared::ids::{Epoch, MemberId, SweepId};
use evalmill_shared::job::{decode, encode};
use evalmill_shared::ledger::Statement;
use evalmill_shared::money::Usd;
use evalmill_shared::service::{Unavailable, persist, warn_now_and_then};
use evalmill_shared::store::{STATEMENT_CHARGES, Shelf, Store};

use crate::archive::{Archive, LiveBatch};

/// The archive's copy of a pending batch, with the epoch in which the store had it.
type BatchCopy = (Epoch, Batch, Vec<BatchRow>);

/// The books at one moment.
#[derive(Clone, Debug, Default)]
pub struct Balance {
    pub spent: Usd,
    pub unconfirmed: Usd,
    pub reserved: Usd,
    pub calls_paid: u64,
    /// Whether any paid call had no price.
    pub unpriced: bool,
    /// The ledger is closed and no call is on the wire: every charge is in the archive.
    pub settled: bool,
    pub batches: Vec<Batch>,
    pub batches_ended: u64,
}

pub struct Bookkeeper<'a> {
    archive: &'a Archive,
    store: &'a dyn Store,
    sweep: SweepId,
    run: MemberId,
    budget: Option<Usd>,
    epoch: Epoch,
    booked: Option<(Epoch, u64)>,
    copies: HashMap<String, Batch>,
    batches_ended: u64,
}

impl<'a> Bookkeeper<'a> {
    /// Takes the ledger over. No call can be claimed until the first [`Self::update`].
    pub async fn start(
        archive: &'a Archive,
        store: &'a dyn Store,
        sweep: SweepId,
        run: MemberId,
        budget: Option<Usd>,
    ) -> Result<Self> {
        let epoch = Epoch::random();
        let mut keeper = Self {
            archive,
            store,
            sweep,
            run,
            budget,
            epoch,
            booked: None,
            copies: HashMap::new(),
            batches_ended: 0,
        };
        keeper.take_over().await?;
        Ok(keeper)
    }

    /// Books the new charges. The ledger is left open, or closed if `closing`.
    pub async fn update(&mut self, closing: bool) -> Result<Balance> {
        let (store, sweep) = (self.store, self.sweep);
        loop {
            if closing {
                persist(|| store.close_ledger(sweep)).await;
            }
            // Before the statement, which tells whether the store had lost its data by then.
            let shelf = persist(|| store.whole_shelf(sweep, Shelf::Batches)).await;
            let statement = persist(|| store.statement(sweep, self.booked)).await;
            let Some(statement) = statement.filter(|statement| statement.epoch == self.epoch) else {
                tracing::warn!(
                    "the store lost this sweep's ledger; the budget goes on from the archive's figures"
                );
                self.take_over().await?;
                continue;
            };
            if self.booked.is_some_and(|(epoch, booked)| epoch == self.epoch && statement.first < booked) {
                // Its counters are too low, and it would give new charges numbers that the archive already has.
                tracing::warn!(
                    "the store lost its last writes; the budget goes on from the archive's figures"
                );
                persist(|| store.forget_sweep(sweep)).await;
                self.take_over().await?;
                continue;
            }
            if !statement.charges.is_empty() || self.booked.is_none() {
                let booked = write(self.archive, || self.archive.book(sweep, &statement)).await?;
                self.booked = Some((self.epoch, booked));
                if booked > statement.first + statement.charges.len() as u64 {
                    continue;
                }
            }
            if statement.charges.len() >= STATEMENT_CHARGES {
                continue;
            }
            self.copy_batches(shelf.iter().filter_map(|body| decode(body).ok()).collect()).await?;
            if !closing && !statement.open {
                let elsewhere = self.archive.committed_elsewhere(sweep, self.epoch)?;
                persist(|| {
                    store.open_ledger(sweep, self.epoch, self.budget.map(|budget| budget - elsewhere))
                })
                .await;
            }
            return self.balance(&statement, closing);
        }
    }

    /// Removes the sweep's working keys, once nothing of it is left in the store but its replies.
    pub async fn close(mut self) -> Result<Balance> {
        let balance = self.update(true).await?;
        if balance.settled && balance.batches.is_empty() {
            persist(|| self.store.forget_sweep(self.sweep)).await;
        }
        Ok(balance)
    }

    /// Starts or resumes the ledger, and gives the store back any batch that it has lost or never had.
    async fn take_over(&mut self) -> Result<()> {
        let (store, sweep) = (self.store, self.sweep);
        self.epoch = persist(|| store.start_ledger(sweep, self.run)).await;
        for (tag, body) in self.archive.batches(sweep)? {
            let (epoch, batch, rows): BatchCopy = decode(&body)?;
            if epoch != self.epoch {
                let leases: Vec<_> = rows.iter().map(|row| row.lease.clone()).collect();
                let (header, kept_rows) = (encode(&batch), encode(&rows));
                persist(|| store.hand_to_batch(sweep, &leases, true)).await;
                persist(|| store.shelve(sweep, Shelf::BatchRows, &tag, Some(&kept_rows))).await;
                persist(|| store.shelve(sweep, Shelf::Batches, &tag, Some(&header))).await;
                let copy = encode(&(self.epoch, &batch, rows));
                write(self.archive, || self.archive.set_batch(sweep, &tag, Some(&copy))).await?;
            }
            self.copies.insert(tag, batch);
        }
        Ok(())
    }

    async fn copy_batches(&mut self, pending: Vec<Batch>) -> Result<()> {
        let (archive, sweep) = (self.archive, self.sweep);
        let ended: Vec<_> = self
            .copies
            .keys()
            .filter(|tag| pending.iter().all(|batch| batch.tag != **tag))
            .cloned()
            .collect();
        for tag in ended {
            write(archive, || archive.set_batch(sweep, &tag, None)).await?;
            self.copies.remove(&tag);
            self.batches_ended += 1;
        }
        for batch in pending {
            if self.copies.get(&batch.tag) == Some(&batch) {
                continue;
            }
            let Some(rows) = persist(|| self.store.shelved(sweep, Shelf::BatchRows, &batch.tag)).await else {
                continue;
            };
            let copy = encode(&(self.epoch, &batch, decode::<Vec<BatchRow>>(&rows)?));
            write(archive, || archive.set_batch(sweep, &batch.tag, Some(&copy))).await?;
            self.copies.insert(batch.tag.clone(), batch);
        }
        Ok(())
    }

    fn balance(&self, statement: &Statement, closing: bool) -> Result<Balance> {
        let spend = self.archive.spend(self.sweep)?;
        Ok(Balance {
            spent: spend.iter().map(|account| account.spent).sum(),
            unconfirmed: spend.iter().map(|account| account.unconfirmed).sum(),
            reserved: statement.reserved,
            calls_paid: spend.iter().map(|account| account.calls_paid).sum(),
            unpriced: spend.iter().any(|spend| !spend.account.priced && spend.calls_paid > 0),
            settled: closing && statement.leases == 0,
            batches: self.copies.values().cloned().collect(),
            batches_ended: self.batches_ended,
        })
    }
}

/// Those of a sweep that is not running too: they wait at the provider until it is resumed.
pub fn pending_batches(archive: &Archive, sweep: SweepId) -> Result<Vec<LiveBatch>> {
    let header = |(_, body): (String, Vec<u8>)| Ok(decode::<(Epoch, Batch, serde::de::IgnoredAny)>(&body)?.1);
    Ok(super::live::batches(&archive.batches(sweep)?.into_iter().map(header).collect::<Result<Vec<_>>>()?))
}

/// One transaction on the archive. A full disk is waited out, since giving up would strand paid work.
pub async fn write<T>(archive: &Archive, change: impl Fn() -> Result<T>) -> Result<T> {
    use rusqlite::ErrorCode::{DatabaseBusy, DiskFull, SystemIoFailure};
    loop {
        let error = match archive.atomically(&change) {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        let code = error.downcast_ref::<rusqlite::Error>().and_then(rusqlite::Error::sqlite_error_code);
        if !matches!(code, Some(DiskFull | SystemIoFailure | DatabaseBusy)) {
            return Err(error);
        }
        warn_now_and_then(&Unavailable { service: "the archive", reason: format!("{error:#}") });
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}
