//! The `evalmill` program. This crate is internal: its commands and files are the interface, not its types.

pub mod archive;
mod backends;
mod cli;
mod commands;
pub mod exit;
mod keyring;
mod logging;
pub mod metrics;
mod outlook;
pub mod report;
mod run;
mod scoring;
pub mod settings;
mod signals;
pub mod stats;
mod sweep;
pub mod text;
pub mod web;

pub use cli::main;
