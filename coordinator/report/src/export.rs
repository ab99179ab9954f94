//! One row for each instance, written as it is read.

use std::collections::HashMap;
use std::io::Write;

use anyhow::Result;
use evalmill_base::money::Usd;
use serde::Serializer;
use serde_json::{Value, json};

use super::spreadsheet::Sheet;
use evalmill_archive::{Archive, Cell, Effort, InstanceResult, ResultRow, Status, Sweep};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum ExportFormat {
    #[default]
    Jsonl,
    Csv,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Export {
    pub format: ExportFormat,
    pub traces: bool,
    /// Adds what differs from one run of a sweep to another: time, who paid, and who made each call.
    pub provenance: bool,
}

#[rustfmt::skip]
const COLUMNS: [&str; 24] = [
    "sweep", "cell", "model", "model_label", "strategy", "strategy_label", "params", "benchmark", "item", "task", "run",
    "outcome", "correct", "answer", "rule", "target", "error", "calls", "input_tokens", "output_tokens", "tokens",
    "cost_usd", "question_hash", "simulated",
];
const PROVENANCE: [&str; 3] = ["seconds", "calls_paid", "spent_usd"];

impl Export {
    pub fn write(self, archive: &Archive, sweep: &Sweep, mut out: impl Write) -> Result<()> {
        let mut columns = COLUMNS.to_vec();
        columns.extend(PROVENANCE.iter().filter(|_| self.provenance));
        columns.extend(self.traces.then_some("trace"));
        match self.format {
            ExportFormat::Csv => {
                let mut sheet = Sheet::new(out, &columns)?;
                self.each_row(archive, sweep, |row| sheet.write(row.iter()))?;
                sheet.finish()
            }
            ExportFormat::Jsonl => {
                self.each_row(archive, sweep, |row| {
                    serde_json::Serializer::new(&mut out).collect_map(columns.iter().zip(row))?;
                    Ok(out.write_all(b"\n")?)
                })?;
                Ok(out.flush()?)
            }
        }
    }

    fn each_row(
        self,
        archive: &Archive,
        sweep: &Sweep,
        mut write: impl FnMut(&[Value]) -> Result<()>,
    ) -> Result<()> {
        archive.snapshot(|| {
            for cell in archive.cells(sweep.id)? {
                let mut groups = shared_efforts(archive, &cell)?;
                archive.each_result(cell.row, |place, mut result| {
                    if result.task_effort.is_some()
                        && let Some(group) = groups.get_mut(&(result.task.clone(), result.run))
                    {
                        result.effort += group.next_part();
                    }
                    let mut row = Vec::from(fields(sweep, &cell, &result));
                    if self.provenance {
                        let spent = cell.info.priced().then(|| result.paid.spent.dollars());
                        row.extend([json!(result.seconds), json!(result.paid.calls), json!(spent)]);
                    }
                    if self.traces {
                        row.push(self.trace(archive, place)?);
                    }
                    write(&row)
                })?;
            }
            Ok(())
        })
    }

    fn trace(self, archive: &Archive, place: ResultRow) -> Result<Value> {
        let mut trace = serde_json::to_value(archive.trace(place)?)?;
        for list in ["calls", "grading"].into_iter().filter(|_| !self.provenance) {
            for call in trace.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
                leave_out_provenance(call);
            }
        }
        Ok(trace)
    }
}

fn leave_out_provenance(call: &mut Value) {
    call.as_object_mut().map(|call| call.remove("worker"));
    // Which tokens the provider's prefix cache held depends on the order of the calls.
    if let Some(usage) = call.pointer_mut("/content/model/reply/usage").and_then(Value::as_object_mut) {
        let input: u64 = ["fresh_input", "cache_read", "cache_write"]
            .iter()
            .filter_map(|&kind| usage.remove(kind)?.as_u64())
            .sum();
        usage.insert("input".into(), input.into());
    }
}

fn fields(sweep: &Sweep, cell: &Cell, result: &InstanceResult) -> [Value; COLUMNS.len()] {
    let (info, effort) = (&cell.info, result.effort);
    [
        json!(sweep.name),
        json!(cell.id.short()),
        json!(info.model),
        json!(info.model_label),
        json!(info.strategy),
        json!(info.strategy_label),
        json!(info.params),
        json!(info.benchmark),
        json!(result.item),
        json!(result.task),
        json!(result.run),
        json!(result.outcome()),
        json!(result.scores.correct()),
        json!(result.answer),
        json!(result.rule),
        json!(result.target),
        json!(result.error),
        json!(effort.calls),
        json!(effort.input_tokens),
        json!(effort.output_tokens),
        json!(effort.input_tokens + effort.output_tokens),
        json!(info.priced().then(|| effort.cost.dollars())),
        json!(result.question_hash),
        json!(sweep.simulated),
    ]
}

/// What is left of the calls that one task and run share, and the results that have yet to take their part.
#[derive(Default)]
struct Group {
    left: Effort,
    results: u64,
    /// A failed instance may have seen only some of the calls.
    from_scored: bool,
}

impl Group {
    /// The parts are whole numbers, and add up exactly.
    fn next_part(&mut self) -> Effort {
        let results = self.results.max(1);
        self.results = results - 1;
        let take = |left: &mut u64| {
            let part = left.div_ceil(results);
            *left -= part;
            part
        };
        let cost = Usd::from_nanos(self.left.cost.nanos() / results as i64);
        self.left.cost -= cost;
        Effort {
            calls: take(&mut self.left.calls),
            input_tokens: take(&mut self.left.input_tokens),
            output_tokens: take(&mut self.left.output_tokens),
            cost,
        }
    }
}

fn shared_efforts(archive: &Archive, cell: &Cell) -> Result<HashMap<(Option<String>, u32), Group>> {
    let mut groups = HashMap::<_, Group>::new();
    archive.each_result_with_task_effort(cell.row, |_, result| {
        let group = groups.entry((result.task, result.run)).or_default();
        group.results += 1;
        if !group.from_scored {
            (group.from_scored, group.left) =
                (result.status != Status::Failed, result.task_effort.unwrap_or_default());
        }
        Ok(())
    })?;
    Ok(groups)
}
