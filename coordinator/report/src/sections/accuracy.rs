//! Tables of accuracy.

use std::collections::BTreeSet;

use crate::columns::Align;
use crate::document::{CellTable, Entry, Room, Row, Table, distinct};
use crate::{CellSummary, IntervalMethod, Summary, shown};
use evalmill_archive::Outcome;
use evalmill_base::text::{counted, grouped};
use evalmill_stats::Interval;

const STOPPED: &str = "*";
const STOPPED_NOTE: &str =
    "* Stopped early. Its interval is a confidence sequence, which holds wherever a cell stops.";

pub fn results(summary: &Summary, room: Room) -> Table {
    let mut rows = CellTable::new("Results", summary, |_| true);
    rows.column("correct", |cell| format!("{}/{}", cell.outcomes.correct, cell.outcomes.scored()));
    rows.column("accuracy", |cell| shown::percent(cell.accuracy));
    rows.column("95% interval", |cell| shown::interval(cell.interval) + mark(cell));
    if room == Room::Page {
        rows.count("no answer", |cell| cell.outcomes.no_answer);
    }
    rows.count("truncated", |cell| cell.outcomes.truncated);
    rows.count("refused", |cell| cell.outcomes.refused);
    rows.count("failed", |cell| cell.outcomes.failed);
    if summary.count(Outcome::Failed) > 0 {
        rows.column("with failed", |cell| shown::percent(cell.accuracy_with_failures));
    }
    rows.column("cost", |cell| shown::money(cell.cost_usd));
    Table { notes: notes(summary), ..rows.table }
}

fn notes(summary: &Summary) -> Vec<String> {
    let mut notes = vec![
        "Accuracy is correct out of scored: correct, wrong, no answer, truncated and refused. Cost is at list price."
            .to_owned(),
    ];
    let worked_out = |cell: &CellSummary| ["game24", "sudoku"].contains(&kind(summary, cell));
    if summary.simulated && !summary.cells.iter().all(worked_out) {
        notes.push(
            "The simulator works out only game24, sudoku and plain arithmetic. Elsewhere it guesses.".into(),
        );
    }
    let uses = |method| summary.cells.iter().any(|cell| cell.interval_method == method);
    if uses(IntervalMethod::Clustered) {
        notes.push("Intervals are clustered by item, since the runs of one item tend to agree.".into());
    }
    if uses(IntervalMethod::AnytimeValid) {
        notes.push(STOPPED_NOTE.into());
    }
    let cut = summary.cells.iter().filter(|cell| cell.outcomes.truncated > 0);
    let caps = distinct(cut.map(|cell| (cell.model_name.as_str(), cell.max_tokens)));
    let caps: Vec<_> = caps.iter().map(|(model, cap)| format!("{model} (now {cap})")).collect();
    let advice = [
        (Outcome::NoAnswer, "no answer found in the reply, counted wrong. `evalmill show` prints an instance.".into()),
        (Outcome::Truncated, format!("cut off before any answer, counted wrong. Raise `max_tokens` of {}.", caps.join(", "))),
        (Outcome::Refused, "refused by the model or its provider's filter, counted wrong.".into()),
        (
            Outcome::Failed,
            "failed, as a call could not be made. Accuracy leaves failures out; \"with failed\" counts them wrong. \
             Run again with `--retry-failed`."
                .to_owned(),
        ),
    ];
    for (outcome, advice) in advice {
        if let count @ 1.. = summary.count(outcome) {
            notes.push(format!("{}: {advice}", counted(count, "instance")));
        }
    }
    notes
}

fn mark(cell: &CellSummary) -> &'static str {
    if cell.interval_method == IntervalMethod::AnytimeValid { STOPPED } else { "" }
}

pub fn stops(summary: &Summary) -> Table {
    let mut rows = CellTable::new("Stopped early", summary, |cell| cell.stop.is_some());
    rows.column("spared", |cell| grouped(cell.spared));
    rows.aligned("evidence", Align::Left, |cell| {
        cell.stop.as_ref().map(ToString::to_string).unwrap_or_default()
    });
    rows.table
        .notes
        .push("A gap that ends a comparison early tends to be overstated: see `evalmill compare`.".into());
    rows.table
}

pub fn runs(summary: &Summary) -> Table {
    let mut rows = CellTable::new("Accuracy by run", summary, |cell| !cell.runs.is_empty());
    const MOST_SHOWN: usize = 8;
    for run in 0..MOST_SHOWN {
        rows.optional(&format!("run {run}"), |cell| Some(shown::percent(cell.runs.get(run)?.accuracy)));
    }
    if summary.runs as usize > MOST_SHOWN {
        rows.table.notes.push(format!("`--format json` has all {} runs.", summary.runs));
    }
    rows.table
}

type Estimate = (Option<f64>, Option<Interval>);

/// A figure in a table whose best is marked.
#[derive(Clone, Copy, Default)]
struct Score {
    accuracy: Option<f64>,
    interval: Option<Interval>,
    mark: &'static str,
}

/// Scores that compete with each other.
fn ranked(scores: &[Score]) -> Vec<Entry> {
    let known = || scores.iter().filter_map(|score| score.accuracy);
    let best = known().reduce(f64::max).filter(|&best| known().any(|other| other < best));
    let entry = |score: &Score| Entry {
        text: shown::percent(score.accuracy) + score.mark,
        detail: score.interval.map(|interval| shown::interval(Some(interval))),
        best: best.is_some() && score.accuracy == best,
    };
    scores.iter().map(entry).collect()
}

/// The name of a cell's benchmark, whatever its label.
fn kind<'a>(summary: &'a Summary, cell: &'a CellSummary) -> &'a str {
    let entry = summary.record.manifest.benchmarks.get(&cell.benchmark);
    entry.and_then(|entry| entry.pointer("/entry/name")?.as_str()).unwrap_or(&cell.benchmark)
}

/// BBH is published as the mean over its tasks.
fn by_task_mean(summary: &Summary, cell: &CellSummary) -> bool {
    cell.tasks.len() > 1 && kind(summary, cell) == "bbh"
}

pub fn methods_by_benchmarks(summary: &Summary) -> Table {
    let mut table = Table::new("Accuracy by method and benchmark");
    let benchmarks = summary.benchmarks();
    table.columns.push(("method".into(), Align::Left));
    table.columns.extend(benchmarks.iter().map(|&name| (name.into(), Align::Right)));
    let averaged = benchmarks.len() > 1;
    table.columns.extend(averaged.then(|| ("average".into(), Align::Right)));
    let score = |cell: &CellSummary| match by_task_mean(summary, cell) {
        true => Score {
            accuracy: cell.mean_over_tasks,
            interval: cell.mean_over_tasks_interval,
            mark: mark(cell),
        },
        false => Score { accuracy: cell.accuracy, interval: cell.interval, mark: mark(cell) },
    };
    for model in summary.models() {
        // Two methods can share a name, as when they differ only in a list. Each still gets a row.
        let mut lines: Vec<(&str, Vec<Option<Score>>)> = Vec::new();
        for cell in summary.cells.iter().filter(|cell| cell.model_name == model) {
            let column = benchmarks.iter().position(|name| *name == cell.benchmark).unwrap_or_default();
            let free = lines
                .iter()
                .position(|(name, scores)| *name == cell.strategy_name && scores[column].is_none());
            let line = free.unwrap_or_else(|| {
                lines.push((&cell.strategy_name, vec![None; benchmarks.len()]));
                lines.len() - 1
            });
            lines[line].1[column] = Some(score(cell));
        }
        for (_, scores) in lines.iter_mut().filter(|_| averaged) {
            let sum: Option<f64> = scores.iter().map(|score| (*score)?.accuracy).sum();
            scores.push(Some(Score {
                accuracy: sum.map(|sum| sum / benchmarks.len() as f64),
                ..Score::default()
            }));
        }
        let row = |(name, _): &(&str, _)| Row { heading: None, entries: vec![name.to_string().into()] };
        let mut rows: Vec<Row> = lines.iter().map(row).collect();
        for column in 0..table.columns.len() - 1 {
            let scores: Vec<Score> =
                lines.iter().map(|(_, scores)| scores[column].unwrap_or_default()).collect();
            rows.iter_mut().zip(ranked(&scores)).for_each(|(row, entry)| row.entries.push(entry));
        }
        rows[0].heading = Some(model.into());
        table.rows.extend(rows);
    }
    table.notes.push("Bold is a model's highest accuracy, which need not be a significant lead.".into());
    let means = summary.cells.iter().filter(|cell| by_task_mean(summary, cell));
    for name in distinct(means.map(|cell| cell.benchmark.as_str())) {
        table.notes.push(format!("{name} is the mean over its tasks."));
    }
    table.notes.extend(summary.cells.iter().any(|cell| !mark(cell).is_empty()).then(|| STOPPED_NOTE.into()));
    table
}

/// A row for each task and a column for each cell, in as many tables as it takes.
pub fn tasks(summary: &Summary, benchmark: &str, room: Room) -> Vec<Table> {
    let cells: Vec<&CellSummary> = summary.cells.iter().filter(|cell| cell.benchmark == benchmark).collect();
    let names: BTreeSet<&str> =
        cells.iter().flat_map(|cell| &cell.tasks).map(|task| task.task.as_str()).collect();
    if names.len() < 2 {
        return Vec::new();
    }
    // A terminal has no room for a model's name over every column.
    let by_model = room == Room::Terminal && summary.models().len() > 1 && summary.methods().len() > 1;
    let table = |cells: &[&CellSummary]| {
        let model = if by_model { format!(", {}", cells[0].model_name) } else { String::new() };
        let mut table = Table::new(format!("{benchmark} by task{model}"));
        let header =
            |cell: &CellSummary| if by_model { cell.strategy_name.clone() } else { summary.short_name(cell) };
        table.columns.push(("task".into(), Align::Left));
        table.columns.extend(cells.iter().map(|&cell| (header(cell), Align::Right)));
        let mut push = |name: &str, score: &dyn Fn(&CellSummary) -> Estimate| {
            let scores = cells.iter().map(|cell| {
                let (accuracy, interval) = score(cell);
                Score { accuracy, interval, mark: "" }
            });
            table.push([Entry::from(name.to_owned())].into_iter().chain(ranked(&scores.collect::<Vec<_>>())));
        };
        for &name in &names {
            push(if name.is_empty() { "(no task)" } else { name }, &|cell| {
                let found = cell.tasks.binary_search_by(|task| task.task.as_str().cmp(name));
                found.map_or((None, None), |index| (cell.tasks[index].accuracy, cell.tasks[index].interval))
            });
        }
        push("mean over tasks", &|cell| (cell.mean_over_tasks, cell.mean_over_tasks_interval));
        let scored_tasks =
            |cell: &CellSummary| cell.tasks.iter().filter(|task| task.accuracy.is_some()).count();
        if cells.iter().any(|cell| scored_tasks(cell) < names.len()) {
            table.notes.push("A cell's mean leaves out the tasks in which it has no scored result.".into());
        }
        table
    };
    match room {
        Room::Page => cells.chunks(8).map(table).collect(),
        Room::Terminal => {
            cells.chunk_by(|a, b| !by_model || a.model_name == b.model_name).map(table).collect()
        }
    }
}
