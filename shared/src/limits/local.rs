//! Limits for the workers of one process. `exchange.lua` does the same in Redis.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;

use super::meter::Meter;
use super::{
    CHECKPOINT_INTERVAL, Checkpoint, LimitReply, LimitRequest, LimitStore, MAX_CHECKPOINTS, MAX_WOKEN,
    MEMORY, Pool, SLOT_LEASE,
};
use crate::service::Unavailable;
use crate::wakeups::{Topic, Wakeups, Watch};
use evalmill_core::ids::MemberId;
use evalmill_core::locks::lock;

/// No notice is lost within a process. Only the slots of a member that fell silent come back unannounced.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub struct LocalLimits {
    started: Instant,
    state: Mutex<LocalState>,
    wakeups: Arc<Wakeups>,
}

impl Default for LocalLimits {
    fn default() -> Self {
        Self { started: Instant::now(), state: Mutex::default(), wakeups: Wakeups::new(POLL_INTERVAL) }
    }
}

#[derive(Default)]
struct LocalState {
    models: HashMap<String, BucketRecord>,
    pools: HashMap<String, Slots>,
    meters: HashMap<String, Meter>,
}

#[async_trait]
impl LimitStore for LocalLimits {
    async fn exchange(&self, request: &LimitRequest) -> Result<LimitReply, Unavailable> {
        let mut state = lock(&self.state);
        let now = self.started.elapsed();
        state.models.retain(|_, record| now < record.latest.at + MEMORY);
        let record = state.models.entry(request.model.clone()).or_default();
        let is_new = record.note(request, now);
        let reply = record.reply(request.look_back);
        Ok(LimitReply { turn: if is_new { state.grant(request, now, &self.wakeups) } else { None }, ..reply })
    }

    fn answers_at_once(&self) -> bool {
        true
    }

    fn watch_slots(&self, member: MemberId) -> Watch {
        self.wakeups.watch(Topic::Slot(member))
    }
}

impl LocalState {
    fn grant(&mut self, request: &LimitRequest, now: Duration, wakeups: &Wakeups) -> Option<Duration> {
        let mut are_full = Vec::new();
        for pool in &request.pools {
            let slots = self.pools.entry(pool.name.clone()).or_default();
            are_full.push(!slots.update(pool, request, now));
        }
        let charges = request.turn.as_ref().filter(|_| !are_full.contains(&true));
        for (pool, is_full) in request.pools.iter().zip(are_full) {
            let slots = self.pools.entry(pool.name.clone()).or_default();
            let holder = slots.0.entry(request.member).or_default();
            holder.held += u32::from(charges.is_some() && pool.wanted_within.is_some());
            holder.waiter.take_if(|_| request.turn.is_some() && !is_full);
            slots.wake_waiters(wakeups);
        }
        let waits =
            charges?.iter().map(|it| self.meters.entry(it.meter.clone()).or_default().book(it.cost, now));
        Some(waits.max().unwrap_or_default())
    }
}

#[derive(Default)]
struct BucketRecord {
    serials: HashMap<MemberId, u64>,
    latest: Checkpoint,
    marks: VecDeque<Checkpoint>,
    learned: String,
}

impl BucketRecord {
    /// False for a request that was seen before.
    fn note(&mut self, request: &LimitRequest, now: Duration) -> bool {
        self.latest.at = now;
        if self.serials.get(&request.member).is_some_and(|&last| request.serial <= last) {
            return false;
        }
        self.serials.insert(request.member, request.serial);
        if request.counts.sent > 0
            && self.marks.front().is_none_or(|mark| now >= mark.at + CHECKPOINT_INTERVAL)
        {
            self.marks.push_front(self.latest);
            self.marks.truncate(MAX_CHECKPOINTS);
        }
        self.latest.counts.sent += request.counts.sent;
        self.latest.counts.refused += request.counts.refused;
        if let Some(revision) = request.revision.as_ref().filter(|revision| revision.from == self.learned) {
            self.learned.clone_from(&revision.to);
        }
        true
    }

    fn reply(&self, look_back: Option<Duration>) -> LimitReply {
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
    waiter: Option<Waiter>,
}

#[derive(Clone, Copy)]
struct Waiter {
    since: Duration,
    limit: u32,
    is_woken: bool,
}

impl Slots {
    /// Takes in what the member says of itself, and says whether the pool has the slot that it may want.
    fn update(&mut self, pool: &Pool, request: &LimitRequest, now: Duration) -> bool {
        self.0.retain(|_, holder| now < holder.seen + SLOT_LEASE);
        let holder = self.0.entry(request.member).or_default();
        (holder.held, holder.seen) = (pool.held, now);
        let Some(limit) = pool.wanted_within else {
            holder.waiter.take_if(|_| !pool.is_waiting);
            return true;
        };
        let since = holder.waiter.map_or(now, |waiter| waiter.since);
        holder.waiter = Some(Waiter { since, limit, is_woken: false });
        // A slot is kept for each waiter ahead. Otherwise whoever frees one would always be the first to take it again.
        let ahead = self.waiters().iter().take_while(|member| **member != request.member).count();
        self.taken() + (ahead as u32) < limit
    }

    fn wake_waiters(&mut self, wakeups: &Wakeups) {
        for (spoken_for, member) in (self.taken()..).zip(self.waiters()).take(MAX_WOKEN) {
            let waiter = self.0.get_mut(&member).and_then(|holder| holder.waiter.as_mut());
            if let Some(waiter) = waiter.filter(|waiter| !waiter.is_woken && spoken_for < waiter.limit) {
                waiter.is_woken = true;
                wakeups.wake(&Topic::Slot(member).to_string());
            }
        }
    }

    fn taken(&self) -> u32 {
        self.0.values().map(|holder| holder.held).sum()
    }

    fn waiters(&self) -> Vec<MemberId> {
        let place =
            |(member, holder): (&MemberId, &Holder)| Some((holder.held, holder.waiter?.since, *member));
        let mut places: Vec<_> = self.0.iter().filter_map(place).collect();
        places.sort();
        places.into_iter().map(|(.., member)| member).collect()
    }
}
