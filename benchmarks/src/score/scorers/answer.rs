//! Compares the answer in a reply with the gold.

use async_trait::async_trait;
use evalmill_base::method::{Finish, Solution};
use evalmill_base::score::{Scores, Status};
use evalmill_strategies::{Context, Fault};

use super::{Scored, Scorer};
use crate::Item;
use crate::score::{Verdict, score_any};

/// Says right or wrong, by the rule of equality that each item names.
pub struct AnswerMatch;

#[async_trait]
impl Scorer for AnswerMatch {
    async fn score(&self, _: &Context, item: &Item<'_>, solution: &Solution) -> Result<Scored, Fault> {
        let cut_off = solution.finish != Finish::Complete;
        let found = score_any(item.scorer, &item.question, &item.golds(), &solution.text, cut_off);
        Ok(Scored {
            status: if found.answer.is_some() {
                Status::Answered
            } else {
                Status::unanswered(solution.finish)
            },
            scores: Scores::right_or_wrong(found.verdict == Verdict::Correct),
            answer: found.answer.map(|answer| (answer, found.rule)),
        })
    }
}
