//! The list of sweeps, and the page of one: its progress, its spend and its cells.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Json;
use axum::extract::{Path, State};
use evalmill_base::money::Usd;
use evalmill_base::score::CORRECT;
use indicatif::HumanDuration;
use jiff::Timestamp;
use minijinja::value::Serde;
use minijinja::{Value, context};

use super::links;
use super::reader::Reader;
use super::render::{self, Failure, Page};
use evalmill_archive::{Live, LiveBatch, Outcome, Sweep, Word};
use evalmill_report::columns::Align;
use evalmill_report::document::{Document, Entry, Room, Row, Table};
use evalmill_report::plot::{self, Axis};
use evalmill_report::shown::span;
use evalmill_report::{CellSummary, Estimate, Savings, Summary, shown};

pub async fn sweeps(State(reader): State<Arc<Reader>>) -> Page {
    let values = |reader: &Reader| {
        let Some(archive) = reader.archive()? else {
            return Ok(context! { refresh => render::refresh_seconds([]) });
        };
        let sweeps = archive.sweeps()?;
        let rows = sweeps.iter().map(|sweep| Ok(totals(sweep, &*reader.summary(&archive, sweep)?)));
        Ok(
            context! { sweeps => rows.collect::<Result<Vec<_>>>()?, refresh => render::refresh_seconds(&sweeps) },
        )
    };
    reader.page("sweeps.html", values).await
}

pub async fn sweep(State(reader): State<Arc<Reader>>, Path(name): Path<String>) -> Page {
    reader.page("sweep.html", move |reader| values(reader, &name)).await
}

pub async fn summary(
    State(reader): State<Arc<Reader>>,
    Path(name): Path<String>,
) -> Result<Json<Arc<Summary>>, Failure> {
    let read = move |reader: &Reader| {
        let (archive, sweep) = reader.sweep(&name)?;
        reader.summary(&archive, &sweep)
    };
    Ok(Json(reader.read(read).await?))
}

fn values(reader: &Reader, name: &str) -> Result<Value> {
    let (archive, sweep) = reader.sweep(name)?;
    let summary = reader.summary(&archive, &sweep)?;
    let Document { tables, .. } = Document::of(&summary, Room::Page);
    let (results, details): (Vec<_>, Vec<_>) = tables.iter().partition(|table| table.title == "Results");
    Ok(context! {
        sweep => totals(&sweep, &summary),
        refresh => render::refresh_seconds([&sweep]),
        reason => summary.reason.clone(),
        calls_paid => summary.calls_paid,
        calls_cached => summary.calls_cached,
        calls_unpriced => summary.calls_unpriced,
        unconfirmed => (summary.unconfirmed_usd != Usd::ZERO).then(|| summary.unconfirmed_usd.to_string()),
        savings => summary.savings.map(savings),
        live => sweep.live.as_ref().map(|now| live(now, sweep.budget)),
        standings => super::arena::standings(&summary),
        benchmarks => summary.benchmarks().into_iter().map(|name| benchmark(&sweep, &summary, name)).collect::<Value>(),
        notes => results.iter().flat_map(|table| table.notes.clone()).collect::<Value>(),
        tables => details.into_iter().map(table).collect::<Value>(),
    })
}

fn totals(sweep: &Sweep, summary: &Summary) -> Value {
    let needed = (summary.planned() - summary.spared).max(summary.done());
    let mut before = 0;
    let outcome = |&(outcome, word): &(Outcome, &str)| {
        let count = summary.count(outcome);
        let share = |count: u64| count as f64 / needed.max(1) as f64;
        before += count;
        context! { word, count, start => share(before - count), share => share(count) }
    };
    context! {
        cells => summary.cells.len(),
        done => summary.done(),
        needed,
        spared => summary.spared,
        outcomes => Outcome::WORDS.iter().map(outcome).collect::<Value>(),
        spent => shown::money(summary.spent_usd),
        spent_known => summary.spent_known_usd.to_string(),
        budget => sweep.budget.map(|budget| budget.to_string()),
        budget_used => share_of(summary.spent_known_usd + summary.unconfirmed_usd, sweep.budget),
        updated => ago(sweep.updated_at),
        updated_at => format!("{:.0}", sweep.updated_at),
        ..render::heading(sweep)
    }
}

fn share_of(amount: Usd, budget: Option<Usd>) -> Option<f64> {
    budget.map(|budget| amount.nanos() as f64 / budget.nanos().max(1) as f64)
}

fn ago(time: Timestamp) -> String {
    match Duration::try_from(Timestamp::now().duration_since(time)) {
        Ok(age) if age.as_secs() >= 60 => format!("{} ago", HumanDuration(age)),
        _ => "just now".into(),
    }
}

fn savings(savings: Savings) -> Value {
    let parts = [
        ("cache", savings.saved_by_cache_usd),
        ("provider's prefix cache", savings.saved_by_prefix_cache_usd),
        ("batching", savings.saved_by_batching_usd),
    ];
    let part = |(by, amount): (&str, Usd)| {
        (amount != Usd::ZERO).then(|| context! { by, amount => amount.to_string() })
    };
    context! {
        total => (savings.cost_usd - savings.spent_usd - savings.price_change_usd).to_string(),
        cost => savings.cost_usd.to_string(),
        parts => parts.into_iter().filter_map(part).collect::<Value>(),
    }
}

fn live(live: &Live, budget: Option<Usd>) -> Value {
    let batch = |batch: &LiveBatch| {
        context! { model => batch.model.as_str(), id => batch.id.clone(), calls => batch.calls, sent => ago(batch.submitted_at) }
    };
    context! {
        cluster => live.cluster,
        in_flight => live.instances_in_flight,
        projected => live.projected.map(|amount| amount.to_string()),
        projected_share => live.projected.and_then(|amount| share_of(amount, budget)),
        time_left => live.seconds_left.map(span),
        dead_letters => live.dead_letters,
        workers => Serde(&live.workers),
        lanes => Serde(&live.lanes),
        batches => live.batches.iter().map(batch).collect::<Value>(),
    }
}

fn benchmark(sweep: &Sweep, summary: &Summary, name: &str) -> Value {
    let cells = summary.cells_of(name);
    // A plot escapes the text in it.
    let plot = |axis| plot::score_against(summary, name, axis).map(Value::from_safe_string);
    context! {
        name,
        metric => shown::metric(summary.main_metric(name).unwrap_or(CORRECT)),
        over_tasks => summary.cells_of(name).any(|cell| cell.figure_is_mean_over_tasks),
        plots => [Axis::Cost, Axis::Tokens].into_iter().filter_map(plot).collect::<Value>(),
        cells => cells.map(|one| cell(sweep, one)).collect::<Value>(),
    }
}

pub fn table(table: &Table) -> Value {
    let right = |align: &Align| *align == Align::Right;
    let entry = |(entry, (_, align)): (&Entry, &(String, Align))| {
        context! { text => entry.text.as_str(), detail => entry.detail.clone(), best => entry.best, marks => entry.marks.as_str(), right => right(align) }
    };
    let row = |row: &Row| {
        context! { heading => row.heading.clone(), entries => row.entries.iter().zip(&table.columns).map(entry).collect::<Value>() }
    };
    let column = |(name, align): &(String, Align)| context! { name => name.as_str(), right => right(align) };
    context! {
        title => table.title.as_str(),
        columns => table.columns.iter().map(column).collect::<Value>(),
        rows => table.rows.iter().map(row).collect::<Value>(),
        notes => table.notes.clone(),
    }
}

/// Gives a figure as text, and as places in its range for the bar beside it.
fn figure(figure: Estimate) -> Value {
    context! {
        mean => figure.shown_mean(),
        interval => figure.shown_interval(),
        place => figure.share_of_range(figure.mean),
        ends => figure.interval.map(|ends| vec![figure.share_of_range(ends.low), figure.share_of_range(ends.high)]),
    }
}

fn cell(sweep: &Sweep, cell: &CellSummary) -> Value {
    let link = |outcome: &str| links::page(sweep, "instances", &[("cell", &cell.id), ("outcome", outcome)]);
    let miss = |&(outcome, word): &(Outcome, &str)| {
        let count = cell.outcomes.of(outcome);
        (![Outcome::Correct, Outcome::Answered].contains(&outcome) && count > 0)
            .then(|| context! { word, count, link => link(word) })
    };
    context! {
        id => cell.id.as_str(),
        model => cell.model_name.as_str(),
        method => cell.strategy_name.as_str(),
        link => link(""),
        done => cell.outcomes.done(),
        planned => cell.planned,
        figure => cell.figure.map(figure),
        marks => cell.gaps().letters(),
        gaps => cell.gaps().in_words(),
        misses => Outcome::WORDS.iter().filter_map(miss).collect::<Value>(),
        calls_each => cell.per_instance.map(|mean| format!("{:.1}", mean.calls)),
        cost_each => cell.per_instance.map(|mean| shown::unit_price(mean.cost_usd)),
        cost => shown::money(cell.cost_usd),
        stop => cell.stop.as_ref().map(ToString::to_string),
    }
}
