//! Runs instances and makes the calls that they ask for.

mod batcher;
mod caller;
mod executor;
mod health;
mod instance;
mod lane;
pub mod limiter;
mod metrics;
pub mod provider;
pub mod sandbox;
mod teller;
mod worker;

pub use caller::Caller;
pub use worker::{DEFAULT_SLOTS, Endpoint, Providers, Services, Worker};
