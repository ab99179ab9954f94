//! Cuts the long strings out of a JSON document, so that whoever stores it can keep each piece of text once.
//!
//! A string is cut where its content says, not at fixed offsets. So two prompts that wrap one long question in
//! different words still share nearly all their pieces.

use std::borrow::Cow;
use std::collections::HashMap;

use fastcdc::v2020::FastCDC;

use crate::ids::PieceId;

/// A shorter string stays where it is.
pub const MIN_LONG_STRING_BYTES: usize = 4 << 10;
const MIN_PIECE_BYTES: usize = 2 << 10;
const USUAL_PIECE_BYTES: usize = 8 << 10;
const MAX_PIECE_BYTES: usize = 32 << 10;

/// Stands where a piece was, in front of its id. JSON never holds this byte unescaped.
pub(crate) const MARKER: u8 = 1;
const ID_DIGITS: usize = 32;

pub type Pieces = HashMap<PieceId, Vec<u8>>;

/// A document with ids in place of its long strings, and the pieces that they name.
#[derive(Clone, Debug)]
pub struct Split {
    pub outline: Vec<u8>,
    pub pieces: Pieces,
}

impl Split {
    /// Keeps a document in one piece.
    pub fn whole(json: Vec<u8>) -> Self {
        Self { outline: json, pieces: Pieces::new() }
    }

    /// Counts the bytes that are stored for it.
    pub fn bytes(&self) -> usize {
        self.outline.len() + self.pieces.values().map(Vec::len).sum::<usize>()
    }
}

/// Splits a JSON document. One with no long string is its own outline.
pub fn split(json: Vec<u8>) -> Split {
    let (mut outline, mut pieces, mut copied) = (Vec::new(), Pieces::new(), 0);
    for string in long_strings(&json) {
        outline.extend_from_slice(&json[copied..string.start]);
        copied = string.end;
        let text = &json[string];
        for cut in FastCDC::new(text, MIN_PIECE_BYTES, USUAL_PIECE_BYTES, MAX_PIECE_BYTES) {
            let piece = &text[cut.offset..][..cut.length];
            let id = PieceId::of_bytes(piece);
            outline.push(MARKER);
            outline.extend_from_slice(id.to_string().as_bytes());
            pieces.entry(id).or_insert_with(|| piece.to_vec());
        }
    }
    if pieces.is_empty() {
        return Split::whole(json);
    }
    outline.extend_from_slice(&json[copied..]);
    Split { outline, pieces }
}

/// Lists the pieces that an outline needs, some perhaps more than once.
pub fn piece_ids(outline: &[u8]) -> impl Iterator<Item = PieceId> {
    markers(outline).map(|(_, id)| id)
}

/// Puts a document together again, or returns `None` if a piece is missing.
pub fn join<'a>(outline: &'a [u8], pieces: &Pieces) -> Option<Cow<'a, [u8]>> {
    let (mut json, mut copied) = (Vec::new(), 0);
    for (at, id) in markers(outline) {
        json.extend_from_slice(&outline[copied..at]);
        json.extend_from_slice(pieces.get(&id)?);
        copied = at + 1 + ID_DIGITS;
    }
    if copied == 0 {
        return Some(outline.into());
    }
    json.extend_from_slice(&outline[copied..]);
    Some(json.into())
}

fn markers(outline: &[u8]) -> impl Iterator<Item = (usize, PieceId)> {
    memchr::memchr_iter(MARKER, outline).filter_map(|at| {
        let digits = std::str::from_utf8(outline.get(at + 1..at + 1 + ID_DIGITS)?).ok()?;
        Some((at, digits.parse().ok()?))
    })
}

/// Finds the text between the quotes of each long string.
fn long_strings(json: &[u8]) -> Vec<std::ops::Range<usize>> {
    if json.len() < MIN_LONG_STRING_BYTES {
        return Vec::new();
    }
    let is_unescaped =
        |&at: &usize| json[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 0;
    let mut quotes = memchr::memchr_iter(b'"', json).filter(is_unescaped);
    std::iter::from_fn(|| Some(quotes.next()? + 1..quotes.next()?))
        .filter(|string| string.len() >= MIN_LONG_STRING_BYTES)
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::encoding::to_json;

    fn question(words: usize) -> String {
        (0..words).map(|word| format!("{:.7} ", PieceId::of(&word))).collect()
    }

    #[test]
    fn prompts_that_wrap_one_question_share_its_pieces() {
        let question = question(12_500);
        let prompts: Vec<_> =
            (0..15).map(|words| format!("{} {question} Answer.", "Think. ".repeat(words))).collect();
        let stored = split(to_json(&prompts)).bytes();
        assert!(stored < 3 * question.len(), "{stored} bytes");
    }

    #[test]
    fn a_missing_piece_is_noticed() {
        let Split { outline, mut pieces } = split(to_json(&question(5_000)));
        pieces.remove(&piece_ids(&outline).last().unwrap());
        assert_eq!(join(&outline, &pieces), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 48, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_document_comes_back_whole(parts in prop::collection::vec(("[a\"\\\\é\u{1}\n]{0,9}", 0..3_000usize), 0..5)) {
            let strings: Vec<_> = parts.iter().map(|(text, times)| text.repeat(*times)).collect();
            let json = to_json(&strings);
            let Split { outline, pieces } = split(json.clone());
            prop_assert_eq!(join(&outline, &pieces).unwrap(), json);
            prop_assert!(outline.len() <= (MIN_LONG_STRING_BYTES + 3) * strings.len() + 2);
        }
    }
}
