//! Scores stored solutions again, with no call.

use std::ops::AddAssign;

use anyhow::Result;
use evalmill_archive::{Archive, Cell, InstanceResult, ResultRow, Sweep, Trace};
use evalmill_benchmarks::Item;
use evalmill_benchmarks::score::identity::scorers_in;
use evalmill_benchmarks::score::scorers;
use evalmill_sweep::Plan;
use rayon::prelude::*;

use crate::edits::Positions;
use crate::resume::update;
use crate::scoring::{align, asks_the_same, is_current, replay};

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub scored: u64,
    pub changed: u64,
    /// Results that were left as they were, since their new scores need a model or a program.
    pub need_calls: u64,
    /// Results whose items the file no longer has, which were scored by their own gold.
    pub unmatched: u64,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.scored += other.scored;
        self.changed += other.changed;
        self.need_calls += other.need_calls;
        self.unmatched += other.unmatched;
    }
}

/// Scores cells' results on every core, and gives each cell's counts. It goes by the plan's golds and scorer where
/// that has the item, and otherwise by those that the result holds.
pub fn rescore(archive: &Archive, sweep: &Sweep, cells: &[Cell], plan: Option<&Plan>) -> Result<Vec<Counts>> {
    let rows = cells.iter().map(|cell| archive.result_rows(cell.row)).collect::<Result<Vec<_>>>()?;
    let threads = rayon::current_num_threads();
    let rescore_share = |(share, archive): (usize, Archive)| -> Result<Vec<Counts>> {
        let of_cell = |(cell, rows): (&Cell, &Vec<ResultRow>)| {
            let [start, end] = [share, share + 1].map(|share| rows.len() * share / threads);
            rescore_rows(&archive, sweep, cell, plan, &rows[start..end])
        };
        cells.iter().zip(&rows).map(of_cell).collect()
    };
    let connections = (0..threads).map(|_| archive.reopen()).collect::<Result<Vec<_>>>()?;
    let mut totals = vec![Counts::default(); cells.len()];
    for share in connections.into_par_iter().enumerate().map(rescore_share).collect::<Result<Vec<_>>>()? {
        totals.iter_mut().zip(share).for_each(|(total, counts)| *total += counts);
    }
    Ok(totals)
}

fn rescore_rows(
    archive: &Archive,
    sweep: &Sweep,
    cell: &Cell,
    plan: Option<&Plan>,
    rows: &[ResultRow],
) -> Result<Counts> {
    let mut counts = Counts::default();
    // An edit may have made the cell a new one; its solutions still answer the benchmark's items.
    let planned = plan.and_then(|plan| {
        let index = plan.cells.iter().position(|planned| planned.info.benchmark == cell.info.benchmark)?;
        Some((plan, index))
    });
    let mut planned =
        planned.map(|(plan, index)| (plan, index, Positions::new(&plan.benchmark_of(index).items)));
    let change = |_: &_, result: &mut InstanceResult, trace: &mut Trace| {
        if !result.has_solution() {
            return false;
        }
        let old = result.clone();
        let edited = planned.as_mut().and_then(|(plan, index, positions)| {
            let benchmark = plan.benchmark_of(*index);
            let item = benchmark.items.item_in_run(positions.of(&old)?, old.run);
            asks_the_same(trace, &item)
                .then(|| (plan.scorer_identity(*index, &item), benchmark.scorer.clone(), item))
        });
        let is_in_sweep = old.position != usize::MAX;
        counts.unmatched += u64::from(plan.is_some() && edited.is_none() && is_in_sweep);
        let Some((identity, scorer, item)) = edited.or_else(|| as_stored(&old, trace)) else { return false };
        let was_current = is_current(&old, &item, &identity);
        align(result, trace, &item, identity);
        if !replay(&*scorer, &item, result, trace) {
            counts.need_calls += u64::from(!was_current && is_in_sweep);
            return false;
        }
        counts.scored += 1;
        counts.changed += u64::from((result.status, &result.scores) != (old.status, &old.scores));
        true
    };
    update(archive, sweep.id, rows, |row| *row, change)?;
    Ok(counts)
}

/// Rebuilds a result's item and scorer from what it holds, where that is all that its scorer needs.
fn as_stored<'a>(
    result: &'a InstanceResult,
    trace: &Trace,
) -> Option<(String, std::sync::Arc<dyn scorers::Scorer>, Item<'a>)> {
    // The further scorers of a list have golds that a result does not hold.
    if scorers_in(&result.scorer).nth(1).is_some() {
        return None;
    }
    // The identity may end in the grading model.
    let kind = result.scorer.split(':').next()?.parse().ok()?;
    let item = Item {
        id: &result.item,
        task: result.task.as_deref(),
        question: trace.question.clone(),
        conversation: trace.conversation.clone(),
        target: &result.target,
        scorer: kind,
        fields: "",
    };
    Some((result.scorer.clone(), scorers::of_kind(kind)?, item))
}
