//! Anthropic's Messages.

use std::borrow::Cow;

use evalmill_base::call::Finish;
use evalmill_base::money::Usage;
use evalmill_catalog::presets::NO_EFFORT;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::text::{Text, append};
use super::{Adapter, Call, if_readable, is_false, joined};
use crate::provider::failure::Failure;
use crate::provider::reply::Draft;

const LEAST_THINKING_BUDGET: u32 = 1_024;

pub(super) struct Anthropic;

impl Adapter for Anthropic {
    fn url(&self, base: &Url, _: &Call) -> Url {
        joined(base, ["messages"])
    }

    fn encode(&self, call: &Call) -> Vec<u8> {
        let history = call.history_without_blanks("assistant");
        let history = history.map(|(role, text)| Message { role, content: Content::Text(text) });
        call.body(&Request {
            model: &call.model.name,
            max_tokens: call.model.max_tokens,
            system: call.system(),
            messages: history.chain([Message { role: "user", content: user_content(call) }]).collect(),
            temperature: call.prompt.temperature,
            top_p: call.prompt.top_p,
            stream: call.stream,
            effort: call.effort().map(|effort| effort_fields(call, effort)),
        })
    }

    fn read_body(&self, json: &[u8], draft: &mut Draft) -> serde_json::Result<()> {
        let reply: Reply = serde_json::from_slice(json)?;
        let has_content = reply.content.is_some();
        read_message(reply, draft);
        if has_content {
            draft.finish.get_or_insert(Finish::Complete);
        }
        Ok(())
    }

    fn read_event(&self, json: &[u8], draft: &mut Draft) -> serde_json::Result<()> {
        let event: Event = match serde_json::from_slice(json) {
            Ok(event) => event,
            // An event of a kind that is new may have any shape.
            Err(error) => {
                let kind = &serde_json::from_slice::<Value>(json)?["type"];
                let read_here =
                    ["message_start", "content_block_start", "content_block_delta", "message_delta"];
                return if read_here.iter().any(|known| kind == known) { Err(error) } else { Ok(()) };
            }
        };
        match &*event.r#type.unwrap_or_default().text {
            "message_start" => {
                event.message.into_iter().for_each(|message| read_message(message, draft));
                draft.usage_is_partial = true;
            }
            "content_block_start" | "content_block_delta" => {
                event.content_block.or(event.delta).into_iter().for_each(|block| read_block(block, draft));
            }
            "message_delta" => {
                if let Some(usage) = event.usage {
                    draft.usage_is_partial &= usage.output_tokens.is_none();
                    draft.usage = usage.over(draft.usage);
                }
                read_stop_reason(event.delta.and_then(|delta| delta.stop_reason), draft);
            }
            "message_stop" => draft.done = true,
            _ => {}
        }
        if let Some(error) = event.error {
            draft.failure = Some(Failure::of_json(&error));
            draft.done = true;
        }
        Ok(())
    }
}

fn user_content<'a>(call: &Call<'a>) -> Content<'a> {
    let Some((shared, rest)) = call.cacheable_parts() else {
        return Content::Text(call.prompt.user.as_str().into());
    };
    let parts = [(shared, call.marks_prefix), (rest, false)].into_iter().filter(|(text, _)| !text.is_empty());
    let part = |(text, marked): (_, bool)| Part {
        r#type: "text",
        text,
        cache_control: marked.then_some(CacheControl { r#type: "ephemeral" }),
    };
    Content::Parts(parts.map(part).collect())
}

fn effort_fields(call: &Call, effort: &str) -> Value {
    if effort == NO_EFFORT {
        json!({"thinking": {"type": "disabled"}})
    } else if call.rule.thinking_budget {
        let budget = call.thinking_budget(effort).max(LEAST_THINKING_BUDGET);
        json!({"thinking": {"type": "enabled", "budget_tokens": budget}})
    } else {
        let effort = if effort == "minimal" { "low" } else { effort };
        json!({"thinking": {"type": "adaptive"}, "output_config": {"effort": effort}})
    }
}

#[derive(Serialize)]
struct Request<'a> {
    model: &'a str,
    max_tokens: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    system: Option<&'a str>,
    messages: Vec<Message<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    top_p: Option<f64>,
    #[serde(skip_serializing_if = "is_false")]
    stream: bool,
    #[serde(flatten)]
    effort: Option<Value>,
}

#[derive(Serialize)]
struct Message<'a> {
    role: &'static str,
    content: Content<'a>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Part<'a>>),
}

#[derive(Serialize)]
struct Part<'a> {
    r#type: &'static str,
    text: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<CacheControl>,
}

#[derive(Serialize)]
struct CacheControl {
    r#type: &'static str,
}

fn read_message(message: Reply, draft: &mut Draft) {
    draft.served_by = message.model;
    draft.usage = message.usage.and_then(|usage| usage.over(None));
    draft.failure = message.error.as_ref().map(Failure::of_json);
    message.content.into_iter().flatten().for_each(|block| read_block(block, draft));
    read_stop_reason(message.stop_reason, draft);
}

fn read_block(block: Block, draft: &mut Draft) {
    match &*block.r#type.unwrap_or_default().text {
        "text" | "text_delta" => append(&mut draft.text, block.text),
        "thinking" | "thinking_delta" | "redacted_thinking" => {
            draft.has_output = true;
            append(&mut draft.reasoning, block.thinking);
        }
        _ => {}
    }
}

fn read_stop_reason(reason: Option<Text>, draft: &mut Draft) {
    let Some(reason) = reason else { return };
    draft.finish = Some(match &*reason.text {
        "max_tokens" | "model_context_window_exceeded" | "pause_turn" => Finish::Truncated,
        "refusal" => {
            draft.unbilled = !draft.has_output && draft.text.is_empty();
            Finish::Refused
        }
        "schema_enforcement_failed" => {
            draft.text.clear();
            Finish::Complete
        }
        _ => Finish::Complete,
    });
}

#[derive(Deserialize)]
struct Reply<'a> {
    model: Option<String>,
    #[serde(borrow)]
    content: Option<Vec<Block<'a>>>,
    #[serde(borrow)]
    stop_reason: Option<Text<'a>>,
    #[serde(default, deserialize_with = "if_readable")]
    usage: Option<WireUsage>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow)]
    r#type: Option<Text<'a>>,
    #[serde(borrow)]
    message: Option<Reply<'a>>,
    #[serde(borrow)]
    content_block: Option<Block<'a>>,
    #[serde(borrow)]
    delta: Option<Block<'a>>,
    #[serde(default, deserialize_with = "if_readable")]
    usage: Option<WireUsage>,
    error: Option<Value>,
}

/// A block of content, or a stream's addition to one or to the message.
#[derive(Deserialize)]
struct Block<'a> {
    #[serde(borrow)]
    r#type: Option<Text<'a>>,
    #[serde(borrow)]
    text: Option<Text<'a>>,
    #[serde(borrow)]
    thinking: Option<Text<'a>>,
    #[serde(borrow)]
    stop_reason: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct WireUsage {
    input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    output_tokens_details: Option<OutputDetails>,
}

#[derive(Deserialize)]
struct OutputDetails {
    thinking_tokens: Option<u64>,
}

impl WireUsage {
    /// A stream's counts are running totals, so each replaces the one before it.
    fn over(self, earlier: Option<Usage>) -> Option<Usage> {
        let known = earlier.unwrap_or_default();
        let output = self.output_tokens.or(earlier.map(|usage| usage.output))?;
        let thinking = self.output_tokens_details.and_then(|details| details.thinking_tokens);
        Some(Usage {
            fresh_input: self.input_tokens.or(earlier.map(|usage| usage.fresh_input))?,
            cache_read: self.cache_read_input_tokens.unwrap_or(known.cache_read),
            cache_write: self.cache_creation_input_tokens.unwrap_or(known.cache_write),
            output,
            reasoning: thinking.unwrap_or(known.reasoning).min(output),
        })
    }
}
