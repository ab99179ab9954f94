//! What `score` prints for a row.

use evalmill_benchmarks::score::scorers::{Scored, list};
use evalmill_benchmarks::score::{AnswerCheck, Verdict};
use evalmill_core::score::{Scores, Status};
use serde::Serialize;
use serde_json::{Map, Value};

use super::exported::NamedChecks;

/// What becomes of one row.
pub enum RowOutcome {
    Scored(ScoredRow),
    /// It is an exported row that cannot be scored here, for this reason.
    Skipped(&'static str),
}

#[derive(Serialize)]
pub struct ScoredRow {
    pub correct: bool,
    answer: Option<String>,
    rule: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    scores: Option<Map<String, Value>>,
    explanation: Option<String>,
}

impl From<AnswerCheck> for ScoredRow {
    fn from(AnswerCheck { verdict, answer, rule, explanation }: AnswerCheck) -> Self {
        Self { correct: verdict == Verdict::Correct, answer, rule, scores: None, explanation }
    }
}

impl From<Scored> for ScoredRow {
    fn from(Scored { scores, answer, explanation, .. }: Scored) -> Self {
        let (answer, rule) = answer.unzip();
        Self {
            correct: scores.correct() == Some(true),
            answer,
            rule: rule.unwrap_or("none"),
            scores: Some(scores.iter().map(|score| (score.name.clone(), score.value.into())).collect()),
            explanation,
        }
    }
}

impl From<NamedChecks> for ScoredRow {
    fn from(mut checks: NamedChecks) -> Self {
        let (first_name, first) = checks.remove(0);
        if checks.is_empty() {
            return first.into();
        }
        let scored = |check: &AnswerCheck| Scored {
            answer: check.answer.clone().map(|answer| (answer, check.rule)),
            explanation: check.explanation.clone(),
            ..Scored::new(Status::Answered, Scores::right_or_wrong(check.verdict == Verdict::Correct))
        };
        let further = checks.iter().map(|(name, check)| (name.as_str(), scored(check)));
        list::joined(&first_name, scored(&first), further.collect()).into()
    }
}
