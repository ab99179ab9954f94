//! The `evalmill` program. This crate is internal: its commands and files are the interface, not its types.

mod cli;
mod commands;
pub mod exit;
mod logging;
pub mod settings;
pub mod text;

pub use cli::main;
