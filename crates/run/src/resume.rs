//! Lines the archive up with the sweep file as it is now, so that only what is new is run.
//!
//! The work is done in short transactions, so that another sweep in the same folder is not held up. Each step may be
//! cut short by a kill, since the next run finds what is still out of line.

use anyhow::Result;
use evalmill_archive::{
    Archive, CellInfo, CellRow, InstanceResult, ResultRow, Sweep, SweepState, Trace, TracedCall,
};
use evalmill_core::call::SIMULATED_PREFIX;
use evalmill_core::ids::SweepId;
use evalmill_core::job::Content;
use evalmill_core::problem::Problem;
use evalmill_sweep::Plan;

use super::RunOptions;
use super::in_flight::InstanceIndex;
use crate::costs::reprice;
use crate::edits::{Edits, Stale};
use crate::scoring::{align, replay};

/// Finds the sweep that this run goes on with. `--fresh` starts anew unless a fresh sweep has work left.
pub fn resumed(archive: &Archive, plan: &Plan, options: &RunOptions) -> Result<Option<Sweep>> {
    let has_work = |sweep: &Sweep| sweep.state != SweepState::Finished || options.retry_failed;
    match archive.sweep_named(&plan.name)? {
        Some(sweep) if sweep.manifest.runs > 0 && sweep.manifest.simulator.is_some() != plan.simulated => {
            let cause =
                format!("the name `{}` is taken, and a sweep is all simulated or all real", plan.name);
            Err(Problem::new(cause, "set another `name` in the sweep file").into())
        }
        found => Ok(found.filter(|sweep| !options.fresh || (sweep.fresh && has_work(sweep)))),
    }
}

/// Adds a sweep, and sets aside any other of its name.
pub fn add(archive: &Archive, plan: &Plan, fresh: bool) -> Result<Sweep> {
    archive.atomically(|| {
        if let Some(earlier) = archive.sweep_named(&plan.name)? {
            tracing::info!("the earlier `{}` is kept as `{}`", plan.name, archive.set_aside(&earlier)?);
        }
        archive.add_sweep(SweepId::random(), &plan.name, plan.simulated, fresh)?;
        archive.find(&plan.name)
    })
}

/// Makes the plan's cells the sweep's, and applies every edit that needs no call. `done` gets the results that
/// this brings up to date. Returns the archive's row for each cell.
pub fn apply(
    archive: &Archive,
    sweep: SweepId,
    plan: &Plan,
    edits: &Edits,
    done: &mut dyn FnMut(InstanceIndex, &InstanceResult),
) -> Result<Vec<CellRow>> {
    for (index, cell) in edits.cells.iter().enumerate() {
        let Some(stored) = &cell.stored else { continue };
        if cell.repriced || cell.grading_repriced {
            archive.forget_prices(stored.row)?;
            let change = |_: &_, result: &mut _, trace: &mut _| {
                reprice(plan, index, result, trace);
                true
            };
            update(archive, sweep, &archive.result_rows(stored.row)?, |row| *row, change)?;
        }
        archive.move_results(&cell.moves)?;
    }
    let infos = plan.cells.iter().zip(&edits.cells).map(|(planned, cell)| match &cell.stored {
        Some(stored) => CellInfo {
            temperature_sent: planned.info.temperature_sent && stored.info.temperature_sent,
            repriced: stored.info.repriced || cell.repriced,
            ..planned.info.clone()
        },
        None => planned.info.clone(),
    });
    let (ids, infos) = (plan.cells.iter().map(|cell| cell.job.id), infos.collect::<Vec<_>>());
    let rows = archive.atomically(|| {
        archive.set_defaults(sweep, &plan.defaults)?;
        archive.set_cells(sweep, ids.zip(&infos))
    })?;
    for benchmark in &plan.benchmarks {
        archive.set_row_blocks(sweep, benchmark.items.label(), benchmark.items.row_blocks())?;
    }
    for cell in &edits.cells {
        let score = |Stale { place, .. }: &Stale, result: &mut InstanceResult, trace: &mut Trace| {
            let benchmark = plan.benchmark_of(place.cell);
            let item = benchmark.items.item_in_run(place.position, place.run);
            align(result, trace, &item, plan.scorer_identity(place.cell, &item));
            assert!(
                replay(&*benchmark.scorer, &item, result, trace),
                "a scorer that needs no call asks for none"
            );
            done(*place, result);
            true
        };
        update(archive, sweep, &cell.to_rescore, |stale| stale.row, score)?;
    }
    archive.set_simulated(sweep, plan.simulated || holds_simulated_replies(archive, &rows)?)?;
    Ok(rows)
}

/// Changes stored results a few at a time, and writes those that differ. A change that gives false is dropped.
pub(crate) fn update<T>(
    archive: &Archive,
    sweep: SweepId,
    entries: &[T],
    row: impl Fn(&T) -> ResultRow,
    mut change: impl FnMut(&T, &mut InstanceResult, &mut Trace) -> bool,
) -> Result<()> {
    // Long traces go a few at a time, so that memory does not follow their size.
    const MAX_RESULTS: usize = 100;
    const MAX_CALLS: usize = 400;
    let mut entries = entries.iter();
    while entries.len() > 0 {
        let (mut changed, mut calls) = (Vec::new(), 0);
        archive.snapshot(|| {
            for entry in entries.by_ref().take(MAX_RESULTS) {
                let before = (archive.result(row(entry))?, archive.trace(row(entry))?);
                let mut after = before.clone();
                if change(entry, &mut after.0, &mut after.1) && after != before {
                    calls += after.1.calls.len() + after.1.grading.len();
                    changed.push((row(entry), after));
                }
                if calls >= MAX_CALLS {
                    break;
                }
            }
            Ok(())
        })?;
        if !changed.is_empty() {
            archive.atomically(|| {
                changed
                    .iter()
                    .try_for_each(|(row, (result, trace))| archive.replace_result(*row, result, trace))?;
                archive.touch(sweep)
            })?;
        }
    }
    Ok(())
}

/// A cell has one address for each model, so one of its results speaks for all.
fn holds_simulated_replies(archive: &Archive, cells: &[CellRow]) -> Result<bool> {
    let is_simulated = |call: &TracedCall| match &call.content {
        Content::Model { reply, .. } => {
            reply.served_by.as_ref().is_some_and(|name| name.starts_with(SIMULATED_PREFIX))
        }
        Content::Program { .. } => false,
    };
    for &cell in cells {
        let trace = archive.any_scored_result(cell)?.map(|row| archive.trace(row)).transpose()?;
        if trace.is_some_and(|trace| trace.calls.iter().chain(&trace.grading).any(is_simulated)) {
            return Ok(true);
        }
    }
    Ok(false)
}
