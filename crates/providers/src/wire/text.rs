//! A model's text, as servers really send it.

use std::borrow::Cow;
use std::fmt;

use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

/// A string, or a list of parts. Half a character, as a cap can leave, is replaced instead of losing the reply.
#[derive(Default)]
pub(super) struct Text<'a> {
    pub text: Cow<'a, str>,
}

/// A message's content. It is read as a [`Text`] is, and also keeps the parts that hold reasoning.
#[derive(Default)]
pub(super) struct MessageContent<'a> {
    pub said: Text<'a>,
    pub thinking: Box<str>,
}

impl<'a> MessageContent<'a> {
    fn saying(text: Cow<'a, str>) -> Self {
        Self { said: Text { text }, ..Self::default() }
    }
}

#[derive(Deserialize)]
struct WirePart<'a> {
    #[serde(borrow)]
    text: Option<Text<'a>>,
    #[serde(borrow)]
    thinking: Option<Text<'a>>,
}

/// Adds any text to the end of another.
pub(super) fn append(to: &mut String, text: Option<Text>) {
    match text {
        Some(Text { text }) if to.is_empty() => *to = text.into_owned(),
        Some(Text { text }) => to.push_str(&text),
        None => {}
    }
}

/// Gives any text, and else an empty one.
pub(super) fn owned(text: Option<Text>) -> String {
    text.unwrap_or_default().text.into_owned()
}

/// Gives a call's arguments, or a piece of them, as text. Hosts send either text or the JSON itself.
pub(super) fn arguments(json: Option<&RawValue>) -> String {
    match json.map_or("", RawValue::get) {
        quoted if quoted.starts_with('"') => owned(serde_json::from_slice(quoted.as_bytes()).ok()),
        json => serde_json::from_str::<Value>(json).map_or_else(|_| json.into(), |value| value.to_string()),
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(MessageContent::deserialize(deserializer)?.said)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for MessageContent<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Asked for bytes, serde_json takes a list too, and lets bad UTF-8 and lone surrogates through.
        deserializer.deserialize_bytes(ContentVisitor)
    }
}

struct ContentVisitor;

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = MessageContent<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("text or a list of parts")
    }

    fn visit_borrowed_bytes<E>(self, bytes: &'de [u8]) -> Result<Self::Value, E> {
        Ok(MessageContent::saying(lossy(bytes)))
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self::Value, E> {
        Ok(MessageContent::saying(lossy(bytes).into_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut parts: A) -> Result<Self::Value, A::Error> {
        let (mut text, mut thinking) = (String::new(), String::new());
        while let Some(part) = parts.next_element::<WirePart>()? {
            append(&mut text, part.text);
            append(&mut thinking, part.thinking);
        }
        Ok(MessageContent { said: Text { text: text.into() }, thinking: thinking.into() })
    }
}

/// The strict check is several times faster than the lossy one.
fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}
