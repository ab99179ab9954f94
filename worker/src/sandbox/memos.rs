//! Keeps what testers have learnt of their reference solutions, which `jailed/memo.py` writes and reads.

use std::collections::HashMap;
use std::sync::Mutex;

use evalmill_core::ids::ContentHash;
use evalmill_core::locks::lock;

/// Past this, all are dropped and learnt again.
const MAX_BYTES: usize = 64 << 20;

/// Each memo's text by the hash of its tests, and the bytes of them all.
#[derive(Debug, Default)]
pub(super) struct Memos(Mutex<(HashMap<ContentHash, String>, usize)>);

impl Memos {
    /// Gives the memo of some tests, which is empty at first.
    pub fn get(&self, tests: ContentHash) -> String {
        lock(&self.0).0.get(&tests).cloned().unwrap_or_default()
    }

    /// Keeps a memo, unless a longer one has come from another tester meanwhile.
    pub fn keep(&self, tests: ContentHash, memo: &str) {
        let (texts, bytes) = &mut *lock(&self.0);
        if *bytes > MAX_BYTES {
            (*texts, *bytes) = Default::default();
        }
        let known = texts.get(&tests).map_or(0, String::len);
        if memo.len() > known {
            *bytes += memo.len() - known;
            texts.insert(tests, memo.into());
        }
    }
}
