//! The state of rate limits, which a whole fleet shares.
//!
//! The store keeps time, counts and turns. What to make of them is decided in the workers' limiter.

#[cfg(test)]
mod contract;
mod local;
mod meter;
mod redis;

use std::time::Duration;

use async_trait::async_trait;

pub use self::local::LocalLimits;
pub use self::redis::RedisLimits;
use crate::service::Unavailable;
use crate::wakeups::Watch;
use evalmill_core::ids::MemberId;

/// A member's slots come back, and it loses its place among the waiters, this long after its last request.
pub const SLOT_LEASE: Duration = Duration::from_secs(15);

/// A request wakes at most this many waiters. Each of those then makes a request, which wakes the next.
const MAX_WOKEN: usize = 8;

/// All that is known of a model is dropped this long after the last request.
const MEMORY: Duration = Duration::from_secs(30 * 60);

/// The counts are noted this often, so that a request can look back.
const CHECKPOINT_INTERVAL: Duration = Duration::from_millis(50);
const MAX_CHECKPOINTS: usize = 1200;

#[async_trait]
pub trait LimitStore: Send + Sync {
    /// Does all that the request asks in one atomic step.
    async fn exchange(&self, request: &LimitRequest) -> Result<LimitReply, Unavailable>;

    /// Starts to watch for a slot that is free for a member which found a pool full.
    fn watch_slots(&self, member: MemberId) -> Watch;

    /// Says whether [`Self::exchange`] is done without waiting, as it is inside one process.
    fn answers_at_once(&self) -> bool {
        false
    }
}

/// All that one worker has to tell and to ask about one model.
#[derive(Clone, Debug)]
pub struct LimitRequest {
    /// Names the counts and the learned limits.
    pub model: String,
    pub member: MemberId,
    /// Grows with each of the member's requests. One that comes twice, or too late, changes nothing.
    pub serial: u64,
    /// The calls since the member's last request.
    pub counts: CallCounts,
    pub pools: Vec<Pool>,
    /// A turn is granted, and these are charged, only if every pool has the slot that is wanted of it.
    pub turn: Option<Vec<MeterCharge>>,
    pub revision: Option<Revision>,
    pub look_back: Option<Duration>,
}

/// The slots for calls in flight under one limit.
#[derive(Clone, Debug)]
pub struct Pool {
    pub name: String,
    /// How many the member holds, besides the one it may want.
    pub held: u32,
    /// The limit under which the turn needs one more slot. If there is none free, the member joins the pool's
    /// waiters: those who hold fewer slots come first, and then those who have waited longer.
    pub wanted_within: Option<u32>,
    /// In a request for no turn: the member keeps its place among the waiters, if it has one.
    pub is_waiting: bool,
}

/// A call's share of a rate, as the time that the rate needs to make up for it.
#[derive(Clone, Debug)]
pub struct MeterCharge {
    pub meter: String,
    pub cost: Duration,
}

/// Replaces the learned limits, unless somebody else has changed them first.
#[derive(Clone, Debug)]
pub struct Revision {
    pub from: String,
    pub to: String,
}

/// The store's answer to a request.
#[derive(Clone, Debug, PartialEq)]
pub struct LimitReply {
    pub now: Checkpoint,
    /// The earliest checkpoint within the look back, or `now`.
    pub then: Checkpoint,
    /// The wait until the turn that was granted.
    pub turn: Option<Duration>,
    /// What the workers have learnt, in their own words. Empty at first.
    pub learned: String,
}

/// The fleet's running counts at a time on the store's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Checkpoint {
    pub at: Duration,
    pub counts: CallCounts,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct CallCounts {
    pub sent: u64,
    pub refused: u64,
}

impl CallCounts {
    pub fn since(self, earlier: Self) -> Self {
        Self {
            sent: self.sent.saturating_sub(earlier.sent),
            refused: self.refused.saturating_sub(earlier.refused),
        }
    }

    pub fn accepted(self) -> u64 {
        self.sent.saturating_sub(self.refused)
    }

    pub fn refused_share(self) -> f64 {
        self.refused as f64 / self.sent.max(1) as f64
    }
}
