//! How both back ends write and read a stored reply.

use evalmill_core::encoding::{Unreadable, decode, encode};
use evalmill_core::job::{Content, Record};
use evalmill_core::long_text::{Pieces, Split, join, split};
use evalmill_core::raw_text::{self, RawText};
use jiff::Timestamp;

/// What a store has under a call's key.
#[derive(Clone, Debug, PartialEq)]
pub enum Lookup {
    Found(Box<Record>),
    Missing,
    /// A reply in this format, which another release wrote. It is paid for, so it stays.
    OtherFormat(u32),
}

impl Lookup {
    pub fn found(self) -> Option<Record> {
        match self {
            Self::Found(record) => Some(*record),
            Self::Missing | Self::OtherFormat(_) => None,
        }
    }
}

/// Writes a reply, without what its prompt repeats of earlier calls.
pub(super) fn write(record: &Record) -> Split {
    let mut stored = record.clone();
    if let Content::Model { prompt, .. } = &mut stored.content {
        *prompt = std::mem::take(prompt).for_record();
    }
    if record.content.may_repeat_text() {
        return split(encode(&stored));
    }
    Split::whole(RawText::take(stored.content.reply_mut()).behind(encode(&stored)))
}

/// Reads a reply. One that is damaged or has lost a piece is [`Lookup::Missing`], and the caller must remove it:
/// left there, it would count as stored for ever and never be read.
pub(super) fn read(outline: &[u8], pieces: &Pieces, stored_at_second: i64) -> Lookup {
    // Another format may keep its pieces elsewhere, so its number is read even if they are not found.
    let (outline, raw) = raw_text::parted(outline);
    match decode::<Record>(&join(outline, pieces).unwrap_or(outline.into())) {
        Ok(mut record) => {
            if raw_text::restore(record.content.reply_mut(), raw).is_none() {
                return Lookup::Missing;
            }
            record.origin.stored_at = Timestamp::from_second(stored_at_second).ok();
            Lookup::Found(record.into())
        }
        Err(Unreadable::OtherFormat(format)) => Lookup::OtherFormat(format),
        Err(Unreadable::Malformed(_)) => Lookup::Missing,
    }
}
