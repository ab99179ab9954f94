//! OpenAI's Chat Completions, and the many servers that imitate it.

use std::borrow::Cow;

use evalmill_base::call::Finish;
use evalmill_base::ids::ContentHash;
use evalmill_base::money::Usage;
use evalmill_catalog::presets::{CapField, EffortField, NO_EFFORT, SeedField};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::text::{Text, append};
use super::{Adapter, Call, if_readable, is_false, joined};
use crate::provider::failure::Failure;
use crate::provider::reply::Draft;

pub(super) struct OpenAi;

impl Adapter for OpenAi {
    fn url(&self, base: &Url, _: &Call) -> Url {
        joined(base, ["chat", "completions"])
    }

    fn encode(&self, call: &Call) -> Vec<u8> {
        let Call { dialect, model, prompt, .. } = *call;
        let system =
            call.system().map(|text| Message { role: "system", content: Content::Text(text.into()) });
        let history =
            call.history("assistant").map(|(role, text)| Message { role, content: Content::Text(text) });
        let user = Message { role: "user", content: user_content(call) };
        let cap_in = |field| (dialect.cap_field == field).then_some(model.max_tokens);
        let seed_in = |field| (dialect.seed_field == field).then_some(call.seed);
        // Left to themselves, these models charge a premium to cache every long prompt, though few recur.
        let could_be_cached =
            call.rule.cache_min_tokens.is_some_and(|least| prompt.bytes() >= least as usize / 2);
        call.body(&Request {
            model: &model.name,
            messages: system.into_iter().chain(history).chain([user]).collect(),
            max_tokens: cap_in(CapField::MaxTokens),
            max_completion_tokens: cap_in(CapField::MaxCompletionTokens),
            temperature: prompt.temperature,
            top_p: prompt.top_p,
            seed: seed_in(SeedField::Seed),
            random_seed: seed_in(SeedField::RandomSeed),
            stream: call.stream,
            stream_options: (call.stream && dialect.asks_for_stream_usage)
                .then_some(StreamOptions { include_usage: true }),
            prompt_cache_options: could_be_cached.then_some(EXPLICIT),
            prompt_cache_key: dialect.takes_cache_key.then(|| call.shared_prefix()).flatten(),
            effort: call.effort().map(|effort| effort_fields(call, effort)),
        })
    }

    fn read_body(&self, json: &[u8], draft: &mut Draft) -> serde_json::Result<()> {
        if read(json, draft)? {
            draft.finish.get_or_insert(Finish::Complete);
        }
        Ok(())
    }

    fn read_event(&self, json: &[u8], draft: &mut Draft) -> serde_json::Result<()> {
        read(json, draft).map(drop)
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
        prompt_cache_breakpoint: marked.then_some(EXPLICIT),
    };
    Content::Parts(parts.map(part).collect())
}

fn effort_fields(call: &Call, effort: &str) -> Value {
    match (call.dialect.effort_field, effort) {
        (EffortField::DeepSeek, NO_EFFORT) => json!({"thinking": {"type": "disabled"}}),
        (EffortField::Together, NO_EFFORT) => json!({"reasoning": {"enabled": false}}),
        (EffortField::DashScope, NO_EFFORT) => json!({"enable_thinking": false}),
        (EffortField::DashScope, _) => {
            json!({"enable_thinking": true, "thinking_budget": call.thinking_budget(effort)})
        }
        (EffortField::OpenRouter, _) => json!({"reasoning": {"effort": effort}}),
        _ => json!({"reasoning_effort": effort}),
    }
}

/// Some servers refuse a null, so what is not set is left out.
#[derive(Serialize)]
struct Request<'a> {
    model: &'a str,
    messages: Vec<Message<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_completion_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    top_p: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    seed: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    random_seed: Option<u32>,
    #[serde(skip_serializing_if = "is_false")]
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_options: Option<StreamOptions>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_cache_options: Option<CacheMode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_cache_key: Option<ContentHash>,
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
    prompt_cache_breakpoint: Option<CacheMode>,
}

#[derive(Serialize)]
struct CacheMode {
    mode: &'static str,
}

const EXPLICIT: CacheMode = CacheMode { mode: "explicit" };

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

/// Reads a whole reply or one chunk of a stream, and says whether it held a message.
fn read(json: &[u8], draft: &mut Draft) -> serde_json::Result<bool> {
    let reply: Reply = serde_json::from_slice(json)?;
    if draft.served_by.is_none() {
        draft.served_by = reply.model.map(|name| name.text.into_owned()).filter(|name| !name.is_empty());
    }
    let counted = reply.usage.or(reply.x_groq.and_then(|groq| groq.usage)).and_then(WireUsage::buckets);
    draft.usage = counted.or(draft.usage);
    let mut choice = reply.choices.into_iter().flatten().next().unwrap_or_default();
    if let Some(error) = reply.error.or(choice.error.take()) {
        draft.failure = Some(Failure::of_json(&error));
    } else if reply.object.is_some_and(|object| object.text == "error") {
        draft.failure = Some(Failure::of_json(&serde_json::from_slice(json)?));
    }
    let has_message = choice.message.is_some();
    if let Some(message) = choice.message.or(choice.delta) {
        read_message(message, draft);
    }
    let finish = match choice.finish_reason.as_ref().map_or("", |reason| &reason.text) {
        "" => None,
        "length" | "model_length" => Some(Finish::Truncated),
        "content_filter" => Some(Finish::Refused),
        reason @ ("error" | "insufficient_system_resource" | "abort") => {
            draft.failure.get_or_insert_with(|| Failure::saying(format!("the reply ended with `{reason}`")));
            None
        }
        _ => Some(Finish::Complete),
    };
    if finish.is_some() || (has_message && draft.declined) {
        draft.finish = if draft.declined { Some(Finish::Refused) } else { finish };
    }
    Ok(has_message)
}

fn read_message(message: ReplyMessage, draft: &mut Draft) {
    let said = |text: &Text| !text.text.is_empty();
    // A server that is moving from one field to the other fills both.
    append(&mut draft.reasoning, message.reasoning_content.filter(said).or(message.reasoning));
    if let Some(content) = &message.content {
        draft.reasoning.push_str(&content.thinking);
    }
    append(&mut draft.text, message.content);
    let refusal = message.refusal.filter(said);
    draft.declined |= refusal.is_some();
    append(&mut draft.text, refusal);
}

#[derive(Deserialize)]
struct Reply<'a> {
    #[serde(borrow)]
    object: Option<Text<'a>>,
    #[serde(borrow)]
    model: Option<Text<'a>>,
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    #[serde(default, deserialize_with = "if_readable")]
    usage: Option<WireUsage>,
    x_groq: Option<Groq>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Groq {
    #[serde(default, deserialize_with = "if_readable")]
    usage: Option<WireUsage>,
}

#[derive(Default, Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    message: Option<ReplyMessage<'a>>,
    #[serde(borrow)]
    delta: Option<ReplyMessage<'a>>,
    #[serde(borrow)]
    finish_reason: Option<Text<'a>>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct ReplyMessage<'a> {
    #[serde(borrow)]
    content: Option<Text<'a>>,
    #[serde(borrow)]
    reasoning_content: Option<Text<'a>>,
    #[serde(borrow)]
    reasoning: Option<Text<'a>>,
    #[serde(borrow)]
    refusal: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct WireUsage {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    total_tokens: Option<u64>,
    prompt_cache_hit_tokens: Option<u64>,
    prompt_tokens_details: Option<Details>,
    completion_tokens_details: Option<Details>,
}

#[derive(Default, Deserialize)]
struct Details {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
    reasoning_tokens: Option<u64>,
}

impl WireUsage {
    /// This format counts cached tokens inside the prompt, and reasoning inside the completion.
    fn buckets(self) -> Option<Usage> {
        let prompt = self.prompt_tokens?;
        let details = self.prompt_tokens_details.unwrap_or_default();
        let cache_read = details.cached_tokens.max(self.prompt_cache_hit_tokens).unwrap_or(0).min(prompt);
        let cache_write = details.cache_write_tokens.unwrap_or(0).min(prompt - cache_read);
        // A server that counts reasoning outside the completion still has it in the total.
        let output =
            self.completion_tokens.max(self.total_tokens.and_then(|total| total.checked_sub(prompt)))?;
        let reasoning = self.completion_tokens_details.and_then(|details| details.reasoning_tokens);
        Some(Usage {
            fresh_input: prompt - cache_read - cache_write,
            cache_read,
            cache_write,
            output,
            reasoning: reasoning.unwrap_or(0).min(output),
        })
    }
}
