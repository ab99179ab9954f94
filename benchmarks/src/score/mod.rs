//! Whether a reply gives the gold answer.

mod describe;
mod grader;
mod scorer;

use evalmill_answers::Question;

pub use describe::describe;
pub use grader::{grading_prompt, read_grade};
pub use scorer::{Scorer, UnknownScorer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Correct,
    Wrong,
    NoAnswer,
    /// A model must decide: ask it [`grading_prompt`] and give its reply to [`read_grade`].
    NeedsGrader,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Score {
    pub verdict: Verdict,
    pub answer: Option<String>,
    /// The rule that found the answer, or `none`.
    pub rule: &'static str,
}

/// In a reply that was `cut_off`, only a stated answer counts: its last number is unfinished reasoning.
pub fn score(scorer: Scorer, question: &Question, target: &str, reply: &str, cut_off: bool) -> Score {
    let found = if cut_off { question.stated_answer(reply) } else { question.extract(reply) };
    let Some(found) = found else {
        return Score { verdict: Verdict::NoAnswer, answer: None, rule: "none" };
    };
    let verdict = match scorer {
        Scorer::Model => Verdict::NeedsGrader,
        _ if question.format.same(&found.answer, target) => Verdict::Correct,
        _ => Verdict::Wrong,
    };
    Score { verdict, answer: Some(found.answer), rule: found.rule }
}

/// Whether a gold answer can be scored at all.
pub fn check_target(_scorer: Scorer, _question: &Question, target: &str) -> Result<(), String> {
    if target.trim().is_empty() { Err("the gold answer is empty".into()) } else { Ok(()) }
}
