//! The page of one instance.

use std::sync::Arc;

use anyhow::Result;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use evalmill_strategies::Duel;
use minijinja::{Value, context};
use serde::Deserialize;

use super::links;
use super::outline::{self, Call, Contest, Entry, Section, Standing};
use super::reader::Reader;
use super::render::{self, Page};
use evalmill_archive::{Archive, Cell, InstanceResult, Sweep, Word};
use evalmill_report::{pick_cell, shown};

#[derive(Deserialize)]
pub struct Wanted {
    cell: String,
    item: String,
    #[serde(default)]
    run: u32,
}

pub async fn page(
    State(reader): State<Arc<Reader>>,
    Path(name): Path<String>,
    wanted: Result<Query<Wanted>, QueryRejection>,
) -> Page {
    let Query(wanted) = wanted?;
    reader.page("trace.html", move |reader| values(reader, &name, &wanted)).await
}

fn values(reader: &Reader, name: &str, wanted: &Wanted) -> Result<Value> {
    let (archive, sweep) = reader.sweep(name)?;
    let cells = archive.cells(sweep.id)?;
    let cell = pick_cell(&cells, &wanted.cell)?;
    let (result, trace) = outline::find(&archive, cell, &wanted.item, wanted.run)?;
    let sections = outline::sections(&trace);
    let phase = |(index, text): (usize, &String)| {
        let during = sections.iter().filter(|section| section.phase() == Some(index));
        context! { text => text.as_str(), steps => during.filter_map(|section| section.title).collect::<Value>() }
    };
    Ok(context! {
        sweep => render::heading(&sweep),
        cell => render::cell(cell),
        cell_link => links::page(&sweep, "instances", &[("cell", &cell.id.short())]),
        others => same_item(&archive, &sweep, &cells, cell, &result)?,
        several_runs => cell.info.runs > 1,
        question => trace.question.text.as_str(),
        solution => trace.solution.text.as_str(),
        phases => trace.notes.phases.iter().enumerate().map(phase).collect::<Value>(),
        sections => sections.iter().map(section).collect::<Value>(),
        outcome => result.outcome().word(),
        calls => result.effort.calls,
        tokens => result.effort.input_tokens + result.effort.output_tokens,
        cost => shown::money(cell.info.priced().then_some(result.effort.cost)),
        seconds => format!("{:.1}", result.seconds),
        run => result.run,
        item => result.item,
        task => result.task,
        answer => result.answer,
        target => result.target,
        scorer => result.scorer,
        rule => result.rule,
        error => result.error,
    })
}

/// The same question in every cell of its benchmark, and in every run of this one.
fn same_item(
    archive: &Archive,
    sweep: &Sweep,
    cells: &[Cell],
    own: &Cell,
    shown: &InstanceResult,
) -> Result<Vec<Value>> {
    let mut others = Vec::new();
    for cell in cells.iter().filter(|cell| cell.info.benchmark == own.info.benchmark) {
        let results = archive.results_at(cell.row, shown.position)?.into_iter().map(|(_, result)| result);
        for result in results.filter(|result| result.run == shown.run || cell.row == own.row) {
            others.push(context! {
                cell => render::cell(cell),
                run => result.run,
                outcome => result.outcome().word(),
                link => links::trace(sweep, cell, &result.item, result.run),
                current => cell.row == own.row && result.run == shown.run,
            });
        }
    }
    Ok(others)
}

fn section(section: &Section<'_>) -> Value {
    let entry = |entry: &Entry<'_>| match entry {
        Entry::Call(one) => context! { call => call(one) },
        Entry::Contest(one) => context! { contest => contest(one) },
    };
    context! {
        title => section.title,
        phase => section.phase(),
        entries => section.entries.iter().map(entry).collect::<Value>(),
    }
}

fn call(call: &Call<'_>) -> Value {
    let texts = call.texts();
    context! {
        number => call.number,
        step => call.step(),
        facts => call.facts(),
        mishap => call.mishap(),
        sent => texts.sent.into_iter().map(|(label, text)| context! { label, text }).collect::<Value>(),
        reply => texts.reply,
    }
}

fn contest(contest: &Contest<'_>) -> Value {
    let duel = |(index, duel): (usize, &Duel)| {
        context! {
            won => duel.winner == duel.first,
            parsed => duel.parsed,
            round => duel.round + 1,
            call => contest.call_of_duel(index).map(|call| call.number),
        }
    };
    let count = contest.selection.candidates.len();
    let candidate = |(first, standing): (usize, Standing<'_>)| {
        let Standing { text, wins, losses, score, chosen, out_after } = standing;
        let against = |second| contest.duels(first, second).map(duel).collect::<Value>();
        context! { text, wins, losses, score, chosen, out_after, against => (0..count).map(against).collect::<Value>() }
    };
    context! {
        candidates => contest.standings().into_iter().enumerate().map(candidate).collect::<Value>(),
        duels => contest.selection.duels.len(),
        rounds => contest.rounds(),
        capped => contest.selection.capped,
        calls => contest.calls.iter().map(call).collect::<Value>(),
    }
}
