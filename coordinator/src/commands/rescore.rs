use std::io::Write;

use anyhow::Result;

use crate::exit::Exit;
use crate::scoring::{mark, stored_scorer};
use crate::settings::Settings;
use evalmill_archive::{Archive, Cell, Outcome};
use evalmill_base::text::{counted, grouped};
use evalmill_report::Summary;

#[derive(clap::Args)]
pub struct Args {
    /// The sweep's name
    #[arg(value_parser = super::sweep_name)]
    name: String,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args, settings: &Settings) -> Result<Exit> {
    let (archive, sweep) = Archive::open_sweep(&settings.state_dir, &args.name)?;
    let lock = archive.lock(&sweep.name)?;
    let (mut scored, mut changed) = (0, 0);
    archive.atomically(|| {
        // Outdated results too, since undoing an edit brings them back.
        for cell in archive.cells(sweep.id)?.iter().chain(&archive.outdated_cells(sweep.id)?) {
            rescore(&archive, cell, &mut scored, &mut changed)?;
        }
        archive.touch(sweep.id)
    })?;
    drop(lock);
    tracing::info!("scored {} again; the outcome of {} changed", counted(scored, "result"), grouped(changed));
    let summary = Summary::of(&archive, &archive.find(&sweep.name)?)?;
    let shown = if args.json {
        serde_json::to_string_pretty(&summary)? + "\n"
    } else {
        evalmill_report::table(&summary)
    };
    std::io::stdout().write_all(shown.as_bytes())?;
    Ok(Exit::Finished)
}

fn rescore(archive: &Archive, cell: &Cell, scored: &mut u64, changed: &mut u64) -> Result<()> {
    archive.each_result_where("cell = ?", [cell.row.0], |row, old| {
        let Some(scorer) = stored_scorer(&old).filter(|_| old.outcome != Outcome::Failed) else {
            return Ok(());
        };
        let mut new = old.clone();
        // One that would need a grading call keeps its outcome.
        if mark(&mut new, scorer, &archive.trace(row)?) && new != old {
            archive.set_mark(row, &new)?;
            *changed += u64::from(new.outcome != old.outcome);
        }
        *scored += 1;
        Ok(())
    })
}
