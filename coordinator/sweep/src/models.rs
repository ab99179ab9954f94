//! Resolves the models of a sweep: provider, settings and price. Each gets a lane.

use std::collections::BTreeMap;

use evalmill_base::ids::Fingerprint;
use evalmill_base::job::LaneId;
use evalmill_base::money::{Price, Rate, Rates, Service};
use evalmill_base::problem::Problem;
use evalmill_base::provider::{Limits, Model, ModelSettings, ProviderTable, Sampling, WireFormat};
use evalmill_catalog::presets::Provider;
use evalmill_catalog::prices::PriceList;
use evalmill_shared::member::Lane;
use serde::{Deserialize, Serialize};

use super::explain::slips;
use super::file::{FromName, ModelEntry, PriceEntry};
use super::server::ServerFile;
use evalmill_base::suggest::suggest;

/// The provider whose models are simulated.
pub const SIMULATED: &str = "sim";

/// Longer replies are streamed, since an idle connection gets dropped.
const STREAM_ABOVE_TOKENS: u32 = 16_384;
const MOST_TOKENS: u32 = 2_000_000;
const EFFORTS: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];

/// The simulator that each worker starts for a sweep.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Simulation {
    pub kind: WireFormat,
    pub settings: evalmill_simulator::Settings,
}

impl Simulation {
    pub fn provider(
        &self,
        address: std::net::SocketAddr,
        table: Option<&ProviderTable>,
    ) -> Result<Provider, Problem> {
        let version = if self.kind == WireFormat::Gemini { "v1beta" } else { "v1" };
        let table = ProviderTable {
            kind: Some(self.kind),
            base_url: Some(format!("http://{address}/{version}")),
            ..table.cloned().unwrap_or_default()
        };
        let mut provider = Provider::resolve(SIMULATED, Some(&table))?;
        provider.fingerprint = Fingerprint::of(&(SIMULATED, self.kind, self.settings.identity()));
        Ok(provider)
    }
}

pub struct Models<'a> {
    pub tables: &'a BTreeMap<String, ProviderTable>,
    /// `None` where `[providers.sim]` names a simulator that is already running.
    pub simulation: Option<&'a Simulation>,
    pub prices: PriceList,
    /// Every entry of the file, for the settings of a model that is named by its id alone.
    pub described: Vec<&'a ModelEntry>,
    pub budgeted: bool,
    /// Where the sweep is submitted to a server, whose prices hold.
    pub server: Option<&'a ServerFile>,
    pub lanes: Vec<Lane>,
    pub warnings: Vec<String>,
}

impl Models<'_> {
    /// The file's own entry with this label or id, or else a bare one.
    pub fn entry(&self, name: &str) -> ModelEntry {
        let labelled = self.described.iter().find(|entry| entry.label.as_deref() == Some(name));
        let described = labelled.or_else(|| self.described.iter().find(|entry| entry.id == name));
        described.map_or_else(|| ModelEntry::from_name(name), |&entry| entry.clone())
    }

    pub fn add(&mut self, entry: &ModelEntry) -> Result<LaneId, Problem> {
        let completed = self.server.map(|server| server.complete(entry)).transpose()?;
        let model = self.resolve(completed.as_ref().unwrap_or(entry))?;
        Ok(self.add_lane(Lane::Model(model.into())))
    }

    pub fn add_lane(&mut self, lane: Lane) -> LaneId {
        LaneId(self.lanes.iter().position(|known| *known == lane).unwrap_or_else(|| {
            self.lanes.push(lane);
            self.lanes.len() - 1
        }))
    }

    pub fn model(&self, lane: LaneId) -> &Model {
        self.lanes[lane.0].model().expect("a lane that was added for a model")
    }

    fn resolve(&mut self, entry: &ModelEntry) -> Result<Model, Problem> {
        let id = &entry.id;
        let is_name =
            |part: &str| !part.is_empty() && !part.contains(|c: char| c.is_control() || c.is_whitespace());
        let Some((provider_name, name)) =
            id.split_once('/').filter(|(provider, name)| is_name(provider) && is_name(name))
        else {
            let remedy =
                "write the provider, a slash and the model, as in `openai/gpt-6-luna` or `sim/small`";
            return Err(Problem::new(format!("`{id}` is not a model's id"), remedy));
        };
        let table = self.tables.get(provider_name);
        let provider = match self.simulation.filter(|_| provider_name == SIMULATED) {
            // It gets its port when a worker starts it.
            Some(simulation) => simulation.provider(([127, 0, 0, 1], 1).into(), table)?,
            None => Provider::resolve(provider_name, table)?,
        };
        let known_as = entry.same_as.as_deref().unwrap_or(name);
        let traits = provider.model_traits(known_as, entry.reasoning_effort.as_deref());
        check_ranges(entry)?;
        provider.check_extra_body(&entry.extra_body)?;
        if traits.sampling == Sampling::Refused && entry.temperature.or(entry.top_p).is_some() {
            let remedy = "remove `temperature` and `top_p` from its entry; the methods' own values are left out for it";
            return Err(Problem::new(format!("`{id}` refuses a temperature and a top-p"), remedy));
        }
        if entry.batch && !provider.supports_batch() {
            let remedy = "remove `batch`: only OpenAI's and Anthropic's batch APIs are supported";
            return Err(Problem::new(
                format!("`{provider_name}` has no batch API that evalmill can use"),
                remedy,
            ));
        }
        let max_tokens = entry.max_tokens.unwrap_or(traits.default_max_tokens);
        let ModelEntry { requests_per_minute, tokens_per_minute, max_in_flight, temperature, top_p, .. } =
            *entry;
        Ok(Model {
            provider: provider_name.into(),
            settings: ModelSettings {
                fingerprint: provider.fingerprint,
                name: name.into(),
                max_tokens,
                temperature,
                top_p,
                sampling: traits.sampling,
                reasoning_effort: entry.reasoning_effort.clone(),
                extra_body: entry.extra_body.clone(),
                system: entry.system.clone().filter(|text| !text.trim().is_empty()),
                revision: entry.revision.clone(),
            },
            stream: !entry.batch
                && entry.stream.unwrap_or(traits.must_stream || max_tokens > STREAM_ABOVE_TOKENS),
            service: if entry.batch { Service::Batch } else { Service::Live },
            price: self.price(entry, &provider, known_as)?,
            provider_limits: provider.limits,
            limits: Limits { requests_per_minute, tokens_per_minute, max_in_flight },
            timeout_seconds: provider.timeout_seconds,
            max_retries: provider.max_retries,
        })
    }

    fn price(
        &mut self,
        entry: &ModelEntry,
        provider: &Provider,
        name: &str,
    ) -> Result<Option<Price>, Problem> {
        let id = &entry.id;
        let simulated = (provider.name == SIMULATED).then(|| {
            let prices = self
                .simulation
                .map(|simulation| simulation.settings.clone())
                .unwrap_or_default()
                .prices(name);
            let (cached_input, cache_write) = (Some(prices.cached_input), Some(prices.cache_write));
            PriceEntry { input: prices.input, cached_input, cache_write, output: prices.output }
        });
        let listed = self.prices.lookup(provider, name);
        let today = jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now()).date();
        if let Some(date) = listed.as_ref().and_then(|listed| listed.shutdown).filter(|date| *date <= today) {
            self.warn(format!("`{id}` was due to be shut down on {date}"));
        }
        let price =
            entry.price.or(simulated).map(flat_price).transpose()?.or(listed.map(|listed| listed.price));
        if price.is_none() {
            let meant = slips(name).into_iter().find(|slip| self.prices.lookup(provider, slip).is_some());
            let guess = meant.map(|name| format!("did you mean `{name}`? If not, ")).unwrap_or_default();
            let remedy = guess
                + match self.server {
                    Some(_) => "ask the operator to give its `price` in the server's providers file",
                    None => {
                        "add `price = { input = ..., output = ... }` (dollars per million tokens) to its [[models]] entry"
                    }
                };
            if self.budgeted {
                return Err(Problem::new(format!("`{id}` has no price, so no budget can hold"), remedy));
            }
            self.warn(format!("`{id}` has no price, so its cost is unknown; {remedy}"));
        }
        Ok(price)
    }

    fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}

pub fn flat_price(entry: PriceEntry) -> Result<Price, Problem> {
    let rate = |dollars: f64| {
        let bad = || {
            Problem::new(format!("{dollars} is not a price"), "give dollars per million tokens, 0 or more")
        };
        Rate::per_million(dollars).ok_or_else(bad)
    };
    let base = Rates {
        input: rate(entry.input)?,
        cached_input: rate(entry.cached_input.unwrap_or(entry.input))?,
        cache_write: rate(entry.cache_write.unwrap_or(entry.input))?,
        output: rate(entry.output)?,
    };
    Ok(Price { base, tiers: Vec::new() })
}

fn check_ranges(entry: &ModelEntry) -> Result<(), Problem> {
    if let Some(effort) = entry.reasoning_effort.as_deref().filter(|effort| !EFFORTS.contains(effort)) {
        let cause = format!("`reasoning_effort` of `{}` cannot be `{effort}`", entry.id);
        return Err(Problem::new(cause, suggest(effort, EFFORTS)));
    }
    let checks = [
        (
            "revision",
            "of 1 to 200 characters on one line",
            entry.revision.as_ref().is_none_or(|text| {
                !text.trim().is_empty() && text.chars().count() <= 200 && !text.contains(char::is_control)
            }),
        ),
        (
            "max_tokens",
            "from 1 to 2,000,000",
            entry.max_tokens.is_none_or(|cap| (1..=MOST_TOKENS).contains(&cap)),
        ),
        ("temperature", "from 0 to 2", entry.temperature.is_none_or(|value| (0.0..=2.0).contains(&value))),
        ("top_p", "above 0 and at most 1", entry.top_p.is_none_or(|value| value > 0.0 && value <= 1.0)),
        ("requests_per_minute", "of at least 1", entry.requests_per_minute != Some(0)),
        ("tokens_per_minute", "of at least 1", entry.tokens_per_minute != Some(0)),
        ("max_in_flight", "of at least 1", entry.max_in_flight != Some(0)),
    ];
    match checks.into_iter().find(|(_, _, holds)| !holds) {
        Some((key, range, _)) => Err(Problem::new(
            format!("`{key}` of `{}` is out of range", entry.id),
            format!("give a value {range}"),
        )),
        None => Ok(()),
    }
}
