//! Rewrites a reply in any language or script into the one spelling that the extractor reads.

mod abbreviations;
pub mod myriads;
mod phrases;
mod separators;
pub mod unicode;

use std::borrow::Cow;

use self::phrases::Translator;
use crate::prose::posed_questions;
use crate::{AnswerFormat, Question};

/// A reply in its one spelling.
pub struct Normalized<'a> {
    pub text: String,
    /// The question in the same spelling, so that an option still matches the words that quote it.
    pub question: Cow<'a, Question>,
    /// The text has a word that would be translated if the reply stated an answer in that word's language.
    pub depends_on_language: bool,
}

impl Question {
    /// Normalizes a reply that has lost its thinking and its special tokens.
    pub(crate) fn normalized(&self, reply: &str) -> Normalized<'_> {
        if matches!(self.format, AnswerFormat::Open | AnswerFormat::Code) {
            return Normalized {
                text: reply.into(),
                question: Cow::Borrowed(self),
                depends_on_language: false,
            };
        }
        let reply = unicode::standard_form(reply);
        let translator = Translator::new(&reply, self);
        let text = self.normalize(&reply, &translator);
        let depends_on_language = translator.has_left_a_word();
        // Other formats look at the question only to tell it from one that the reply poses.
        let is_consulted = matches!(self.format, AnswerFormat::Number | AnswerFormat::Text)
            || posed_questions(&text).next().is_some();
        let mut question = self.clone();
        let options = match &mut question.format {
            AnswerFormat::Choice { options: texts }
            | AnswerFormat::Choices { options: texts }
            | AnswerFormat::Word { allowed: texts } => &mut texts[..],
            _ => &mut [],
        };
        for text in options.iter_mut().chain(is_consulted.then_some(&mut question.text)) {
            *text = self.normalize(&unicode::standard_form(text), &translator);
        }
        Normalized { text, question: Cow::Owned(question), depends_on_language }
    }

    /// Normalizes a text that is in Unicode's standard form.
    fn normalize(&self, text: &str, translator: &Translator) -> String {
        if self.format.is_made_of_words() {
            return translator.translate(text);
        }
        let has_comma = self.language.is_some_and(|language| language.has_decimal_comma());
        let text = match self.format {
            AnswerFormat::Number | AnswerFormat::Choice { .. } | AnswerFormat::Choices { .. } => {
                separators::english(text, has_comma)
            }
            AnswerFormat::Math if has_comma => separators::english(text, true),
            _ => Cow::Borrowed(text),
        };
        let text = if self.format == AnswerFormat::Number {
            abbreviations::spelt_out(text, &self.text)
        } else {
            text
        };
        let is_unit = !self.format.has_options() && myriads::are_the_unit(&self.text);
        let text = translator.translate(&if is_unit { Cow::from(&*text) } else { myriads::expanded(&text) });
        if text.is_ascii() {
            return text;
        }
        let text = if self.format.has_options() { phrases::with_latin_labels(&text) } else { text };
        unicode::with_english_punctuation(&text)
    }
}

#[cfg(test)]
mod tests;
