//! What models cost.

mod builtin;
mod litellm;

use jiff::civil::Date;

use self::litellm::LiteLlm;
use crate::presets::Provider;
use evalmill_base::money::{Price, Rate, Rates};
use evalmill_base::problem::Problem;

/// The built-in prices, under any price files that the user gave.
#[derive(Clone, Debug, Default)]
pub struct PriceList {
    files: Vec<LiteLlm>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    pub price: Price,
    /// The day on which the provider stops, or stopped, serving the model.
    pub shutdown: Option<Date>,
    /// Where the price is from, in words for the user.
    pub source: String,
}

impl PriceList {
    /// The day on which the built-in prices were listed.
    pub const DATE: &str = "2026-12-25";

    pub fn builtin() -> Self {
        Self::default()
    }

    /// Lays the text of LiteLLM's `model_prices_and_context_window.json` over this list.
    pub fn with_litellm(mut self, json: &str) -> Result<Self, Problem> {
        self.files.push(LiteLlm::parse(json)?);
        Ok(self)
    }

    /// `None` is unknown, which is not the same as free.
    pub fn lookup(&self, provider: &Provider, model: &str) -> Option<Listed> {
        if provider.is_local() {
            return Some(Listed { price: Price::default(), shutdown: None, source: "a local server".into() });
        }
        let host = provider.preset.map_or(&provider.name, |preset| &preset.name);
        let model = model.strip_prefix("models/").unwrap_or(model);
        let named = |name: &str| {
            let built_in = builtin::lookup(host, name);
            match self.files.iter().rev().find_map(|file| file.lookup(host, name)) {
                Some(listed) => Some(Listed {
                    shutdown: listed.shutdown.or(built_in.and_then(|it| it.shutdown)),
                    ..listed
                }),
                None => built_in,
            }
        };
        named(model).or_else(|| {
            let family = without_date(model).filter(|family| !builtin::is_exception(host, family, model))?;
            named(family).map(|listed| Listed { source: format!("{}, as {family}", listed.source), ..listed })
        })
    }
}

/// `gpt-4o-2024-08-06` is a snapshot of `gpt-4o`, and `claude-haiku-4-5-20251001` of `claude-haiku-4-5`.
fn without_date(model: &str) -> Option<&str> {
    ["-2024-08-06".len(), "-20251001".len()].into_iter().find_map(|length| {
        let (family, suffix) = model.split_at_checked(model.len().checked_sub(length)?)?;
        suffix.strip_prefix('-').filter(|date| date.starts_with("20"))?.parse::<Date>().ok().map(|_| family)
    })
}

/// Dollars per million tokens, as a price list gives them.
#[derive(Clone, Copy, Debug, serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct PerMillion {
    input: f64,
    cached_input: Option<f64>,
    cache_write: Option<f64>,
    output: f64,
}

impl PerMillion {
    fn rates(self) -> Option<Rates> {
        Some(Rates {
            input: Rate::per_million(self.input)?,
            cached_input: Rate::per_million(self.cached_input.unwrap_or(self.input))?,
            cache_write: Rate::per_million(self.cache_write.unwrap_or(self.input))?,
            output: Rate::per_million(self.output)?,
        })
    }
}

#[cfg(test)]
mod tests;
