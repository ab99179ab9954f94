//! An answer that is a short text.

use super::Reading;
use crate::markup::{formula, plain, unquoted};
use crate::prose::{before_any, first_line, first_sentence, opens_with};

pub fn read(text: &str, enclosed: bool, question: &str) -> Option<Reading> {
    let (written, rest) = if enclosed {
        (text, "")
    } else {
        set_apart(text).unwrap_or_else(|| {
            let line = first_line(text);
            let answer = before_any(first_sentence(line), &["because", "since"]);
            (answer, &line[answer.len()..])
        })
    };
    let shown = shown(written);
    let answer = option_label(&shown, question).unwrap_or(&shown);
    (!answer.is_empty()).then(|| Reading::opening(answer, rest))
}

/// What two texts must share to be the same answer.
pub fn key(text: &str) -> String {
    let lower = shown(text).replace('$', "").replace('’', "'").to_lowercase();
    lower.split_whitespace().collect::<Vec<_>>().join(" ").replace(", ", ",")
}

/// The text without its markup, but with a dollar sign that is money.
fn shown(text: &str) -> String {
    let text = unquoted(text);
    let is_price = text.starts_with('$') && text.matches('$').count() == 1;
    format!("{}{}", if is_price { "$" } else { "" }, unquoted(&plain(text)))
}

/// An answer in emphasis, quotes or a formula, which ends where they do unless another follows.
fn set_apart(text: &str) -> Option<(&str, &str)> {
    let marks = [("**", "**"), ("`", "`"), ("\"", "\""), ("“", "”")];
    let marked =
        marks.iter().find_map(|(open, close)| first_line(text).strip_prefix(open)?.split_once(close));
    let (inside, rest) = marked.or_else(|| formula(text))?;
    let rest = rest.split('\n').next()?;
    let goes_on = opens_with(rest.trim_start(), &["or", "and", ", or", ", *", ", \"", ", `", ", $"]);
    (!goes_on).then_some((inside, rest))
}

/// The `(B)` of `(B) small red box`, if the question lists that option.
fn option_label<'a>(answer: &'a str, question: &str) -> Option<&'a str> {
    let is_labelled = matches!(answer.as_bytes(), [b'(', b'A'..=b'Z', b')', b' ', ..]);
    (is_labelled && question.contains(answer)).then(|| &answer[..3])
}
