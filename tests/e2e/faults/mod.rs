//! Crashes, outages and stops, each at a moment when calls are billed and their replies are still on the way.

mod autoscaling;
mod cache;
mod failover;
mod housekeeping;
mod kills;
mod mixed;
mod providers;
pub mod relay;
mod services;
mod stops;
mod terminal;
mod trial;
