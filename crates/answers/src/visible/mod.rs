//! What a reply says to its reader: its text less its thinking and the chat template's special tokens.
//!
//! The worker and every scorer go by the tables here, so a reply scores the same whichever of them took it apart.

mod mentions;
mod openings;
#[cfg(test)]
mod tests;
mod thinking;
mod tokens;

use std::borrow::Cow;

use self::openings::openings;
pub use self::thinking::leading_thinking;

/// Returns a reply without its thinking, its special tokens and whatever follows the end of the model's turn.
pub fn without_thinking(reply: &str) -> Cow<'_, str> {
    if openings(reply).next().is_none() && thinking::in_bare_channels(reply).is_none() {
        return reply.into();
    }
    match thinking::removed(reply) {
        Cow::Borrowed(text) => tokens::removed(text),
        Cow::Owned(text) => tokens::removed(&text).into_owned().into(),
    }
}
