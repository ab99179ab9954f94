//! Scores a row of `evalmill export` as its sweep did.

use evalmill_benchmarks::golds_of;
use evalmill_benchmarks::score::identity::scorers_in;
use evalmill_benchmarks::score::{AnswerCheck, Row, score_any};
use evalmill_core::problem::Problem;
use serde_json::{Map, Value};

/// Whether a row says how its sweep read and scored it.
pub fn is_exported(row: &Map<String, Value>) -> bool {
    row.get("answer_format").is_some_and(Value::is_object) && row.contains_key("scorer")
}

/// Whether an exported row is of a built-in benchmark whose scorer reads more of an item than the row holds.
pub fn needs_its_item(row: &Map<String, Value>) -> bool {
    let text = |key| row.get(key).and_then(Value::as_str);
    // A scorer's name may be followed by its version.
    let names = (text("benchmark"), text("scorer").and_then(|scorer| scorer.split('/').next()));
    text("output").is_some()
        && matches!(
            names,
            (Some("ifeval"), Some("ifeval"))
                | (Some("bfcl"), Some("bfcl"))
                | (Some("humaneval" | "mbpp"), Some("evalplus"))
        )
}

/// The verdicts of a row's scorers, each with its name. It is never empty.
pub type NamedChecks = Vec<(String, AnswerCheck)>;

/// Scores an exported row, or says why it cannot be scored here. Further scorers that need the sweep are left out.
pub fn score_exported(row: &Map<String, Value>) -> Result<Result<NamedChecks, &'static str>, Problem> {
    let text = |key| super::fields::text(row, key).map(Option::unwrap_or_default);
    if row.get("output").is_none_or(Value::is_null) {
        return Ok(Err("it has no output"));
    }
    let identity = text("scorer")?;
    let mut scorers = scorers_in(&identity);
    let scorer = match scorers.next().and_then(|first| first.rule()) {
        Some(scorer) => scorer,
        None if identity == "none" => return Ok(Err("it has no scorer")),
        None => return Ok(Err("its scorer needs the sweep: use `evalmill rescore`")),
    };
    let mut question = row["answer_format"].clone();
    question["text"] = text("input")?.into();
    let question = serde_json::from_value(question).map_err(|error| {
        Problem::new(
            format!("`answer_format` cannot be read: {error}"),
            "keep it as `evalmill export` wrote it",
        )
    })?;
    let (target, output, cut_off) =
        (text("target")?, text("output")?, row.get("cut_off") == Some(&Value::Bool(true)));
    let golds = golds_of(&target);
    let mut checks = vec![(scorer.name().to_owned(), score_any(scorer, &question, &golds, &output, cut_off))];
    let (language, extract) = (question.language, question.extract.as_ref());
    let row = Row { input: &question.text, output: &output, cut_off, language, extract, ..Row::default() };
    for (name, kind) in
        scorers.filter_map(|further| Some((further.label.unwrap_or(further.text), further.rule()?)))
    {
        let check = Row { benchmark: kind.name(), ..row }.score_any(&golds);
        checks.push((name.into(), check.map_err(|bad| Problem::new(bad.cause, bad.remedy))?));
    }
    Ok(Ok(checks))
}
