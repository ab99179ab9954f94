//! Figures as people read them, the same in every format.

use evalmill_base::money::Usd;

use evalmill_stats::Interval;

/// Stands for a figure that does not exist.
pub const NONE: &str = "-";

pub fn percent(share: Option<f64>) -> String {
    share.map_or(NONE.into(), |share| format!("{:.1}%", share * 100.0))
}

/// In percent.
pub fn interval(interval: Option<Interval>) -> String {
    interval.map_or(NONE.into(), |ends| format!("{:.1}-{:.1}", ends.low * 100.0, ends.high * 100.0))
}

pub fn money(amount: Option<Usd>) -> String {
    amount.map_or("unknown".into(), |amount| amount.to_string())
}

/// A small amount, to three significant digits.
pub fn unit_price(amount: Option<Usd>) -> String {
    match amount.map(Usd::dollars) {
        Some(dollars) if dollars > 0.0 => {
            let places = (2.0 - dollars.log10().floor()).clamp(2.0, 9.0) as usize;
            format!("${dollars:.places$}")
        }
        _ => money(amount),
    }
}

/// Writes a length of time in rough words.
pub fn span(seconds: f64) -> String {
    match seconds < 1.0 {
        true => "under a second".into(),
        false => {
            indicatif::HumanDuration(std::time::Duration::try_from_secs_f64(seconds).unwrap_or_default())
                .to_string()
        }
    }
}
