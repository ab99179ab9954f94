//! The results of instances.

use std::sync::LazyLock;

use anyhow::Result;
use evalmill_core::ids::SweepId;
use rusqlite::{Row, params};

use super::columns::{Columns, json};
use super::{Archive, CellRow, Effort, InstanceResult, Outcome, Paid, ResultRow, Trace};

const COLUMNS: &str = "cell, position, run, item, task, question_hash, scorer, target, outcome, answer, rule, error, \
                       calls, input_tokens, output_tokens, cost, task_effort, paid_calls, paid_cost, paid_spent, \
                       batch_saving, grading_cost, seconds, counters, scores, reused_from, user_cost, \
                       latency, reasoning_tokens";

/// How many rows a long change writes in one transaction.
const ROWS_A_TURN: usize = 2_000;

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

    /// Visits the results that meet `condition`. It is SQL over the `results` table, and may end in an order and a limit. A result that is not part
    /// of the sweep has a NULL position, which reads as `usize::MAX`.
    pub(crate) fn each_result_where(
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
        static SELECT: LazyLock<String> =
            LazyLock::new(|| format!("SELECT row, {COLUMNS} FROM results WHERE row = ?"));
        Ok(self.connection.prepare_cached(&SELECT)?.query_row([row.0], read_result)?.1)
    }

    /// Stores a result in place of any other for the same instance, such as a failure that was run again.
    pub fn put_result(&self, result: &InstanceResult, trace: &Trace) -> Result<()> {
        // Nearly every result is new, and SQLite copies each page that a REPLACE changes, in case it must undo it.
        static INSERT: LazyLock<String> = LazyLock::new(|| writing("INSERT OR IGNORE"));
        if self.write_result(&INSERT, None, result)? {
            return self.put_trace(ResultRow(self.connection.last_insert_rowid()), trace);
        }
        let mut find = self
            .connection
            .prepare_cached("SELECT row FROM results WHERE cell = ? AND position = ? AND run = ?")?;
        let old =
            find.query_row(params![result.cell.0, result.position as i64, result.run], |row| row.get(0))?;
        self.replace_result(ResultRow(old), result, trace)
    }

    /// Stores a changed result in the row that it was read from.
    pub fn replace_result(&self, row: ResultRow, result: &InstanceResult, trace: &Trace) -> Result<()> {
        static REPLACE: LazyLock<String> = LazyLock::new(|| writing("REPLACE"));
        self.write_result(&REPLACE, Some(row), result)?;
        self.put_trace(row, trace)
    }

    /// Runs a statement that [`writing`] made, and says whether it wrote a row.
    fn write_result(&self, statement: &str, row: Option<ResultRow>, result: &InstanceResult) -> Result<bool> {
        let InstanceResult { effort, paid, .. } = result;
        let written = self.connection.prepare_cached(statement)?.execute(params![
            row.map(|row| row.0),
            result.cell.0,
            i64::try_from(result.position).ok(),
            result.run,
            result.item,
            result.task,
            result.question_hash,
            result.scorer,
            result.target,
            result.outcome().into_str(),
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
            unimplied_scores(result),
            result.reused_from.as_ref().map(json),
            result.user_cost.nanos(),
            result.latency,
            result.reasoning_tokens.map(|tokens| tokens as i64),
        ])?;
        Ok(written == 1)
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

    /// Moves results to new positions, or out of the sweep with `None`. If it is cut short, some are left out of it.
    pub fn move_results(&self, moves: &[(ResultRow, Option<usize>)]) -> Result<()> {
        let mut update = self.connection.prepare("UPDATE results SET position = ? WHERE row = ?")?;
        // Out of the way first, since two may trade places.
        let away = moves.iter().map(|&(row, _)| (row, None));
        let mut steps =
            away.chain(moves.iter().copied().filter(|(_, position)| position.is_some())).peekable();
        self.in_turns(|| {
            for (row, position) in steps.by_ref().take(ROWS_A_TURN) {
                update.execute(params![position.map(|position| position as i64), row.0])?;
            }
            Ok(steps.peek().is_some())
        })
    }

    /// Deletes all of a sweep's matches, results, traces and files.
    pub fn delete_results(&self, sweep: SweepId) -> Result<()> {
        const SOME: &str =
            "SELECT row FROM results WHERE cell IN (SELECT row FROM cells WHERE sweep = ?1) LIMIT ?2";
        let delete = |from: &str, rows: usize| {
            self.connection.execute(&format!("DELETE FROM {from}"), params![sweep, rows as i64])
        };
        self.delete_in_turns(|rows| {
            let some = "sweep = ?1 AND id IN (SELECT id FROM matches WHERE sweep = ?1 ORDER BY id LIMIT ?2)";
            delete(&format!("match_replies WHERE {some}"), rows)?;
            Ok(delete(&format!("matches WHERE {some}"), rows)?)
        })?;
        self.delete_in_turns(|rows| {
            delete(&format!("traces WHERE result IN ({SOME})"), rows)?;
            Ok(delete(&format!("results WHERE row IN ({SOME})"), rows)?)
        })?;
        self.delete_row_blocks(sweep)?;
        self.delete_in_turns(|rows| self.delete_some_files(sweep, rows))?;
        self.delete_in_turns(|rows| self.delete_some_pieces(sweep, rows))
    }

    /// Repeats a deletion of as many rows as the disk has room for, until it deletes fewer.
    fn delete_in_turns(&self, delete: impl Fn(usize) -> Result<usize>) -> Result<()> {
        loop {
            let (rows, started) = (self.disk().prepare_to_delete(), std::time::Instant::now());
            if self.atomically(|| delete(rows))? < rows {
                return Ok(());
            }
            std::thread::sleep(started.elapsed());
        }
    }

    /// Repeats a short transaction while it says that there is more to do, and lets other writers in between.
    fn in_turns(&self, mut change: impl FnMut() -> Result<bool>) -> Result<()> {
        loop {
            let started = std::time::Instant::now();
            if !self.atomically(&mut change)? {
                return Ok(());
            }
            // SQLite keeps no queue of writers: one that waits must find the lock free when it next looks.
            std::thread::sleep(started.elapsed());
        }
    }
}

/// Makes the statement that writes a whole result with this verb.
fn writing(verb: &str) -> String {
    format!("{verb} INTO results (row, {COLUMNS}) VALUES ({})", ["?"; 30].join(", "))
}

fn unimplied_scores(result: &InstanceResult) -> Option<String> {
    (result.scores != result.outcome().scores()).then(|| json(&result.scores))
}

fn read_result(row: &Row<'_>) -> rusqlite::Result<(ResultRow, InstanceResult)> {
    let mut columns = Columns::of(row);
    let id = ResultRow(columns.value()?);
    let outcome: Outcome;
    let result = InstanceResult {
        cell: CellRow(columns.value()?),
        position: columns.value::<Option<i64>>()?.map_or(usize::MAX, |position| position as usize),
        run: columns.value()?,
        item: columns.value()?,
        task: columns.value()?,
        question_hash: columns.value()?,
        scorer: columns.value()?,
        target: columns.value()?,
        status: {
            outcome = columns.word()?;
            outcome.status()
        },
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
        scores: columns.json::<Option<_>>()?.unwrap_or_else(|| outcome.scores()),
        reused_from: columns.json()?,
        user_cost: columns.usd()?,
        latency: columns.value()?,
        reasoning_tokens: columns.value::<Option<i64>>()?.map(|tokens| tokens as u64),
    };
    Ok((id, result))
}
