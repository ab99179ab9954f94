//! Questions, answer formats, extraction, and when two answers are the same.
//!
//! This crate never sees a gold answer and does no I/O.

mod extract;
mod question;

pub use extract::Extracted;
pub use question::{AnswerFormat, Question};
