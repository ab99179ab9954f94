//! Replies, leases, ledgers and the roll of members. Every operation may be repeated without harm, since one
//! that seemed to fail may have been applied.

#[cfg(test)]
mod contract;
mod redis;
mod sqlite;

pub use evalmill_base::ledger::BATCH_HOLDER;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;

pub use self::redis::RedisStore;
pub use self::sqlite::SqliteStore;
use crate::member::MemberKind;
use crate::service::Unavailable;
use evalmill_base::ids::{CallKey, Epoch, MemberId, SweepId};
use evalmill_base::job::{Announcement, Record};
use evalmill_base::ledger::{Bill, Lease, Statement};
use evalmill_base::money::Usd;

pub type Result<T> = std::result::Result<T, Unavailable>;

/// A statement holds at most this many charges; ask again for more.
pub const STATEMENT_CHARGES: usize = 4_000;

/// Calls in flight together reserve at most this part of an allowance, since a crash makes all of that unconfirmed.
/// A call alone may take more.
pub const STAKE_DIVISOR: i64 = 4;

#[async_trait]
pub trait Store: Send + Sync {
    async fn records(&self, keys: &[CallKey]) -> Result<Vec<Option<Record>>>;

    async fn standings(&self, keys: &[CallKey]) -> Result<Vec<Standing>>;

    /// In one step: finds the stored reply, or takes the lease with its reservation, or says why not.
    /// A lease that lapses before it is marked as `sent` costs nothing.
    async fn claim(&self, lease: &Lease, sent: bool) -> Result<Claim>;

    /// Marks a lease as sent. False means that the call must not go: the lease lapsed, or the ledger closed.
    async fn mark_sent(&self, lease: &Lease) -> Result<bool>;

    /// In one step: stores the reply unless one is there, ends the lease, books the bill and tells the waiter.
    /// False means that the bill is not booked yet, because the sweep has no ledger here.
    async fn settle(&self, settlement: &Settlement<'_>) -> Result<bool>;

    /// Gives leases to [`BATCH_HOLDER`]. Those that are missing are made anew if `restore`; otherwise nothing
    /// changes and the answer is false.
    async fn hand_to_batch(&self, sweep: SweepId, leases: &[Lease], restore: bool) -> Result<bool>;

    /// Takes over the sweep's ledger, or starts one. It is closed, and any earlier `run` of it is taken for dead.
    async fn start_ledger(&self, sweep: SweepId, run: MemberId) -> Result<Epoch>;

    /// Lets calls be claimed while this epoch's spent, unconfirmed and reserved stay within `allowance`.
    async fn open_ledger(&self, sweep: SweepId, epoch: Epoch, allowance: Option<Usd>) -> Result<()>;

    async fn close_ledger(&self, sweep: SweepId) -> Result<()>;

    /// Books the leases of dead holders, forgets the charges that the archive has (`booked`), and gives the rest.
    /// If the rest begins before `booked`, the store has lost charges that it once had.
    async fn statement(&self, sweep: SweepId, booked: Option<(Epoch, u64)>) -> Result<Option<Statement>>;

    /// Removes all that the sweep has here, apart from its replies.
    async fn forget_sweep(&self, sweep: SweepId) -> Result<()>;

    /// `None` takes the entry off the shelf.
    async fn shelve(&self, sweep: SweepId, shelf: Shelf, name: &str, body: Option<&[u8]>) -> Result<()>;

    async fn shelved(&self, sweep: SweepId, shelf: Shelf, name: &str) -> Result<Option<Vec<u8>>>;

    async fn whole_shelf(&self, sweep: SweepId, shelf: Shelf) -> Result<Vec<Vec<u8>>>;

    /// Says that a member lives, for `lifetime` more.
    async fn heartbeat(
        &self,
        kind: MemberKind,
        member: MemberId,
        card: &[u8],
        lifetime: Duration,
    ) -> Result<()>;

    async fn leave(&self, member: MemberId) -> Result<()>;

    /// The cards of those that live.
    async fn members(&self, kind: MemberKind) -> Result<Vec<Vec<u8>>>;

    async fn announce(&self, to: MemberId, announcement: &Announcement) -> Result<()>;

    /// Ends if the connection does; listen again to go on.
    async fn listen(&self, member: MemberId) -> Result<BoxStream<'static, Announcement>>;

    /// Counts the cached replies that are at least this old, and removes them if `remove`.
    async fn sweep_cache(&self, at_least: Duration, remove: bool) -> Result<CacheSize>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Stored,
    /// A live member is making the call.
    Held,
    /// Also a call in a batch, since its asker should park and not wait.
    Free,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    Granted(Epoch),
    Stored,
    Held,
    /// The call is in a batch of this sweep or of one that is running, or the only money that may yet come free is.
    InBatch,
    /// It does not fit now, and may when other calls settle.
    NoRoomYet,
    NoRoom,
    Closed,
    NoLedger,
}

pub struct Settlement<'a> {
    pub lease: &'a Lease,
    /// In which the lease was granted.
    pub epoch: Epoch,
    pub bill: Bill,
    pub record: Option<&'a Record>,
    /// A worker that waits for the record, and the `run` whose job it was.
    pub tell: Option<(MemberId, MemberId)>,
}

/// Small things that a sweep keeps by name until it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shelf {
    Batches,
    BatchRows,
    /// Why a row of a batch failed, for the parked instance that will ask for it again.
    BatchFailures,
}

impl Shelf {
    const ALL: [Self; 3] = [Self::Batches, Self::BatchRows, Self::BatchFailures];

    fn name(self) -> &'static str {
        match self {
            Self::Batches => "batches",
            Self::BatchRows => "batch-rows",
            Self::BatchFailures => "batch-failures",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CacheSize {
    pub replies: u64,
    pub bytes: u64,
}

/// If nobody could reach the store for this long, everyone gets a whole lifetime to show that they live.
const OUTAGE: Duration = Duration::from_secs(4);

fn kind_name(kind: MemberKind) -> &'static str {
    match kind {
        MemberKind::Worker => "workers",
        MemberKind::Run => "runs",
    }
}
