//! Reads a sweep file in the light of what the state folder holds.

use std::path::Path;

use anyhow::Result;
use evalmill_archive::Archive;
use evalmill_sweep::{Overrides, Plan};

use crate::settings::Settings;

/// Reads a plan whose built-in prompts are worded as they were when its sweep began, so that none is paid for again.
pub async fn read_plan(path: &Path, overrides: &Overrides, settings: &Settings) -> Result<Plan> {
    let sweeps = Archive::open(&settings.state_dir)?.map(|archive| archive.sweeps()).transpose()?;
    let versions = sweeps.into_iter().flatten().map(|sweep| (sweep.name, sweep.manifest.prompt_version));
    let overrides = Overrides { prompt_versions: versions.collect(), ..overrides.clone() };
    Ok(Plan::read(path, &overrides, &settings.data_source()).await?)
}
