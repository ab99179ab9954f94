//! Reads a sweep file in the light of what the state folder holds.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use evalmill_archive::Archive;
use evalmill_benchmarks::Benchmark;
use evalmill_sweep::{Overrides, Plan, ServerRules};

use crate::settings::Settings;

/// Reads a plan with the built-in prompts and the Hub's commits that its sweep began with, so that nothing is paid
/// for again.
pub async fn read_plan(path: &Path, overrides: &Overrides, settings: &Settings) -> Result<Plan> {
    let sweeps = Archive::open(&settings.state_dir)?.map(|archive| archive.sweeps()).transpose()?;
    let sweeps = sweeps.unwrap_or_default();
    let versions = sweeps.iter().map(|sweep| (sweep.name.clone(), sweep.manifest.prompt_version));
    let commits = sweeps.iter().map(|sweep| {
        (sweep.name.clone(), sweep.manifest.benchmarks.values().flat_map(Benchmark::commits_in).collect())
    });
    let overrides = Overrides {
        prompt_versions: versions.collect(),
        hub_commits: commits.collect(),
        ..overrides.clone()
    };
    Ok(Plan::read(path, &overrides, &settings.data_source()).await?)
}

/// Reads a plan as [`read_plan`] does, under a server's rules, and names it `USER/NAME`.
pub async fn read_submitted_plan(
    user: &str,
    rules: ServerRules<'_>,
    path: &Path,
    overrides: &Overrides,
    settings: &Settings,
) -> Result<Plan> {
    let (prefix, mut prompt_versions) = (format!("{user}/"), BTreeMap::new());
    for sweep in Archive::create(&settings.state_dir)?.sweeps()? {
        prompt_versions.extend(
            sweep.name.strip_prefix(&prefix).map(|name| (name.into(), sweep.manifest.prompt_version)),
        );
    }
    let overrides = Overrides { prompt_versions, ..overrides.clone() };
    let mut plan = Plan::read_under(Some(rules), path, &overrides, &settings.data_source()).await?;
    plan.name.insert_str(0, &prefix);
    Ok(plan)
}
