//! Calls that are answered while the client waits.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::{Path, RawQuery, State};
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use futures::{Stream, StreamExt, stream};
use rand::RngExt;

use crate::call::{Call, Rejection};
use crate::faults::Fault;
use crate::provider::{Delivery, Flight, Outcome, Provider, check};
use crate::server::reset;
use crate::wire::{Anthropic, Gemini, OpenAi, Wire, header_text};

const EVENTS: &str = "text/event-stream";
const JSON: &str = "application/json";

type Shared = State<Arc<Provider>>;

pub async fn openai(State(provider): Shared, headers: HeaderMap, body: Bytes) -> Response {
    let call = OpenAi.parse(&headers, &body);
    respond(&provider, &OpenAi, call, headers, body).await
}

pub async fn anthropic(State(provider): Shared, headers: HeaderMap, body: Bytes) -> Response {
    let call = Anthropic.parse(&headers, &body);
    respond(&provider, &Anthropic, call, headers, body).await
}

pub async fn gemini(
    State(provider): Shared,
    Path(action): Path<String>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let as_events = query.is_some_and(|query| query.split('&').any(|pair| pair == "alt=sse"));
    let target = match action.rsplit_once(':') {
        Some((model, "generateContent")) => Ok((model, false)),
        Some((model, "streamGenerateContent")) if as_events => Ok((model, true)),
        _ => Err(Rejection::NotFound(
            "Use MODEL:generateContent or MODEL:streamGenerateContent?alt=sse.".into(),
        )),
    };
    let call = target.and_then(|(model, stream)| {
        Ok(Call { model: model.to_owned(), stream, ..Gemini.parse(&headers, &body)? })
    });
    respond(&provider, &Gemini, call, headers, body).await
}

async fn respond(
    provider: &Arc<Provider>,
    wire: &dyn Wire,
    call: Result<Call, Rejection>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let settings = provider.settings();
    let checked = wire.authorize(&headers, &settings).and_then(|()| match &call {
        Ok(call) => check(call, &settings),
        Err(_) => Ok(()),
    });
    let mut call = match (checked, call) {
        (Ok(()), Ok(call)) => call,
        (Err(rejection), Ok(call)) => {
            provider.count_rejected(Some(&call.model));
            return wire.reject(&rejection);
        }
        (Err(rejection), _) | (_, Err(rejection)) => {
            provider.count_rejected(None);
            return wire.reject(&rejection);
        }
    };
    if let Some(draw) = header_text(&headers, "x-evalmill-draw") {
        call.draw = Some(draw.to_owned());
    }
    let (outcome, standing) = provider.serve(wire, &call, call.fingerprint(&body));
    let streaming = call.stream;
    // Thousands of calls may be waiting, and none needs its prompt any more.
    drop((call, headers, body));

    let mut response = match outcome {
        Outcome::Rejected(rejection) => wire.reject(&rejection),
        Outcome::ErrorIn200 if streaming => typed(EVENTS, wire.error_event(&Rejection::Overloaded).into()),
        Outcome::ErrorIn200 => Json(wire.error(&Rejection::Overloaded).1).into_response(),
        Outcome::Reset => reset(),
        Outcome::Billed(delivery) => deliver(provider, wire, *delivery, streaming).await,
    };
    wire.add_limit_headers(standing, response.headers_mut());
    response
}

async fn deliver(provider: &Provider, wire: &dyn Wire, delivery: Delivery, streaming: bool) -> Response {
    let Delivery { reply, fault, latency, writing, flight } = delivery;
    pause(match fault {
        Some(Fault::Hang) => Duration::from_millis(provider.settings().hang_ms),
        _ if streaming => latency,
        _ => latency + writing,
    })
    .await;
    match fault {
        Some(Fault::Hang | Fault::BilledReset) => reset(),
        Some(Fault::Oversized) => oversized(provider.settings().oversized_bytes, streaming),
        Some(Fault::BrokenStream) if streaming => {
            let mut events = wire.events(&reply);
            // No format has its finish reason in the first half of its events.
            events.truncate((events.len() - 1) / 2);
            let ending = provider.state().luck.random_range(0..3);
            match ending {
                0 => typed(EVENTS, cut_after(events.concat().into())),
                1 => typed(EVENTS, (events.concat() + &wire.error_event(&Rejection::Overloaded)).into()),
                _ => typed(EVENTS, events.concat().into()),
            }
        }
        Some(Fault::BrokenStream) => {
            let whole = Bytes::from(wire.reply(&reply).to_string());
            typed(JSON, cut_after(whole.slice(..whole.len() / 2)))
        }
        _ if streaming => typed(EVENTS, Body::from_stream(paced(wire.events(&reply), writing, flight))),
        _ => {
            flight.land();
            Json(wire.reply(&reply)).into_response()
        }
    }
}

/// Skips the timer for no time at all, as it would round that up to a millisecond.
async fn pause(time: Duration) {
    if !time.is_zero() {
        tokio::time::sleep(time).await;
    }
}

fn typed(content_type: &'static str, body: Body) -> Response {
    ([(header::CONTENT_TYPE, content_type)], body).into_response()
}

/// Spreads events over the time that writing takes. The flight lands with the last.
fn paced(events: Vec<String>, writing: Duration, flight: Flight) -> impl Stream<Item = io::Result<String>> {
    let gap = writing / events.len().max(1) as u32;
    stream::unfold((events.into_iter(), Some(flight)), move |(mut events, mut flight)| async move {
        let event = events.next()?;
        pause(gap).await;
        if let Some(flight) = flight.take_if(|_| events.len() == 0) {
            flight.land();
        }
        Some((Ok(event), (events, flight)))
    })
}

fn cut_after(start: Bytes) -> Body {
    let cut = async {
        // Waiting lets the server send what it has before it drops the connection.
        tokio::time::sleep(Duration::from_millis(1)).await;
        Err(io::Error::from(io::ErrorKind::ConnectionAborted))
    };
    Body::from_stream(stream::iter([Ok(start)]).chain(stream::once(cut)))
}

/// A JSON string that never closes, sent from one shared block.
fn oversized(bytes: u64, streaming: bool) -> Response {
    static BLOCK: [u8; 16_384] = [b'x'; 16_384];
    let (content_type, start) = if streaming { (EVENTS, "data: {\"id\":\"") } else { (JSON, "{\"id\":\"") };
    let rest = bytes.saturating_sub(start.len() as u64);
    let blocks =
        (0..rest).step_by(BLOCK.len()).map(move |at| &BLOCK[..(rest - at).min(BLOCK.len() as u64) as usize]);
    let body = stream::iter([start.as_bytes()].into_iter().chain(blocks).map(io::Result::Ok));
    typed(content_type, Body::from_stream(body))
}
