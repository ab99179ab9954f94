//! Asks a model whether an open answer agrees with the gold.

use async_trait::async_trait;
use evalmill_base::method::{Request, Role, Solution, Step};
use evalmill_base::score::{Scores, Status};
use evalmill_strategies::{Context, Fault};

use super::answer::AnswerMatch;
use super::{Scored, Scorer, ScorerNeeds};
use crate::Item;
use crate::score::{grading_prompt, read_grade};

/// A grade that cannot be read is asked for once more.
const TRIES: u32 = 2;

pub struct ModelGrader;

#[async_trait]
impl Scorer for ModelGrader {
    fn needs(&self) -> ScorerNeeds {
        ScorerNeeds { calls: 1, programs: false }
    }

    async fn score(&self, ctx: &Context, item: &Item<'_>, solution: &Solution) -> Result<Scored, Fault> {
        let read = AnswerMatch.score(ctx, item, solution).await?;
        if read.status != Status::Answered {
            return Ok(read);
        }
        let prompt = grading_prompt(&item.question, &item.reference(), &solution.text);
        for sample in 0..TRIES {
            let request = Request { prompt: prompt.clone(), sample, role: Role::Judge, ..Request::default() };
            let reply = ctx.complete(Step::nth("grade", sample as usize), request).await;
            if let Some(correct) = read_grade(&reply.text) {
                return Ok(Scored { scores: Scores::right_or_wrong(correct), ..read });
            }
        }
        Err(Fault("the grading model's verdict could not be read; try another `judge`".into()))
    }
}
