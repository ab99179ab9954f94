//! What a model's name says about how to call it.

use serde::Deserialize;

use super::Provider;
use super::preset::{self, BUILT_IN};
use evalmill_base::provider::{Sampling, WireFormat};

const DEFAULT_MAX_TOKENS: u32 = 4_096;
const THINKING_MAX_TOKENS: u32 = 16_384;
const LONG_THINKING_MAX_TOKENS: u32 = 32_768;

/// The `reasoning_effort` that turns reasoning off.
pub const NO_EFFORT: &str = "none";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ModelTraits {
    pub sampling: Sampling,
    pub default_max_tokens: u32,
    pub must_stream: bool,
}

/// How a family of models behaves.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelRule {
    /// Lower-case patterns, in which `*` is any text.
    names: Vec<String>,
    thinks: Thinks,
    sampling: Sampling,
    sampling_while_thinking: Option<Sampling>,
    streams_while_thinking: bool,
    /// Its reasoning is set by a number of tokens, not by a level.
    pub thinking_budget: bool,
    /// Set where the prompt cache is steered by markers, to the shortest prefix that it keeps.
    pub cache_min_tokens: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Thinks {
    #[default]
    OnRequest,
    ByDefault,
    Always,
}

static UNKNOWN: ModelRule = ModelRule {
    names: Vec::new(),
    thinks: Thinks::OnRequest,
    sampling: Sampling::Honoured,
    sampling_while_thinking: None,
    streams_while_thinking: false,
    thinking_budget: false,
    cache_min_tokens: None,
};

impl ModelRule {
    pub fn is_thinking(&self, reasoning_effort: Option<&str>) -> bool {
        match (self.thinks, reasoning_effort) {
            (Thinks::Always, _) => true,
            (_, Some(effort)) => effort != NO_EFFORT,
            (thinks, None) => thinks == Thinks::ByDefault,
        }
    }
}

impl Provider {
    pub fn model_traits(&self, model_name: &str, reasoning_effort: Option<&str>) -> ModelTraits {
        let rule = self.model_rule(model_name);
        let thinking = rule.is_thinking(reasoning_effort);
        ModelTraits {
            sampling: rule.sampling_while_thinking.filter(|_| thinking).unwrap_or(rule.sampling),
            default_max_tokens: match reasoning_effort {
                Some("high" | "xhigh" | "max") => LONG_THINKING_MAX_TOKENS,
                _ if thinking => THINKING_MAX_TOKENS,
                _ => DEFAULT_MAX_TOKENS,
            },
            must_stream: thinking && rule.streams_while_thinking,
        }
    }

    pub fn model_rule(&self, model_name: &str) -> &'static ModelRule {
        // A gateway in a vendor's own format serves that vendor's models; one in OpenAI's may serve anything.
        let preset = self.preset.or_else(|| match self.wire {
            WireFormat::OpenAi => None,
            WireFormat::Anthropic => preset::named("anthropic"),
            WireFormat::Gemini => preset::named("gemini"),
        });
        let name = model_name.to_ascii_lowercase();
        let name = name.trim_start_matches("ft:").trim_start_matches("models/");
        let rules = preset.into_iter().flat_map(|preset| &preset.models);
        rules
            .chain(&BUILT_IN.open_models)
            .find(|rule| rule.names.iter().any(|pattern| fits(pattern, name)))
            .unwrap_or(&UNKNOWN)
    }
}

fn fits(pattern: &str, name: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = pattern.rsplit_once('*').unwrap_or(("", pattern));
    let Some(inside) = name.strip_prefix(start).and_then(|rest| rest.strip_suffix(end)) else { return false };
    middle.split('*').try_fold(inside, |rest, part| Some(rest.split_once(part)?.1)).is_some()
}
