//! From the cells of a row to a question and its gold answer.

use evalmill_answers::{AnswerFormat, Question, math};
use evalmill_base::conversation::Conversation;
use evalmill_base::problem::Problem;

use super::number::Numbers;
use super::template::Template;
use super::{choice, conversation};
use crate::entry::BenchmarkEntry;
use crate::items::with_options;
use crate::limits::{self, MOST_NAME_BYTES, MOST_QUESTION_BYTES, MOST_TARGET_BYTES};
use crate::score::{Scorer, check_target, describe};
use crate::table::{Cell, Column, Record, Role};
use crate::wording::{list, quote};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Questions,
    Examples,
}

/// The columns to read, and which of them holds what.
pub(super) struct Layout<'a> {
    entry: &'a BenchmarkEntry,
    pub scorer: Scorer,
    pub columns: Vec<Column>,
    template: Option<Template>,
}

pub(super) struct OwnRow<'a> {
    pub id: Option<&'a str>,
    pub task: Option<&'a str>,
    pub question: Question,
    pub target: String,
    pub solution: String,
    pub conversation: Conversation,
    pub fields: &'a str,
}

impl OwnRow<'_> {
    /// Counts the text that it keeps in memory.
    pub fn bytes(&self) -> usize {
        let texts = [&*self.question.text, &self.target, &self.solution, self.fields];
        texts.map(str::len).iter().sum::<usize>() + conversation::bytes(&self.conversation)
    }
}

impl<'a> Layout<'a> {
    pub fn new(entry: &'a BenchmarkEntry, purpose: Purpose) -> Result<Self, Problem> {
        let template = entry.template.as_deref().map(Template::new).transpose()?;
        let mut columns = Vec::new();
        let mut add = |key, name: &str, required| {
            let role = match (key, &template) {
                ("target", _) => Role::Gold,
                ("template", Some(template)) => Role::Shown(template.parts(name)),
                ("input" | "turns" | "options", _) => Role::Shown(vec![Vec::new()]),
                _ => Role::Other,
            };
            columns.push(Column { key, name: name.into(), required, role });
        };
        match (&template, &entry.input) {
            (Some(_), Some(_)) => {
                return Err(Problem::new(
                    "both `input` and `template` are set",
                    "keep the one that gives the question",
                ));
            }
            (Some(template), None) => template.columns.iter().for_each(|name| add("template", name, true)),
            (None, None) if entry.turns.is_some() => {}
            (None, input) => add("input", input.as_deref().unwrap_or("question"), true),
        }
        let follows_question = template.is_some() || entry.input.is_some();
        entry.turns.iter().for_each(|name| add("turns", name, !follows_question));
        if entry.turns.is_some() && !entry.options.is_empty() {
            return Err(Problem::new(
                "`options` does not go with `turns`",
                "list the options in the last turn",
            ));
        }
        match entry.needs_target() {
            true => add("target", entry.target.as_deref().unwrap_or("answer"), true),
            false => entry.target.iter().for_each(|name| add("target", name, false)),
        }
        entry.options.iter().for_each(|name| add("options", name, true));
        entry.task.iter().for_each(|name| add("task", name, purpose == Purpose::Questions));
        match purpose {
            Purpose::Questions => entry.id.iter().for_each(|name| add("id", name, true)),
            Purpose::Examples => {
                add("solution", entry.solution.as_deref().unwrap_or("solution"), entry.solution.is_some());
            }
        }
        Ok(Self { entry, scorer: scorer(entry)?, columns, template })
    }

    /// What is learnt about a file's gold answers while it is read.
    pub fn golds(&self) -> Numbers {
        Numbers::new(self.entry.decimal_mark)
    }

    pub fn row<'r>(&'r self, record: &'r Record<'r>, golds: &mut Numbers) -> Result<OwnRow<'r>, Problem> {
        let cells = |key| self.columns.iter().zip(record.cells).filter(move |(column, _)| column.key == key);
        let text = |key, what, most_bytes| {
            let cell = cells(key).next().map(|(column, cell)| filled(column, cell, what, most_bytes));
            cell.transpose().map(|text| text.filter(|text| !text.is_empty()))
        };
        let (mut question, conversation) = self.conversation(record)?;
        let (id, task) = (text("id", "the id", MOST_NAME_BYTES)?, text("task", "the task", MOST_NAME_BYTES)?);
        let solution = text("solution", "the solution", MOST_QUESTION_BYTES)?.unwrap_or_default().into();
        let fields = record.whole.as_str();
        let options = match self.entry.options.is_empty() {
            true => None,
            false => Some(choice::options(cells("options"))?),
        };
        if let Some(options) = &options {
            question = with_options(&question, options);
        }
        if question.len() + conversation::bytes(&conversation) > MOST_QUESTION_BYTES {
            return Err(limits::too_large("the question", MOST_QUESTION_BYTES));
        }
        if !self.entry.needs_target() {
            let target = cells("target").next().map(|(column, cell)| reference(column, cell)).transpose()?;
            let format = options.map_or(AnswerFormat::Open, |options| AnswerFormat::Choice { options });
            let (question, target) = (Question::new(question, format), target.unwrap_or_default());
            return Ok(OwnRow { id, task, question, target, solution, conversation, fields });
        }
        let (column, cell) = cells("target").next().expect("a scorer that needs a gold has its column");
        let words = if self.scorer == Scorer::Sequence { spaced(cell) } else { None };
        let cell = match cell {
            Cell::List(cells) if cells.len() == 1 => &cells[0],
            cell => words.as_ref().unwrap_or(cell),
        };
        let mut target: String = filled(column, cell, "the gold answer", MOST_TARGET_BYTES)?.into();

        let format = match options {
            Some(options) => AnswerFormat::Choice { options },
            None => self.format(conversation.turns.last().unwrap_or(&question), &target)?,
        };
        match &format {
            AnswerFormat::Choice { options } => {
                target = choice::letter(&target, options, self.entry.target_is)?
            }
            AnswerFormat::Math if target.contains("\\boxed") || target.contains("\\fbox") => {
                target = math::last_box(&target).unwrap_or(&target).into()
            }
            AnswerFormat::Number | AnswerFormat::Math => target = golds.read(cell, self.scorer, record)?,
            _ => {}
        }
        let question = Question::new(question, format);
        check_target(self.scorer, &question, &target).map_err(|cause| {
            Problem::new(
                cause,
                format!("correct the row, or choose another `scorer` than `{}`", self.scorer.name()),
            )
        })?;
        Ok(OwnRow { id, task, question, target, solution, conversation, fields })
    }

    /// Reads the user message that the model answers first, and what stands around it.
    fn conversation(&self, record: &Record) -> Result<(String, Conversation), Problem> {
        let cells = |key| self.columns.iter().zip(record.cells).filter(move |(column, _)| column.key == key);
        let turns = cells("turns").next().map(|(_, cell)| conversation::turns(&cell.unpacked()));
        let mut turns = turns.transpose()?.unwrap_or_default();
        let (question, around) = match (&self.template, cells("input").next()) {
            (Some(template), _) => {
                (template.render(cells("template").map(|(_, cell)| cell))?, Conversation::default())
            }
            (None, Some((column, cell))) => match cell.unpacked() {
                list if conversation::holds_messages(&list) => conversation::from_messages(&list)?,
                _ => (
                    filled(column, cell, "the question", MOST_QUESTION_BYTES)?.into(),
                    Conversation::default(),
                ),
            },
            (None, None) if turns.is_empty() => {
                return Err(Problem::new("the row has no turns", "fill them in, or remove the row"));
            }
            (None, None) => (turns.remove(0), Conversation::default()),
        };
        Ok((question, Conversation { turns, ..around }))
    }

    fn format(&self, question: &str, target: &str) -> Result<AnswerFormat, Problem> {
        let like = |benchmark, text, cause: &str, remedy: &str| {
            describe(benchmark, None, text, target)
                .map(|(format, _)| format)
                .ok_or_else(|| Problem::new(cause, remedy))
        };
        Ok(match self.scorer {
            Scorer::Number => AnswerFormat::Number,
            Scorer::Word => AnswerFormat::Word { allowed: self.entry.words.clone() },
            Scorer::Sequence => AnswerFormat::Sequence,
            Scorer::Exact | Scorer::Bbeh => AnswerFormat::Text,
            Scorer::Math => AnswerFormat::Math,
            Scorer::Model | Scorer::None => AnswerFormat::Open,
            Scorer::Choice => {
                let remedy = "name their columns in `options`, or list them in the question, one a line, as `(A) text`";
                like("aqua", question, "the question has no options", remedy)?
            }
            Scorer::Game24 => {
                like("game24", target, "the gold is no puzzle", "give its four numbers, as `4 5 6 10`")?
            }
            Scorer::Sudoku => {
                like("sudoku", target, "the gold is no puzzle", "give its grid, as `[[1, *], [*, *]]`")?
            }
        })
    }
}

fn scorer(entry: &BenchmarkEntry) -> Result<Scorer, Problem> {
    match (entry.scorer, entry.options.is_empty()) {
        (None | Some(Scorer::Choice), false) => Ok(Scorer::Choice),
        (Some(other), false) => Err(Problem::new(
            format!("`options` does not go with the `{}` scorer", other.name()),
            "set `scorer = \"choice\"`, or remove `options`",
        )),
        (Some(Scorer::Model), true) if entry.judge.is_none() => Err(Problem::new(
            "the `model` scorer has no `judge`",
            "set `judge` to the id of the model that grades",
        )),
        (Some(scorer), true) => Ok(scorer),
        (None, true) => Err(Problem::new(
            "`scorer` is not set",
            format!("set it to one of {}", list(&Scorer::ALL.map(Scorer::name))),
        )),
    }
}

/// The text of a cell, which may be empty only in a column that is not required.
fn filled<'a>(column: &Column, cell: &'a Cell, what: &str, most_bytes: usize) -> Result<&'a str, Problem> {
    let name = &column.name;
    match cell.scalar() {
        None => Err(Problem::new(
            format!("{what}, in column {}, is a list or an object", quote(name)),
            format!("name one part of it in `{}`, as in `{name}.0` or `{name}.text`", column.key),
        )),
        Some("") if column.required => Err(Problem::new(
            format!("{what}, in column {}, is empty", quote(name)),
            "fill it in, or remove the row",
        )),
        Some(text) if text.len() > most_bytes => Err(limits::too_large(what, most_bytes)),
        Some(text) => Ok(text),
    }
}

/// Reads an optional reference. A list, such as one reference for each turn, is kept as a JSON list.
fn reference(column: &Column, cell: &Cell) -> Result<String, Problem> {
    let text = |cell| filled(column, cell, "the reference", MOST_QUESTION_BYTES);
    Ok(match cell.members().iter().map(text).collect::<Result<Vec<_>, _>>()?[..] {
        [] => String::new(),
        [only] => only.into(),
        ref several => serde_json::json!(several).to_string(),
    })
}

/// Joins a list of words into one text.
fn spaced(cell: &Cell) -> Option<Cell> {
    let Cell::List(cells) = cell else { return None };
    Some(Cell::text(&cells.iter().map(Cell::scalar).collect::<Option<Vec<_>>>()?.join(" ")))
}
