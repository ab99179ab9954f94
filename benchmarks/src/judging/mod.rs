//! Models as judges of open answers: their prompts, and reading what they say.

mod verdict;
mod votes;

pub use verdict::read_preference;
pub use votes::{Vote, VoteCounts, read_votes};
