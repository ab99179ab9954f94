//! Questions, answer formats, extraction, and when two answers are the same.
//!
//! This crate never sees a gold answer and does no I/O. `extract` finds the places where a reply states an
//! answer, `read` reads an answer of one format from such a place, and `math` compares mathematical objects.

mod extract;
mod markup;
pub mod math;
mod prose;
mod question;
mod read;

pub use extract::{Extracted, without_thinking};
pub use question::{AnswerFormat, Question};
pub use read::number::alone as plain_number;
pub use read::{grid_rows, option_letter};
