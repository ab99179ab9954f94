//! Refuses an entry's keys where they would have no effect.

use evalmill_core::problem::Problem;

use super::{BenchmarkEntry, TargetIs};
use crate::score::ScorerKind;

const MAX_TURNS: u32 = 10_000;

impl BenchmarkEntry {
    /// Refuses keys that would have no effect.
    pub(crate) fn check_keys(&self) -> Result<(), Problem> {
        if self.label().trim().is_empty() {
            return Err(Problem::new("the name or label is empty", "give the benchmark a name"));
        }
        if self.limit == Some(0) {
            return Err(Problem::new("`limit` is 0", "give 1 or more, or leave it out to run every item"));
        }
        if self.judge.len() > 1 && self.scorer != Some(ScorerKind::Arena) {
            return Err(Problem::new("only an arena takes several judges", "name one `judge`"));
        }
        if self.is_tau2() && self.user.is_none() {
            let remedy = "name the model that plays the customer, as in `{ name = \"tau2\", user = \"PROVIDER/MODEL\" }`";
            return Err(Problem::new("it has no `user`", remedy));
        }
        if self.max_turns.is_some_and(|turns| !(1..=MAX_TURNS).contains(&turns)) {
            return Err(Problem::new("`max_turns` is out of range", format!("give 1 to {MAX_TURNS}")));
        }
        let mut misplaced = self.misplaced_keys();
        for scorer in &self.further_scorers {
            let also = Self { scorer: Some(scorer.kind()), ..self.clone() }.misplaced_keys();
            misplaced.retain(|key| also.contains(key));
        }
        misplaced.first().map_or(Ok(()), |(key, home)| {
            Err(Problem::new(format!("`{key}` does not apply here"), format!("remove it: it is for {home}")))
        })
    }

    /// Lists the keys that are set and have no effect with its first scorer, each with what it is for.
    fn misplaced_keys(&self) -> Vec<(&'static str, &'static str)> {
        let own = (self.path.is_some(), "your own questions, which need a `path`");
        let built_in = |name: &str| self.path.is_none() && self.name == name;
        let math = (built_in("math"), "the built-in `math`");
        let generated = (self.generate.is_some(), "`sudoku` with `generate`");
        let judged =
            (self.scorer.is_some_and(ScorerKind::has_judge), "the `model`, `rubric` and `arena` scorers");
        let may_judge = (
            judged.0 || self.scorer == Some(ScorerKind::Python) || self.is_tau2(),
            "the `model`, `simpleqa`, `rubric` and `arena` scorers, or one in Python",
        );
        let rubric = (self.scorer == Some(ScorerKind::Rubric), "the `rubric` scorer");
        let arena = (self.scorer == Some(ScorerKind::Arena), "the `arena` scorer");
        let chosen =
            matches!(self.scorer, Some(ScorerKind::Choice | ScorerKind::Choices)) || !self.options.is_empty();
        let numeric = matches!(self.scorer, Some(ScorerKind::Number | ScorerKind::Math));
        let no_episodes = (!self.has_episodes(), "a benchmark with no `environment`, `mcp` or `user`");
        let keys = [
            ("subjects", !self.subjects.is_empty(), math),
            ("levels", !self.levels.is_empty(), math),
            ("from_tomi", self.from_tomi.is_some(), (built_in("t4d"), "the built-in `t4d`")),
            ("generate", self.generate.is_some(), (built_in("sudoku"), "the built-in `sudoku`")),
            ("blanks", self.blanks.is_some(), generated),
            ("prompts_file", self.prompts_file.is_some(), (self.is_tau2(), "the built-in `tau2`")),
            ("environment", self.environment.is_some(), own),
            ("mcp", !self.mcp.is_empty(), own),
            ("user", self.user.is_some(), (own.0 || self.is_tau2(), "your own scenarios, and `tau2`")),
            (
                "scenario",
                self.scenario.is_some(),
                (own.0 && self.user.is_some(), "your own scenarios, with a `user`"),
            ),
            (
                "max_turns",
                self.max_turns.is_some(),
                (self.has_episodes(), "a benchmark with an `environment`, `mcp` or `user`"),
            ),
            ("turns", self.turns.is_some(), no_episodes),
            ("tools", self.tools.is_some(), no_episodes),
            ("tools_file", self.tools_file.is_some(), no_episodes),
            ("input", self.input.is_some(), own),
            ("files", !self.files.is_empty(), own),
            ("skip_files", !self.skip_files.is_empty(), own),
            (
                "list_options",
                self.list_options.is_some(),
                (!self.options.is_empty(), "questions with `options`"),
            ),
            ("columns", !self.columns.is_empty(), own),
            ("sheet", self.sheet.is_some(), own),
            ("skip_bad_rows", self.skip_bad_rows.is_some(), own),
            ("shuffle_options", self.shuffle_options.is_some(), (chosen, "questions with options")),
            ("task", self.task.is_some(), (!self.has_task_in_path(), "a `path` with no `{task}`")),
            ("turns", self.turns.is_some(), own),
            ("tools", self.tools.is_some(), own),
            ("tools_file", self.tools_file.is_some(), own),
            (
                "tools_file",
                self.tools_file.is_some(),
                (self.tools.is_none(), "rows with no `tools` of their own"),
            ),
            ("schema", self.schema.is_some(), no_episodes),
            ("schema", self.schema.is_some(), (self.turns.is_none(), "questions with no `turns`")),
            ("replace", !self.replace.is_empty(), own),
            ("template", self.template.is_some(), own),
            ("target", self.target.is_some(), own),
            ("id", self.id.is_some(), own),
            ("task", self.task.is_some(), own),
            ("options", !self.options.is_empty(), own),
            ("scorer", self.scorer.is_some(), own),
            ("examples", self.examples.is_some(), own),
            ("encoding", self.encoding.is_some(), own),
            ("quoted", self.quoted.is_some(), own),
            ("words", !self.words.is_empty(), (self.scorer == Some(ScorerKind::Word), "the `word` scorer")),
            ("judge", !self.judge.is_empty(), may_judge),
            (
                "judge_prompt",
                self.judge_prompt.is_some(),
                (judged.0 && self.scorer != Some(ScorerKind::Simpleqa), judged.1),
            ),
            ("rubric", self.rubric.is_some(), rubric),
            ("scale", self.scale.is_some(), rubric),
            ("pairing", self.pairing.is_some(), arena),
            (
                "baseline",
                self.baseline.is_some(),
                (arena.0, "the `arena` scorer; the sweep's own goes above every table"),
            ),
            ("control", self.control.is_some(), arena),
            ("solution", self.solution.is_some(), (self.examples.is_some(), "a file of `examples`")),
            ("target_is", self.target_is.is_some(), own),
            (
                "target_is",
                self.target_is.is_some_and(|it| !matches!(it, TargetIs::List | TargetIs::Text)),
                (chosen, "questions with options"),
            ),
            ("decimal_mark", self.decimal_mark.is_some(), (numeric, "the `number` and `math` scorers")),
        ];
        let misplaced = keys.into_iter().filter(|&(_, set, (applies, _))| set && !applies);
        misplaced.map(|(key, _, (_, home))| (key, home)).collect()
    }
}
