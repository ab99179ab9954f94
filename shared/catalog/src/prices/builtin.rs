//! The prices that are built in, as `prices.toml` holds them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use jiff::civil::Date;
use serde::Deserialize;

use super::{Listed, PerMillion, PriceList};
use evalmill_base::money::{Price, Tier};

static HOSTS: LazyLock<BTreeMap<String, BTreeMap<String, Entry>>> =
    LazyLock::new(|| toml::from_str(include_str!("prices.toml")).expect("a test reads prices.toml"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    usd: PerMillion,
    long: Option<LongContext>,
    shutdown: Option<Date>,
    /// Other names of the same model.
    #[serde(default)]
    also: Vec<String>,
    /// Dated snapshots that do not share this price.
    #[serde(default)]
    except: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LongContext {
    above_tokens: u64,
    usd: PerMillion,
}

pub(super) fn lookup(host: &str, model: &str) -> Option<Listed> {
    let entry = entry(host, model)?;
    let tiers = entry
        .long
        .iter()
        .map(|long| Some(Tier { above_tokens: long.above_tokens, rates: long.usd.rates()? }));
    Some(Listed {
        price: Price { base: entry.usd.rates()?, tiers: tiers.collect::<Option<_>>()? },
        shutdown: entry.shutdown,
        source: format!("the built-in prices of {}", PriceList::DATE),
    })
}

pub(super) fn is_exception(host: &str, family: &str, snapshot: &str) -> bool {
    entry(host, family).is_some_and(|entry| entry.except.iter().any(|name| name == snapshot))
}

fn entry(host: &str, model: &str) -> Option<&'static Entry> {
    let models = HOSTS.get(host)?;
    models.get(model).or_else(|| models.values().find(|entry| entry.also.iter().any(|name| name == model)))
}
