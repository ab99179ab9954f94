//! Exact arithmetic on sums of terms such as `3/4 · √10 · π²`, with `i` as `√-1`.

use std::cell::Cell;
use std::collections::BTreeMap;

use num_bigint::BigInt;
use num_rational::BigRational;
use num_traits::{One, Signed, ToPrimitive, Zero};

const MAX_TERMS: usize = 16;
const MAX_RADICAND: i64 = 1_000_000_000_000;

/// The work that one answer's exact arithmetic may still do. Without it, operations return `None`.
pub struct Fuel(Cell<u64>);

impl Fuel {
    pub fn full() -> Self {
        Self(Cell::new(2_000_000))
    }

    fn spend(&self, amount: u64) -> Option<()> {
        self.0.set(self.0.get().saturating_sub(amount));
        (self.0.get() > 0).then_some(())
    }

    /// Reducing a fraction takes time that grows with the square of its length.
    fn spend_on(&self, left: &BigRational, right: &BigRational) -> Option<()> {
        let bits = |number: &BigRational| number.numer().bits() + number.denom().bits();
        let length = bits(left) + bits(right);
        self.spend(100 + length + length * length / 256)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Basis {
    /// Has no square factor, which makes a sum's spelling unique.
    radicand: i64,
    pi_power: i8,
}

const RATIONAL: Basis = Basis { radicand: 1, pi_power: 0 };

/// No coefficient is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Surd(BTreeMap<Basis, BigRational>);

impl From<BigRational> for Surd {
    fn from(number: BigRational) -> Self {
        Self::term(RATIONAL, number)
    }
}

impl Surd {
    fn term(basis: Basis, coefficient: BigRational) -> Self {
        Self((!coefficient.is_zero()).then_some((basis, coefficient)).into_iter().collect())
    }

    pub fn pi() -> Self {
        Self::term(Basis { radicand: 1, pi_power: 1 }, BigRational::one())
    }

    pub fn i() -> Self {
        Self::term(Basis { radicand: -1, pi_power: 0 }, BigRational::one())
    }

    pub fn rational(&self) -> Option<BigRational> {
        let is_rational = self.0.keys().all(|basis| *basis == RATIONAL);
        is_rational.then(|| self.0.get(&RATIONAL).cloned().unwrap_or_default())
    }

    pub fn negated(&self) -> Self {
        Self(self.0.iter().map(|(basis, coefficient)| (*basis, -coefficient)).collect())
    }

    fn add_term(&mut self, basis: Basis, coefficient: &BigRational, fuel: &Fuel) -> Option<()> {
        let earlier = self.0.remove(&basis).unwrap_or_default();
        fuel.spend_on(&earlier, coefficient)?;
        let sum = if earlier.is_zero() { coefficient.clone() } else { earlier + coefficient };
        self.0.append(&mut Self::term(basis, sum).0);
        (self.0.len() <= MAX_TERMS).then_some(())
    }

    pub fn plus(&self, other: &Self, fuel: &Fuel) -> Option<Self> {
        let mut sum = self.clone();
        other.0.iter().try_for_each(|(basis, coefficient)| sum.add_term(*basis, coefficient, fuel))?;
        Some(sum)
    }

    pub fn times(&self, other: &Self, fuel: &Fuel) -> Option<Self> {
        let mut product = Self::default();
        for (left, left_coefficient) in &self.0 {
            for (right, right_coefficient) in &other.0 {
                fuel.spend_on(left_coefficient, right_coefficient)?;
                let both_imaginary = left.radicand < 0 && right.radicand < 0;
                let common = gcd(left.radicand, right.radicand) * if both_imaginary { -1 } else { 1 };
                let radicand = (left.radicand / common).checked_mul(right.radicand / common)?;
                (radicand.unsigned_abs() <= MAX_RADICAND.unsigned_abs()).then_some(())?;
                let basis = Basis { radicand, pi_power: left.pi_power.checked_add(right.pi_power)? };
                // One fraction is reduced, where multiplying two would reduce several.
                let coefficient = BigRational::new(
                    left_coefficient.numer() * right_coefficient.numer() * common,
                    left_coefficient.denom() * right_coefficient.denom(),
                );
                product.add_term(basis, &coefficient, fuel)?;
            }
        }
        Some(product)
    }

    pub fn inverse(&self, fuel: &Fuel) -> Option<Self> {
        let (mut top, mut bottom) = (Self::from(BigRational::one()), self.clone());
        // Each conjugate clears one root from the denominator.
        while bottom.0.len() > 1 {
            let radicands = || bottom.0.keys().map(|basis| basis.radicand);
            let shared =
                |factor: i64, other: i64| Some(gcd(factor, other)).filter(|&it| it > 1).unwrap_or(factor);
            let is_imaginary = radicands().any(|radicand| radicand < 0);
            let factor =
                if is_imaginary { 1 } else { radicands().fold(radicands().find(|&it| it > 1)?, shared) };
            let flips =
                |basis: &Basis| if is_imaginary { basis.radicand < 0 } else { basis.radicand % factor == 0 };
            let flipped =
                bottom.0.iter().map(|(basis, it)| (*basis, if flips(basis) { -it } else { it.clone() }));
            let conjugate = Self(flipped.collect());
            (top, bottom) = (top.times(&conjugate, fuel)?, bottom.times(&conjugate, fuel)?);
        }
        let (basis, coefficient) = bottom.0.pop_first()?;
        let inverse = Basis { pi_power: basis.pi_power.checked_neg()?, ..basis };
        top.times(&Self::term(inverse, (coefficient * BigInt::from(basis.radicand)).recip()), fuel)
    }

    pub fn power(&self, exponent: &BigRational, fuel: &Fuel) -> Option<Self> {
        let root = match exponent.denom().to_u32()? {
            1 => self.clone(),
            degree => Self::root(&self.rational()?, degree, fuel)?,
        };
        let mut square = if exponent.is_negative() { root.inverse(fuel)? } else { root };
        let mut remaining = exponent.numer().magnitude().to_u64()?;
        let mut result = Self::from(BigRational::one());
        while remaining > 0 {
            if remaining % 2 == 1 {
                result = result.times(&square, fuel)?;
            }
            remaining /= 2;
            if remaining > 0 {
                square = square.times(&square, fuel)?;
            }
        }
        Some(result)
    }

    fn root(number: &BigRational, degree: u32, fuel: &Fuel) -> Option<Self> {
        fuel.spend_on(number, number)?;
        let whole_root = |part: &BigInt| Some(part.nth_root(degree)).filter(|root| root.pow(degree) == *part);
        if degree <= 64
            && (degree % 2 == 1 || !number.is_negative())
            && let (Some(top), Some(bottom)) = (whole_root(number.numer()), whole_root(number.denom()))
        {
            return Some(BigRational::new(top, bottom).into());
        }
        let product = (number.numer() * number.denom()).abs().to_i64();
        let (outside, inside) = split_square(product.filter(|&it| degree == 2 && it <= MAX_RADICAND)?, fuel)?;
        let basis = Basis { radicand: if number.is_negative() { -inside } else { inside }, pi_power: 0 };
        Some(Self::term(basis, BigRational::new(outside.into(), number.denom().clone())))
    }
}

/// `(a, b)` such that `number = a² · b` and `b` has no square factor.
fn split_square(mut number: i64, fuel: &Fuel) -> Option<(i64, i64)> {
    let (mut outside, mut inside, mut factor) = (1, 1, 2);
    while factor * factor * factor <= number {
        while number % (factor * factor) == 0 {
            (number, outside) = (number / (factor * factor), outside * factor);
        }
        if number % factor == 0 {
            (number, inside) = (number / factor, inside * factor);
        }
        factor += 1;
    }
    fuel.spend(factor.unsigned_abs())?;
    // At most two primes are left.
    let root = number.isqrt();
    Some(if root * root == number { (outside * root, inside) } else { (outside, inside * number) })
}

fn gcd(left: i64, right: i64) -> i64 {
    if right == 0 { left.abs() } else { gcd(right, left % right) }
}
