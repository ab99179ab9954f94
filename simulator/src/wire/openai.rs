//! OpenAI's Chat Completions.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::{Call, Finish, Rejection, Reply, Role};

#[derive(Deserialize)]
struct Request {
    model: String,
    messages: Vec<Message>,
    temperature: Option<f64>,
    max_tokens: Option<u64>,
    max_completion_tokens: Option<u64>,
    seed: Option<serde_json::Number>,
}

#[derive(Deserialize)]
struct Message {
    role: String,
    content: String,
}

pub fn parse(body: &[u8]) -> Result<Call, Rejection> {
    let request: Request = serde_json::from_slice(body)?;
    let mut call = Call {
        model: request.model,
        temperature: request.temperature,
        output_cap: request.max_completion_tokens.or(request.max_tokens),
        draw: request.seed.map(|seed| seed.to_string()),
        ..Call::default()
    };
    for message in request.messages {
        let role = match message.role.as_str() {
            "user" => Role::User,
            "assistant" => Role::Assistant,
            _ => Role::System,
        };
        call.prompt.push(role, &message.content);
    }
    Ok(call)
}

pub fn reply(reply: &Reply) -> Value {
    let finish = if reply.finish == Finish::Truncated { "length" } else { "stop" };
    let (input, output) = (reply.tokens.prompt(), reply.tokens.output);
    json!({
        "model": reply.model,
        "choices": [{"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": reply.text}}],
        "usage": {"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output},
    })
}
