//! The user's own questions.

mod choice;
mod conversation;
mod layout;
mod number;
mod template;

use std::collections::{HashMap, HashSet};
use std::path::Path;

use encoding_rs::Encoding;
use evalmill_base::problem::Problem;
use evalmill_strategies::WorkedExample;

use crate::contents::Contents;
use crate::entry::BenchmarkEntry;
use crate::items::{Items, NewItem};
use crate::limits::{self, MOST_FILE_BYTES, MOST_ROWS, MOST_TASKS};
use crate::score::{Score, Scorer, Verdict, score};
use crate::table::{Spot, Table, TextFile};
use crate::wording::{choices, quote};
use crate::worked::essence;
use layout::{Layout, OwnRow, Purpose};

pub(crate) fn load(entry: &BenchmarkEntry, sweep_dir: &Path, worked: bool) -> Result<Contents, Problem> {
    let mut contents = Contents::default();
    let name = entry.path.as_deref().expect("own questions have a path");
    let layout = Layout::new(entry, Purpose::Questions)?;
    let (scorer, file) = (layout.scorer, open(entry, &sweep_dir.join(name))?);
    let spots = read_items(entry, layout, &file, &mut contents.items)?;
    contents.files.push((name.display().to_string(), file.sha256()?));
    let (items, place) = (&contents.items, |row: u32| file.at(spots[row as usize]));

    if entry.id.is_some()
        && let Some(&(first, again)) = items.repeats(|row| items.id(row)).first()
    {
        let cause = format!("the id {} is already used at {}", quote(items.id(again)), place(first));
        return Err(
            Problem::new(cause, "make the ids unique, or remove `id` to number the rows").at(place(again))
        );
    }
    let repeats = items.repeats(|row| (items.task(row), items.shown(row)));
    if let Some(&(first, again)) = repeats.first() {
        let (count, first, again) = (repeats.len(), place(first), place(again));
        contents
            .warnings
            .push(format!("{again} repeats the question at {first}; repeats ({count} in all) are kept"));
    }

    contents.warnings.extend(lookalike_tasks(items));

    if let Some(name) = &entry.examples {
        let examples = open(entry, &sweep_dir.join(name))?;
        if worked {
            read_rows(entry, Layout::new(entry, Purpose::Examples)?, &examples, |_, row| {
                let answer = example_answer(scorer, &row)?;
                let example = WorkedExample { question: row.question.text, solution: row.solution, answer };
                contents.examples.push(row.task.unwrap_or(""), example);
                Ok(())
            })?;
            contents.files.push((name.display().to_string(), examples.sha256()?));
            if let Some(row) =
                items.rows().find(|&row| contents.examples.solves(items.group(row), items.text(row)))
            {
                let warning = "is also a worked example; no question is shown its own solution";
                contents.warnings.push(format!("the question at {} {warning}", place(row)));
            }
        }
    }
    Ok(contents)
}

/// A puzzle's gold is the puzzle, so its answer has to come from its solution.
fn example_answer(scorer: Scorer, row: &OwnRow) -> Result<String, Problem> {
    if !matches!(scorer, Scorer::Game24 | Scorer::Sudoku) {
        return Ok(row.target.clone());
    }
    match score(scorer, &row.question, &row.target, &row.solution, false) {
        Score { verdict: Verdict::Correct, answer: Some(answer), .. } => Ok(answer),
        _ => Err(Problem::new(
            "the example's `solution` does not solve its puzzle",
            "end it with the whole expression or the filled grid",
        )),
    }
}

/// `Sums` and `sums.` are likelier a slip than two tasks, and would skew the mean over tasks.
fn lookalike_tasks(items: &Items) -> Option<String> {
    let mut seen = HashMap::new();
    items.tasks().find_map(|task| {
        let other = seen.insert(essence(task.trim_end_matches('.')).to_lowercase(), task)?;
        Some(format!(
            "{} and {} are spelt differently, so they count as two tasks",
            quote(other),
            quote(task)
        ))
    })
}

fn open(entry: &BenchmarkEntry, path: &Path) -> Result<TextFile, Problem> {
    let encoding = entry.encoding.as_deref().map(|label| {
        Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            let remedy =
                "give a name such as `utf-8`, `utf-16le`, `windows-1252`, `macintosh`, `shift_jis` or `gbk`";
            Problem::new(format!("no encoding is named {}", quote(label)), remedy)
        })
    });
    // Naming UTF-8 must not turn off the check that the text is UTF-8.
    let encoding = encoding.transpose()?.filter(|&encoding| encoding != encoding_rs::UTF_8);
    Ok(TextFile { encoding, ..TextFile::new(path.into())? })
}

/// Returns the place of each item.
fn read_items(
    entry: &BenchmarkEntry,
    layout: Layout,
    file: &TextFile,
    items: &mut Items,
) -> Result<Vec<Spot>, Problem> {
    if !entry.tasks.is_empty() && entry.task.is_none() {
        return Err(Problem::new(
            "`tasks` does not apply here",
            "name the column that holds each row's task in `task`",
        ));
    }
    let (mut spots, mut tasks, mut index, scorer) = (Vec::new(), HashSet::<String>::new(), 0, layout.scorer);
    read_rows(entry, layout, file, |spot, row| {
        let key = row.id.map_or_else(|| index.to_string(), String::from);
        index += 1;
        let id = row.task.map_or_else(|| key.clone(), |task| format!("{task}/{key}"));
        if let Some(task) = row.task {
            if !tasks.contains(task) && tasks.insert(task.into()) && tasks.len() > MOST_TASKS {
                let cause = format!("the file has more than the limit of {MOST_TASKS} tasks");
                return Err(Problem::new(cause, "check that `task` names the right column"));
            }
            if !entry.tasks.is_empty() && !entry.tasks.iter().any(|wanted| wanted == task) {
                return Ok(());
            }
        }
        let (task, text, format) = (row.task, &row.question.text, row.question.format);
        items.push(NewItem {
            id: &id,
            task,
            group: task.unwrap_or(""),
            text,
            target: &row.target,
            format,
            scorer,
            conversation: &row.conversation,
            fields: row.fields,
        });
        spots.push(spot);
        Ok(())
    })?;
    if let Some(unknown) = entry.tasks.iter().find(|&task| !tasks.contains(task)) {
        let mut tasks = Vec::from_iter(tasks);
        tasks.sort();
        let problem = Problem::new(
            format!("no row has the task {}", quote(unknown)),
            choices(unknown, "tasks", &tasks),
        );
        return Err(problem.at(file.path.display()));
    }
    Ok(spots)
}

fn read_rows(
    entry: &BenchmarkEntry,
    layout: Layout,
    file: &TextFile,
    mut take: impl FnMut(Spot, OwnRow) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let (mut rows, mut bytes, mut any_target) = (0, 0, false);
    let mut golds = layout.golds();
    let (quoted, whole_rows) = (entry.quoted.unwrap_or(true), entry.keeps_rows());
    Table { file, columns: &layout.columns, quoted, whole_rows }.read(&mut |record| {
        let row = layout.row(&record, &mut golds)?;
        (rows, bytes) = (rows + 1, bytes + row.bytes());
        any_target |= !row.target.is_empty();
        if rows > MOST_ROWS {
            return Err(Problem::new(
                format!("the file has more than the limit of {MOST_ROWS} rows"),
                "split it up",
            ));
        }
        if bytes > MOST_FILE_BYTES {
            return Err(limits::too_large("the text of the questions", MOST_FILE_BYTES));
        }
        take(record.spot, row)
    })?;
    if rows == 0 {
        return Err(Problem::new("the file holds no questions", "add some rows").at(file.path.display()));
    }
    if let Some(name) = entry.target.as_deref().filter(|_| !any_target) {
        let problem =
            Problem::new(format!("no row has a column {}", quote(name)), "correct or remove `target`");
        return Err(problem.at(file.path.display()));
    }
    golds.finish().map_err(|(spot, problem)| problem.at(file.at(spot)))
}
