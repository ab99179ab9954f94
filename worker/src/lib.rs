//! Runs instances and makes the calls that they ask for.

mod batcher;
mod caller;
mod executor;
mod health;
mod instance;
mod lane;
mod lease_client;
pub mod limiter;
mod metrics;
pub mod provider;
pub mod sandbox;
mod waves;
mod worker;

pub use caller::Caller;
pub use waves::Asker;
pub use worker::{DEFAULT_SLOTS, Endpoint, Providers, Services, Worker};
