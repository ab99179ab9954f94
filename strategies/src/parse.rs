//! Reading the replies that are not answers: lists, picks, scores, verdicts and code.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use regex::Regex;

use crate::{Finish, Reply};

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}

static LIST_ITEM: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^(?<indent>[ \t]*)(?:(?<bullet>[-*•–+][ \t]+)",
        r"|(?:#+ )?(?:\*\*)?(?i:(?:phase|step|direction) )?[0-9]{1,2}[.):](?:\*\*)?[ \t]+)(?<text>.+)$",
    ))
});
static NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"[A-Za-z]*-?[0-9]*\.?[0-9]+[A-Za-z]*"));

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ListStyle {
    Numbered,
    Bullets,
}

/// The distinct items of a reply's outermost list. One in the other style counts if there is no better.
pub fn list(reply: &Reply, style: ListStyle) -> Option<Vec<String>> {
    // The last line of a reply that was cut off is half an item.
    let whole_lines = match reply.finish {
        Finish::Truncated => reply.text.rsplit_once('\n')?.0,
        _ => &reply.text,
    };
    let found: Vec<_> = whole_lines.lines().filter_map(|line| LIST_ITEM.captures(line)).collect();
    let rank = |item: &regex::Captures| {
        (item["indent"].len() / 2, item.name("bullet").is_some() != (style == ListStyle::Bullets))
    };
    let best = found.iter().map(rank).min()?;
    let mut items: Vec<String> = Vec::new();
    for text in found.iter().filter(|item| rank(item) == best).map(|item| tidy(&item["text"])) {
        if text.chars().any(char::is_alphanumeric)
            && !items.iter().any(|item| item.eq_ignore_ascii_case(&text))
        {
            items.push(text);
        }
    }
    (!items.is_empty()).then_some(items)
}

fn tidy(item: &str) -> String {
    // `**` between operands is a power; at the edge of an item it is emphasis.
    let item = item.trim().trim_end_matches([',', ' ']);
    let item = match item.strip_prefix("**") {
        Some(rest) => rest.replacen("**", "", 1),
        None if item.matches("**").count() == 1 => item.trim_end_matches("**").into(),
        None => item.into(),
    };
    let inside = item.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    inside.filter(|inside| !inside.contains(['[', ']'])).unwrap_or(&item).trim().into()
}

/// The numbers of a reply that should be one short verdict. In one that was cut off the verdict never came.
fn numbers(reply: &Reply) -> impl Iterator<Item = &str> {
    let readable = reply.finish == Finish::Complete || reply.text.trim().parse::<f64>().is_ok();
    NUMBER.find_iter(if readable { &reply.text } else { "" }).map(|found| found.as_str())
}

/// The first whole number, if it is in range.
pub fn first_integer(reply: &Reply, range: RangeInclusive<usize>) -> Option<usize> {
    numbers(reply).next()?.parse().ok().filter(|number| range.contains(number))
}

/// The first number that stands alone and is in range: not the 1 of `12`, `1.5` or `x1`.
pub fn pick(reply: &Reply, range: RangeInclusive<usize>) -> Option<usize> {
    numbers(reply).filter_map(|number| number.parse().ok()).find(|number| range.contains(number))
}
