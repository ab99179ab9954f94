//! OpenAI's Chat Completions, and the many servers that imitate it.

use evalmill_catalog::presets::PdfPart;
use evalmill_core::call::Finish;
use evalmill_core::ids::ContentHash;
use evalmill_core::message::{Role, ToolCall};
use evalmill_core::money::Usd;
use evalmill_core::rules::{CapField, EffortField, NO_EFFORT, SeedField};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use url::Url;

use super::blocks::{Block, Outgoing, arguments_text, text_before_files};
use super::logprobs::ChoiceLogprobs;
use super::text::{MessageContent, Text, append, arguments, owned};
use super::usage::WireUsage;
use super::{Adapter, OutgoingCall, described, if_readable, is_false, joined, without_nulls};
use crate::failure::ErrorResponse;
use crate::partial_reply::PartialReply;
use crate::signature::{ReasoningField, Signature};

pub(super) struct OpenAi;

impl Adapter for OpenAi {
    fn url(&self, base: &Url, call: &OutgoingCall) -> Url {
        let endpoint: &[&str] = if call.on_vertex { &["endpoints", "openapi"] } else { &[] };
        joined(base, endpoint.iter().copied().chain(["chat", "completions"]))
    }

    fn encode(&self, call: &OutgoingCall) -> Vec<u8> {
        let OutgoingCall { rules, model, prompt, .. } = *call;
        let marks_system = call.takes_breakpoints() && call.marks_tools();
        let system = call
            .system()
            .map(|text| json!({"role": "system", "content": content(vec![(text_part("text", text), marks_system)])}));
        let messages = call
            .messages(call.takes_breakpoints())
            .into_iter()
            .flat_map(|it| messages(it, call.dialect.pdf_part));
        let cap_in = |field| (rules.cap_field == field).then_some(call.max_tokens());
        let seed_in = |field| (rules.seed_field == field).then_some(call.seed);
        call.body(&Request {
            model: &model.name,
            messages: system.into_iter().chain(messages).collect(),
            tools: call.tools(|tool| json!({"type": "function", "function": described(tool, "parameters", &tool.parameters)})),
            response_format: call.response_format(),
            logprobs: model.logprobs.is_some(),
            top_logprobs: call.top_logprobs(),
            max_tokens: cap_in(CapField::MaxTokens),
            max_completion_tokens: cap_in(CapField::MaxCompletionTokens),
            temperature: prompt.temperature,
            // At temperature 0 a top-p has no effect, so this is the same call.
            top_p: if rules.greedy_needs_top_p && prompt.temperature == Some(0.0) {
                Some(1.0)
            } else {
                prompt.top_p
            },
            seed: seed_in(SeedField::Seed),
            random_seed: seed_in(SeedField::RandomSeed),
            stream: call.stream,
            stream_options: (call.stream && !rules.refuses_stream_options)
                .then_some(StreamOptions { include_usage: true }),
            prompt_cache_options: call.steers_the_cache().then_some(EXPLICIT),
            prompt_cache_key: call.cache_key(),
            effort: call.effort().map(|effort| effort_fields(call, effort)),
        })
    }

    fn read_body(&self, json: &[u8], draft: &mut PartialReply) -> serde_json::Result<()> {
        if read(json, draft, false)? {
            draft.finish.get_or_insert(Finish::Complete);
        }
        Ok(())
    }

    fn read_event(&self, json: &[u8], draft: &mut PartialReply) -> serde_json::Result<()> {
        read(json, draft, true).map(drop)
    }
}

/// Writes a text as a part of one `kind`.
pub(super) fn text_part(kind: &str, text: &str) -> Value {
    json!({"type": kind, "text": text})
}

/// Writes parts, each of which may be marked for the cache. One text with no mark is a string.
pub(super) fn content(mut parts: Vec<(Value, bool)>) -> Value {
    if let [(part, false)] = &mut parts[..]
        && let Some(text) = part.get_mut("text")
    {
        return text.take();
    }
    let written = |(mut part, marked): (Value, bool)| {
        if marked {
            part["prompt_cache_breakpoint"] = json!(EXPLICIT);
        }
        part
    };
    parts.into_iter().map(written).collect()
}

/// Writes a message. Each result in it is a message of its own here.
fn messages(Outgoing { role, blocks }: Outgoing, pdf_part: PdfPart) -> Vec<Value> {
    let mut message = json!({"role": if role == Role::Tool { "user" } else { role.name() }});
    let (mut parts, mut calls, mut results, mut thinking) = (Vec::new(), Vec::new(), Vec::new(), None);
    for (block, marked) in blocks {
        match block {
            Block::Text(text) => parts.push((text_part("text", text), marked)),
            Block::File(file) => parts.push((file.for_chat(pdf_part), marked)),
            Block::Reasoning(text, Signature::Chat { field, details }) => {
                match field {
                    Some(ReasoningField::Reasoning) => message["reasoning"] = json!(text),
                    Some(ReasoningField::ReasoningContent) => message["reasoning_content"] = json!(text),
                    Some(ReasoningField::Content) => thinking = Some(text),
                    None => {}
                }
                if !details.is_empty() {
                    message["reasoning_details"] = details.into();
                }
            }
            Block::Reasoning(..) => {}
            Block::Call(call) => calls.push(tool_call(call)),
            Block::Result(result, _) => {
                let content = content(vec![(text_part("text", &text_before_files(result)), marked)]);
                results.push(json!({"role": "tool", "tool_call_id": result.call_id, "content": content}));
            }
        }
    }
    if parts.is_empty() && !results.is_empty() {
        return results;
    }
    let said = || parts.iter().filter_map(|(part, _)| part["text"].as_str()).collect::<String>();
    message["content"] = match thinking {
        Some(thought) => {
            let thought = json!({"type": "thinking", "thinking": [{"type": "text", "text": thought}]});
            let said = Some(said())
                .filter(|text| !text.is_empty())
                .map(|text| json!({"type": "text", "text": text}));
            [thought].into_iter().chain(said).collect()
        }
        None if parts.is_empty() && !calls.is_empty() => Value::Null,
        None if role == Role::Assistant => said().into(),
        None => content(parts),
    };
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    results.push(without_nulls(message));
    results
}

fn tool_call(call: &ToolCall) -> Value {
    let function = json!({"name": call.name, "arguments": arguments_text(call)});
    let mut written = json!({"id": call.id, "type": "function", "function": function});
    if let Some(Signature::Gemini(signature)) = Signature::read(&call.signature) {
        written["extra_content"] = json!({"google": {"thought_signature": signature}});
    }
    written
}

fn effort_fields(call: &OutgoingCall, effort: &str) -> Value {
    match (call.rules.effort_field, effort) {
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
    messages: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    response_format: Option<Value>,
    #[serde(skip_serializing_if = "is_false")]
    logprobs: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    top_logprobs: Option<u8>,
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
pub(super) struct CacheMode {
    mode: &'static str,
}

pub(super) const EXPLICIT: CacheMode = CacheMode { mode: "explicit" };

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

/// Reads a whole reply or one chunk of a stream, and says whether it held a message.
fn read(json: &[u8], draft: &mut PartialReply, is_chunk: bool) -> serde_json::Result<bool> {
    let reply: WireReply = serde_json::from_slice(json)?;
    if draft.host.is_none() {
        draft.host =
            reply.provider.and_then(|host| host.as_str().filter(|host| !host.is_empty()).map(Into::into));
    }
    if draft.served_by.is_none() {
        draft.served_by = reply.model.map(|name| name.text.into_owned()).filter(|name| !name.is_empty());
    }
    let usage = reply.usage.or(reply.x_groq.and_then(|groq| groq.usage));
    draft.usage = usage.as_deref().and_then(WireUsage::buckets).or(draft.usage);
    let stated = usage.as_deref().and_then(WireUsage::stated_cost);
    // Venice gives 0 where it was paid in its own currency.
    let beside_usage = reply
        .cost
        .and_then(|cost| cost["usd"].as_f64())
        .filter(|&dollars| dollars > 0.0)
        .and_then(Usd::from_dollars);
    draft.stated_cost = stated.or(beside_usage).or(draft.stated_cost);
    let mut choices = reply.choices.filter(|it| !it.is_empty()).unwrap_or_else(|| vec![Choice::default()]);
    let choice = &mut choices[0];
    if let Some(error) = reply.error.or(choice.error.take()) {
        draft.failure = Some(ErrorResponse::of_json(&error));
        // A count from an earlier chunk was a running one.
        draft.usage_is_partial = usage.is_none() && draft.finish.is_none();
    } else if reply.object.is_some_and(|object| object.text == "error") {
        draft.failure = Some(ErrorResponse::of_json(&serde_json::from_slice(json)?));
    } else if usage.is_some() {
        draft.usage_is_partial = false;
    }
    draft.logprobs.extend(choice.logprobs.take().into_iter().flat_map(|it| *it));
    // Completions has a text in place of a message.
    let text = choice.text.take().filter(|_| choice.message.is_none() && choice.delta.is_none());
    let has_message = choice.message.is_some() || text.is_some();
    append(&mut draft.text, text);
    // Perplexity's chunks have both: `delta` is the addition, and `message` is all the text so far.
    let repeats_all = |message: &ReplyMessage, draft: &PartialReply| {
        let text = message.content.as_ref().map_or("", |content| &content.said.text);
        !text.is_empty() && text.starts_with(&draft.text)
    };
    match (choice.message.as_deref_mut(), choice.delta.as_deref_mut()) {
        (Some(whole), _) if !is_chunk => read_message(whole, draft, false),
        (Some(whole), _) if repeats_all(whole, draft) => {
            draft.text = whole.content.take().unwrap_or_default().said.text.into_owned();
        }
        (whole, delta) => delta.or(whole).into_iter().for_each(|message| read_message(message, draft, true)),
    }
    let reason =
        choice.finish_reason.as_ref().map(|reason| reason.text.to_ascii_lowercase()).unwrap_or_default();
    // Gemini adds its own reason, as in `content_filter: PROHIBITED_CONTENT`.
    let (name, detail) = reason.split_once(':').unwrap_or((reason.as_str(), ""));
    let finish = match name {
        "" | "null" => None,
        "length" | "model_length" | "max_tokens" | "max_output_tokens" | "model_context_window_exceeded" => {
            Some(Finish::Truncated)
        }
        "content_filter"
        | "content_filtered"
        | "refusal"
        | "sensitive"
        | "safety"
        | "recitation"
        | "prohibited_content"
        | "blocklist"
        | "spii"
        | "escalation"
        | "model_armor"
        | "guardrail_intervened" => Some(Finish::Refused),
        "error" | "network_error" | "insufficient_system_resource" | "abort" => {
            draft
                .failure
                .get_or_insert_with(|| ErrorResponse::saying(format!("the reply ended with `{reason}`")));
            None
        }
        _ => Some(Finish::Complete),
    };
    if finish == Some(Finish::Refused) && !detail.trim().is_empty() {
        draft.refusal_category = Some(detail.trim().into());
    }
    if finish.is_some() || (has_message && draft.declined) {
        draft.finish = if draft.declined { Some(Finish::Refused) } else { finish };
    }
    Ok(has_message)
}

fn read_message(message: &mut ReplyMessage, draft: &mut PartialReply, is_chunk: bool) {
    let said = |text: &Text| !text.text.is_empty();
    note_reasoning(message, draft);
    // A server that is moving from one field to the other fills both.
    append(&mut draft.reasoning, message.reasoning_content.take().filter(said).or(message.reasoning.take()));
    if let Some(content) = message.content.take() {
        draft.reasoning.push_str(&content.thinking);
        append(&mut draft.text, Some(content.said));
    }
    let refusal = message.refusal.take().map(|it| *it).filter(said);
    draft.declined |= refusal.is_some();
    append(&mut draft.text, refusal);
    message.tool_calls.take().into_iter().flatten().for_each(|call| read_call(call, draft, is_chunk));
}

/// Notes how a message's reasoning came, since it goes back in the same way.
fn note_reasoning(message: &mut ReplyMessage, draft: &mut PartialReply) {
    let says = |text: &Option<Text>| text.as_ref().is_some_and(|text| !text.text.is_empty());
    let fields = [
        (says(&message.reasoning_content), ReasoningField::ReasoningContent),
        (says(&message.reasoning), ReasoningField::Reasoning),
        (message.content.as_ref().is_some_and(|it| !it.thinking.is_empty()), ReasoningField::Content),
        // DeepSeek wants the field back even if it is empty.
        (message.reasoning_content.is_some(), ReasoningField::ReasoningContent),
    ];
    let used = fields.into_iter().find_map(|(is_used, field)| is_used.then_some(field));
    let pieces = message.reasoning_details.take().unwrap_or_default();
    if used.is_none() && pieces.is_empty() {
        return;
    }
    if draft.parts.signatures().next().is_none() {
        draft.begin_signed(Signature::Chat { field: None, details: Vec::new() });
    }
    let is_first = draft.reasoning.is_empty();
    if let Some(Signature::Chat { field, details }) = draft.parts.signatures().next() {
        *field = used.filter(|_| is_first).or(*field);
        for piece in pieces {
            draft.other_bytes += piece.values().map(|it| it.as_str().map_or(1, str::len)).sum::<usize>();
            add_detail(details, piece);
        }
    }
}

/// Adds to `reasoning_details`. A stream sends a text or a summary in pieces, and its signature last.
fn add_detail(details: &mut Vec<Value>, piece: Map<String, Value>) {
    let goes_on = |last: &&mut Value| {
        let is_signed = last["signature"].as_str().is_some_and(|it| !it.is_empty());
        let is_same = |key| last.get(key) == piece.get(key);
        is_same("type") && is_same("index") && !is_signed && !piece.contains_key("data")
    };
    let Some(Value::Object(last)) = details.last_mut().filter(goes_on) else {
        return details.push(piece.into());
    };
    for (key, value) in piece.into_iter().filter(|(_, value)| !value.is_null()) {
        match (key.as_str(), last.get_mut(&key), value) {
            ("text" | "summary", Some(Value::String(text)), Value::String(more)) => text.push_str(&more),
            (_, _, value) => drop(last.insert(key, value)),
        }
    }
}

/// Reads a call, or a stream's addition to one.
fn read_call(call: WireCall, draft: &mut PartialReply, is_chunk: bool) {
    let Function { name, arguments: piece } = call.function.unwrap_or_default();
    let (id, name, piece) = (owned(call.id), owned(name), arguments(piece));
    let signature = call.extra_content["google"]["thought_signature"].as_str();
    let signature = signature.and_then(|it| Signature::Gemini(it.into()).stored());
    // Some hosts give every call the same index, or none, and some repeat the name and the id with each piece.
    let goes_on = |open: &&mut ToolCall| {
        let starts_again = || {
            piece.starts_with('{')
                && open.arguments.trim_end().ends_with('}')
                && open.argument_map().is_some()
        };
        let is_other = (!id.is_empty() && id != open.id) || name != open.name;
        name.is_empty() || open.name.is_empty() || !(is_other || starts_again())
    };
    let Some(open) = draft.parts.call(call.index).filter(|_| is_chunk).filter(goes_on) else {
        return draft.begin_call(call.index, ToolCall { id, name, arguments: piece, signature });
    };
    for (known, given) in [(&mut open.id, id), (&mut open.name, name)] {
        if known.is_empty() {
            *known = given;
        }
    }
    open.signature = signature.or(open.signature.take());
    draft.add_arguments(call.index, &piece);
}

/// A whole reply or a chunk. A stream has thousands of these, so what few of them hold is boxed.
#[derive(Deserialize)]
struct WireReply<'a> {
    #[serde(borrow)]
    object: Option<Text<'a>>,
    #[serde(borrow)]
    model: Option<Text<'a>>,
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    #[serde(default, deserialize_with = "if_readable")]
    usage: Option<Box<WireUsage>>,
    x_groq: Option<Groq>,
    /// OpenRouter names its host here.
    provider: Option<Box<Value>>,
    /// Venice states its cost here.
    cost: Option<Box<Value>>,
    error: Option<Box<Value>>,
}

#[derive(Deserialize)]
struct Groq {
    #[serde(default, deserialize_with = "if_readable")]
    usage: Option<Box<WireUsage>>,
}

#[derive(Default, Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    message: Option<Box<ReplyMessage<'a>>>,
    #[serde(borrow)]
    delta: Option<Box<ReplyMessage<'a>>>,
    #[serde(borrow, default, deserialize_with = "if_readable")]
    text: Option<Text<'a>>,
    #[serde(borrow)]
    finish_reason: Option<Text<'a>>,
    #[serde(default, deserialize_with = "if_readable")]
    logprobs: Option<Box<ChoiceLogprobs>>,
    error: Option<Box<Value>>,
}

#[derive(Deserialize)]
struct ReplyMessage<'a> {
    #[serde(borrow)]
    content: Option<MessageContent<'a>>,
    #[serde(borrow)]
    reasoning_content: Option<Text<'a>>,
    #[serde(borrow)]
    reasoning: Option<Text<'a>>,
    #[serde(borrow)]
    refusal: Option<Box<Text<'a>>>,
    #[serde(default, deserialize_with = "if_readable")]
    reasoning_details: Option<Box<[Map<String, Value>]>>,
    #[serde(borrow)]
    tool_calls: Option<Box<[WireCall<'a>]>>,
}

#[derive(Deserialize)]
struct WireCall<'a> {
    index: Option<u64>,
    #[serde(borrow, default, deserialize_with = "if_readable")]
    id: Option<Text<'a>>,
    #[serde(borrow)]
    function: Option<Function<'a>>,
    /// Gemini's signature is here.
    #[serde(default)]
    extra_content: Value,
}

#[derive(Default, Deserialize)]
struct Function<'a> {
    #[serde(borrow)]
    name: Option<Text<'a>>,
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
}
