//! Has a base model go on from worked examples. There are no instructions, since it would not follow them.

use std::sync::Arc;

use async_trait::async_trait;

use super::single::with_examples;
use super::{Constructed, MAX_SHOTS};
use crate::answer::solution_of;
use crate::setup::Setup;
use crate::{
    CallEstimate, Context, Fault, Finish, Method, Needs, Reply, Solution, Step, Task, Temperature, Template,
};

/// Begins each question of the prompt, and so any that the model makes up after its answer.
const NEXT_QUESTION: &str = "\nQuestion:";

struct FewShot {
    template: Template,
    shots: usize,
    temperature: Temperature,
}

pub fn build(setup: &mut Setup) -> Constructed {
    Ok(Arc::new(FewShot {
        template: setup.template("few-shot.jinja")?,
        shots: setup.params.count("shots", 0..=MAX_SHOTS, 5)?,
        temperature: setup.params.temperature("temperature", setup.answer_temperature())?,
    }))
}

#[async_trait]
impl Method for FewShot {
    async fn solve(&self, ctx: &Context, task: &Task) -> Result<Solution, Fault> {
        let request = self.template.once(with_examples(task), self.temperature)?;
        let reply = ctx.complete(Step::named("solve"), request).await;
        // The model's own `stop` may let it run on.
        let answer =
            reply.text().split_once(NEXT_QUESTION).map(|(answer, _)| Reply::new(answer, Finish::Complete));
        Ok(solution_of(&task.question, answer.unwrap_or(reply)))
    }

    fn needs(&self) -> Needs {
        Needs { worked: self.shots, ..Needs::default() }
    }

    fn estimate(&self) -> CallEstimate {
        CallEstimate::ONE_CALL
    }
}
