//! `evalmill rescore`: scores a sweep's stored solutions again, by the golds and scorers that its file now has.

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use evalmill_archive::{Archive, Sweep, SweepSource, SweepState};
use evalmill_core::ids::ContentHash;
use evalmill_core::problem::Problem;
use evalmill_core::text::{counted, grouped};
use evalmill_report::Summary;
use evalmill_sweep::{Overrides, Plan};

use crate::exit::Exit;
use crate::settings::Settings;
use evalmill_run::RunOptions;
use evalmill_run::edits::Edits;
use evalmill_run::rescore::{Counts, rescore};

#[derive(clap::Args)]
pub struct Args {
    /// The sweep's name
    #[arg(value_parser = super::sweep_name)]
    name: String,
    /// Take golds and scorers from this sweep file [default: the one that it was last run from]
    #[arg(long, value_name = "SWEEP.toml")]
    file: Option<PathBuf>,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args, settings: &Settings) -> Result<Exit> {
    let (archive, sweep) = Archive::open_sweep(&settings.state_dir, &args.name)?;
    let lock = archive.lock(&sweep.name)?;
    let plan = current_plan(&archive, &sweep, &args, settings).await?;
    let mut counts = Counts::default();
    // Outdated results too, since undoing an edit brings them back. No run will grade those.
    for of_cell in rescore(&archive, &sweep, &archive.outdated_cells(sweep.id)?, plan.as_ref())? {
        counts += Counts { need_calls: 0, unmatched: 0, ..of_cell };
    }
    let (cells, mut partly_applied) = (archive.cells(sweep.id)?, HashSet::new());
    for (cell, of_cell) in cells.iter().zip(rescore(&archive, &sweep, &cells, plan.as_ref())?) {
        counts += of_cell;
        partly_applied.extend((of_cell.need_calls + of_cell.unmatched > 0).then_some(&cell.info.benchmark));
    }
    if let Some(plan) = &plan {
        record_benchmarks(&archive, &sweep, plan, &partly_applied)?;
    }
    if counts.changed > 0 && cells.iter().any(|cell| cell.stop.is_some()) {
        let why = Problem::new(
            "scores changed after cells had stopped early",
            "`evalmill run` decides again which stop",
        );
        tracing::warn!("{why}; {}", why.remedy);
        archive.atomically(|| {
            cells.iter().try_for_each(|cell| archive.set_stop(cell.row, &serde_json::Value::Null))?;
            archive.end_run(sweep.id, SweepState::Paused, Some(&why))
        })?;
    }
    if counts.unmatched > 0 {
        let results = counted(counts.unmatched, "result");
        tracing::warn!(
            "{results} kept the old gold and scorer, since the file no longer has those questions"
        );
    }
    drop(lock);
    if let Some(plan) = plan.filter(|_| counts.need_calls > 0) {
        run_programs(&archive, &sweep, &plan, settings, &mut counts).await?;
    }
    tracing::info!(
        "scored {} again; the outcome of {} changed",
        counted(counts.scored, "result"),
        grouped(counts.changed)
    );
    if counts.need_calls > 0 {
        let results = counted(counts.need_calls, "result");
        tracing::warn!(
            "{results} kept the old scores, since the new ones need calls; `evalmill run` makes them, and `plan` says what they cost"
        );
    }
    let summary = Summary::of(&archive, &archive.find(&sweep.name)?)?;
    let shown = if args.json {
        serde_json::to_string_pretty(&summary)? + "\n"
    } else {
        evalmill_report::run_ending(&summary)
    };
    std::io::stdout().write_all(shown.as_bytes())?;
    Ok(Exit::Finished)
}

/// Reads the sweep's file as it is now. Without one, results are scored by the gold and scorer that they hold.
async fn current_plan(
    archive: &Archive,
    sweep: &Sweep,
    args: &Args,
    settings: &Settings,
) -> Result<Option<Plan>> {
    let SweepSource { file, overrides } = archive.origin(sweep.id)?.unwrap_or_default();
    let mut overrides: Overrides = serde_json::from_value(overrides).unwrap_or_default();
    if file.as_os_str().is_empty() {
        // Format 1 did not record `--limit`.
        let most_items = archive.cells(sweep.id)?.iter().map(|cell| cell.info.items).max();
        overrides.limit = most_items.and_then(std::num::NonZeroUsize::new);
    }
    let (recorded, data) = (crate::planning::stored(archive, sweep)?, settings.data_source());
    let stored = |_: &str| Ok(Some(recorded.clone()));
    if let Some(file) = &args.file {
        return Ok(Some(Plan::read_under(None, &stored, file, &overrides, &data).await?));
    }
    let stem = args.name.strip_suffix(".toml").or(args.name.strip_suffix("-sim")).unwrap_or(&args.name);
    let by_name = format!("{stem}.toml");
    let read = match [&file, Path::new(&by_name)].into_iter().find(|path| path.is_file()) {
        Some(path) => Plan::read_under(None, &stored, path, &overrides, &data).await.and_then(|plan| {
            match plan.name == sweep.name {
                true => Ok(plan),
                false => Err(Problem::new(
                    format!("{} is now that of `{}`", path.display(), plan.name),
                    "name it with `--file`",
                )),
            }
        }),
        None => Err(Problem::new("its sweep file was not found", "name it with `--file`")),
    };
    let warn = |problem: &Problem| {
        tracing::warn!("no edit of a gold or a scorer is applied: {problem}; {}", problem.remedy);
    };
    Ok(read.inspect_err(warn).ok())
}

/// Makes the sweep's record hold the entries, files and rows that its scores now come from.
fn record_benchmarks(archive: &Archive, sweep: &Sweep, plan: &Plan, except: &HashSet<&String>) -> Result<()> {
    let mut manifest = sweep.manifest.clone();
    for (label, stored) in &mut manifest.benchmarks {
        let Some(now) = plan.manifest.benchmarks.get(label).filter(|_| !except.contains(label)) else {
            continue;
        };
        // The number of items changes only with a run.
        let items = stored["items"].take();
        *stored = now.clone();
        stored["items"] = items;
        for benchmark in plan.benchmarks.iter().filter(|benchmark| benchmark.items.label() == label) {
            archive.set_row_blocks(sweep.id, label, benchmark.items.row_blocks())?;
        }
    }
    archive.set_manifest(sweep.id, &manifest)
}

/// Scores the solutions whose scorers run programs and call no model, and counts them. That takes a run, so it is
/// left to `run` where the file has other edits too.
async fn run_programs(
    archive: &Archive,
    sweep: &Sweep,
    plan: &Plan,
    settings: &Settings,
    counts: &mut Counts,
) -> Result<()> {
    let edits = Edits::of(Some((archive, sweep)), plan, false, &mut |_, _, _| {})?;
    let shape = |id, info: &evalmill_archive::CellInfo| (id, info.items, info.runs);
    let cells = archive.cells(sweep.id)?;
    let is_same = plan.name == sweep.name
        && cells
            .iter()
            .map(|cell| shape(cell.id, &cell.info))
            .eq(plan.cells.iter().map(|cell| shape(cell.job.id, &cell.info)))
        && edits.cells.iter().all(|cell| cell.moves.is_empty());
    let free = edits
        .cells
        .iter()
        .enumerate()
        .filter(|(index, _)| plan.benchmark_of(*index).scorer.needs().calls == 0);
    let rows: Vec<_> = free.flat_map(|(_, cell)| &cell.to_grade).map(|stale| stale.row).collect();
    if !is_same || rows.is_empty() {
        return Ok(());
    }
    let outcomes = || -> Result<Vec<_>> {
        let outcome =
            |&row| archive.result(row).map(|result| ContentHash::of(&(result.status, result.scores)));
        rows.iter().map(outcome).collect()
    };
    let before = outcomes()?;
    let (_, verdict) =
        crate::run::run(plan, &RunOptions { only_scoring: true, ..RunOptions::default() }, settings).await?;
    if let Some(problem) = verdict.problem.filter(|_| verdict.exit != Exit::Finished) {
        return Err(problem.into());
    }
    tracing::info!("scored {} again in the sandbox", counted(rows.len() as u64, "result"));
    counts.changed += before.iter().zip(outcomes()?).filter(|(before, now)| *before != now).count() as u64;
    counts.scored += rows.len() as u64;
    counts.need_calls = counts.need_calls.saturating_sub(rows.len() as u64);
    Ok(())
}
