//! One `[[benchmarks]]` table of a sweep file.

mod checks;
mod names;

use std::path::PathBuf;

use evalmill_answers::Pattern;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use self::names::{names, one_or_list};
use crate::paths::TASK;
use crate::score::{ListedScorer, ScorerKind};
use crate::table::same_name;

/// Keys that are not set are not serialized, so that a hash of an entry outlives the arrival of new keys.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BenchmarkEntry {
    /// A built-in benchmark or, with `path`, any name.
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<usize>,
    #[serde(default, deserialize_with = "names", skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<String>,
    /// A file of item ids, one a line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ids_file: Option<PathBuf>,
    /// Keeps every sample proportional: by task or, for MATH, by subject and level.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stratify: Option<bool>,
    /// The system prompt of every item.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system: Option<String>,
    /// How often each item is run, in place of the sweep's `runs`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runs: Option<u32>,
    /// The code of the questions' language, or `{task}` where each task is named by one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub language: Option<String>,
    /// Takes the answer from the first group of its last match, in place of the built-in rules.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extract: Option<Pattern>,
    /// A file of the JSON Schema that every answer must follow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema: Option<PathBuf>,

    /// MATH: only these subjects.
    #[serde(default, deserialize_with = "names", skip_serializing_if = "Vec::is_empty")]
    pub subjects: Vec<String>,
    /// MATH: only these levels.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub levels: Vec<u8>,
    /// T4D: convert ToMi, in place of the published set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from_tomi: Option<bool>,
    /// Sudoku: generate this many puzzles of each size, in place of the published ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generate: Option<usize>,
    /// Sudoku: the most blank cells in a generated puzzle.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blanks: Option<usize>,

    /// tau2: a JSON file of prompts and descriptions of tools, in place of the built-in ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompts_file: Option<PathBuf>,

    /// The class whose tools each episode has, as `FILE.py:NAME`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub environment: Option<String>,
    /// The MCP servers whose tools each episode has.
    #[serde(default, deserialize_with = "names", skip_serializing_if = "Vec::is_empty")]
    pub mcp: Vec<String>,
    /// The model that plays the user.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// The column that only that model sees.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scenario: Option<String>,
    /// The most replies of the model under test in one episode.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_turns: Option<u32>,

    /// The user's own questions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<Paths>,
    /// Set, as it is loaded, where `path` is another harness's log.
    #[serde(skip)]
    pub reads_a_log: bool,
    /// Set by a sweep whose models read the items' rows.
    #[serde(skip)]
    pub models_read_rows: bool,
    /// The names of the columns of a file that has no header.
    #[serde(default, deserialize_with = "names", skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
    /// The sheet of a workbook.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sheet: Option<String>,
    /// Leaves out and counts the rows that cannot be used, in place of refusing the file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_bad_rows: Option<bool>,
    /// The column of questions: texts, or lists of messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<String>,
    /// The columns of images or PDFs that go with each question.
    #[serde(default, deserialize_with = "names", skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    /// The columns of images or PDFs that the model is not to see.
    #[serde(default, deserialize_with = "names", skip_serializing_if = "Vec::is_empty")]
    pub skip_files: Vec<String>,
    /// False where the question or its image shows the options already.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub list_options: Option<bool>,
    /// The column of user turns, each sent once the one before is answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turns: Option<String>,
    /// The column of the tools that each row offers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<String>,
    /// A JSON file of the tools that every row offers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools_file: Option<PathBuf>,
    /// Builds the question from several columns, in place of `input`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
    /// Texts to replace in each question and option, in order, with what takes their place.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replace: Vec<(String, String)>,
    /// The column of gold answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// The column of item ids.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The column of task names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    /// One column for each option, or one column that holds a list of them.
    #[serde(default, deserialize_with = "names", skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_is: Option<TargetIs>,
    /// Shuffles each item's options by seed, item and run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shuffle_options: Option<bool>,
    #[serde(
        default,
        deserialize_with = "crate::score::named_scorer",
        skip_serializing_if = "Option::is_none"
    )]
    pub scorer: Option<ScorerKind>,
    /// The rest of a list in `scorer`, which holds only the first. Whoever reads the file fills this in.
    #[serde(skip)]
    pub further_scorers: Vec<ListedScorer>,
    /// The closed set of answers, for the `word` scorer.
    #[serde(default, deserialize_with = "names", skip_serializing_if = "Vec::is_empty")]
    pub words: Vec<String>,
    /// The model that grades or, for an arena, the panel that judges.
    #[serde(
        default,
        deserialize_with = "names",
        serialize_with = "one_or_list",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub judge: Vec<String>,
    /// A template that takes the place of the judge's built-in prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub judge_prompt: Option<PathBuf>,
    /// Which of an arena's contestants meet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pairing: Option<String>,
    /// The contestant that every other one meets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<String>,
    /// What an arena's ratings hold equal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub control: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rubric: Option<RubricEntry>,
    /// The worst and the best grade.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale: Option<Vec<f64>>,
    /// A file of worked examples, with the columns of `path`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub examples: Option<Paths>,
    /// The column of `examples` that holds the reasoning.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub solution: Option<String>,
    /// The encoding of text files that have no byte-order mark.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decimal_mark: Option<DecimalMark>,
    /// False where quotation marks in a CSV or TSV file are plain text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quoted: Option<bool>,
}

/// What a rubric grades.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(
    untagged,
    expecting = "`rubric` is a text, or a table of texts such as { polite = \"Is it polite?\" }"
)]
pub enum RubricEntry {
    One(String),
    /// Each criterion, under the name of its metric.
    Named(std::collections::BTreeMap<String, String>),
}

/// One path or a list of them: files, folders, globs or data sets on the Hub.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Paths(pub Vec<String>);

impl Serialize for Paths {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        one_or_list(&self.0, serializer)
    }
}

impl<'de> Deserialize<'de> for Paths {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        names(deserializer).map(Self)
    }
}

/// How a gold answer names its option, or that it is a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TargetIs {
    #[serde(rename = "letter")]
    Letter,
    #[serde(rename = "text")]
    Text,
    #[serde(rename = "index-from-0")]
    IndexFrom0,
    #[serde(rename = "index-from-1")]
    IndexFrom1,
    /// Text that spells a list of golds, in JSON or Python.
    #[serde(rename = "list")]
    List,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DecimalMark {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

impl BenchmarkEntry {
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn label(&self) -> &str {
        self.label.as_deref().unwrap_or(&self.name)
    }

    /// Says whether its items are episodes.
    pub fn has_episodes(&self) -> bool {
        self.environment.is_some() || !self.mcp.is_empty() || self.user.is_some() || self.is_tau2()
    }

    fn is_tau2(&self) -> bool {
        self.path.is_none() && self.name == "tau2"
    }

    /// Says whether the scorer needs a gold answer in every row. For the others, `target` is an optional reference.
    pub(crate) fn needs_target(&self) -> bool {
        !matches!(
            self.scorer,
            Some(
                ScorerKind::None
                    | ScorerKind::Ifeval
                    | ScorerKind::Evalplus
                    | ScorerKind::Python
                    | ScorerKind::Rubric
                    | ScorerKind::Arena
            )
        )
    }

    /// Names the column that holds the tests of the `code` scorer.
    pub(crate) fn tests_column(&self) -> &str {
        self.target.as_deref().unwrap_or("tests")
    }

    /// Says whether the scorer or a model reads whole rows, which then stay in memory.
    pub(crate) fn keeps_rows(&self) -> bool {
        self.models_read_rows
            || matches!(
                self.scorer,
                Some(ScorerKind::Python | ScorerKind::Ifeval | ScorerKind::Code | ScorerKind::Evalplus)
            )
    }

    pub(crate) fn has_tools(&self) -> bool {
        self.tools.is_some() || self.tools_file.is_some()
    }

    /// Finds the gold's own column among several of options, as in a file of right and wrong answers.
    pub(crate) fn gold_among_options(&self) -> Option<usize> {
        let target = self.target.as_deref().unwrap_or("answer");
        self.options.iter().position(|name| same_name(name, target)).filter(|_| self.options.len() > 1)
    }

    /// Says whether options are shuffled, which they are by default where the gold is always in one place.
    pub fn shuffles_options(&self) -> bool {
        self.shuffle_options.unwrap_or_else(|| self.gold_among_options().is_some())
    }

    /// Says whether each row's task comes from the name of its file.
    pub(crate) fn has_task_in_path(&self) -> bool {
        self.path.iter().flat_map(|paths| &paths.0).any(|path| path.contains(TASK))
    }

    /// Gives the entry as it would be with one of its further scorers alone.
    pub fn scored_by(&self, scorer: &ListedScorer) -> Self {
        let mut entry = Self { scorer: Some(scorer.kind()), further_scorers: Vec::new(), ..self.clone() };
        if scorer.target.is_some() {
            (entry.target, entry.target_is) = (scorer.target.clone(), None);
        }
        // Their golds are text, whatever the options are.
        if scorer.kind().searches() {
            entry.options.clear();
        }
        entry
    }

    /// Names the columns that hold the golds of its further scorers.
    pub(crate) fn further_gold_columns(&self) -> Vec<String> {
        let entries =
            self.further_scorers.iter().filter(|scorer| scorer.value.is_none()).map(|it| self.scored_by(it));
        let column = |entry: Self| match entry.scorer {
            Some(ScorerKind::Code) => Some(entry.tests_column().into()),
            _ => {
                entry.needs_target().then(|| entry.target.clone().unwrap_or("answer".into())).or(entry.target)
            }
        };
        entries.filter_map(column).collect()
    }
}
