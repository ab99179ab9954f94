//! An answer that is a mathematical object, kept in the reply's own LaTeX.

use super::{Fit, QUALIFIERS, REASONS, Reading, closing_lines, number};
use crate::markup::{formula, unquoted};
use crate::prose::{
    after_any, before_any, first_line, first_sentence, has_content, opens_with, sentences, skip, words,
};

pub fn read(text: &str, enclosed: bool) -> Option<Reading> {
    let start = if enclosed { text.trim() } else { skip(text, QUALIFIERS) };
    if let Some((answer, rest)) = formulas(start) {
        return Some(Reading::opening(answer, first_sentence(rest.split('\n').next()?)));
    }
    if enclosed {
        return (!start.is_empty()).then(|| Reading::new(start, Fit::Whole));
    }
    let sentence = first_sentence(start);
    let written = before_any(sentence, REASONS).replace("**", "").replace('`', "");
    let written = unquoted(&written).trim_end_matches(['*', '_']);
    let prose = prose_words(written);
    let opens_with_prose =
        written.starts_with(char::is_alphabetic) && words(written).next().is_some_and(|word| word.len() > 1);
    match prose {
        _ if !has_content(written) && !written.contains(['∞', 'π']) => None,
        0 => Some(Reading::new(written, Fit::Whole)),
        _ if !opens_with_prose => Some(Reading::new(written, Fit::Leading)),
        _ => match last_in(sentence) {
            Some(answer) => Some(Reading::new(answer, Fit::Within)),
            // A name, or a word such as "even".
            None => Some(Reading::new(written, if prose <= 2 { Fit::Leading } else { Fit::Within })),
        },
    }
}

/// The formula or number that a reply ends on.
pub fn last(reply: &str) -> Option<String> {
    let display = [("\\[", "\\]"), ("$$", "$$")].iter().find_map(|(open, close)| {
        Some(reply.trim_end_matches(['.', ' ', '\n']).strip_suffix(close)?.rsplit_once(open)?.1)
    });
    if let Some(inside) = display {
        return Some(unquoted(inside).into());
    }
    let line = closing_lines(reply).next()?;
    let is_bare = prose_words(line) == 0 || (line == reply && words(line).count() <= 2);
    if is_bare {
        return Some(read(line, false)?.answer);
    }
    sentences(line).collect::<Vec<_>>().into_iter().rev().find_map(last_in)
}

/// The formulas that open the text, as one list if "and", "or" or commas join several.
fn formulas(text: &str) -> Option<(String, &str)> {
    let (first, mut rest) = formula(text)?;
    let mut answer = String::from(unquoted(first));
    while let Some(joint) = after_any(rest.trim_start_matches(' '), &[", and", ", or", ",", "and", "or"])
        && let Some((next, later)) = formula(joint.trim_start())
    {
        answer.push_str(if opens_with(skip(rest, &[","]), &["or"]) { " or " } else { ", " });
        answer.push_str(unquoted(next));
        rest = later;
    }
    (!answer.is_empty()).then_some((answer, rest))
}

fn last_in(sentence: &str) -> Option<String> {
    let (mut rest, mut found) = (first_line(sentence), None);
    while let Some(at) = rest.find(['$', '\\']) {
        match formulas(&rest[at..]) {
            Some((answer, later)) => (found, rest) = (Some(answer), later),
            None => rest = &rest[at + 1..],
        }
    }
    // "The area of $ABC$ is 12."
    number::last(rest, "").or(found)
}

/// How many of the text's words are English, and not LaTeX commands, functions or a few variables.
fn prose_words(text: &str) -> usize {
    let is_prose = |word: &&str| {
        let word = word.trim_end_matches([',', '.', ':']);
        word.chars().all(char::is_alphabetic)
            && (word.len() > 2 || ["is", "of", "to", "in", "no"].contains(&word))
            && !["and", "sin", "cos", "tan", "cot", "sec", "csc", "log", "sqrt"].contains(&word)
    };
    text.split_whitespace().filter(is_prose).count()
}
