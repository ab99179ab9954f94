//! Limits for a whole fleet, on Redis's clock.

use std::time::Duration;

use async_trait::async_trait;
use redis::Script;
use serde::Serialize;

use super::{
    CHECKPOINT_INTERVAL, CLAIM_LEASE, CallCounts, Checkpoint, LimitReply, LimitRequest, LimitStore, MEMORY,
    MOST_CHECKPOINTS, SLOT_LEASE,
};
use crate::service::{REDIS_PREFIX, RedisConnection, RedisLink, Unavailable};
use evalmill_base::ids::MemberId;

pub struct RedisLimits {
    connection: RedisConnection,
    script: Script,
    pub(super) slot_lease: Duration,
}

impl RedisLimits {
    pub fn new(link: &RedisLink) -> Self {
        let script = Script::new(include_str!("visit.lua"));
        Self { connection: link.connection.clone(), script, slot_lease: SLOT_LEASE }
    }

    fn argument<'a>(&self, visit: &'a LimitRequest) -> ScriptRequest<'a> {
        let pools = visit.pools.iter();
        ScriptRequest {
            member: visit.member,
            serial: visit.serial,
            sent: visit.counts.sent,
            refused: visit.counts.refused,
            pools: pools
                .map(|pool| ScriptPool { held: pool.held, within: pool.wanted_within.unwrap_or(0) })
                .collect(),
            wants_turn: visit.turn.is_some(),
            costs: visit.turn.iter().flatten().map(|charge| charge.cost.as_micros()).collect(),
            revision: visit.revision.iter().flat_map(|revision| [&*revision.from, &*revision.to]).collect(),
            look_back: visit.look_back.unwrap_or_default().as_micros(),
            slot_lease: self.slot_lease.as_micros(),
            claim_lease: CLAIM_LEASE.as_micros(),
            memory: MEMORY.as_micros(),
            mark_interval: CHECKPOINT_INTERVAL.as_micros(),
            most_marks: MOST_CHECKPOINTS,
        }
    }
}

#[async_trait]
impl LimitStore for RedisLimits {
    async fn exchange(&self, visit: &LimitRequest) -> Result<LimitReply, Unavailable> {
        let key = |kind: &str, name: &str| format!("{REDIS_PREFIX}limits:{kind}:{name}");
        let mut call = self.script.prepare_invoke();
        call.key(key("model", &visit.model)).key(key("marks", &visit.model));
        call.key(key("serial", &format!("{}:{}", visit.member, visit.model)));
        for pool in &visit.pools {
            call.key(key("pool", &pool.name));
        }
        for charge in visit.turn.iter().flatten() {
            call.key(key("meter", &charge.meter));
        }
        call.arg(serde_json::to_string(&self.argument(visit)).expect("a visit is plain data"));
        let (now, then, turn, learned): (_, _, Option<u64>, _) =
            call.invoke_async(&mut self.connection.clone()).await?;
        let mark = |[at, sent, refused]: [u64; 3]| Checkpoint {
            at: Duration::from_micros(at),
            counts: CallCounts { sent, refused },
        };
        Ok(LimitReply { now: mark(now), then: mark(then), turn: turn.map(Duration::from_micros), learned })
    }
}

/// The script's `Visit`.
#[derive(Serialize)]
struct ScriptRequest<'a> {
    member: MemberId,
    serial: u64,
    sent: u64,
    refused: u64,
    pools: Vec<ScriptPool>,
    wants_turn: bool,
    costs: Vec<u128>,
    revision: Vec<&'a str>,
    look_back: u128,
    slot_lease: u128,
    claim_lease: u128,
    memory: u128,
    mark_interval: u128,
    most_marks: usize,
}

#[derive(Serialize)]
struct ScriptPool {
    held: u32,
    within: u32,
}
