//! Results and their traces.

use anyhow::Result;
use evalmill_base::ids::SweepId;
use rusqlite::{OptionalExtension, Row, params};

use super::columns::{Columns, json};
use super::{Archive, CellRow, Effort, InstanceResult, Paid, ResultRow, Trace, Word};

const COLUMNS: &str = "cell, position, run, item, task, question_hash, scorer, target, outcome, answer, rule, error, \
                       calls, input_tokens, output_tokens, cost, task_effort, paid_calls, paid_cost, paid_spent, \
                       batch_saving, grading_cost, seconds, counters";

impl Archive {
    /// Visits a cell's results in the sweep's order, by position and then run, without holding them all.
    pub fn each_result(
        &self,
        cell: CellRow,
        mut visit: impl FnMut(ResultRow, InstanceResult) -> Result<()>,
    ) -> Result<()> {
        self.each_result_where(
            "cell = ? AND position IS NOT NULL ORDER BY position, run",
            [cell.0],
            &mut visit,
        )
    }

    /// `condition` is SQL over the `results` table, and may end in an order and a limit. A result that is not part
    /// of the sweep has a NULL position, which reads as `usize::MAX`.
    pub fn each_result_where(
        &self,
        condition: &str,
        values: impl rusqlite::Params,
        mut visit: impl FnMut(ResultRow, InstanceResult) -> Result<()>,
    ) -> Result<()> {
        let mut query = self
            .connection
            .prepare_cached(&format!("SELECT row, {COLUMNS} FROM results WHERE {condition}"))?;
        for result in query.query_map(values, read_result)? {
            let (row, result) = result?;
            visit(row, result)?;
        }
        Ok(())
    }

    pub fn result(&self, row: ResultRow) -> Result<InstanceResult> {
        let mut query =
            self.connection.prepare_cached(&format!("SELECT row, {COLUMNS} FROM results WHERE row = ?"))?;
        Ok(query.query_row([row.0], read_result)?.1)
    }

    pub fn trace(&self, result: ResultRow) -> Result<Trace> {
        let mut query = self.connection.prepare_cached("SELECT body FROM traces WHERE result = ?")?;
        let packed: Vec<u8> = query.query_row([result.0], |row| row.get(0))?;
        Ok(serde_json::from_slice(&lz4_flex::decompress_size_prepended(&packed)?)?)
    }

    /// Takes the place of any result for the same instance, such as a failure that was run again.
    pub fn put_result(&self, result: &InstanceResult, trace: &Trace) -> Result<()> {
        let InstanceResult { effort, paid, .. } = result;
        let mut remove = self.connection.prepare_cached(
            "DELETE FROM results WHERE cell = ? AND position = ? AND run = ? RETURNING row",
        )?;
        let place = params![result.cell.0, result.position as i64, result.run];
        if let Some(old) = remove.query_row(place, |row| row.get::<_, i64>(0)).optional()? {
            self.connection.prepare_cached("DELETE FROM traces WHERE result = ?")?.execute([old])?;
        }
        static INSERT: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| {
            format!("INSERT INTO results ({COLUMNS}) VALUES ({})", ["?"; 24].join(", "))
        });
        let row = self.connection.prepare_cached(&INSERT)?.insert(params![
            result.cell.0,
            result.position as i64,
            result.run,
            result.item,
            result.task,
            result.question_hash,
            result.scorer,
            result.target,
            result.outcome.word(),
            result.answer,
            result.rule,
            result.error,
            effort.calls as i64,
            effort.input_tokens as i64,
            effort.output_tokens as i64,
            effort.cost.nanos(),
            result.task_effort.as_ref().map(json),
            paid.calls as i64,
            paid.cost.nanos(),
            paid.spent.nanos(),
            paid.batch_saving.nanos(),
            result.grading_cost.nanos(),
            result.seconds,
            (!result.counters.is_empty()).then(|| json(&result.counters)),
        ])?;
        // The prompts of one instance repeat each other, so a trace shrinks several times over.
        let packed = lz4_flex::compress_prepend_size(&evalmill_base::job::to_json(trace));
        self.connection.prepare_cached("INSERT INTO traces VALUES (?, ?)")?.execute(params![row, packed])?;
        Ok(())
    }

    /// Changes a result's outcome, answer and rule, and nothing else.
    pub fn set_mark(&self, row: ResultRow, result: &InstanceResult) -> Result<()> {
        let mut update = self
            .connection
            .prepare_cached("UPDATE results SET outcome = ?, answer = ?, rule = ? WHERE row = ?")?;
        update.execute(params![result.outcome.word(), result.answer, result.rule, row.0])?;
        Ok(())
    }

    /// How many of a sweep's instances have a result, and how many of those failed.
    pub fn done_and_failed(&self, sweep: SweepId) -> Result<(u64, u64)> {
        let query = "SELECT count(*), coalesce(sum(outcome = 'failed'), 0) FROM results \
                     WHERE cell IN (SELECT row FROM cells WHERE sweep = ? AND ordinal IS NOT NULL) AND position IS NOT NULL";
        let read = |row: &Row<'_>| {
            let mut columns = Columns::of(row);
            Ok((columns.count()?, columns.count()?))
        };
        Ok(self.connection.query_row(query, [sweep], read)?)
    }

    /// Moves results to new positions, or out of the sweep with `None`.
    pub fn move_results(&self, moves: &[(ResultRow, Option<usize>)]) -> Result<()> {
        let mut update = self.connection.prepare("UPDATE results SET position = ? WHERE row = ?")?;
        // Out of the way first, since two may trade places.
        for (row, _) in moves {
            update.execute(params![None::<i64>, row.0])?;
        }
        for (row, position) in moves {
            update.execute(params![position.map(|position| position as i64), row.0])?;
        }
        Ok(())
    }
}

fn read_result(row: &Row<'_>) -> rusqlite::Result<(ResultRow, InstanceResult)> {
    let mut columns = Columns::of(row);
    let id = ResultRow(columns.value()?);
    let result = InstanceResult {
        cell: CellRow(columns.value()?),
        position: columns.value::<Option<i64>>()?.map_or(usize::MAX, |position| position as usize),
        run: columns.value()?,
        item: columns.value()?,
        task: columns.value()?,
        question_hash: columns.value()?,
        scorer: columns.value()?,
        target: columns.value()?,
        outcome: columns.word()?,
        answer: columns.value()?,
        rule: columns.value()?,
        error: columns.value()?,
        effort: Effort {
            calls: columns.count()?,
            input_tokens: columns.count()?,
            output_tokens: columns.count()?,
            cost: columns.usd()?,
        },
        task_effort: columns.json()?,
        paid: Paid {
            calls: columns.count()?,
            cost: columns.usd()?,
            spent: columns.usd()?,
            batch_saving: columns.usd()?,
        },
        grading_cost: columns.usd()?,
        seconds: columns.value()?,
        counters: columns.json::<Option<_>>()?.unwrap_or_default(),
    };
    Ok((id, result))
}
