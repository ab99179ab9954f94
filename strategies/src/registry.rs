//! From an entry of a sweep file to a method that runs.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Strategy;

/// A `[[strategies]]` entry without the keys that the coordinator handles (`label`, `judge`, `prompts`).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StrategyEntry {
    pub name: String,
    /// As the user wrote them; a list may sweep a parameter.
    pub params: BTreeMap<String, Value>,
    /// The files of the entry's `prompts` folder, by file name.
    pub prompts: BTreeMap<String, String>,
}

/// One method with one value for each parameter. It travels in jobs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StrategySpec {
    pub name: String,
    /// Only those that the user set.
    pub params: BTreeMap<String, Value>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub prompts: BTreeMap<String, String>,
}

/// The name of a built-in benchmark, or `None` for a user's own. Some defaults depend on it.
pub type BenchmarkKind<'a> = Option<&'a str>;

/// A method that is ready to run.
#[derive(Clone)]
pub struct Built {
    pub strategy: Arc<dyn Strategy>,
    /// Every parameter, defaults included.
    pub settings: BTreeMap<String, Value>,
    /// The hash of each template that it uses, by file name. With the name and `settings`, this is all that
    /// shapes its calls.
    pub prompt_hashes: BTreeMap<String, String>,
    /// Whether any of its calls go to a judge.
    pub judges: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem}")]
pub struct SpecError {
    /// The key of the entry that is at fault, so that its line can be named.
    pub key: Option<String>,
    pub problem: String,
    pub remedy: String,
}

/// One spec for each combination of the entry's list-valued parameters.
pub fn expand(entry: &StrategyEntry) -> Result<Vec<StrategySpec>, SpecError> {
    let StrategyEntry { name, params, prompts } = entry.clone();
    Ok(vec![StrategySpec { name, params, prompts }])
}

pub fn build(spec: &StrategySpec, _benchmark: BenchmarkKind<'_>) -> Result<Built, SpecError> {
    let problem = format!("there is no strategy `{}`", spec.name);
    Err(SpecError { key: Some("name".into()), problem, remedy: "check its spelling".into() })
}
