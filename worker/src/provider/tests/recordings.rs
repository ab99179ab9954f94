//! Real providers' replies and errors, as other projects' test suites recorded them.

use evalmill_base::job::{BlockKind, LaneId};
use serde_json::json;

use super::mock::{Answer, Mock, http};
use super::*;
use crate::health::{Attempts, Evidence, Health, Next};

/// Each file, and the provider that speaks its format.
const FILES: [(&str, &str); 5] = [
    ("openai-chat", "lab"),
    ("openai-responses", "responses"),
    ("anthropic", "anthropic"),
    ("gemini", "gemini"),
    ("bedrock-converse", "bedrock"),
];

/// Serves each row that has, or lacks, an `expect` to the client over HTTP, and gives what the client made of it.
async fn replayed(has_expect: bool) -> Vec<(Value, Result<Completion, CallError>)> {
    let shared = std::env::var("EVALMILL_TEST_SHARED").expect("EVALMILL_TEST_SHARED names the shared data");
    let mut results = Vec::new();
    for (file, provider) in FILES {
        let text = std::fs::read_to_string(format!("{shared}/recordings/{file}.jsonl")).unwrap();
        let rows = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        for row in rows.filter(|row| row.get("expect").is_some() == has_expect) {
            let header =
                |(name, value): (&String, &Value)| format!("{name}: {}\r\n", value.as_str().unwrap());
            let headers: String = row["headers"].as_object().unwrap().iter().map(header).collect();
            let response =
                http(row["status"].as_u64().unwrap() as u16, &headers, row["body"].as_str().unwrap());
            let mock = Mock::start(move |_| Answer::ThenClose(response.clone())).await;
            let model = Model { stream: row["stream"] == true, ..model("m") };
            results.push((row, client_at(provider, &mock.url).send(&model, &prompt("?")).await.result));
        }
    }
    results
}

#[tokio::test]
#[ignore = "needs the shared data"]
async fn shared_data_every_recorded_reply_is_read_rightly() {
    let (replies, mut wrong) = (replayed(true).await, Vec::new());
    for (row, result) in &replies {
        let Ok(reply) = result else {
            wrong.push(format!("{}: {result:?}", row["source"]));
            continue;
        };
        let count = |of: fn(Usage) -> u64| reply.usage.map(of);
        let read = json!({
            "text": reply.text,
            "input_tokens": count(|usage| usage.input()),
            "cached_input_tokens": count(|usage| usage.cache_read),
            "cache_write_tokens": count(|usage| usage.cache_write),
            "output_tokens": count(|usage| usage.output),
            "finish": reply.finish,
        });
        let cost = row["reported_cost_usd"].as_f64().map(evalmill_base::money::Usd::from_dollars);
        if read != row["expect"] || cost.is_some_and(|cost| cost != reply.stated_cost) {
            wrong.push(format!(
                "{}: {read} {:?}, not {} {cost:?}",
                row["source"], reply.stated_cost, row["expect"]
            ));
        }
    }
    assert!(
        replies.len() >= 500 && wrong.is_empty(),
        "{} of {}:\n{}",
        wrong.len(),
        replies.len(),
        wrong.join("\n")
    );
}

/// Meets a call with the same error until it is no longer sent again.
async fn last_step(health: &Health, error: &CallError, is_control: bool) -> Next {
    let mut attempts = Attempts { is_control, ..Attempts::default() };
    for _ in 0..1_000 {
        match health.after(error, &prompt("?"), &mut attempts) {
            Next::Retry { .. } => tokio::time::advance(Duration::from_secs(5)).await,
            last => return last,
        }
    }
    panic!("{error} is retried for ever");
}

#[tokio::test]
#[ignore = "needs the shared data"]
async fn shared_data_every_recorded_error_lands_on_its_owner() {
    let errors = replayed(false).await;
    assert!(errors.len() >= 90);
    tokio::time::pause();
    for (row, result) in errors {
        let (source, body) = (&row["source"], row["body"].as_str().unwrap());
        if body.contains("DataInspectionFailed") {
            let reply = result.unwrap();
            assert!(
                reply.finish == evalmill_base::call::Finish::Refused && reply.stated_cost.is_some(),
                "{source}"
            );
            continue;
        }
        let error = result.unwrap_err();
        assert!(error.reason.len() > "HTTP 400: Bad Request".len(), "{source}: {error}");
        assert_eq!(error.billing, Billing::No, "{source}");

        // One prompt draws it, and the next passes.
        let health = Health::new(LaneId(0), model("m"));
        assert_eq!(last_step(&health, &error, false).await, Next::SeekEvidence, "{source}");
        let suspect = health.suspect(health.number_a_request(), &error);
        health.answered(health.number_a_request(), &prompt("!"), false);
        assert_eq!(suspect.evidence(), Evidence::OthersPass, "{source}");

        // Every prompt draws it, the control call too.
        let health = Health::new(LaneId(0), model("m"));
        let suspects = [(); 2].map(|()| health.suspect(health.number_a_request(), &error));
        assert_eq!(suspects[0].evidence(), Evidence::NeedsControl, "{source}");
        assert_eq!(last_step(&health, &error, true).await, Next::SeekEvidence, "{source}");
        let block = health.block_for(&error);
        let name = row["model"].as_str().unwrap();
        let has_wrong_name =
            ["bad", "exist", "not-a", "versatlie", "flahs", "v1:O"].iter().any(|it| name.contains(it));
        let (kind, remedy) = match row["status"].as_u64().unwrap() {
            401 => (BlockKind::Account, "valid key"),
            400 if body.contains("API_KEY_INVALID") => (BlockKind::Account, "valid key"),
            402 => (BlockKind::Account, "add credit"),
            429 | 500.. => (BlockKind::Outage, "wait until"),
            _ if has_wrong_name => (BlockKind::Setup, "correct this model's name"),
            _ => (BlockKind::Setup, ""),
        };
        assert!(block.kind == kind && block.remedy.contains(remedy), "{source}: {block:?}");
    }
}
