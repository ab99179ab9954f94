//! Runs the built program as its users do, and judges it by the simulated provider's own ledger.

mod harness;

mod sweeps;
