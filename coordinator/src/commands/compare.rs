use std::io::Write;

use crate::exit::Exit;
use crate::settings::Settings;
use evalmill_archive::Archive;
use evalmill_report::{Comparison, pick_pair};

#[derive(clap::Args)]
pub struct Args {
    /// The sweep
    #[arg(value_parser = super::sweep_name)]
    name: String,
    /// A cell's id, or words that pick one out, such as "arca gsm8k"
    cell_a: String,
    /// The cell that it is measured against
    cell_b: String,
    /// Take CELL_B from this sweep
    #[arg(long, value_name = "OTHER", value_parser = super::sweep_name)]
    with: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args, settings: &Settings) -> anyhow::Result<Exit> {
    let (archive, sweep) = Archive::open_sweep(&settings.state_dir, &args.name)?;
    let other = archive.find(args.with.as_deref().unwrap_or(&sweep.name))?;
    let (cells, other_cells) = (archive.cells(sweep.id)?, archive.cells(other.id)?);
    let (a, b) = pick_pair((&cells, &args.cell_a), (&other_cells, &args.cell_b))?;
    let comparison = Comparison::of(&archive, (&sweep, a), (&other, b))?;
    let mut out = std::io::stdout().lock();
    match args.json {
        true => writeln!(out, "{}", serde_json::to_string_pretty(&comparison)?)?,
        false => write!(out, "{comparison}")?,
    }
    Ok(Exit::Finished)
}
