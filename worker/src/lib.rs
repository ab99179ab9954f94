//! Runs instances and makes the calls that they ask for.

pub mod limiter;
pub mod provider;
pub mod sandbox;
