//! `evalmill score`: scores replies from anywhere, one line out for each row in.

mod exported;
mod fields;
mod item;
mod outcome;
mod row;

use std::fs::File;
use std::future::ready;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::PathBuf;

use evalmill_core::problem::Problem;
use evalmill_core::text::{counted, grouped};
use futures::stream::FuturesOrdered;
use futures::{FutureExt, StreamExt, TryFutureExt};
use rayon::prelude::*;
use serde_json::json;

use self::item::BuiltInItems;
use self::outcome::RowOutcome;
use self::row::{MAX_ROW_MIB, ReadRow, read_line};
use crate::exit::Exit;
use crate::settings::Settings;

/// The rows in this many bytes are scored together, on every core.
const BATCH_BYTES: usize = 1 << 20;
/// While the oldest row's tests run, at most this many rows are read ahead.
const MAX_PENDING_ROWS: usize = 1_024;

#[derive(clap::Args)]
pub struct Args {
    /// JSON lines of `benchmark` (or a scorer's name, or a list of them), optional `task`, `input`, `target` and `output`.
    /// A built-in benchmark's `item` may replace `input` and `target`. `-` for standard input
    file: PathBuf,
}

pub async fn run(args: Args, settings: &Settings) -> anyhow::Result<Exit> {
    let (name, source): (String, Box<dyn Read + Send>) = if args.file.as_os_str() == "-" {
        ("standard input".into(), Box::new(std::io::stdin()))
    } else {
        let name = args.file.display().to_string();
        let file = File::open(&args.file).map_err(|error| unreadable(&name, &error))?;
        (name, Box::new(file))
    };
    let (correct, rows) = score_all(
        &name,
        source,
        BufWriter::new(std::io::stdout()),
        &mut BuiltInItems::new(settings.data_source()),
    )
    .await?;
    writeln!(std::io::stderr(), "{} of {} correct", grouped(correct), counted(rows, "row"))?;
    Ok(Exit::Finished)
}

fn unreadable(name: &str, error: &io::Error) -> Problem {
    Problem::new(format!("cannot read {name}: {error}"), "name a JSON lines file, or `-` for standard input")
}

/// Prints rows' outcomes, and counts them.
struct Printer<W> {
    out: W,
    correct: u64,
    rows: u64,
}

impl<W: Write> Printer<W> {
    fn print(&mut self, outcome: RowOutcome) -> anyhow::Result<()> {
        match outcome {
            RowOutcome::Skipped(why) => write!(self.out, "{}", json!({ "correct": null, "skipped": why }))?,
            RowOutcome::Scored(scored) => {
                serde_json::to_writer(&mut self.out, &scored)?;
                self.correct += u64::from(scored.correct);
                self.rows += 1;
            }
        }
        Ok(writeln!(self.out)?)
    }
}

/// Returns how many rows were correct, and how many there were.
async fn score_all(
    name: &str,
    source: impl Read,
    out: impl Write,
    items: &mut BuiltInItems,
) -> anyhow::Result<(u64, u64)> {
    let mut source = BufReader::with_capacity(BATCH_BYTES, source);
    let (mut printer, mut number) = (Printer { out, correct: 0, rows: 0 }, 0_u64);
    // Tests of code take time, so the rows after one are scored meanwhile.
    let mut pending = FuturesOrdered::new();
    loop {
        // A program that writes one row and waits for its score must get it.
        if source.buffer().is_empty() {
            while let Some(outcome) = pending.next().await {
                printer.print(outcome?)?;
            }
        }
        printer.out.flush()?;
        let rows = next_rows(&mut source).map_err(|error| unreadable(name, &error))?;
        if rows.is_empty() {
            return Ok((printer.correct, printer.rows));
        }
        for row in rows {
            number += 1;
            let at_line = move |problem: Problem| problem.at(format!("{name}:{number}"));
            let scoring = match row.transpose() {
                None => continue,
                Some(Ok(ReadRow::Item { benchmark, task, id, solution })) => {
                    let item = items.find(&benchmark, task.as_deref(), &id).await;
                    async move { Ok(RowOutcome::Scored(item?.score(&solution).await?.into())) }.left_future()
                }
                Some(Ok(ReadRow::Done(outcome))) => ready(Ok(outcome)).right_future(),
                Some(Err(problem)) => ready(Err(problem)).right_future(),
            };
            pending.push_back(scoring.map_err(at_line));
            let oldest = match pending.len() {
                MAX_PENDING_ROWS.. => pending.next().await,
                _ => pending.next().now_or_never().flatten(),
            };
            oldest.map_or(Ok(()), |outcome| printer.print(outcome?))?;
        }
    }
}

/// Waits for one line, and reads it with all the whole lines that have come behind it. It gives none at the end.
fn next_rows(source: &mut BufReader<impl Read>) -> io::Result<Vec<Result<Option<ReadRow>, Problem>>> {
    let mut first = Vec::new();
    if source.by_ref().take((MAX_ROW_MIB << 20) + 1).read_until(b'\n', &mut first)? == 0 {
        return Ok(Vec::new());
    }
    let (mut lines, mut start) = (vec![&first[..]], 0);
    for end in memchr::memchr_iter(b'\n', source.buffer()) {
        lines.push(&source.buffer()[start..=end]);
        start = end + 1;
    }
    let rows = lines.into_par_iter().map(read_line).collect();
    source.consume(start);
    Ok(rows)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROW: &str =
        r#"{"benchmark": "gsm8k", "input": "6 * 7?", "target": 42, "output": "The answer is 42."}"#;
    const SCORED: &str = "{\"correct\":true,\"answer\":\"42\",\"rule\":\"phrase\",\"explanation\":null}\n";

    fn score_all(name: &str, source: impl Read, out: impl Write) -> anyhow::Result<(u64, u64)> {
        tokio::runtime::Builder::new_current_thread().build()?.block_on(super::score_all(
            name,
            source,
            out,
            &mut BuiltInItems::new(Default::default()),
        ))
    }

    fn scored(file: &str) -> (String, Option<String>) {
        let mut out = Vec::new();
        let error = score_all("f.jsonl", file.as_bytes(), &mut out).err();
        (String::from_utf8(out).unwrap(), error.map(|error| error.downcast::<Problem>().unwrap().cause))
    }

    #[test]
    fn a_file_saved_on_windows_reads_as_a_clean_one() {
        assert_eq!(scored(&format!("\u{feff}{ROW}\r\n\r\n{ROW}")), (SCORED.repeat(2), None));
    }

    #[test]
    fn a_bad_row_is_named_after_the_rows_before_it_are_printed() {
        let (out, error) = scored(&format!("{ROW}\n\n{}", ROW.replace("output", "reply")));
        assert_eq!(out, SCORED);
        assert!(error.unwrap().starts_with("f.jsonl:3: no `output`"));
    }

    #[test]
    fn rows_of_many_batches_keep_their_order_and_their_lines() {
        let padding = "Let us think. ".repeat(BATCH_BYTES / 150);
        let row =
            |number: usize| ROW.replace("The answer is 42", &format!("{padding}The answer is {number}"));
        let (out, error) = scored(&((0..40).map(|number| row(number) + "\n").collect::<String>() + "{"));
        let answer = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["answer"].clone();
        assert!(out.lines().map(answer).eq((0..40).map(|number| number.to_string())), "{out}");
        assert!(error.unwrap().starts_with("f.jsonl:41: not a JSON object"));
    }

    #[test]
    fn an_endless_row_is_refused() {
        let error = score_all("f", std::io::repeat(b'x'), Vec::new()).unwrap_err();
        assert_eq!(error.to_string(), "f:1: the row is longer than 16 MiB");
    }
}
