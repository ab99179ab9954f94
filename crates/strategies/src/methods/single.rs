//! Methods of one call: the answer alone, chain of thought, and Plan-and-Solve.

use std::sync::Arc;

use async_trait::async_trait;
use minijinja::value::Serde;
use minijinja::{Value, context};

use super::{Constructed, MAX_SHOTS};
use crate::answer::{Closing, about};
use crate::setup::Setup;
use crate::template::Template;
use crate::{CallEstimate, Context, Fault, Method, Needs, Solution, Step, Task, Temperature};

struct Single {
    template: Template,
    shots: usize,
    temperature: Temperature,
    closing: Closing,
}

pub fn direct(setup: &mut Setup) -> Constructed {
    if setup.defaults.has_schema {
        // Read here too, so that one entry can serve benchmarks with and without a schema.
        Closing::new(setup)?;
        let shots = setup.params.count("shots", 0..=MAX_SHOTS, 0)?;
        return super::plain::with_shots(setup, shots);
    }
    build(setup, "direct.jinja")
}

pub fn cot(setup: &mut Setup) -> Constructed {
    build(setup, "cot.jinja")
}

pub fn plan_and_solve(setup: &mut Setup) -> Constructed {
    let plus = setup.params.flag("plus", false)?;
    build(setup, if plus { "plan-and-solve-plus.jinja" } else { "plan-and-solve.jinja" })
}

fn build(setup: &mut Setup, file: &str) -> Constructed {
    Ok(Arc::new(Single {
        template: setup.template(file)?,
        shots: setup.params.count("shots", 0..=MAX_SHOTS, 0)?,
        temperature: setup.params.temperature("temperature", setup.answer_temperature())?,
        closing: Closing::new(setup)?,
    }))
}

#[async_trait]
impl Method for Single {
    async fn solve(&self, ctx: &Context, task: &Task) -> Result<Solution, Fault> {
        let request = self.template.once(with_examples(task), self.temperature)?;
        let reply = ctx.complete(Step::named("solve"), request).await;
        self.closing.settle(ctx, &task.question, reply).await
    }

    fn needs(&self) -> Needs {
        Needs { worked: self.shots, ..Needs::default() }
    }

    fn estimate(&self) -> CallEstimate {
        let most = 1 + self.closing.calls();
        CallEstimate::in_a_row(1, 1, most)
    }
}

pub fn with_examples(task: &Task) -> Value {
    context! { examples => Serde(&task.worked), ..about(&task.question) }
}
