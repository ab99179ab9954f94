//! What a loader gathers from a benchmark's files.

use crate::items::Items;
use crate::worked::Examples;

#[derive(Default)]
pub(crate) struct Contents {
    pub items: Items,
    pub examples: Examples,
    /// The name and SHA-256 of each file that was read.
    pub files: Vec<(String, String)>,
    pub warnings: Vec<String>,
}
