//! Reads an error in any provider's shape, and sorts it by what to do next.

use std::time::Duration;

use evalmill_catalog::presets::Dialect;
use jiff::Timestamp;
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::{Billing, CallError, headers};

const QUOTA_LABELS: &[&str] = &[
    "credit_balance_exhausted",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
    "billing_hard_limit_reached",
    "enforced_spend_limit_reached",
    "contract_spend_limit_reached",
    "arrearage",
];
/// Never "quota" or "billing" alone: Gemini's ordinary throttling has both.
const QUOTA_PHRASES: &[&str] = &[
    "you have reached your specified",
    "credit balance is too low",
    "prepayment credits are depleted",
    "free allocated quota exceeded",
    "free quota",
    "key limit exceeded",
    "free tier of the model has been exhausted",
];
const KEY_LABELS: &[&str] = &["api_key_invalid", "invalid_api_key"];
const ITEM_LABELS: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size_error",
    "string_above_max_length",
    "content_filter",
    "content_policy_violation",
    "responsibleaipolicyviolation",
    "data_inspection_failed",
    "invalid_prompt",
];
const OVERFLOW_PHRASES: &[&str] = &[
    "maximum context length",
    "prompt is too long",
    "exceeds the maximum number of tokens allowed",
    "exceeds the available context size",
    "context limit",
    "context window",
    "maximum model length",
    "`inputs` tokens",
    "range of input length",
];
const SAMPLING_FIELDS: &[&str] = &["temperature", "top_p", "topp"];
const SETUP_LABELS: &[&str] = &[
    "unsupported_parameter",
    "unsupported_value",
    "unknown_parameter",
    "model_not_found",
    "model_decommissioned",
    "model_not_available",
    "invalid_model",
    "failed_precondition",
];
const SETUP_PHRASES: &[&str] = &[
    "unsupported parameter",
    "unsupported value",
    "unknown parameter",
    "unknown field",
    "unknown name",
    "unrecognized request argument",
    "extra inputs are not permitted",
    "not supported",
    "is unsupported",
    "does not support",
    "only support",
    "invalid model",
    "not a valid model",
    "model not exist",
];
/// Fields that are the same in every call to a model.
const SETUP_FIELDS: &[&str] = &[
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "maxoutputtokens",
    "reasoning_effort",
    "output_config",
    "budget_tokens",
    "enable_thinking",
    "thinking_config",
    "stream_options",
    "response_format",
];

/// What sorting an error needs to know of the request.
#[derive(Clone, Copy)]
pub(super) struct Asked {
    pub dialect: &'static Dialect,
    /// It had a temperature or a top-p.
    pub sampling: bool,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Failure {
    /// `None` for an error inside a 200.
    status: Option<u16>,
    /// The status that the body itself gives.
    inner_status: Option<u16>,
    message: String,
    /// Its types and codes, in lower case.
    labels: Vec<String>,
    /// The request's field that it blames.
    param: Option<String>,
    retry_after: Option<Duration>,
    should_retry: Option<bool>,
}

impl Failure {
    pub fn of_response(status: u16, body: &[u8]) -> Self {
        let failure = match serde_json::from_slice(body) {
            Ok(json) => Self::of_json(&json),
            // A gateway's HTML page says no more than its status does.
            Err(_) if body.trim_ascii_start().starts_with(b"<") => Self::default(),
            Err(_) => Self::saying(String::from_utf8_lossy(body)),
        };
        Self { status: Some(status), ..failure }
    }

    pub fn saying(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    /// Gives it a status, unless it has or implies one.
    pub fn or_standing_for(self, status: u16) -> Self {
        Self { inner_status: self.inner_status.or(self.implied_status()).or(Some(status)), ..self }
    }

    pub fn of_json(body: &Value) -> Self {
        let mut error = body.get(0).unwrap_or(body);
        while let Some(inner) = error.get("error").filter(|inner| inner.is_object()) {
            error = inner;
        }
        let details = || error["details"].as_array().into_iter().flatten();
        let violations = details().flat_map(|detail| detail["violations"].as_array().into_iter().flatten());
        let labels =
            ["/type", "/code", "/status", "/details/error_code", "/metadata/error_type", "/innererror/code"]
                .into_iter()
                .filter_map(|path| error.pointer(path))
                .chain(details().map(|detail| &detail["reason"]))
                .chain(violations.map(|violation| &violation["quotaId"]));
        let code = error["code"].as_u64().or_else(|| error["code"].as_str()?.parse().ok());
        // OpenRouter's own message only says that the host behind it failed.
        let message = [message_of(error), message_of(&error["metadata"]["raw"])].join(" ");
        Self {
            inner_status: code.and_then(|code| code.try_into().ok()).filter(|code| (400..600).contains(code)),
            message,
            labels: labels.filter_map(Value::as_str).map(str::to_ascii_lowercase).collect(),
            param: error["param"].as_str().filter(|param| !param.is_empty()).map(str::to_ascii_lowercase),
            retry_after: details().find_map(|detail| headers::spelled_delay(detail["retryDelay"].as_str()?)),
            ..Self::default()
        }
    }

    pub fn with_headers(self, headers: &HeaderMap, now: Timestamp) -> Self {
        Self {
            retry_after: headers::retry_after(headers, now).or(self.retry_after),
            should_retry: headers.get("x-should-retry").and_then(|value| value.to_str().ok()?.parse().ok()),
            ..self
        }
    }

    pub fn message(&self) -> &str {
        let name = || self.status.and_then(|status| StatusCode::from_u16(status).ok()?.canonical_reason());
        let message = Some(self.message.trim()).filter(|message| !message.is_empty());
        message.or(self.labels.first().map(String::as_str)).or_else(name).unwrap_or("no reason given")
    }

    pub fn reason(&self) -> String {
        let message = self.message();
        match self.status {
            Some(status @ 300..400) => {
                format!("HTTP {status}: redirects are not followed; correct `base_url`")
            }
            Some(status) => format!("HTTP {status}: {message}"),
            None => format!("the provider reported an error: {message}"),
        }
    }

    /// Takes nothing to have been billed.
    pub fn sort(&self, asked: Asked) -> CallError {
        let (reason, retry_after) = (self.reason(), self.retry_after);
        let message = self.message.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
        let names = |fields: &[&str]| {
            let words = self
                .param
                .as_deref()
                .unwrap_or(&message)
                .split(|it: char| !it.is_alphanumeric() && it != '_');
            words.into_iter().any(|word| fields.contains(&word))
        };
        let blames_the_prompt = (self.param.as_deref()).is_some_and(|param| {
            ["messages", "input", "prompt"].iter().any(|field| param.split(['.', '[']).next() == Some(field))
        });
        let out_of_quota = self.is_labelled(QUOTA_LABELS)
            || says(QUOTA_PHRASES)
            || self.labels.iter().any(|label| label.contains("perday"))
            || (self.is_labelled(&["insufficient_quota"]) && !asked.dialect.insufficient_quota_is_throttling);

        match self.status.or(self.inner_status).or_else(|| self.implied_status()).unwrap_or(500) {
            402 => CallError::QuotaSpent { reason },
            401 => CallError::KeyRejected { reason },
            400..500 if out_of_quota => CallError::QuotaSpent { reason },
            400..500 if self.is_labelled(KEY_LABELS) => CallError::KeyRejected { reason },
            429 if says(&["request too large"]) => CallError::Rejected { reason },
            429 if self.should_retry == Some(false) => CallError::QuotaSpent { reason },
            429 => CallError::Throttled { retry_after },
            _ if self.should_retry == Some(true) => {
                CallError::Transient { reason, retry_after, billing: Billing::No }
            }
            _ if self.is_labelled(ITEM_LABELS) || says(OVERFLOW_PHRASES) => CallError::Rejected { reason },
            408 | 409 | 425 | 498..=500 | 502.. if self.should_retry.is_none() => {
                CallError::Transient { reason, retry_after, billing: Billing::No }
            }
            403 if asked.dialect.moderates_with_403 => CallError::Rejected { reason },
            ..400 | 403..=407 | 410 | 415 | 501 => CallError::Misconfigured { reason },
            400 | 422 if blames_the_prompt => CallError::Rejected { reason },
            400 | 422 if asked.sampling && names(SAMPLING_FIELDS) => CallError::SamplingRefused { reason },
            400 | 422
                if self.param.is_some()
                    || self.is_labelled(SETUP_LABELS)
                    || says(SETUP_PHRASES)
                    || names(SETUP_FIELDS) =>
            {
                CallError::Misconfigured { reason }
            }
            _ => CallError::Rejected { reason },
        }
    }

    /// The status that would have come with an error that came in a stream or a batch.
    fn implied_status(&self) -> Option<u16> {
        let known = self.labels.iter().filter_map(|label| match label.as_str() {
            "invalid_request_error" | "invalid_request" | "invalid_argument" => Some(400),
            "authentication_error" => Some(401),
            "billing_error" => Some(402),
            "permission_error" => Some(403),
            "not_found_error" | "model_not_found" => Some(404),
            "request_too_large" => Some(413),
            "rate_limit_error" | "rate_limit_exceeded" | "insufficient_quota" => Some(429),
            label if label.starts_with("throttling") => Some(429),
            label if QUOTA_LABELS.contains(&label) => Some(402),
            _ => None,
        });
        known.max()
    }

    fn is_labelled(&self, labels: &[&str]) -> bool {
        self.labels.iter().any(|label| labels.contains(&label.as_str()))
    }
}

/// A message may be text, or a validator's list of faults. Those repeat the request too, which is left out.
fn message_of(error: &Value) -> String {
    match error {
        Value::String(text) => text.clone(),
        Value::Array(faults) => faults.iter().map(message_of).collect::<Vec<_>>().join("; "),
        Value::Object(fields) => {
            let said = ["message", "detail", "msg", "error"].iter().find_map(|field| fields.get(*field));
            let said = said.map(message_of).unwrap_or_default();
            match error["loc"].as_array().and_then(|path| path.iter().rev().find_map(Value::as_str)) {
                Some(field) => format!("{field}: {said}"),
                None => said,
            }
        }
        _ => String::new(),
    }
}
