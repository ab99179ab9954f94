//! What a worker has seen of one model during one run: whether to go on calling it, and what is being retried.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use evalmill_base::ids::CallKey;
use evalmill_base::job::{Block, BlockKind, LaneId};
use evalmill_base::locks::lock;
use evalmill_base::provider::Model;
use evalmill_catalog::presets::Provider;
use evalmill_shared::member::Wait;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::provider::CallError;

/// So few calls go first, and the rest wait for the first response: a bad key then costs a handful of requests.
const SCOUTS: usize = 2;
/// Refusals come quickly, so the rest do not wait out a slow reply.
const SCOUTING: Duration = Duration::from_millis(400);
/// With pauses that double from half a second, this outlasts half a minute of errors.
const DEFAULT_RETRIES: u32 = 6;
/// When this many calls in a row run out of retries, the provider is down, and the rest are not failed one by one.
const OUTAGE_AFTER: u32 = 50;

pub struct Health {
    lane: LaneId,
    model: Model,
    scouted: CancellationToken,
    /// Cancelled once there is a block, which wakes the calls that wait.
    pub blocked: CancellationToken,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    scouts: usize,
    scouting_since: Option<Instant>,
    answered: bool,
    refuses_sampling: bool,
    failures_in_a_row: u32,
    block: Option<Block>,
    waits: HashMap<CallKey, Wait>,
}

/// What to do about an error.
#[derive(Debug, PartialEq)]
pub enum Next {
    Retry { cause: &'static str, after: Duration },
    Fail(String),
    Park(Block),
}

impl Health {
    pub fn new(lane: LaneId, model: Model) -> Self {
        Self {
            lane,
            model,
            scouted: CancellationToken::new(),
            blocked: CancellationToken::new(),
            seen: Mutex::default(),
        }
    }

    pub fn is_scouted(&self) -> bool {
        self.scouted.is_cancelled()
    }

    pub async fn wait_for_scouts(&self) {
        let since = {
            let mut seen = lock(&self.seen);
            seen.scouts += 1;
            if seen.scouts <= SCOUTS {
                return;
            }
            *seen.scouting_since.get_or_insert_with(Instant::now)
        };
        let _ = tokio::time::timeout_at(since + SCOUTING, self.scouted.cancelled()).await;
        self.scouted.cancel();
    }

    pub fn answered(&self) {
        let mut seen = lock(&self.seen);
        (seen.answered, seen.failures_in_a_row) = (true, 0);
        self.scouted.cancel();
    }

    pub fn block(&self) -> Option<Block> {
        lock(&self.seen).block.clone()
    }

    pub fn refuses_sampling(&self) -> bool {
        lock(&self.seen).refuses_sampling
    }

    /// `retries` counts this call's passing faults, and `sampled` says whether it carried a temperature or a top-p.
    pub fn after(&self, error: &CallError, retries: &mut u32, sampled: bool) -> Next {
        let Model { provider, settings, .. } = &self.model;
        let most_retries = self.model.max_retries.unwrap_or(DEFAULT_RETRIES);
        let mut seen = lock(&self.seen);
        let block = |kind, reason: &str, remedy: String| {
            Next::Park(Block { lane: self.lane, kind, reason: reason.into(), remedy })
        };
        let next = match error {
            // The limiter does the waiting.
            CallError::Throttled { .. } => Next::Retry { cause: "throttled", after: Duration::ZERO },
            CallError::Transient { retry_after, .. } if *retries < most_retries => Next::Retry {
                cause: "transient",
                after: back_off(retries).max(retry_after.unwrap_or_default()),
            },
            CallError::Transient { reason, .. } if seen.failures_in_a_row >= OUTAGE_AFTER => {
                block(BlockKind::Outage, reason, "wait until the provider is back".into())
            }
            CallError::Transient { reason, .. } => {
                seen.failures_in_a_row += 1;
                Next::Fail(format!("{reason} (sent {} times)", *retries + 1))
            }
            // An address that never answered is more likely wrong than down.
            CallError::Unreachable { .. }
                if *retries < if seen.answered { most_retries } else { most_retries.min(2) } =>
            {
                Next::Retry { cause: "unreachable", after: back_off(retries) }
            }
            CallError::Unreachable { reason } => block(
                BlockKind::Setup,
                reason,
                format!("start the server, or correct `base_url` of [providers.{provider}]"),
            ),
            CallError::QuotaSpent { reason } => {
                block(BlockKind::Account, reason, format!("add credit or raise the quota at `{provider}`"))
            }
            CallError::KeyRejected { reason } => block(BlockKind::Account, reason, key_remedy(provider)),
            CallError::SamplingRefused { reason }
                if settings.temperature.is_some() || settings.top_p.is_some() =>
            {
                block(
                    BlockKind::Setup,
                    reason,
                    "remove `temperature` and `top_p` from this model's entry".into(),
                )
            }
            CallError::SamplingRefused { .. } if sampled => {
                if !std::mem::replace(&mut seen.refuses_sampling, true) {
                    tracing::warn!(
                        "{} refuses a temperature, so the methods' own is left out",
                        self.model.id()
                    );
                }
                Next::Retry { cause: "sampling", after: Duration::ZERO }
            }
            CallError::Misconfigured { reason } if reason.starts_with("HTTP 404") => block(
                BlockKind::Setup,
                reason,
                format!(
                    "correct this model's name, or see that `base_url` of `{provider}` ends in its version, such as /v1"
                ),
            ),
            CallError::SamplingRefused { reason } | CallError::Misconfigured { reason } => block(
                BlockKind::Setup,
                reason,
                "correct this model's name or settings in the sweep file".into(),
            ),
            CallError::Rejected { reason } => Next::Fail(reason.clone()),
        };
        if let Next::Park(block) = &next {
            seen.block.get_or_insert_with(|| block.clone());
            self.blocked.cancel();
        }
        if !matches!(error, CallError::Unreachable { .. }) {
            self.scouted.cancel();
        }
        next
    }

    /// Shows in `status` until the guard is dropped.
    pub fn note_wait(
        &self,
        key: CallKey,
        reason: String,
        retries: u32,
        lasts: Option<Duration>,
    ) -> WaitNote<'_> {
        let until = lasts.and_then(|lasts| jiff::Timestamp::now().checked_add(lasts).ok());
        lock(&self.seen).waits.insert(key, Wait { reason, calls: 1, retries, until });
        WaitNote { health: self, key }
    }

    pub fn waits(&self) -> Vec<Wait> {
        Wait::merged(lock(&self.seen).waits.values().cloned())
    }
}

pub struct WaitNote<'a> {
    health: &'a Health,
    key: CallKey,
}

impl Drop for WaitNote<'_> {
    fn drop(&mut self) {
        lock(&self.health.seen).waits.remove(&self.key);
    }
}

fn key_remedy(provider: &str) -> String {
    let variable = match Provider::resolve(provider, None).ok().and_then(|preset| preset.api_key_env) {
        Some(usual) => format!("{usual}, or in its `api_key_env` if it has one"),
        None => "the variable that its `api_key_env` names".into(),
    };
    format!("set a valid key for `{provider}` in {variable} (in a cluster, on the workers)")
}

fn back_off(retries: &mut u32) -> Duration {
    let pause = (0.5 * 2f64.powi((*retries).min(7) as i32)).min(60.0);
    *retries += 1;
    Duration::from_secs_f64(pause * rand::random_range(1.0..1.25))
}
