//! An answer that is words or brackets in order.

use super::{Fit, Reading, closing_lines};
use crate::markup::{formula, plain, plain_line, unquoted};
use crate::prose::{after_item_number, first_line, first_sentence, has_content};

const BRACKETS: [char; 8] = ['(', ')', '[', ']', '{', '}', '<', '>'];

pub fn read(text: &str, enclosed: bool) -> Option<Reading> {
    if let Some((brackets, rest)) = opening_brackets(text) {
        return Some(Reading::opening(brackets, rest));
    }
    let listed: Vec<_> = text.lines().map_while(list_item).collect();
    let items = if listed.len() > 1 {
        items(&listed.join(", "))
    } else if enclosed {
        items(text)
    } else if let Some((list, _)) = text.strip_prefix('[').and_then(|list| list.split_once(']')) {
        items(list)
    } else {
        items(first_sentence(&plain_line(text)))
    };
    (!items.is_empty()).then(|| Reading::new(items, Fit::Whole))
}

/// The sequence that a reply ends on: a list, or its last line from any colon on.
pub fn last(reply: &str) -> Option<String> {
    let mut listed: Vec<_> = closing_lines(reply).map_while(list_item).collect();
    if listed.len() > 1 {
        listed.reverse();
        return Some(items(&listed.join(", ")));
    }
    let line = reply.lines().map(str::trim).rfind(|line| has_content(line) || line.contains(BRACKETS))?;
    Some(read(line.rsplit(": ").next()?, false)?.answer)
}

/// The items with single spaces between them, however they were separated.
pub fn spelling(text: &str) -> String {
    match opening_brackets(text) {
        Some((brackets, rest)) if !has_content(rest) => brackets,
        _ => items(text),
    }
}

fn list_item(line: &str) -> Option<&str> {
    let line = line.trim();
    after_item_number(line).or_else(|| line.strip_prefix(['-', '*', '•'])?.strip_prefix(' '))
}

fn items(text: &str) -> String {
    let text = plain(text).replace(", and ", ", ").replace(" -> ", " ");
    let parts = unquoted(&text).split(|c: char| c.is_whitespace() || matches!(c, ',' | ';' | '→'));
    let items = parts.map(|item| item.trim_matches(|c| BRACKETS.contains(&c) || "\"'“”‘’*".contains(c)));
    items.filter(|item| has_content(item)).collect::<Vec<_>>().join(" ")
}

/// A run of brackets that is itself the answer, and does not just enclose it.
fn opening_brackets(text: &str) -> Option<(String, &str)> {
    let line = formula(text).map_or_else(|| first_line(text), |(inside, _)| inside);
    let line = line.strip_prefix("\\text{").and_then(|inside| inside.strip_suffix('}')).unwrap_or(line);
    let end = line.find(|c: char| c.is_alphanumeric() || c == '.').unwrap_or(line.len());
    let (run, rest) = line.split_at(end);
    // In "] ) (two brackets)", the last one opens a remark.
    let run = if rest.starts_with(char::is_alphanumeric) {
        run.trim_end_matches(['(', '[', '{', '<', '"', '\'', ' '])
    } else {
        run
    };
    let brackets: Vec<_> = run.matches(BRACKETS).collect();
    (!brackets.is_empty()).then(|| (brackets.join(" "), rest))
}
