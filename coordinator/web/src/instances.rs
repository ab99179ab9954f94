//! The list of a sweep's instances, filtered and paged by the archive.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::sync::Arc;

use anyhow::Result;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use evalmill_base::problem::Problem;
use minijinja::{Value, context};
use serde::Deserialize;

use super::links;
use super::reader::Reader;
use super::render::{self, Page, excerpt};
use evalmill_archive::{Archive, Cell, InstanceResult, NOT_CORRECT, Outcome, ResultRow, Sweep, Word};
use evalmill_report::{pick_cell, shown};

pub const PAGE_SIZE: u32 = 50;
const MOST_QUESTION_CHARS: usize = 160;
const MOST_ANSWER_CHARS: usize = 60;

/// An empty field filters nothing.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    cell: String,
    outcome: String,
    task: String,
    search: String,
    page: Option<NonZeroU32>,
}

pub async fn list(
    State(reader): State<Arc<Reader>>,
    Path(name): Path<String>,
    filter: Result<Query<Filter>, QueryRejection>,
) -> Page {
    let Query(filter) = filter?;
    reader.page("instances.html", move |reader| values(reader, &name, &filter)).await
}

fn values(reader: &Reader, name: &str, filter: &Filter) -> Result<Value> {
    let (archive, sweep) = reader.sweep(name)?;
    let cells = archive.cells(sweep.id)?;
    let picked = Some(&filter.cell)
        .filter(|words| !words.is_empty())
        .map(|words| pick_cell(&cells, words))
        .transpose()?;
    let outcomes: Vec<_> = Outcome::WORDS.iter().map(|(_, word)| *word).chain([NOT_CORRECT]).collect();
    if !filter.outcome.is_empty() && !outcomes.contains(&&*filter.outcome) {
        let cause = format!("there is no outcome `{}`", filter.outcome);
        return Err(Problem::new(cause, format!("use one of {}", outcomes.join(", "))).into());
    }
    let summary = reader.summary(&archive, &sweep)?;
    let tasks: BTreeSet<_> =
        summary.cells.iter().flat_map(|cell| &cell.tasks).map(|task| &*task.task).collect();
    let listed = picked.map_or(&cells[..], std::slice::from_ref);
    let (pager, rows) = archive.snapshot(|| matches(&archive, &sweep, listed, filter))?;
    let link = |page: &str| {
        let Filter { cell, outcome, task, search, .. } = filter;
        let query =
            [("cell", &**cell), ("outcome", outcome), ("task", task), ("search", search), ("page", page)];
        links::page(&sweep, "instances", &query)
    };
    Ok(context! {
        sweep => render::heading(&sweep),
        cells => cells.iter().map(render::cell).collect::<Value>(),
        tasks => tasks.into_iter().filter(|task| !task.is_empty()).collect::<Value>(),
        several_runs => summary.runs > 1,
        filter => context! {
            cell => picked.map(|cell| cell.id.short()),
            outcome => filter.outcome.as_str(),
            task => filter.task.as_str(),
            search => filter.search.as_str(),
        },
        pager => pager.values(link),
        outcomes,
        rows,
    })
}

/// One page of what the filter lets through: cell by cell, each in the sweep's order.
fn matches(archive: &Archive, sweep: &Sweep, cells: &[Cell], filter: &Filter) -> Result<(Pager, Vec<Value>)> {
    let wanted = evalmill_archive::Filter {
        outcome: &filter.outcome,
        task: &filter.task,
        search: filter.search.trim(),
    };
    let counts =
        cells.iter().map(|cell| archive.count_filtered(cell.row, wanted)).collect::<Result<Vec<_>>>()?;
    let pager = Pager::new(counts.iter().sum(), filter.page);

    let (mut rows, mut skip) = (Vec::new(), pager.skipped());
    for (cell, count) in cells.iter().zip(counts) {
        let room = PAGE_SIZE - rows.len() as u32;
        if skip < count && room > 0 {
            for (id, result) in archive.filtered(cell.row, wanted, room, skip)? {
                rows.push(context! { question => question(archive, id)?, ..row(sweep, cell, &result) });
            }
        }
        skip = skip.saturating_sub(count);
    }
    Ok((pager, rows))
}

pub fn question(archive: &Archive, result: ResultRow) -> Result<String> {
    Ok(excerpt(&archive.trace(result)?.question.text, MOST_QUESTION_CHARS))
}

pub fn row(sweep: &Sweep, cell: &Cell, result: &InstanceResult) -> Value {
    let short = |text: &String| excerpt(text, MOST_ANSWER_CHARS);
    context! {
        link => links::trace(sweep, cell, &result.item, result.run),
        cell => render::cell(cell),
        item => short(&result.item),
        run => result.run,
        outcome => result.outcome().word(),
        answer => result.answer.as_ref().map(short),
        error => result.error.as_ref().map(short),
        target => short(&result.target),
        calls => result.effort.calls,
        cost => shown::money(cell.info.priced().then_some(result.effort.cost)),
    }
}

pub struct Pager {
    total: u32,
    page: u32,
    pages: u32,
}

impl Pager {
    /// A page past the end is the last one.
    pub fn new(total: u32, wanted: Option<NonZeroU32>) -> Self {
        let pages = total.div_ceil(PAGE_SIZE).max(1);
        Self { total, page: wanted.map_or(1, NonZeroU32::get).min(pages), pages }
    }

    pub fn skipped(&self) -> u32 {
        (self.page - 1) * PAGE_SIZE
    }

    pub fn values(&self, link: impl Fn(&str) -> String) -> Value {
        let Self { total, page, pages } = *self;
        let to =
            |other: u32| (other != page && (1..=pages).contains(&other)).then(|| link(&other.to_string()));
        context! {
            total,
            page,
            pages,
            from => self.skipped() + 1,
            to => (self.skipped() + PAGE_SIZE).min(total),
            links => [("First", 1), ("Previous", page - 1), ("Next", page + 1), ("Last", pages)]
                .into_iter()
                .map(|(label, other)| context! { label, link => to(other) })
                .collect::<Value>(),
        }
    }
}
