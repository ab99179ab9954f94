//! What the coordinator and its workers agree on: the sweep file, jobs, money, and the services behind them.

pub mod batch;
pub mod call;
pub mod ids;
pub mod job;
pub mod ledger;
pub mod limits;
pub mod locks;
pub mod member;
pub mod money;
pub mod presets;
pub mod prices;
pub mod problem;
pub mod provider;
pub mod queue;
pub mod service;
pub mod store;
