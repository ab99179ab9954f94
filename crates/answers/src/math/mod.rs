//! Whether two pieces of LaTeX, or of plain text, are the same mathematical object.
//!
//! Time and stack are bounded whatever the input: by [`MAX_CHARS`], by the parser's depth and by the fuel of exact
//! arithmetic. Past a bound, two answers are the same only if they are spelt the same.

mod arithmetic;
mod expression;
mod names;
mod object;
mod surd;
mod tokens;
mod value;

use num_bigint::BigInt;
use num_rational::BigRational;
use num_traits::{Signed, Zero};

use self::object::Object;
use self::tokens::MathToken;
use crate::markup::{brace_group, plain, unquoted};
use crate::normalize::unicode::standard_form;

pub(crate) use arithmetic::Arithmetic;
pub use arithmetic::why_not_24;

/// The longest text that is parsed, in bytes. The longest gold answer in MATH has under 200.
pub const MAX_CHARS: usize = 1000;

/// Whether `answer` gives `gold`. Not symmetric: `m + n = 13` gives `13`, but `13` does not give `x + y = 13`.
pub fn equivalent(answer: &str, gold: &str) -> bool {
    // Most answers are whole numbers, which need no parsing.
    if let (Ok(answer), Ok(gold)) = (answer.parse::<i64>(), gold.parse::<i64>()) {
        return answer == gold;
    }
    let (answer, gold) = (standard_form(answer), standard_form(gold));
    let without_names = || names::removed(&answer).filter(|_| !gold.contains('='));
    gives(&answer, &gold)
        || without_names().is_some_and(|values| gives(&values, &gold))
        || names::coordinates(&answer).or_else(|| names::residue(&answer)).is_some_and(|it| gives(it, &gold))
}

fn gives(answer: &str, gold: &str) -> bool {
    let (answer_spelling, gold_spelling) = (spelling(answer), spelling(gold));
    if answer_spelling == gold_spelling {
        return !gold_spelling.is_empty();
    }
    if let (Some((answer, answer_base)), Some((gold, gold_base))) =
        (in_base(&answer_spelling), in_base(&gold_spelling))
        && answer_base.or(gold_base).is_some()
    {
        // The question names the base, so an answer may leave it out.
        return answer.eq_ignore_ascii_case(gold)
            && answer_base.zip(gold_base).is_none_or(|(one, other)| one == other);
    }
    // The "p.m." of a time is no unit to be dropped.
    if is_time(&answer_spelling) && is_time(&gold_spelling) {
        return false;
    }
    let (Some(answer), Some(gold)) = (tokens::read(answer), tokens::read(gold)) else { return false };
    let agree = |percent_divides: bool| match (
        object::parse(&answer, percent_divides),
        object::parse(&gold, percent_divides),
    ) {
        (Some(answer), Some(gold)) => answer.gives(&gold),
        _ => false,
    };
    // `25\%` is both 25, where the question asks for a percentage, and a quarter.
    agree(false)
        || (answer.contains(&MathToken::Sign('%')) != gold.contains(&MathToken::Sign('%')) && agree(true))
}

/// The content of a solution's last `\boxed{..}` or `\fbox{..}`.
pub fn last_box(solution: &str) -> Option<&str> {
    let behind = |command: &str| Some(solution.rfind(command)? + command.len());
    let argument = solution[behind("\\boxed").max(behind("\\fbox"))?..].trim_start();
    let content =
        if argument.starts_with('{') { brace_group(argument)?.0 } else { argument.split('$').next()? };
    Some(content.trim())
}

/// The value of a text that is a rational number: a decimal if it has one, or else a fraction in lowest terms.
pub(crate) fn rational(text: &str) -> Option<String> {
    let Object::Scalar(scalar) = object::parse(&tokens::read(text)?, false)? else { return None };
    let value = scalar.rational()?;
    let ten = BigRational::from(BigInt::from(10));
    let mut scaled = value.abs();
    for places in 0..=30 {
        if scaled.is_integer() {
            let mut digits = format!("{:0>1$}", scaled.to_integer(), places + 1);
            if places > 0 {
                digits.insert(digits.len() - places, '.');
            }
            return Some(if value < BigRational::zero() { format!("-{digits}") } else { digits });
        }
        scaled *= &ten;
    }
    Some(value.to_string())
}

/// The text without what never changes its meaning. This decides for words, times and whatever does not parse.
fn spelling(text: &str) -> String {
    let text = plain(text).replace("\\dfrac", "\\frac").replace("\\tfrac", "\\frac");
    let is_digit = |c: char| c.is_ascii_digit();
    let mut spelling = String::with_capacity(text.len());
    for part in unquoted(&text).split_whitespace() {
        // `1 1/2` is not `11/2`.
        if spelling.ends_with(is_digit) && part.starts_with(is_digit) {
            spelling.push(' ');
        }
        spelling.push_str(part);
    }
    let named = spelling.strip_prefix("\\overline{").and_then(|it| it.strip_suffix('}')).unwrap_or(&spelling);
    let word = named.strip_prefix('(').and_then(|it| it.strip_suffix(')')).unwrap_or(named);
    if word.chars().all(char::is_alphabetic) || is_time(word) {
        word.replace('.', "").to_lowercase()
    } else {
        spelling
    }
}

fn is_time(spelling: &str) -> bool {
    spelling.contains(':') && spelling.ends_with(['m', 'M'])
}

/// The digits and the base of `152A_{11}`.
fn in_base(spelling: &str) -> Option<(&str, Option<&str>)> {
    let (digits, base) = spelling
        .split_once('_')
        .map_or((spelling, None), |(digits, base)| (digits, Some(base.trim_matches(['{', '}']))));
    let is_numeral = digits.starts_with(|c: char| c.is_ascii_digit())
        && digits.chars().all(|c| c.is_ascii_alphanumeric() || c == '.');
    (is_numeral && base.is_none_or(|base| base.parse::<u8>().is_ok())).then_some((digits, base))
}

#[cfg(test)]
mod tests;
