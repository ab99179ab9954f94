//! Where two cells disagree, instance by instance.

use std::num::NonZeroU32;
use std::sync::Arc;

use anyhow::Result;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use minijinja::{Value, context};
use serde::Deserialize;

use super::instances::{self, PAGE_SIZE, Pager};
use super::links;
use super::reader::Reader;
use super::render::{self, Page};
use evalmill_archive::{Archive, Cell, Sweep};
use evalmill_report::{Comparison, pick_cell, pick_pair, shown};
use evalmill_stats::p_shown;
use evalmill_stats::paired::Test;

/// The quarters of the two-by-two table, in the archive's order.
const QUARTERS: [&str; 4] = ["both", "only_a", "only_b", "neither"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Wanted {
    a: String,
    b: String,
    /// Who is correct. The default is one of the two, whichever.
    correct: Option<Correct>,
    page: Option<NonZeroU32>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Correct {
    Both,
    OnlyA,
    OnlyB,
    Neither,
}

pub async fn page(
    State(reader): State<Arc<Reader>>,
    Path(name): Path<String>,
    wanted: Result<Query<Wanted>, QueryRejection>,
) -> Page {
    let Query(wanted) = wanted?;
    reader.page("compare.html", move |reader| values(reader, &name, &wanted)).await
}

fn values(reader: &Reader, name: &str, wanted: &Wanted) -> Result<Value> {
    let (archive, sweep) = reader.sweep(name)?;
    let cells = archive.cells(sweep.id)?;
    let named = |words: &str| (!words.is_empty()).then(|| pick_cell(&cells, words)).transpose();
    let comparable = |a: &Cell, b: &Cell| a.row != b.row && a.info.benchmark == b.info.benchmark;
    let (a, b) = match wanted.a.is_empty() || wanted.b.is_empty() {
        true => (named(&wanted.a)?, named(&wanted.b)?),
        false => Some(pick_pair((&cells, &wanted.a), (&cells, &wanted.b))?).unzip(),
    };
    let a = a.or(cells.first());
    let b = b.or_else(|| cells.iter().find(|b| a.is_some_and(|a| comparable(a, b))));
    let pair = a.zip(b).filter(|(a, b)| comparable(a, b));
    Ok(context! {
        sweep => render::heading(&sweep),
        cells => cells.iter().map(render::cell).collect::<Value>(),
        several_runs => sweep.manifest.runs > 1,
        a => a.map(render::cell),
        b => b.map(render::cell),
        pairs => pair.map(|(a, b)| archive.snapshot(|| pairs(&archive, &sweep, [a, b], wanted))).transpose()?,
    })
}

fn test(comparison: &Comparison) -> Value {
    let Comparison { a, b, paired, .. } = comparison;
    let points = |share: f64| format!("{:+.1}", share * 100.0);
    context! {
        sides => [a, b]
            .map(|side| context! { accuracy => side.accuracy, cost => shown::unit_price(side.cost_per_instance_usd) })
            .to_vec(),
        difference => points(paired.difference),
        low => points(paired.interval.low),
        high => points(paired.interval.high),
        items => paired.items,
        name => match paired.test {
            Test::Mcnemar => "exact McNemar test",
            Test::Clustered => "paired t-test, clustered by item",
            Test::AnytimeValid => "anytime-valid test, since a cell stopped early",
        },
        p_value => p_shown(paired.p_value),
        better => comparison.significant.then_some(if paired.difference > 0.0 { "A" } else { "B" }),
    }
}

fn pairs(archive: &Archive, sweep: &Sweep, [a, b]: [&Cell; 2], wanted: &Wanted) -> Result<Value> {
    let counts = archive.count_pairs([a.row, b.row])?;
    let (first, last) = wanted.correct.map_or((Correct::OnlyA, Correct::OnlyB), |correct| (correct, correct));
    let pager = Pager::new(counts[first as usize..=last as usize].iter().sum(), wanted.page);

    let mut rows = Vec::new();
    for [first, second] in
        archive.pairs([a.row, b.row], first as u8..=last as u8, PAGE_SIZE, pager.skipped())?
    {
        let side = |cell, row| anyhow::Ok(instances::row(sweep, cell, &archive.result(row)?));
        rows.push(context! { question => instances::question(archive, first)?, sides => vec![side(a, first)?, side(b, second)?] });
    }

    let link = |correct: &str, page: &str| {
        links::page(
            sweep,
            "compare",
            &[("a", &a.id.short()), ("b", &b.id.short()), ("correct", correct), ("page", page)],
        )
    };
    let quarter = |(index, (word, count)): (usize, (&str, u32))| {
        context! { word, count, link => link(word, ""), listed => (first as usize..=last as usize).contains(&index) }
    };
    let correct = wanted.correct.map_or("", |correct| QUARTERS[correct as usize]);
    let scored = counts.iter().any(|&count| count > 0);
    let comparison = scored.then(|| Comparison::of(archive, (sweep, a), (sweep, b))).transpose()?;
    Ok(context! {
        test => comparison.as_ref().map(test),
        quarters => QUARTERS.into_iter().zip(counts).enumerate().map(quarter).collect::<Value>(),
        disagreements_link => link("", ""),
        pager => pager.values(|page| link(correct, page)),
        correct,
        rows,
    })
}
