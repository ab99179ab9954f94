use std::io::Write;

use crate::archive::{Archive, Cell};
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
    let (a, b) = match (a, b) {
        (Ok(a), Err(problem)) => (a, pick_beside(&other_cells, &args.cell_b, a).ok_or(problem)?),
        (Err(problem), Ok(b)) => (pick_beside(&cells, &args.cell_a, b).ok_or(problem)?, b),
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

/// Where one name is clear, the other is looked for on its benchmark, and then with its model or its method too.
fn pick_beside<'a>(cells: &'a [Cell], words: &str, clear: &Cell) -> Option<&'a Cell> {
    let info = &clear.info;
    let picks = ["", info.model_name(), &info.strategy_name()]
        .map(|more| pick_cell(cells, &format!("{words} {} {more}", info.benchmark)));
    picks.into_iter().flatten().find(|cell| cell.row != clear.row)
}
