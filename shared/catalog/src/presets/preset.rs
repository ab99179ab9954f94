//! The built-in presets, as `presets.toml` holds them.

use std::sync::LazyLock;

use serde::Deserialize;

use super::models::ModelRule;
use evalmill_base::provider::WireFormat;

pub(super) static BUILT_IN: LazyLock<BuiltIn> =
    LazyLock::new(|| toml::from_str(include_str!("presets.toml")).expect("a test reads presets.toml"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct BuiltIn {
    pub presets: Vec<Preset>,
    pub open_models: Vec<ModelRule>,
}

/// A well-known provider.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Preset {
    pub name: String,
    #[serde(default = "openai")]
    pub wire: WireFormat,
    pub base_url: Option<String>,
    /// For a provider that gives each account an address of its own.
    pub endpoint: Option<Endpoint>,
    pub api_key_env: Option<String>,
    /// Read where `api_key_env` is not set.
    pub other_key_env: Option<String>,
    /// It runs on the user's own machines and costs nothing.
    #[serde(default)]
    pub local: bool,
    #[serde(default)]
    pub batch: bool,
    #[serde(default)]
    pub dialect: Dialect,
    #[serde(default)]
    pub(super) models: Vec<ModelRule>,
}

fn openai() -> WireFormat {
    WireFormat::OpenAi
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Endpoint {
    /// The variable that holds the address.
    pub env: String,
    /// What follows the address in a base URL.
    pub path: String,
}

/// How a provider departs from its wire format.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Dialect {
    /// The header that takes the bare key, in place of the format's own.
    pub key_header: Option<String>,
    pub cap_field: CapField,
    pub seed_field: SeedField,
    pub effort_field: EffortField,
    /// Whether it takes `stream_options`.
    pub asks_for_stream_usage: bool,
    /// Whether `prompt_cache_key` raises the odds of a cache hit.
    pub takes_cache_key: bool,
    /// Its `x-ratelimit-limit-requests` counts a day, not a minute.
    pub request_limit_is_daily: bool,
    /// A 403 is about the prompt, not the key.
    pub moderates_with_403: bool,
    /// `insufficient_quota` names its token rate, not its credit.
    pub insufficient_quota_is_throttling: bool,
}

/// What every compatible server is assumed to speak.
pub(super) static PLAIN: LazyLock<Dialect> = LazyLock::new(Dialect::default);

impl Default for Dialect {
    fn default() -> Self {
        Self {
            key_header: None,
            cap_field: CapField::MaxTokens,
            seed_field: SeedField::Seed,
            effort_field: EffortField::OpenAi,
            asks_for_stream_usage: true,
            takes_cache_key: false,
            request_limit_is_daily: false,
            moderates_with_403: false,
            insufficient_quota_is_throttling: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CapField {
    MaxTokens,
    MaxCompletionTokens,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SeedField {
    Seed,
    RandomSeed,
    None,
}

/// Whose way of asking for more or less reasoning a provider takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EffortField {
    /// `reasoning_effort`.
    OpenAi,
    /// `reasoning.effort`.
    OpenRouter,
    /// `reasoning_effort`, but `thinking.type` to turn it off.
    DeepSeek,
    /// `reasoning_effort`, but `reasoning.enabled` to turn it off.
    Together,
    /// `enable_thinking` and `thinking_budget`.
    DashScope,
}

pub(super) fn named(name: &str) -> Option<&'static Preset> {
    BUILT_IN.presets.iter().find(|preset| preset.name == name)
}
