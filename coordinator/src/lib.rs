//! The `evalmill` program. This crate is internal: its commands and files are the interface, not its types.

pub mod archive;
mod cli;
mod commands;
pub mod exit;
mod logging;
pub mod metrics;
pub mod report;
pub mod settings;
pub mod stats;
pub mod text;
pub mod web;

pub use cli::main;
