//! A loaded benchmark: its items in the order that they run, and the material for their prompts.

mod loading;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use evalmill_answers::Language;
use evalmill_core::defaults::BenchmarkDefaults;
use evalmill_core::file::{FileRef, files_within};
use evalmill_core::problem::Problem;
use evalmill_core::provider::SentColumns;
use evalmill_strategies::{Needs, Task};
use serde_json::{Value, json};

pub use self::loading::{built_in_templates, load};
use crate::contents::{Contents, Tau2Data};
use crate::draw::{self, Dice, Draws};
use crate::entry::BenchmarkEntry;
use crate::further_golds::FurtherGolds;
use crate::items::{Item, Items, Row};
use crate::own;
use crate::paths::TASK;
use crate::row_files::FileSource;
use crate::score::ScorerKind;
use crate::shuffle::Shuffling;
use crate::worked::essence;

pub struct Benchmark {
    /// With the keys of its declaration, where it is a declared built-in.
    entry: BenchmarkEntry,
    kind: Option<&'static str>,
    defaults: BenchmarkDefaults,
    /// The sweep's wording of an answer's form. It is empty where that is this release's.
    format_notes: BTreeMap<String, String>,
    shuffling: Shuffling,
    draws: Draws,
    contents: Contents,
    order: Vec<Row>,
    /// One for each of the entry's further scorers.
    further_golds: Vec<Arc<FurtherGolds>>,
    /// The distinct questions of each task.
    pools: OnceLock<HashMap<Option<String>, Vec<Row>>>,
    pool_hash: OnceLock<blake3::Hash>,
    examples_hash: OnceLock<blake3::Hash>,
}

/// What a benchmark's items hold besides their questions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConversationParts {
    pub system: bool,
    /// Whether some item has messages before its question.
    pub history: bool,
    pub tools: bool,
    /// The most user turns that an item sends one after another, its question included.
    pub most_turns: usize,
}

fn language(entry: &BenchmarkEntry, task: Option<&str>) -> Result<Option<Language>, Problem> {
    let code = entry.language.as_deref().map(|code| if code == TASK { task.unwrap_or(code) } else { code });
    let unknown = |error| Problem::new(format!("{error}"), "correct `language`, or leave it out");
    code.map(str::parse).transpose().map_err(unknown)
}

impl Benchmark {
    pub fn label(&self) -> &str {
        self.entry.label()
    }

    /// Gives the entry that it was loaded from, with the keys that a built-in benchmark's declaration adds.
    pub fn entry(&self) -> &BenchmarkEntry {
        &self.entry
    }

    /// The name of a built-in benchmark, or `None` for the user's own.
    pub fn kind(&self) -> Option<&str> {
        self.kind
    }

    pub fn further_golds(&self) -> &[Arc<FurtherGolds>] {
        &self.further_golds
    }

    /// Gives the rows of the items to run, as the archive keeps them.
    pub fn row_blocks(&self) -> &[Vec<u8>] {
        self.contents.rows.blocks()
    }

    pub fn tau2(&self) -> Option<&Tau2Data> {
        self.contents.tau2.as_ref()
    }

    /// Gives the JSON Schema that its answers must follow.
    pub fn schema(&self) -> Option<&Value> {
        self.contents.schema.as_ref().map(|schema| &schema.value)
    }

    /// Gives what was decided where its entry does not say.
    pub fn defaults(&self) -> BenchmarkDefaults {
        self.defaults
    }

    /// Says whether its answers are scored by a form that its questions do not ask for.
    pub fn needs_form(&self) -> bool {
        use ScorerKind::{Arena, Code, Evalplus, Ifeval, Model, None, Python, Rubric, Simpleqa};
        match self.entry.scorer {
            _ if self.entry.schema.is_some() || self.entry.scorer == Some(ScorerKind::Json) => false,
            // The user's own pattern looks for a form that only the user can ask for.
            _ if self.entry.extract.is_some() || self.scores_calls() || self.tau2().is_some() => false,
            Some(None | Arena | Rubric | Model | Simpleqa | Ifeval | Python) => false,
            Some(kind) if kind.searches() => false,
            Some(Code | Evalplus) => self.kind.is_none(),
            _ => true,
        }
    }

    /// Says whether its scorer reads a reply's tool calls, and not its text.
    pub fn scores_calls(&self) -> bool {
        self.kind == Some("bfcl") || self.entry.scorer == Some(ScorerKind::ToolCalls)
    }

    /// The number of items to run, after `limit`.
    pub fn len(&self) -> usize {
        self.order.len()
    }

    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    /// Builds the item at `position`, below [`Self::len`], of the seeded order, as its first run sees it.
    pub fn item(&self, position: usize) -> Item<'_> {
        self.item_in_run(position, 0)
    }

    /// Builds the item at `position` as one of its runs sees it.
    pub fn item_in_run(&self, position: usize, run: u32) -> Item<'_> {
        let mut item = self.contents.items.item(self.order[position]);
        self.shuffling.apply(&mut item, self.draws, run);
        item.question.language = language(&self.entry, item.task).expect("`load` checked every task");
        item.question.extract.clone_from(&self.entry.extract);
        item.conversation.schema = self.contents.schema.as_ref().map(|schema| schema.text.clone());
        if !self.contents.tools.is_empty() {
            item.conversation.tools = self.contents.tools.clone();
        }
        if let Some(system) = self.system() {
            let both = item.conversation.system.take().map(|own| format!("{system}\n\n{own}"));
            item.conversation.system = Some(both.unwrap_or_else(|| system.into()));
        }
        item
    }

    /// Builds the item at `position` with its options in the order of its file.
    pub(crate) fn item_as_written(&self, position: usize) -> Item<'_> {
        self.contents.items.item(self.order[position])
    }

    /// Gives some columns of the row of the item at `position`, never its gold.
    pub fn sent_row(&self, position: usize, columns: &SentColumns) -> Value {
        own::sent_row(&self.entry, self.item_as_written(position).fields, columns)
    }

    /// Hashes what [`Self::sent_row`] gives for every row, whatever the `limit`.
    pub fn sent_rows_hash(&self, columns: &SentColumns) -> String {
        let (items, mut hasher) = (&self.contents.items, blake3::Hasher::new());
        for row in items.rows() {
            let sent = own::sent_row(&self.entry, items.item(row).fields, columns);
            hasher.update(json!([items.id(row), sent]).to_string().as_bytes());
        }
        hasher.finalize().to_string()
    }

    /// Counts the items in its files, whatever the `limit`.
    pub(crate) fn rows_in_all(&self) -> usize {
        self.contents.items.len()
    }

    /// Says what any of the items to run holds besides its question.
    pub fn conversation_parts(&self) -> ConversationParts {
        let tools = !self.contents.tools.is_empty() || self.scores_calls();
        let mut parts =
            ConversationParts { system: self.system().is_some(), history: false, tools, most_turns: 1 };
        for conversation in self.order.iter().map(|&row| self.contents.items.conversation(row)) {
            parts.system |= conversation.system.is_some();
            parts.history |= !conversation.history.is_empty();
            parts.tools |= conversation.uses_tools();
            parts.most_turns = parts.most_turns.max(1 + conversation.turns.len());
        }
        parts
    }

    /// The id of [`Self::item`], without the cost of building its question.
    pub fn id(&self, position: usize) -> &str {
        self.contents.items.id(self.order[position])
    }

    /// Gives that id without the item's task in front.
    pub fn id_within_task(&self, position: usize) -> &str {
        draw::id_within_task(self.id(position), self.contents.items.task(self.order[position]))
    }

    /// Builds what a method gets in the first run of the item at `position`.
    pub fn task(&self, position: usize, needs: Needs) -> Task {
        self.task_in_run(position, 0, needs)
    }

    /// Builds what a method gets: the item without its gold, and as much of what `needs` asks for as there is.
    pub fn task_in_run(&self, position: usize, run: u32, needs: Needs) -> Task {
        let Item { mut question, conversation, .. } = self.item_in_run(position, run);
        question.recorded_note = question.note_from(&self.format_notes);
        let (items, row) = (&self.contents.items, self.order[position]);
        let (text, task) = (items.text(row), items.task(row));
        let (dice, examples) =
            (|purpose| self.draws.dice(purpose, items.id(row), task), &self.contents.examples);
        Task {
            conversation,
            question,
            worked: examples.draw(items.group(row), text, needs.worked, dice("worked")),
            others: self.questions(task, needs.others, Some(text), dice("others")),
            task_sample: self.questions(
                task,
                needs.task_sample,
                None,
                Dice::new(self.draws.seed, "task", task.unwrap_or("")),
            ),
        }
    }

    /// The fewest worked examples that any item can get: 0 unless [`load`] was asked for some.
    pub fn worked_available(&self) -> usize {
        let Contents { items, examples, .. } = &self.contents;
        if examples.is_empty() {
            return 0;
        }
        self.order.iter().map(|&row| examples.available(items.group(row), items.text(row))).min().unwrap_or(0)
    }

    /// A hash of all that [`Self::task`] draws from for `needs`, or `None` where it draws nothing.
    pub fn material_hash(&self, needs: Needs) -> Option<String> {
        let Contents { items, examples, .. } = &self.contents;
        let mut hashes = Vec::new();
        if needs.worked > 0 {
            hashes.push(self.examples_hash.get_or_init(|| hash_texts(examples.texts())).to_hex());
        }
        if needs.others > 0 || needs.task_sample > 0 {
            let texts = items.rows().flat_map(|row| [items.task(row).unwrap_or(""), items.text(row)]);
            hashes.push(self.pool_hash.get_or_init(|| hash_texts(texts)).to_hex());
        }
        (!hashes.is_empty()).then(|| hash_texts(hashes.iter().map(|hash| hash.as_str())).to_string())
    }

    /// Says whether any of its rows has an image or a PDF.
    pub fn has_files(&self) -> bool {
        !self.contents.row_files.sources.is_empty()
    }

    /// Lists, once each, the images and PDFs that its items show to methods with these needs, or to scorers.
    pub fn files_shown(&self, needs: impl Iterator<Item = Needs>) -> Vec<FileRef> {
        if !self.has_files() {
            return Vec::new();
        }
        let (mut distinct, mut seen, mut shown) = (Vec::new(), HashSet::new(), Vec::new());
        for needs in needs {
            if !distinct.contains(&needs) {
                distinct.push(needs);
            }
        }
        for position in 0..self.len() {
            let tasks = Vec::from_iter(distinct.iter().map(|&needs| self.task(position, needs)));
            let item = self.item(position);
            shown.extend(
                files_within(&(tasks, item.fields, item.target))
                    .into_iter()
                    .filter(|file| seen.insert(*file)),
            );
        }
        shown
    }

    pub fn source_of(&self, file: FileRef) -> Option<&FileSource> {
        self.contents.row_files.sources.get(&file)
    }

    /// Reads the `wanted` images and PDFs from its rows again, one at a time, for as long as `take` says to go on.
    pub fn read_files(
        &self,
        wanted: HashSet<FileRef>,
        take: &mut dyn FnMut(FileRef, &[u8]) -> bool,
    ) -> Result<(), Problem> {
        self.contents.row_files.read(&self.entry, wanted, take)
    }

    /// The name and SHA-256 of each file that was read.
    pub fn files(&self) -> Vec<(String, String)> {
        self.contents.files.clone()
    }

    /// Gives the commit that each `OWNER/NAME@REVISION` on the Hub stood for.
    pub fn commits(&self) -> &BTreeMap<String, String> {
        &self.contents.commits
    }

    /// Describes what was loaded for `entry`, for the sweep's record.
    pub fn record(&self, entry: &BenchmarkEntry) -> Value {
        let files = BTreeMap::from_iter(self.files());
        let mut record = json!({ "entry": entry, "items": self.len(), "sha256": files });
        if !self.commits().is_empty() {
            record["commits"] = json!(self.commits());
        }
        if !self.entry.further_scorers.is_empty() {
            record["further_scorers"] = json!(self.entry.further_scorers);
        }
        // The entry of a built-in arena names no scorer.
        if self.entry().scorer == Some(ScorerKind::Arena) {
            record["arena"] = true.into();
        }
        if self.skipped_rows() > 0 {
            record["skipped_rows"] = self.skipped_rows().into();
        }
        record
    }

    /// Reads the commits back from what [`Self::record`] wrote.
    pub fn commits_in(record: &Value) -> BTreeMap<String, String> {
        serde_json::from_value(record["commits"].clone()).unwrap_or_default()
    }

    /// Counts the bad rows that `skip_bad_rows` left out.
    pub fn skipped_rows(&self) -> usize {
        self.contents.skipped_rows
    }

    /// What the user should know that does not stop a sweep.
    pub fn warnings(&self) -> Vec<String> {
        self.contents
            .warnings
            .iter()
            .map(|warning| format!("benchmark `{}`: {warning}", self.label()))
            .collect()
    }

    /// Gives the system prompt of every item, which goes before an item's own.
    fn system(&self) -> Option<&str> {
        self.entry.system.as_deref().map(str::trim).filter(|text| !text.is_empty())
    }

    fn questions(
        &self,
        task: Option<&str>,
        count: usize,
        except: Option<&str>,
        mut dice: Dice,
    ) -> Vec<String> {
        if count == 0 {
            return Vec::new();
        }
        let items = &self.contents.items;
        let pool = &self.pools.get_or_init(|| distinct_by_task(items))[&task.map(String::from)];
        let except = except.map(essence);
        let drawn = dice.order(pool.len()).map(|pick| items.text(pool[pick]));
        drawn.filter(|text| except != Some(essence(text))).take(count).map(String::from).collect()
    }
}

fn distinct_by_task(items: &Items) -> HashMap<Option<String>, Vec<Row>> {
    let repeats = items.repeats(|row| (items.task(row), items.text(row)));
    let mut repeats = repeats.into_iter().map(|(_, row)| row).peekable();
    let mut pools: HashMap<_, Vec<Row>> = HashMap::new();
    for row in items.rows().filter(|row| repeats.next_if_eq(row).is_none()) {
        pools.entry(items.task(row).map(String::from)).or_default().push(row);
    }
    pools
}

fn hash_texts<'a>(texts: impl Iterator<Item = &'a str>) -> blake3::Hash {
    let mut hasher = blake3::Hasher::new();
    for text in texts {
        hasher.update(&(text.len() as u64).to_le_bytes()).update(text.as_bytes());
    }
    hasher.finalize()
}
