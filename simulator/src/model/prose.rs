//! Words that commit to nothing: no number, no option letter, no verdict.

use rand::Rng;
use rand::seq::IndexedRandom;

const MUSINGS: [&str; 8] = [
    "Let me read the wording again. ",
    "It helps to keep the goal in view. ",
    "Several routes lead from here. ",
    "Each detail may matter later. ",
    "The pieces have to fit together. ",
    "That deserves some more thought. ",
    "Care now saves trouble later. ",
    "There is more to weigh up here. ",
];

/// Exactly this many bytes of musing.
pub fn filler(bytes: usize, rng: &mut impl Rng) -> String {
    let mut text = String::with_capacity(bytes + 40);
    while text.len() < bytes {
        text.extend(MUSINGS.choose(rng).copied());
    }
    text.truncate(bytes);
    text
}
