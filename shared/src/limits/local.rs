//! Limits for the workers of one process. `visit.lua` does the same in Redis.

use std::collections::{HashMap, VecDeque};
use std::num::NonZeroU32;
use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;
use governor::clock::Clock;
use governor::middleware::StateInformationMiddleware;
use governor::state::{InMemoryState, NotKeyed};
use governor::{Quota, RateLimiter};
use tokio::time::Instant;

use super::{
    CHECKPOINT_INTERVAL, CLAIM_LEASE, Checkpoint, LimitReply, LimitRequest, LimitStore, MEMORY,
    MOST_CHECKPOINTS, MeterCharge, Pool, SLOT_LEASE,
};
use crate::service::Unavailable;
use evalmill_base::ids::MemberId;
use evalmill_base::locks::lock;

#[derive(Default)]
pub struct LocalLimits {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    clock: TokioClock,
    models: HashMap<String, Record>,
    pools: HashMap<String, Slots>,
    meters: HashMap<String, Meter>,
}

#[async_trait]
impl LimitStore for LocalLimits {
    async fn exchange(&self, visit: &LimitRequest) -> Result<LimitReply, Unavailable> {
        let mut state = lock(&self.state);
        let now = state.clock.now();
        state.models.retain(|_, record| now < record.latest.at + MEMORY);
        let record = state.models.entry(visit.model.clone()).or_default();
        let is_new = record.note(visit, now);
        let reading = record.reading(visit.look_back);
        Ok(LimitReply { turn: if is_new { state.grant(visit, now) } else { None }, ..reading })
    }
}

impl State {
    fn grant(&mut self, visit: &LimitRequest, now: Duration) -> Option<Duration> {
        let mut full = Vec::new();
        for pool in &visit.pools {
            let slots = self.pools.entry(pool.name.clone()).or_default();
            slots.0.retain(|_, holder| now < holder.seen + SLOT_LEASE);
            full.push(visit.turn.is_some() && !slots.has_room(pool, visit.member, now));
        }
        let charges = visit.turn.as_ref().filter(|_| !full.contains(&true));
        for (pool, is_full) in visit.pools.iter().zip(full) {
            let holder = self.pools.entry(pool.name.clone()).or_default().0.entry(visit.member).or_default();
            holder.seen = now;
            holder.held = pool.held + u32::from(charges.is_some() && pool.wanted_within.is_some());
            if visit.turn.is_some() {
                let since = holder.claim(now).unwrap_or(now);
                holder.claim = is_full.then_some(Waiter { since, renewed: now });
            }
        }
        Some(charges?.iter().map(|charge| self.charge(charge)).max().unwrap_or_default())
    }

    fn charge(&mut self, charge: &MeterCharge) -> Duration {
        self.meters.entry(charge.meter.clone()).or_insert_with(|| Meter::new(self.clock)).charge(charge.cost)
    }
}

/// governor's own clock would run on while a test has paused tokio's.
#[derive(Clone, Copy)]
struct TokioClock(Instant);

impl Default for TokioClock {
    fn default() -> Self {
        Self(Instant::now())
    }
}

impl Clock for TokioClock {
    type Instant = Duration;

    fn now(&self) -> Duration {
        self.0.elapsed()
    }
}

/// A cell is a microsecond of the allowance, so one meter serves calls of any cost at any rate. Its burst is never
/// spent at once: what is missing from it is the backlog, which a call waits out.
struct Meter(RateLimiter<NotKeyed, InMemoryState, TokioClock, StateInformationMiddleware>);

impl Meter {
    fn new(clock: TokioClock) -> Self {
        let quota = Quota::with_period(Duration::from_micros(1)).expect("the period is not zero");
        Self(RateLimiter::direct_with_clock(quota.allow_burst(NonZeroU32::MAX), clock).with_middleware())
    }

    fn charge(&self, cost: Duration) -> Duration {
        let cells = u32::try_from(cost.as_micros()).unwrap_or(u32::MAX);
        let Some(cells) = NonZeroU32::new(cells) else { return Duration::ZERO };
        let backlog = match self.0.check_n(cells) {
            Ok(Ok(state)) => (u32::MAX - state.remaining_burst_capacity()).saturating_sub(cells.get()),
            _ => u32::MAX,
        };
        Duration::from_micros(backlog.into())
    }
}

#[derive(Default)]
struct Record {
    serials: HashMap<MemberId, u64>,
    latest: Checkpoint,
    marks: VecDeque<Checkpoint>,
    learned: String,
}

impl Record {
    /// False for a visit that was seen before.
    fn note(&mut self, visit: &LimitRequest, now: Duration) -> bool {
        self.latest.at = now;
        if self.serials.get(&visit.member).is_some_and(|&last| visit.serial <= last) {
            return false;
        }
        self.serials.insert(visit.member, visit.serial);
        if visit.counts.sent > 0 && self.marks.front().is_none_or(|mark| now >= mark.at + CHECKPOINT_INTERVAL)
        {
            self.marks.push_front(self.latest);
            self.marks.truncate(MOST_CHECKPOINTS);
        }
        self.latest.counts.sent += visit.counts.sent;
        self.latest.counts.refused += visit.counts.refused;
        if let Some(revision) = visit.revision.as_ref().filter(|revision| revision.from == self.learned) {
            self.learned.clone_from(&revision.to);
        }
        true
    }

    fn reading(&self, look_back: Option<Duration>) -> LimitReply {
        let now = self.latest;
        let then =
            look_back.and_then(|span| self.marks.iter().take_while(|mark| mark.at + span >= now.at).last());
        LimitReply { now, then: *then.unwrap_or(&now), turn: None, learned: self.learned.clone() }
    }
}

#[derive(Default)]
struct Slots(HashMap<MemberId, Holder>);

#[derive(Default)]
struct Holder {
    held: u32,
    seen: Duration,
    claim: Option<Waiter>,
}

#[derive(Clone, Copy)]
struct Waiter {
    since: Duration,
    renewed: Duration,
}

impl Holder {
    fn claim(&self, now: Duration) -> Option<Duration> {
        self.claim.filter(|claim| now < claim.renewed + CLAIM_LEASE).map(|claim| claim.since)
    }
}

impl Slots {
    /// A place is kept for each waiting member that holds fewer, or that holds none and has waited longer.
    /// Otherwise whoever frees a place would always be the first to take it again.
    fn has_room(&self, pool: &Pool, member: MemberId, now: Duration) -> bool {
        let Some(limit) = pool.wanted_within else { return true };
        let own_claim = self.0.get(&member).and_then(|holder| holder.claim(now)).unwrap_or(Duration::MAX);
        let spoken_for = self.0.iter().filter(|(other, _)| **other != member).map(|(_, other)| {
            let comes_first = |since| other.held < pool.held || (other.held == 0 && since < own_claim);
            other.held + u32::from(other.claim(now).is_some_and(comes_first))
        });
        pool.held + spoken_for.sum::<u32>() < limit
    }
}
