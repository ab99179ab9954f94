//! Lines the archive up with the sweep file as it is now, so that only what is new is run.

use std::collections::HashMap;

use anyhow::Result;
use evalmill_base::call::SIMULATED_PREFIX;
use evalmill_base::ids::{CellId, ContentHash, Epoch, InstanceId, LeaseId, SweepId};
use evalmill_base::job::{Content, Record};
use evalmill_base::ledger::{Account, Bill, Lease, Purpose};
use evalmill_base::money::{Service, Usd};
use evalmill_base::problem::Problem;
use evalmill_benchmarks::Benchmark;
use evalmill_benchmarks::score::Scorer;
use evalmill_shared::service::retry_until_available;
use evalmill_shared::store::{Settlement, Store};
use futures::future::join_all;

use super::Options;
use super::dispatch::Place;
use crate::scoring::{add_up, list_cost, mark};
use evalmill_archive::{Archive, CellRow, InstanceResult, Outcome, ResultRow, State, Sweep, TracedCall};
use evalmill_sweep::Plan;

/// The sweep of this name, or a new one. `--fresh` starts anew unless a fresh sweep has work left.
pub fn find_or_add(archive: &Archive, plan: &Plan, options: &Options) -> Result<Sweep> {
    let fresh = options.fresh;
    let has_work = |sweep: &Sweep| sweep.state != State::Finished || options.retry_failed;
    match archive.sweep_named(&plan.name)? {
        Some(sweep) if sweep.manifest.runs > 0 && sweep.manifest.simulator.is_some() != plan.simulated => {
            let cause =
                format!("the name `{}` is taken, and a sweep is all simulated or all real", plan.name);
            return Err(Problem::new(cause, "set another `name` in the sweep file").into());
        }
        Some(sweep) if !fresh || (sweep.fresh && has_work(&sweep)) => return Ok(sweep),
        Some(sweep) => {
            tracing::info!("the earlier `{}` is kept as `{}`", plan.name, archive.set_aside(&sweep)?)
        }
        None => {}
    }
    archive.add_sweep(SweepId::random(), &plan.name, plan.simulated, fresh)?;
    archive.find(&plan.name)
}

/// A stored result that answers an instance of the plan.
pub struct Kept<'a> {
    pub row: ResultRow,
    pub place: Place,
    pub result: &'a InstanceResult,
    /// Its gold or its scorer has changed since.
    pub needs_marking: bool,
}

/// Visits the results that still count, and returns the moves that would put every result in its place.
pub fn match_results(
    archive: &Archive,
    plan: &Plan,
    (cell, row): (usize, CellRow),
    mut visit: impl FnMut(Kept<'_>),
) -> Result<Vec<(ResultRow, Option<usize>)>> {
    let items = &plan.benchmark_of(cell).items;
    let (mut positions, mut moves) = (Positions { items, by_id: None }, Vec::new());
    let mut taken = vec![false; items.len() * plan.runs as usize];
    archive.each_result_where("cell = ?", [row.0], |row, result| {
        let found = positions
            .of(&result)
            .filter(|_| result.run < plan.runs)
            .map(|position| (position, items.item(position)));
        let kept = found.filter(|(position, item)| {
            ContentHash::of(&item.question) == result.question_hash
                && !std::mem::replace(&mut taken[position * plan.runs as usize + result.run as usize], true)
        });
        let position = kept.as_ref().map(|(position, _)| *position);
        if position.unwrap_or(usize::MAX) != result.position {
            moves.push((row, position));
        }
        if let Some((position, item)) = kept {
            let needs_marking = item.target != result.target
                || item.task != result.task.as_deref()
                || plan.scorer_name(cell, item.scorer) != result.scorer;
            visit(Kept {
                row,
                place: Place { cell, position, run: result.run },
                result: &result,
                needs_marking,
            });
        }
        Ok(())
    })?;
    Ok(moves)
}

struct Positions<'a> {
    items: &'a Benchmark,
    /// Built only when an item has moved.
    by_id: Option<HashMap<&'a str, usize>>,
}

impl Positions<'_> {
    fn of(&mut self, result: &InstanceResult) -> Option<usize> {
        let items = self.items;
        if result.position < items.len() && items.item(result.position).id == result.item {
            return Some(result.position);
        }
        let index = || (0..items.len()).map(|position| (items.item(position).id, position)).collect();
        self.by_id.get_or_insert_with(index).get(result.item.as_str()).copied()
    }
}

pub struct Reconciled {
    pub rows: Vec<CellRow>,
    /// Results that are to be replayed for a grading model.
    pub to_grade: Vec<ResultRow>,
}

/// Makes the plan's cells the sweep's, and hands `done` every result that needs no more work.
pub fn reconcile(
    archive: &Archive,
    sweep: &Sweep,
    plan: &Plan,
    retry_failed: bool,
    mut done: impl FnMut(Place, &InstanceResult),
) -> Result<Reconciled> {
    let mut to_grade = Vec::new();
    let earlier = archive.cells(sweep.id)?.into_iter().chain(archive.outdated_cells(sweep.id)?);
    let earlier: HashMap<_, _> = earlier.map(|cell| (cell.id, cell.info)).collect();
    let rows = archive.set_cells(sweep.id, plan.cells.iter().map(|cell| (cell.job.id, &cell.info)))?;
    for (index, (cell, &row)) in plan.cells.iter().zip(&rows).enumerate() {
        let Some(earlier) = earlier.get(&cell.job.id) else { continue };
        if !earlier.temperature_sent {
            archive.note_temperature_left_out(row)?;
        }
        let repriced = earlier.prices != cell.info.prices;
        let counts = |result: &InstanceResult| !(retry_failed && result.outcome == Outcome::Failed);
        let mut stale = Vec::new();
        let moves =
            match_results(archive, plan, (index, row), |kept| match kept.needs_marking || repriced {
                true => stale.push((kept.row, kept.place, kept.needs_marking)),
                false if counts(kept.result) => done(kept.place, kept.result),
                false => {}
            })?;
        archive.move_results(&moves)?;
        if earlier.repriced || (repriced && !stale.is_empty()) {
            archive.note_repriced(row)?;
        }
        for (row, place, needs_marking) in stale {
            match refresh(archive, plan, row, place, needs_marking)? {
                Some(result) if counts(&result) => done(place, &result),
                Some(_) => {}
                None => to_grade.push(row),
            }
        }
    }
    archive.set_simulated(sweep.id, plan.simulated || holds_simulated_replies(archive, &rows)?)?;
    Ok(Reconciled { rows, to_grade })
}

/// A cell has one address for each model, so one of its results speaks for all.
fn holds_simulated_replies(archive: &Archive, cells: &[CellRow]) -> Result<bool> {
    let is_simulated = |call: &TracedCall| match &call.content {
        Content::Model { reply, .. } => {
            reply.served_by.as_ref().is_some_and(|name| name.starts_with(SIMULATED_PREFIX))
        }
        Content::Program { .. } => false,
    };
    let mut found = false;
    for cell in cells {
        let first = "cell = ? AND position IS NOT NULL AND outcome != 'failed' LIMIT 1";
        archive.each_result_where(first, [cell.0], |row, _| {
            let trace = archive.trace(row)?;
            found |= trace.calls.iter().chain(&trace.grading).any(is_simulated);
            Ok(())
        })?;
    }
    Ok(found)
}

/// Puts the results' replies back in a cache that may have lost them, so that a replay finds the same ones.
pub async fn restock(archive: &Archive, store: &dyn Store, sweep: SweepId, rows: &[ResultRow]) -> Result<()> {
    let put_back = async |TracedCall { key, content, worker, .. }| {
        // Nobody holds this lease, and nothing is booked for it.
        let account =
            Account { cell: CellId::random(), model: String::new(), purpose: Purpose::Method, priced: true };
        let lease =
            Lease { id: LeaseId::next(worker), key, sweep, holder: worker, reservation: Usd::ZERO, account };
        let (asked_by, billed, service) = (InstanceId::random(), Usd::ZERO, Service::Live);
        let record = Record { content, asked_by, billed, service, worker };
        let settlement = Settlement {
            lease: &lease,
            epoch: Epoch::random(),
            bill: Bill::Nothing,
            record: Some(&record),
            waiter: None,
        };
        retry_until_available(|| store.settle(&settlement)).await
    };
    for &row in rows {
        join_all(archive.trace(row)?.calls.into_iter().map(put_back)).await;
    }
    Ok(())
}

/// Brings a result up to the plan's gold, scorer and prices. `None` means that it must be graded again.
fn refresh(
    archive: &Archive,
    plan: &Plan,
    row: ResultRow,
    place: Place,
    needs_marking: bool,
) -> Result<Option<InstanceResult>> {
    let (mut result, mut trace) = (archive.result(row)?, archive.trace(row)?);
    let item = plan.benchmark_of(place.cell).items.item(place.position);
    if needs_marking {
        if item.scorer == Scorer::Model {
            // It is replayed from the cache, and the new result takes this one's place.
            return Ok(None);
        }
        (result.target, result.task) = (item.target.into(), item.task.map(String::from));
        result.scorer = plan.scorer_name(place.cell, item.scorer);
        trace.grading.clear();
        if result.outcome != Outcome::Failed {
            mark(&mut result, item.scorer, &trace);
        }
    }
    let (cell, before) = (&plan.cells[place.cell], whole_cost(&result));
    for call in &mut trace.calls {
        let lane =
            if call.role == evalmill_strategies::Role::Solver { cell.job.solver } else { cell.job.judge };
        let model = plan.model(lane).filter(|_| call.model.is_some());
        call.cost = list_cost(&call.content, model.and_then(|model| model.price.as_ref()));
        call.model = model.map(|model| model.id());
    }
    add_up(&mut result, &trace);
    // What it paid for itself keeps its share of the new cost.
    let share = match before {
        Usd::ZERO => result.paid.calls as f64 / trace.calls.len().max(1) as f64,
        _ => result.paid.cost.dollars() / before.dollars(),
    };
    result.paid.cost = whole_cost(&result).times(share);
    archive.put_result(&result, &trace)?;
    Ok(Some(result))
}

fn whole_cost(result: &InstanceResult) -> Usd {
    result.effort.cost + result.task_effort.map_or(Usd::ZERO, |effort| effort.cost)
}
