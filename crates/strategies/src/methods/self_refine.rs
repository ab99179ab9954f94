//! Self-Refine: draft, then review and rewrite until the review finds no fault.

use std::sync::Arc;

use async_trait::async_trait;
use minijinja::context;

use super::Constructed;
use super::single::with_examples;
use crate::answer::{Answered, Closing, about};
use crate::setup::Setup;
use crate::template::{Template, or_fallback};
use crate::{CallEstimate, Context, Fault, Method, Request, Solution, Step, Task, Temperature, parse};

struct SelfRefine {
    cot: Template,
    feedback: Template,
    rewrite: Template,
    rounds: usize,
    draft_temperature: Temperature,
    temperature: Temperature,
    closing: Closing,
}

pub fn build(setup: &mut Setup) -> Constructed {
    Ok(Arc::new(SelfRefine {
        cot: setup.template("cot.jinja")?,
        feedback: setup.template("refine-feedback.jinja")?,
        rewrite: setup.template("refine-rewrite.jinja")?,
        rounds: setup.params.count("rounds", 1..=20, 4)?,
        draft_temperature: setup.params.temperature("draft_temperature", setup.answer_temperature())?,
        temperature: setup.params.temperature("temperature", 0.7)?,
        closing: Closing::new(setup)?,
    }))
}

#[async_trait]
impl Method for SelfRefine {
    async fn solve(&self, ctx: &Context, task: &Task) -> Result<Solution, Fault> {
        let question = &task.question;
        let request = self.cot.once(with_examples(task), self.draft_temperature)?;
        let mut draft = ctx.complete(Step::named("draft"), request).await;
        let mut answered = Answered::read(question, &draft);
        let mut attempts = Vec::new();
        for round in 0..self.rounds {
            if !draft.is_usable() {
                break;
            }
            let step = Step::nth("round", round);
            let request = self
                .feedback
                .once(context! { draft => draft.text().trim(), ..about(question) }, self.temperature)?;
            // A rewrite may repeat a draft word for word, and is still owed a review of its own.
            let feedback =
                ctx.complete(step.then("feedback"), Request { sample: round as u32, ..request }).await;
            if or_fallback(ctx, parse::verdict(&feedback), false) {
                break;
            }
            attempts.push(context! { solution => draft.text().trim(), feedback => feedback.text().trim() });
            let request = self
                .rewrite
                .once(context! { attempts => attempts.clone(), ..about(question) }, self.temperature)?;
            draft = ctx.complete(step.then("rewrite"), request).await;
            answered = Answered::read(question, &draft).or(answered);
        }
        match answered {
            Some(answered) => Ok(answered.into_solution(question)),
            None => self.closing.settle(ctx, question, draft).await,
        }
    }

    fn estimate(&self) -> CallEstimate {
        let most = 1 + 2 * self.rounds as u32 + self.closing.calls();
        CallEstimate::in_a_row(1, 3, most)
    }
}
