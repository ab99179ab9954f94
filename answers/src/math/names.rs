//! The names that an answer gives to its values, in any notation: `\|v\|^2 = 7`, `\angle ABC = 30^\circ`.

use super::LONGEST;
use crate::markup::unquoted;
use crate::prose::{is_any, words};

/// The answer with each of its comma-separated items cut down to what follows the item's last equals sign.
/// It is `None` if no item has a name, or if what precedes a sign says more than a name does.
pub fn removed(answer: &str) -> Option<String> {
    let answer = Some(unquoted(answer)).filter(|it| it.len() <= LONGEST && it.contains('='))?;
    let (mut values, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, c) in answer.char_indices() {
        let is_escaped = answer[..at].ends_with('\\');
        match c {
            // `\(` and `\[` only open a formula.
            '(' | '[' | ')' | ']' if is_escaped => {}
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth -= 1,
            ',' if depth == 0 && !is_escaped => {
                values.push(&answer[start..at]);
                start = at + 1;
            }
            '=' if depth == 0 && is_name(&answer[start..at]) => start = at + 1,
            '=' if depth == 0 => return None,
            _ => {}
        }
    }
    values.push(&answer[start..]);
    Some(values.join(","))
}

fn is_name(text: &str) -> bool {
    const RELATIONS: &[&str] =
        &["or", "and", "if", "when", "for", "at", "not", "ne", "neq", "le", "leq", "ge", "geq", "quad"];
    !text.ends_with(['<', '>', '!'])
        && !text.contains(';')
        && !words(text).any(|word| is_any(word, RELATIONS))
}
