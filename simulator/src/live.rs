//! Calls that are answered while the client waits.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};

use crate::faults::Fault;
use crate::provider::{Outcome, Provider};
use crate::server::reset;
use crate::wire::openai;

pub async fn openai(State(provider): State<Arc<Provider>>, headers: HeaderMap, body: Bytes) -> Response {
    let mut call = match openai::parse(&body) {
        Ok(call) => call,
        Err(rejection) => return (StatusCode::BAD_REQUEST, format!("{rejection:?}")).into_response(),
    };
    if let Some(draw) = headers.get("x-evalmill-draw").and_then(|value| value.to_str().ok()) {
        call.draw = Some(draw.to_owned());
    }
    match provider.serve(&call, call.fingerprint(&body)) {
        Outcome::Rejected(_) | Outcome::Unbilled(Fault::ServerError) => {
            StatusCode::SERVICE_UNAVAILABLE.into_response()
        }
        Outcome::Billed { reply, fault: None, latency, flight } => {
            tokio::time::sleep(latency).await;
            flight.land();
            Json(openai::reply(&reply)).into_response()
        }
        _ => reset(),
    }
}
