//! The state of rate limits, which a whole fleet shares.

use std::time::Duration;

/// What the headers of a response say about the account's limits.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RateHints {
    pub requests_per_minute: Option<u32>,
    pub tokens_per_minute: Option<u64>,
    /// Set where a header says that nothing is left, to the time until there is.
    pub exhausted_for: Option<Duration>,
}

pub trait LimitStore: Send + Sync {}

#[derive(Default)]
pub struct LocalLimits {}

impl LimitStore for LocalLimits {}

pub struct RedisLimits {}

impl RedisLimits {
    pub fn new(_link: &crate::service::RedisLink) -> Self {
        Self {}
    }
}

impl LimitStore for RedisLimits {}
