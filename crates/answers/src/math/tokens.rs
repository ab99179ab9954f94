//! LaTeX and plain text as tokens, with one spelling for each meaning.

use super::MAX_CHARS;
use super::value::Function;
use crate::markup::{STYLE_COMMANDS, TEXT_COMMANDS, brace_group, unquoted};
use crate::normalize::unicode::{fraction, split_subscript, split_superscript};
use crate::prose::{after_any, is_any};

#[derive(Clone, Debug, PartialEq)]
pub enum MathToken {
    /// Digits, perhaps with a decimal point.
    Number(String),
    Variable(String),
    /// An English word: a unit, if it follows a value.
    Word,
    Function(Function),
    Fraction,
    Binomial,
    Overline,
    BeginMatrix,
    EndMatrix,
    /// An operator, bracket or constant. A set's braces are `⦃` and `⦄`, and a matrix's row ends with `⏎`.
    Sign(char),
}

const UNITS: &[&str] = &[
    "cm", "mm", "km", "kg", "ft", "mph", "sq", "lb", "lbs", "oz", "ml", "sec", "min", "hr", "deg", "day",
    "way",
];

const GREEK: [(char, &str); 12] = [
    ('α', "alpha"),
    ('β', "beta"),
    ('γ', "gamma"),
    ('δ', "delta"),
    ('θ', "theta"),
    ('λ', "lambda"),
    ('μ', "mu"),
    ('φ', "phi"),
    ('ω', "omega"),
    ('ρ', "rho"),
    ('σ', "sigma"),
    ('τ', "tau"),
];

pub fn read(text: &str) -> Option<Vec<MathToken>> {
    if text.len() > MAX_CHARS {
        return None;
    }
    let mut reader = Tokenizer { tokens: Vec::new(), open_brackets: 0, open_matrices: 0, nesting: 0 };
    reader.read(unquoted(text), false)?;
    Some(reader.tokens)
}

struct Tokenizer {
    tokens: Vec<MathToken>,
    /// Inside brackets, the comma of `(1,200)` separates two numbers.
    open_brackets: i32,
    open_matrices: i32,
    nesting: u8,
}

fn split_while(text: &str, belongs: impl Fn(&u8) -> bool) -> (&str, &str) {
    text.split_at(text.bytes().take_while(belongs).count())
}

/// The LaTeX for a power, index, root or Greek letter that opens the text in Unicode, and what follows it.
fn as_latex(text: &str) -> Option<(String, &str)> {
    if let Some((power, rest)) = split_superscript(text) {
        return Some((format!("^{{{power}}}"), rest));
    }
    if let Some((index, rest)) = split_subscript(text) {
        return Some((format!("_{{{index}}}"), rest));
    }
    let mut commands = GREEK.into_iter().chain([('∛', "sqrt[3]"), ('∜', "sqrt[4]")]);
    commands.find_map(|(sign, name)| text.strip_prefix(sign).map(|rest| (format!("\\{name}"), rest)))
}

impl Tokenizer {
    fn read(&mut self, text: &str, is_prose: bool) -> Option<()> {
        self.nesting = Some(self.nesting + 1).filter(|&nesting| nesting < 8)?;
        let mut rest = text;
        while let Some(c) = rest.chars().next() {
            let later = &rest[c.len_utf8()..];
            let follows_space = text[..text.len() - rest.len()].ends_with(' ');
            rest = match c {
                '0'..='9' => self.number(rest),
                '.' if later.starts_with(|c: char| c.is_ascii_digit()) => self.number(rest),
                'a'..='z' | 'A'..='Z' => self.letters(rest, is_prose, follows_space),
                '\\' => self.command(later)?,
                '_' => self.subscript(later)?,
                _ if let Some((latex, later)) = as_latex(rest) => {
                    self.read(&latex, false)?;
                    later
                }
                _ => self.symbol(c, later),
            };
        }
        self.nesting -= 1;
        Some(())
    }

    fn sign(&mut self, sign: char) {
        self.open_brackets += i32::from("([⦃".contains(sign)) - i32::from(")]⦄".contains(sign));
        // ", and" is one separator.
        if sign != ',' || self.tokens.last() != Some(&MathToken::Sign(',')) {
            self.tokens.push(MathToken::Sign(sign));
        }
    }

    fn number<'a>(&mut self, text: &'a str) -> &'a str {
        // `\frac12`
        if let [.., MathToken::Fraction]
        | [.., MathToken::Fraction, MathToken::Number(_) | MathToken::Sign('π')] = self.tokens[..]
        {
            self.tokens.push(MathToken::Number(text[..1].into()));
            return &text[1..];
        }
        let (digits, mut rest) = split_while(text, u8::is_ascii_digit);
        let mut number = String::from(digits);
        let separators: &[&str] =
            if self.open_brackets > 0 { &[",\\!", "{,}", "\\,"] } else { &[",\\!", "{,}", "\\,", ","] };
        while let (1..=3, Some(later)) = (digits.len(), after_any(rest, separators))
            && let (group, later) = split_while(
                if rest.starts_with(",\\!") { later.trim_start() } else { later },
                u8::is_ascii_digit,
            )
            && group.len() == 3
        {
            number.push_str(group);
            rest = later;
        }
        if let Some((decimals, later)) = rest.strip_prefix('.').map(|it| split_while(it, u8::is_ascii_digit))
        {
            number = format!("{number}.{decimals}");
            rest = later;
        }
        self.tokens.push(MathToken::Number(number));
        // `1.5e3`
        if let Some(power) = rest.strip_prefix(['e', 'E'])
            && let (digits, later) =
                split_while(power.strip_prefix(['-', '+']).unwrap_or(power), u8::is_ascii_digit)
            && !digits.is_empty()
        {
            self.times_ten_to(power.starts_with('-'), digits);
            return later;
        }
        rest
    }

    fn times_ten_to(&mut self, is_negative: bool, power: &str) {
        let (ten, power) = (MathToken::Number("10".into()), MathToken::Number(power.into()));
        self.tokens.extend([
            MathToken::Sign(if is_negative { '/' } else { '*' }),
            ten,
            MathToken::Sign('^'),
            power,
        ]);
    }

    fn letters<'a>(&mut self, text: &'a str, is_prose: bool, follows_space: bool) -> &'a str {
        let (word, rest) = split_while(text, u8::is_ascii_alphabetic);
        let follows_number = matches!(self.tokens.last(), Some(MathToken::Number(_)));
        let follows_word =
            matches!(self.tokens[..], [.., MathToken::Word] | [.., MathToken::Word, MathToken::Sign('/')]);
        let is_whole = self.tokens.is_empty() && rest.is_empty();
        let is_word = match word.len() {
            1 => follows_word || (is_prose && follows_number && !matches!(word, "i" | "e")),
            length => {
                is_prose
                    || follows_word
                    || is_any(word, UNITS)
                    || (length > 3 && follows_space)
                    || (length > 2 && is_whole)
            }
        };
        let scale = ["thousand", "million", "billion", "trillion"]
            .iter()
            .position(|name| word.eq_ignore_ascii_case(name));
        match (word, Function::named(word), scale) {
            ("and" | "or", ..) => self.sign(','),
            ("pi", ..) => self.sign('π'),
            ("sqrt", ..) => self.sign('√'),
            ("inf" | "infinity", ..) => self.sign('∞'),
            ("percent", ..) => self.sign('%'),
            ("U", ..) if matches!(self.tokens.last(), Some(MathToken::Sign(')' | ']'))) => self.sign('∪'),
            (_, Some(function), _) if !rest.trim().is_empty() => {
                self.tokens.push(MathToken::Function(function))
            }
            (.., Some(scale)) => self.times_ten_to(false, &(3 * scale + 3).to_string()),
            _ if is_word => self.tokens.push(MathToken::Word),
            _ => self.tokens.extend(word.chars().map(|c| MathToken::Variable(c.into()))),
        }
        rest
    }

    fn subscript<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        let Some(MathToken::Variable(name)) = self.tokens.last_mut() else {
            self.sign('_');
            return Some(text);
        };
        let (index, rest) = brace_group(text).or_else(|| text.split_at_checked(1))?;
        *name = format!("{name}_{}", index.trim());
        Some(rest)
    }

    fn symbol<'a>(&mut self, c: char, rest: &'a str) -> &'a str {
        let (sign, taken) = match (c, rest.bytes().next()) {
            ('$' | '~' | '`' | '€' | '£', _) => return rest,
            ('.', _) if self.tokens.last() == Some(&MathToken::Word) => return rest,
            _ if c.is_whitespace() => return rest,
            ('*', Some(b'*')) => ('^', 1),
            ('<', Some(b'=')) => ('≤', 1),
            ('>', Some(b'=')) => ('≥', 1),
            ('−' | '–', _) => ('-', 0),
            ('×' | '·' | '⋅', _) => ('*', 0),
            ('≦' | '⩽', _) => ('≤', 0),
            ('≧' | '⩾', _) => ('≥', 0),
            ('÷', _) => ('/', 0),
            (';', _) => (',', 0),
            ('⟨', _) => ('(', 0),
            ('⟩', _) => (')', 0),
            ('^', _) => match after_any(rest, &["\\circ", "{\\circ}"]) {
                Some(later) => ('°', rest.len() - later.len()),
                None => ('^', 0),
            },
            _ if let Some((top, bottom)) = fraction(c) => {
                self.tokens.extend([MathToken::Fraction, MathToken::Number(top), MathToken::Number(bottom)]);
                return rest;
            }
            // A unit in another script. Greek letters and `ℝ` are symbols.
            ('\u{400}'..='\u{1fff}' | '\u{3000}'.., _) if c.is_alphabetic() => {
                self.tokens.push(MathToken::Word);
                return rest
                    .trim_start_matches(|c: char| c >= '\u{400}' && !('\u{2000}'..'\u{3000}').contains(&c));
            }
            _ => (c, 0),
        };
        self.sign(sign);
        &rest[taken..]
    }

    fn command<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        let (name, rest) = split_while(text, u8::is_ascii_alphabetic);
        let group = || brace_group(rest.trim_start());
        let sign = match name {
            "" => return self.escape(text),
            "left" | "right" => return Some(rest.strip_prefix('.').unwrap_or(rest)),
            "displaystyle" | "quad" | "qquad" | "big" | "Big" | "bigl" | "bigr" | "Bigl" | "Bigr" => {
                return Some(rest);
            }
            "begin" | "end" => return self.environment(name == "begin", group()?),
            "mathbb" if group()?.0 == "R" => {
                self.read("(-∞,∞)", false)?;
                return Some(group()?.1);
            }
            _ if TEXT_COMMANDS.contains(&name) || STYLE_COMMANDS.contains(&name) => {
                let (inside, later) = group()?;
                self.read(inside, TEXT_COMMANDS.contains(&name))?;
                return Some(later);
            }
            "cdot" | "times" | "ast" => '*',
            "div" => '/',
            "pm" => '±',
            "mp" => '∓',
            "pi" => 'π',
            "infty" => '∞',
            "sqrt" => '√',
            "cup" => '∪',
            "in" => '∈',
            "le" | "leq" | "leqslant" => '≤',
            "ge" | "geq" | "geqslant" => '≥',
            "lt" => '<',
            "gt" => '>',
            "ne" | "neq" => '≠',
            "approx" => '≈',
            "circ" | "degree" => '°',
            "langle" => '(',
            "rangle" => ')',
            "lbrace" => '⦃',
            "rbrace" => '⦄',
            "lfloor" => '⌊',
            "rfloor" => '⌋',
            "lceil" => '⌈',
            "rceil" => '⌉',
            "vert" | "lvert" | "rvert" => '|',
            "emptyset" | "varnothing" => '∅',
            _ => {
                self.tokens.push(match name {
                    "frac" | "dfrac" | "tfrac" | "cfrac" => MathToken::Fraction,
                    "binom" | "dbinom" | "tbinom" => MathToken::Binomial,
                    "overline" | "bar" => MathToken::Overline,
                    _ if GREEK.iter().any(|&(_, known)| known == name) => MathToken::Variable(name.into()),
                    _ => MathToken::Function(Function::named(name)?),
                });
                return Some(rest);
            }
        };
        self.sign(sign);
        Some(rest)
    }

    /// A backslash before something other than a letter.
    fn escape<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        match text.bytes().next()? {
            b'{' => self.sign('⦃'),
            b'}' => self.sign('⦄'),
            b'%' => self.sign('%'),
            b'\\' if self.open_matrices > 0 => self.sign('⏎'),
            // JSON doubles a backslash.
            b'\\' => return Some(text),
            b'$' | b'!' | b',' | b';' | b':' | b' ' | b'\n' | b'(' | b')' | b'[' | b']' => {}
            _ => return None,
        }
        Some(&text[1..])
    }

    fn environment<'a>(&mut self, begins: bool, (name, rest): (&str, &'a str)) -> Option<&'a str> {
        ["matrix", "pmatrix", "bmatrix", "array"].contains(&name).then_some(())?;
        self.open_matrices += if begins { 1 } else { -1 };
        self.tokens.push(if begins { MathToken::BeginMatrix } else { MathToken::EndMatrix });
        Some(if begins && name == "array" { brace_group(rest.trim_start())?.1 } else { rest })
    }
}
