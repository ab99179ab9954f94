//! The report for a terminal.

use super::{Summary, shown};
use crate::archive::Word;
use crate::text::{self, Align};

pub fn table(summary: &Summary) -> String {
    let columns =
        ["cell", "model", "method", "benchmark", "scored", "accuracy", "95% interval", "failed", "cost"];
    let row = |cell: &super::CellSummary| {
        vec![
            cell.id.clone(),
            cell.model_name.clone(),
            cell.strategy_name.clone(),
            cell.benchmark.clone(),
            cell.outcomes.scored().to_string(),
            shown::percent(cell.accuracy),
            shown::interval(cell.interval),
            cell.outcomes.failed.to_string(),
            shown::money(cell.cost_usd),
        ]
    };
    format!(
        "{}: {}{}\n\n{}\nSpent {}.\n",
        text::one_line(&summary.sweep),
        summary.state.word(),
        if summary.simulated { " (SIMULATED)" } else { "" },
        text::table(
            &columns.map(|name| (name, Align::Left)),
            &summary.cells.iter().map(row).collect::<Vec<_>>()
        ),
        shown::money(summary.spent_usd),
    )
}
