//! Stores replies' text as it is, behind the JSON that they are part of, so that it is neither escaped nor parsed.
//!
//! In the JSON, each text and each piece of reasoning is replaced by its length in bytes.

use crate::long_text::{MARKER, MIN_LONG_STRING_BYTES};
use crate::message::{Part, Reasoning};
use crate::reply::Reply;

/// Stands between the JSON and the text. JSON never holds this byte unescaped.
const SEPARATOR: u8 = 0;

/// The text that was taken out of some replies, in their order.
#[derive(Default)]
pub struct RawText(Vec<String>);

impl RawText {
    /// Takes the text out of replies. It stays if it is short, or if some of it could pass for the id of a piece.
    pub fn take<'a>(replies: impl IntoIterator<Item = &'a mut Reply>) -> Self {
        let texts: Vec<_> = texts_of(replies).collect();
        if texts.iter().map(|text| text.len()).sum::<usize>() < MIN_LONG_STRING_BYTES
            || texts.iter().any(|text| memchr::memchr(MARKER, text.as_bytes()).is_some())
        {
            return Self::default();
        }
        Self(texts.into_iter().map(|text| std::mem::replace(text, text.len().to_string())).collect())
    }

    /// Makes the document that is stored.
    pub fn behind(self, mut json: Vec<u8>) -> Vec<u8> {
        if !self.0.is_empty() {
            json.push(SEPARATOR);
            self.0.iter().for_each(|text| json.extend_from_slice(text.as_bytes()));
        }
        json
    }
}

/// Parts a stored document into its JSON and its raw text, if it has any.
pub fn parted(document: &[u8]) -> (&[u8], Option<&[u8]>) {
    memchr::memchr(SEPARATOR, document)
        .map_or((document, None), |at| (&document[..at], Some(&document[at + 1..])))
}

/// Puts a document's raw text back in the replies that were read from its JSON. Gives `None` if the two do not fit.
pub fn restore<'a>(replies: impl IntoIterator<Item = &'a mut Reply>, raw: Option<&[u8]>) -> Option<()> {
    let Some(mut raw) = raw else { return Some(()) };
    for text in texts_of(replies) {
        *text = str::from_utf8(raw.split_off(..text.parse().ok()?)?).ok()?.into();
    }
    raw.is_empty().then_some(())
}

fn texts_of<'a>(replies: impl IntoIterator<Item = &'a mut Reply>) -> impl Iterator<Item = &'a mut String> {
    replies.into_iter().flat_map(|reply| &mut reply.message.parts).filter_map(|part| match part {
        Part::Text(text) | Part::Reasoning(Reasoning { text, .. }) => Some(text),
        Part::ToolCall(_) | Part::ToolResult(_) => None,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::encoding::to_json;
    use crate::long_text::piece_ids;
    use crate::message::ToolCall;

    fn stored(mut replies: Vec<Reply>) -> Vec<u8> {
        RawText::take(&mut replies).behind(to_json(&replies))
    }

    fn read(document: &[u8]) -> Option<Vec<Reply>> {
        let (json, raw) = parted(document);
        let mut replies: Vec<Reply> = serde_json::from_slice(json).ok()?;
        restore(&mut replies, raw).map(|()| replies)
    }

    fn any_reply() -> impl Strategy<Value = Reply> {
        let id = format!("\u{1}{}", "a".repeat(32));
        let text = prop_oneof![9 => ("[0-9\0\n\"\\\\é答]{0,5}", 0..2_usize).prop_map(|(text, long)| text.repeat(1 + 2_000 * long)), 1 => Just(id)];
        let part = (text, 0..4).prop_map(|(text, kind)| match kind {
            0 => Part::Text(text),
            1 => Part::Reasoning(Reasoning { text, signature: None }),
            2 => Part::Reasoning(Reasoning { text, signature: Some("opaque".into()) }),
            _ => Part::ToolCall(ToolCall {
                id: "1".into(),
                name: "f".into(),
                arguments: text,
                signature: None,
            }),
        });
        prop::collection::vec(part, 0..4).prop_map(|parts| {
            let mut reply = Reply::default();
            reply.message.parts = parts;
            reply
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn replies_are_read_as_they_were_and_name_no_piece(replies in prop::collection::vec(any_reply(), 0..3)) {
            let document = stored(replies.clone());
            prop_assert_eq!(piece_ids(&document).count(), 0);
            prop_assert_eq!(read(&document), Some(replies));
        }
    }

    #[test]
    fn a_long_text_is_stored_unescaped_and_any_damage_to_its_length_shows() {
        let text = "\\frac{1}{2}\n".repeat(1_000);
        let document = stored(vec![Reply::new(&text, Default::default())]);
        assert!(document.ends_with(text.as_bytes()) && document.len() < text.len() + 100);
        assert_eq!(read(&document[..document.len() - 1]), None);
        assert_eq!(read(&[&document[..], b" "].concat()), None);
    }
}
