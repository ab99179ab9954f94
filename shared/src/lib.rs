//! The services between a coordinator and its workers: the queue, the store and the rate limits.

pub mod limits;
pub mod member;
pub mod queue;
pub mod redis_link;
pub mod service;
pub mod store;
pub mod wakeups;
