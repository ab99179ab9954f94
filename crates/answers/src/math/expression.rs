//! Parsing an expression, which is evaluated as it is read.

use num_bigint::BigInt;
use num_rational::BigRational;

use super::surd::Fuel;
use super::tokens::MathToken::{self, Number, Sign};
use super::value::{Function, Scalar, Value};

const DEEPEST: usize = 40;

/// How many terms one answer may have, counting those that are read twice.
const MAX_STEPS: usize = 5000;

pub struct Parser<'a> {
    pub rest: &'a [MathToken],
    pub fuel: Fuel,
    /// Which sign of `\pm` this reading takes.
    pub takes_plus: bool,
    percent_divides: bool,
    /// In a function's argument, degrees are converted. Elsewhere they are a unit like any other.
    in_argument: bool,
    in_bars: bool,
    depth: usize,
    steps: usize,
}

fn constant(top: i64, bottom: i64) -> Scalar {
    Value::ratio(top, bottom).into()
}

impl<'a> Parser<'a> {
    pub fn new(rest: &'a [MathToken], percent_divides: bool) -> Self {
        let fuel = Fuel::full();
        Self {
            rest,
            fuel,
            takes_plus: true,
            percent_divides,
            in_argument: false,
            in_bars: false,
            depth: 0,
            steps: 0,
        }
    }

    pub fn take(&mut self, token: &MathToken) -> bool {
        let is_next = self.rest.first() == Some(token);
        self.rest = &self.rest[usize::from(is_next)..];
        is_next
    }

    pub fn take_any(&mut self, signs: &str) -> Option<char> {
        let [Sign(sign), rest @ ..] = self.rest else { return None };
        signs.contains(*sign).then(|| self.rest = rest).map(|()| *sign)
    }

    /// Runs a rule that may lead back to itself.
    pub fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.steps += 1;
        if self.depth == DEEPEST || self.steps > MAX_STEPS {
            return None;
        }
        self.depth += 1;
        let parsed = rule(self);
        self.depth -= 1;
        parsed
    }

    pub fn sum(&mut self) -> Option<Scalar> {
        let mut sum = self.product()?;
        while matches!(self.rest, [Sign('+' | '-' | '±' | '∓'), ..]) {
            sum = sum.with(&self.product()?, Value::plus, &self.fuel);
        }
        Some(sum)
    }

    fn product(&mut self) -> Option<Scalar> {
        let mut product = self.signed(Self::power)?;
        loop {
            let (factor, divides) = match self.take_any("*/") {
                Some(sign) => (self.signed(Self::power)?, sign == '/'),
                None if self.factor_follows() => (self.power()?, false),
                None => return Some(product),
            };
            product = product.with(&factor, if divides { Value::over } else { Value::times }, &self.fuel);
        }
    }

    fn factor_follows(&self) -> bool {
        match self.rest.first() {
            Some(
                MathToken::Variable(_) | MathToken::Function(_) | MathToken::Fraction | MathToken::Binomial,
            ) => true,
            Some(Sign(sign)) => "({π√⌊⌈".contains(*sign) || (*sign == '|' && !self.in_bars),
            _ => false,
        }
    }

    fn signed(&mut self, rule: fn(&mut Self) -> Option<Scalar>) -> Option<Scalar> {
        let mut is_negative = false;
        while let Some(sign) = self.take_any("+-±∓") {
            is_negative ^= sign == '-' || sign == if self.takes_plus { '∓' } else { '±' };
        }
        let value = rule(self)?;
        Some(if is_negative { value.map(Value::negated) } else { value })
    }

    fn power(&mut self) -> Option<Scalar> {
        self.nested(|parser| {
            let mut base = parser.atom()?;
            while let Some(sign) = parser.take_any("!°%") {
                base = match sign {
                    '!' if parser.rest.first() == Some(&Sign('!')) => return None,
                    '!' => base.with(&base, Value::falling, &parser.fuel),
                    '°' if parser.in_argument => {
                        let degree = Value::pi().over(&Value::ratio(180, 1), &parser.fuel);
                        base.with(&degree.into(), Value::times, &parser.fuel)
                    }
                    '%' if parser.percent_divides => base.with(&constant(100, 1), Value::over, &parser.fuel),
                    _ => base,
                };
            }
            // The ordinal `12^{\text{th}}`.
            if let [Sign('^'), Sign('{'), MathToken::Word, Sign('}'), rest @ ..]
            | [Sign('^'), MathToken::Word, rest @ ..] = parser.rest
            {
                parser.rest = rest;
            } else if parser.take(&Sign('^')) {
                let exponent = match parser.rest {
                    // Not a mixed number: `x^2 \frac{1}{2}`.
                    [Number(_), MathToken::Fraction, ..] => parser.argument()?,
                    _ => parser.signed(Self::power)?,
                };
                base = base.with(&exponent, Value::power, &parser.fuel);
            }
            Some(base)
        })
    }

    /// The argument of a command such as `\frac`.
    fn argument(&mut self) -> Option<Scalar> {
        let [Number(digits), rest @ ..] = self.rest else { return self.nested(Self::atom) };
        self.rest = rest;
        Some(Value::from(decimal(digits)?).into())
    }

    fn enclosed(&mut self, close: char) -> Option<Scalar> {
        let was_in_bars = std::mem::replace(&mut self.in_bars, close == '|');
        let inside = self.sum();
        self.in_bars = was_in_bars;
        inside.filter(|_| self.take(&Sign(close)))
    }

    fn atom(&mut self) -> Option<Scalar> {
        let (token, rest) = self.rest.split_first()?;
        self.rest = rest;
        Some(match token {
            Number(digits) => Value::from(self.number(digits)?).into(),
            MathToken::Variable(name) if name == "i" => Value::i().into(),
            MathToken::Variable(name) if name == "e" => Value::e().into(),
            MathToken::Variable(name) => Scalar::variable(name),
            Sign('π') => Value::pi().into(),
            Sign('(') => self.enclosed(')')?,
            Sign('[') => self.enclosed(']')?,
            Sign('{') => self.enclosed('}')?,
            Sign('|') => self.enclosed('|')?.map(|value| value.apply(Function::Abs)),
            Sign('⌊') => self.enclosed('⌋')?.map(|value| value.apply(Function::Floor)),
            Sign('⌈') => self.enclosed('⌉')?.map(|value| value.apply(Function::Ceiling)),
            Sign('√') => {
                let degree = if self.take(&Sign('[')) { self.enclosed(']')? } else { constant(2, 1) };
                let exponent = constant(1, 1).with(&degree, Value::over, &self.fuel);
                self.argument()?.with(&exponent, Value::power, &self.fuel)
            }
            MathToken::Fraction => self.argument()?.with(&self.argument()?, Value::over, &self.fuel),
            MathToken::Binomial => {
                let (from, chosen) = (self.argument()?, self.argument()?);
                let orders = chosen.with(&chosen, Value::falling, &self.fuel);
                from.with(&chosen, Value::falling, &self.fuel).with(&orders, Value::over, &self.fuel)
            }
            MathToken::Function(function) => self.call(*function)?,
            _ => return None,
        })
    }

    /// A number, with its repeating decimals or the fraction that makes it a mixed number.
    fn number(&mut self, digits: &str) -> Option<BigRational> {
        let value = decimal(digits)?;
        let (extra, rest) = match (digits.split_once('.'), self.rest) {
            (
                Some((_, decimals)),
                [MathToken::Overline, Sign('{'), Number(cycle), Sign('}'), rest @ ..]
                | [MathToken::Overline, Number(cycle), rest @ ..],
            ) => {
                let nines = format!("{}{}", "9".repeat(cycle.len()), "0".repeat(decimals.len()));
                (decimal(cycle)? / decimal(&nines)?, rest)
            }
            (
                None,
                [
                    MathToken::Fraction,
                    Sign('{'),
                    Number(top),
                    Sign('}'),
                    Sign('{'),
                    Number(bottom),
                    Sign('}'),
                    rest @ ..,
                ]
                | [MathToken::Fraction, Number(top), Sign('{'), Number(bottom), Sign('}'), rest @ ..]
                | [MathToken::Fraction, Number(top), Number(bottom), rest @ ..]
                | [Number(top), Sign('/'), Number(bottom), rest @ ..],
            ) if decimal(top)? < decimal(bottom)? => (decimal(top)? / decimal(bottom)?, rest),
            _ => return Some(value),
        };
        self.rest = rest;
        Some(value + extra)
    }

    /// `\sin^2 x`, `\sin 3x`, `\log_2(8)`.
    fn call(&mut self, function: Function) -> Option<Scalar> {
        let base =
            if function == Function::Log && self.take(&Sign('_')) { Some(self.argument()?) } else { None };
        let exponent = if self.take(&Sign('^')) { self.argument()? } else { constant(1, 1) };
        let (function, exponent) = match (function, exponent.equals(&constant(-1, 1))) {
            (Function::Sin, true) => (Function::Arcsin, constant(1, 1)),
            (Function::Cos, true) => (Function::Arccos, constant(1, 1)),
            (Function::Tan, true) => (Function::Arctan, constant(1, 1)),
            _ => (function, exponent),
        };
        let was_in_argument = std::mem::replace(&mut self.in_argument, true);
        let argument = if self.take(&Sign('(')) { self.enclosed(')') } else { self.bare_argument() };
        self.in_argument = was_in_argument;
        let mut result = argument?.map(|value| value.apply(function));
        if let Some(base) = base {
            result = result.with(&base.map(|value| value.apply(function)), Value::over, &self.fuel);
        }
        Some(result.with(&exponent, Value::power, &self.fuel))
    }

    fn bare_argument(&mut self) -> Option<Scalar> {
        let mut argument = self.signed(Self::power)?;
        while matches!(self.rest, [MathToken::Variable(_) | Sign('π'), ..]) {
            argument = argument.with(&self.power()?, Value::times, &self.fuel);
        }
        Some(argument)
    }
}

fn decimal(digits: &str) -> Option<BigRational> {
    let (whole, decimals) = digits.split_once('.').unwrap_or((digits, ""));
    let scaled: BigInt = format!("{whole}{decimals}").parse().ok()?;
    Some(match decimals.len() as u32 {
        0 => scaled.into(),
        places => BigRational::new(scaled, BigInt::from(10).pow(places)),
    })
}
