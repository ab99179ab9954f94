use std::io::Write;

use crate::archive::Archive;
use crate::exit::Exit;
use crate::report::{Comparison, pick_cell};
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Args {
    /// The sweep
    name: String,
    /// A cell's id, or words that pick one out, such as "arca gsm8k"
    cell_a: String,
    /// The cell that it is measured against
    cell_b: String,
    /// Take CELL_B from this sweep
    #[arg(long, value_name = "OTHER")]
    with: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args, settings: &Settings) -> anyhow::Result<Exit> {
    let (archive, sweep) = Archive::open_sweep(&settings.state_dir, &args.name)?;
    let other = archive.find(args.with.as_deref().unwrap_or(&sweep.name))?;
    let (cells, other_cells) = (archive.cells(sweep.id)?, archive.cells(other.id)?);
    let (a, b) = (pick_cell(&cells, &args.cell_a), pick_cell(&other_cells, &args.cell_b));
    // Where one name is clear, the other is looked for on its benchmark.
    let beside = |cells, words: &str, benchmark: &str| pick_cell(cells, &format!("{words} {benchmark}"));
    let (a, b) = match (a, b) {
        (Ok(a), Err(problem)) => (a, beside(&other_cells, &args.cell_b, &a.info.benchmark).or(Err(problem))?),
        (Err(problem), Ok(b)) => (beside(&cells, &args.cell_a, &b.info.benchmark).or(Err(problem))?, b),
        (a, b) => (a?, b?),
    };
    let comparison = Comparison::of(&archive, (&sweep, a), (&other, b))?;
    let mut out = std::io::stdout().lock();
    match args.json {
        true => writeln!(out, "{}", serde_json::to_string_pretty(&comparison)?)?,
        false => write!(out, "{comparison}")?,
    }
    Ok(Exit::Finished)
}
