//! Two cells, side by side on the items that both have.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use anyhow::Result;
use evalmill_base::ids::ContentHash;
use evalmill_base::money::Usd;
use evalmill_base::problem::Problem;
use serde::Serialize;
use serde_json::Value;

use super::document::SIMULATED;
use super::tally::Tally;
use super::terminal::{width, wrapped};
use super::{dollars, shown};
use crate::columns::{self, Align};
use evalmill_archive::{Archive, Cell, Outcome, Sweep};
use evalmill_base::text::{counted, grouped};
use evalmill_stats::accuracy::ItemScore;
use evalmill_stats::paired::{Paired, Test, paired};
use evalmill_stats::{ALPHA, p_shown};

/// Its JSON is released.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Comparison {
    pub simulated: bool,
    pub a: Side,
    pub b: Side,
    #[serde(flatten)]
    pub paired: Paired,
    /// The difference as a share of B's accuracy.
    pub relative_change: Option<f64>,
    pub significant: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Side {
    pub sweep: String,
    pub id: String,
    pub model: String,
    pub strategy: String,
    pub params: BTreeMap<String, Value>,
    pub benchmark: String,
    /// On the paired items, each of which counts once.
    pub accuracy: f64,
    /// Scored items that the other cell lacks.
    pub unpaired: u64,
    pub stopped: bool,
    /// Over all its scored instances, at list price.
    #[serde(serialize_with = "dollars")]
    pub cost_per_instance_usd: Option<Usd>,
    #[serde(skip)]
    name: String,
}

type ItemKey = (String, ContentHash);

impl Comparison {
    pub fn of(archive: &Archive, a: (&Sweep, &Cell), b: (&Sweep, &Cell)) -> Result<Self> {
        if a.1.row == b.1.row {
            let cause = format!("both names pick the cell {}", a.1.id.short());
            return Err(Problem::new(
                cause,
                "name two cells, or take the second from another sweep with `--with`",
            )
            .into());
        }
        archive.snapshot(|| Self::read(archive, a, b))
    }

    fn read(archive: &Archive, a: (&Sweep, &Cell), b: (&Sweep, &Cell)) -> Result<Self> {
        let a_items = scored_items(archive, a.1)?;
        let b_items: HashMap<ItemKey, ItemScore> = scored_items(archive, b.1)?.into_iter().collect();
        let pairs: Vec<_> =
            a_items.iter().filter_map(|(key, score)| Some((*score, *b_items.get(key)?))).collect();
        if pairs.is_empty() {
            let cause =
                format!("cells {} and {} have no scored item in common", a.1.id.short(), b.1.id.short());
            let remedy = match a_items.is_empty() || b_items.is_empty() {
                true => "run the sweep until both have results",
                false => "items pair by their id and their question: name two cells of one benchmark",
            };
            return Err(Problem::new(cause, remedy).into());
        }
        let side = |(sweep, cell): (&Sweep, &Cell), correct: f64, items: usize| {
            let summary = Tally::of(archive, cell)?.summary(cell.clone(), true);
            anyhow::Ok(Side {
                sweep: sweep.name.clone(),
                name: format!("{}, {}, {}", summary.model_name, summary.strategy_name, summary.benchmark),
                id: summary.id,
                model: summary.model,
                strategy: summary.strategy,
                params: summary.params,
                benchmark: summary.benchmark,
                accuracy: correct / pairs.len() as f64,
                unpaired: items.saturating_sub(pairs.len()) as u64,
                stopped: cell.stop.is_some(),
                cost_per_instance_usd: summary.per_instance.and_then(|each| each.cost_usd),
            })
        };
        let simulated = a.0.simulated || b.0.simulated;
        let a = side(a, pairs.iter().map(|(a, _)| a.share()).sum(), a_items.len())?;
        let b = side(b, pairs.iter().map(|(_, b)| b.share()).sum(), b_items.len())?;
        let paired = paired(&pairs, a.stopped || b.stopped);
        let relative_change = (b.accuracy > 0.0).then(|| paired.difference / b.accuracy);
        Ok(Self { simulated, a, b, paired, relative_change, significant: paired.p_value <= ALPHA })
    }
}

/// In the sweep's order.
fn scored_items(archive: &Archive, cell: &Cell) -> Result<Vec<(ItemKey, ItemScore)>> {
    let mut items: Vec<(ItemKey, ItemScore)> = Vec::new();
    archive.each_result(cell.row, |_, result| {
        let outcome = result.outcome();
        let (key, correct) = ((result.item, result.question_hash), u32::from(outcome == Outcome::Correct));
        match items.last_mut() {
            _ if outcome == Outcome::Failed => {}
            Some((last, score)) if *last == key => {
                *score = ItemScore { correct: score.correct + correct, scored: score.scored + 1 };
            }
            _ => items.push((key, ItemScore { correct, scored: 1 })),
        }
        Ok(())
    })?;
    Ok(items)
}

impl fmt::Display for Comparison {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { a, b, paired, .. } = self;
        if self.simulated {
            writeln!(out, "{SIMULATED}\n")?;
        }
        let row = |letter: &str, side: &Side, better: u64| {
            let name =
                if a.sweep == b.sweep { side.name.clone() } else { format!("{}: {}", side.sweep, side.name) };
            let (accuracy, cost) =
                (shown::percent(Some(side.accuracy)), shown::unit_price(side.cost_per_instance_usd));
            vec![format!("{letter}  {}", side.id), name, accuracy, grouped(better), cost]
        };
        let names = [("   cell", Align::Left), ("name", Align::Left)].into_iter();
        let columns: Vec<_> =
            names.chain(["accuracy", "items won", "cost each"].map(|name| (name, Align::Right))).collect();
        writeln!(
            out,
            "{}",
            columns::table(&columns, &[row("A", a, paired.a_better), row("B", b, paired.b_better)])
        )?;
        let [difference, low, high] =
            [paired.difference, paired.interval.low, paired.interval.high].map(|x| x * 100.0);
        write!(out, "A - B: {difference:+.1} points, 95% interval {low:+.1} to {high:+.1}")?;
        if let Some(change) = self.relative_change {
            write!(out, "; {:+.1}% relative to B", change * 100.0)?;
        }
        let test = match paired.test {
            Test::Mcnemar => "Exact McNemar test",
            Test::Clustered => "Paired t-test, clustered by item,",
            Test::AnytimeValid => "Anytime-valid test, since a cell stopped early,",
        };
        writeln!(
            out,
            "\n{test} on {}: p = {}",
            counted(paired.items, "paired item"),
            p_shown(paired.p_value)
        )?;
        let verdict = match (self.significant, paired.difference > 0.0) {
            (false, _) => "No difference is shown at the 5% level.",
            (true, true) => "A is better, at the 5% level.",
            (true, false) => "B is better, at the 5% level.",
        };
        writeln!(out, "{verdict}")?;
        if a.unpaired + b.unpaired > 0 {
            let (only_a, only_b) = (counted(a.unpaired, "item"), grouped(b.unpaired));
            write!(
                out,
                "{}",
                wrapped(
                    &format!("Left out: {only_a} scored only in A, and {only_b} only in B."),
                    "",
                    width()
                )
            )?;
        }
        Ok(())
    }
}
