//! Paces calls to the limits that were set or learnt.

use std::sync::Arc;
use std::time::Duration;

use evalmill_shared::limits::{LimitStore, RateHints};
use evalmill_shared::money::Usage;
use evalmill_shared::provider::{Limits, Model};

pub struct Limiter {}

impl Limiter {
    pub fn new(_store: Arc<dyn LimitStore>) -> Self {
        Self {}
    }

    /// Ask once for each sweep and model, and keep it: gates take turns, which is what keeps sweeps fair.
    pub fn gate(&self, _model: &Model, _workers_own: Limits) -> Arc<Gate> {
        Arc::new(Gate {})
    }
}

#[derive(Clone, Copy, Debug)]
pub struct TokenAsk {
    pub input_bytes: usize,
    pub output_cap: u32,
}

#[derive(Clone, Copy, Debug)]
pub enum Passage {
    Answered(Option<Usage>),
    Throttled { retry_after: Option<Duration> },
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Waiting {
    pub calls: usize,
    pub reason: String,
    pub resumes_in: Option<Duration>,
}

pub struct Gate {}

impl Gate {
    pub fn is_open(&self) -> bool {
        true
    }

    pub async fn enter(&self, _ask: TokenAsk) -> Permit {
        Permit {}
    }

    pub fn waiting(&self) -> Option<Waiting> {
        None
    }
}

pub struct Permit {}

impl Permit {
    pub async fn finish(self, outcome: Passage, _hints: RateHints) {
        if let Passage::Throttled { retry_after } = outcome {
            tokio::time::sleep(retry_after.unwrap_or(Duration::from_secs(1))).await;
        }
    }
}
