//! Turns the archive into summaries, tables and files.

mod pick;
pub mod shown;
mod summary;
mod tally;
mod terminal;

pub use pick::pick_cell;
pub use summary::*;
pub use terminal::table;
