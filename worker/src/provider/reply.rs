//! Gathers a 200's body, whole or streamed, and decides what it amounts to.

use evalmill_base::call::{Completion, Finish};
use evalmill_base::money::Usage;

use super::failure::{Asked, Failure};
use super::sse::Events;
use super::wire::Adapter;
use super::{Billing, CallError};

/// Over a hundred bytes for each token of the longest reply that any model gives.
pub(super) const MOST_REPLY_BYTES: usize = 16 << 20;

const THINKING_TAGS: [(&str, &str); 3] =
    [("<think>", "</think>"), ("<thinking>", "</thinking>"), ("[THINK]", "[/THINK]")];

/// What a body, or the events of a stream so far, have said.
#[derive(Debug, Default)]
pub(super) struct Draft {
    pub text: String,
    pub reasoning: String,
    pub finish: Option<Finish>,
    pub failure: Option<Failure>,
    pub usage: Option<Usage>,
    /// The usage is a running count, and the bill may be higher.
    pub usage_is_partial: bool,
    pub served_by: Option<String>,
    /// The model has written something, even if it was not shown.
    pub has_output: bool,
    /// Its text is a refusal, whatever reason it ends with.
    pub declined: bool,
    pub unbilled: bool,
    /// The stream has marked its end.
    pub done: bool,
}

pub(super) struct Reader {
    adapter: &'static dyn Adapter,
    draft: Draft,
    body: Body,
    /// Why the rest cannot be read.
    fault: Option<String>,
}

enum Body {
    Whole(Vec<u8>),
    Streamed(Events),
}

impl Reader {
    pub fn new(adapter: &'static dyn Adapter, streamed: bool) -> Self {
        let body = if streamed { Body::Streamed(Events::default()) } else { Body::Whole(Vec::new()) };
        Self { adapter, draft: Draft::default(), body, fault: None }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        let Self { adapter, draft, body, fault } = self;
        let held = match body {
            Body::Whole(bytes) => {
                bytes.extend_from_slice(chunk);
                bytes.len()
            }
            Body::Streamed(events) => {
                events.push(chunk, |data| match data {
                    _ if draft.done || fault.is_some() => {}
                    b"[DONE]" => draft.done = true,
                    _ => *fault = adapter.read_event(data, draft).err().map(unreadable),
                });
                events.held_bytes() + draft.text.len() + draft.reasoning.len()
            }
        };
        if held > MOST_REPLY_BYTES {
            *fault = Some(format!("the reply is larger than {} MiB", MOST_REPLY_BYTES >> 20));
        }
    }

    /// Whether more bytes could change nothing.
    pub fn is_done(&self) -> bool {
        self.draft.done || self.fault.is_some()
    }

    pub fn finish(mut self, asked: Asked) -> Result<Completion, CallError> {
        let error = self.fault.take().map(CallError::lost);
        self.conclude(asked, error)
    }

    /// A reply that had ended before its connection broke is kept, so that it is not paid for twice.
    pub fn broken(self, asked: Asked, error: CallError) -> Result<Completion, CallError> {
        self.conclude(asked, Some(error))
    }

    fn conclude(mut self, asked: Asked, error: Option<CallError>) -> Result<Completion, CallError> {
        if let Body::Whole(bytes) = &self.body {
            return match error {
                Some(error) => read_whole(self.adapter, bytes, asked).or(Err(error)),
                None => read_whole(self.adapter, bytes, asked),
            };
        }
        if error.is_none() {
            // The last event may lack its blank line.
            self.push(b"\n\n");
        }
        if self.draft.finish.is_none() && self.draft.failure.is_none() {
            return Err(error.unwrap_or_else(|| CallError::lost("the stream ended before the reply did")));
        }
        self.draft.conclude(asked)
    }
}

pub(super) fn read_whole(adapter: &dyn Adapter, body: &[u8], asked: Asked) -> Result<Completion, CallError> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii();
    if body.is_empty() {
        return Err(CallError::lost("the reply is blank"));
    }
    let mut draft = Draft::default();
    adapter.read_body(body, &mut draft).map_err(|error| CallError::lost(unreadable(error)))?;
    draft.conclude(asked)
}

fn unreadable(error: serde_json::Error) -> String {
    format!("the reply cannot be read: {error}")
}

impl Draft {
    fn conclude(mut self, asked: Asked) -> Result<Completion, CallError> {
        let has_output = self.has_output || !self.text.is_empty() || !self.reasoning.is_empty();
        // A server that counts nothing may fill in zeros.
        let usage = self.usage.filter(|usage| !self.usage_is_partial && (usage.total() > 0 || !has_output));
        let billing = usage.map_or(Billing::Maybe, Billing::Seen);
        if let Some(failure) = self.failure {
            let was_served = has_output || self.usage.is_some_and(|usage| usage.total() > 0);
            let wrote = has_output || self.usage.is_some_and(|usage| usage.output > 0);
            return Err(match failure.sort(asked) {
                CallError::Transient { reason, retry_after, .. } => {
                    CallError::Transient { reason, retry_after, billing }
                }
                CallError::Throttled { retry_after } if was_served => {
                    CallError::Transient { reason: failure.reason(), retry_after, billing }
                }
                stop @ (CallError::KeyRejected { .. } | CallError::QuotaSpent { .. }) if !wrote => stop,
                // No other class can say that money was spent.
                _ if was_served => {
                    CallError::Transient { reason: failure.reason(), retry_after: None, billing }
                }
                unserved => unserved,
            });
        }
        let Some(finish) = self.finish else {
            let reason = "the response holds no reply; check `base_url` and `kind`".into();
            return Err(CallError::Transient { reason, retry_after: None, billing });
        };
        self.take_out_thinking();
        let Self { text, reasoning, served_by, unbilled, .. } = self;
        Ok(Completion { text, reasoning, finish, usage, served_by, unbilled })
    }

    /// For servers that leave a model's reasoning in its text.
    fn take_out_thinking(&mut self) {
        let mut rest = self.text.as_str();
        let opened = |text| {
            THINKING_TAGS.iter().find_map(|(open, close)| Some((str::strip_prefix(text, open)?, close)))
        };
        // The chat template may have supplied the opening tag.
        if self.reasoning.is_empty()
            && let Some((thought, answer)) = rest.split_once("</think>")
            && !thought.contains("<think>")
        {
            self.reasoning.push_str(thought.trim());
            rest = answer.trim_start();
        }
        while let Some((inside, close)) = opened(rest.trim_start()) {
            let (thought, answer) = inside.split_once(close).unwrap_or((inside, ""));
            if !self.reasoning.is_empty() {
                self.reasoning.push('\n');
            }
            self.reasoning.push_str(thought.trim());
            rest = answer.trim_start();
        }
        let start = self.text.len() - rest.len();
        self.text.drain(..start);
    }
}
