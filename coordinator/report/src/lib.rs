//! Turns the archive into summaries, tables and files.

pub mod columns;
mod comparison;
pub mod document;
mod export;
mod html;
mod latex;
mod markdown;
mod pick;
pub mod plot;
mod sections;
pub mod shown;
mod spreadsheet;
mod summary;
mod tally;
mod terminal;
#[cfg(test)]
mod tests;

pub use comparison::Comparison;
pub use export::{Export, ExportFormat};
pub use html::html;
pub use latex::latex;
pub use markdown::markdown;
pub use pick::{pick_cell, pick_pair};
pub use spreadsheet::csv;
pub use summary::*;
pub use terminal::table;
