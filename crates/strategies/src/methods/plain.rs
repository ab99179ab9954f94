//! Sends the item as it is, with no closing call, and no instructions but the form of a scored answer.

use std::sync::Arc;

use async_trait::async_trait;
use evalmill_core::conversation::Conversation;
use evalmill_core::history::History;
use evalmill_core::message::Message;

use super::Constructed;
use crate::params::Params;
use crate::setup::Setup;
use crate::{CallEstimate, Context, Fault, Method, Request, Solution, Step, Task, Temperature};

struct Plain {
    temperature: Temperature,
    /// It is off for an application, which is asked an item as it is.
    sends_schema: bool,
}

pub fn build(setup: &mut Setup) -> Constructed {
    if setup.params.optional("answer_form", setup.defaults.asks_for_form, Params::flag)? {
        setup.answer_form = Some(setup.template("answer-form.jinja")?);
    }
    with_shots(setup, 0)
}

/// Builds the call alone. The worked examples are for the prompt that asks for a schema.
pub fn with_shots(setup: &mut Setup, shots: usize) -> Constructed {
    setup.shots_of_only_call = Some(shots);
    Ok(Arc::new(Plain {
        sends_schema: setup.defaults.has_schema,
        temperature: setup.params.temperature("temperature", setup.answer_temperature())?,
    }))
}

#[async_trait]
impl Method for Plain {
    async fn solve(&self, ctx: &Context, task: &Task) -> Result<Solution, Fault> {
        let (Conversation { tools, after_question, .. }, question) =
            (&task.conversation, task.question.text.clone());
        let mut request =
            Request { tools: tools.clone(), temperature: self.temperature, ..Request::default() };
        request.output_schema = task.conversation.output_schema().filter(|_| self.sends_schema);
        if after_question.is_empty() {
            request.prompt = question;
        } else {
            request.history = History::from([Message::user(question)]).followed_by(after_question);
        }
        let reply = ctx.complete(Step::named("reply"), request).await;
        Ok(Solution { response: reply.response, ..Solution::of_message(&reply.message, reply.finish) })
    }

    fn estimate(&self) -> CallEstimate {
        CallEstimate::ONE_CALL
    }
}
