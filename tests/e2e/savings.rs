//! Stopping early, batches and pilots.

use serde_json::{Value, json};

use crate::harness::{Cluster, Desk, Provider, nanos, total, wait_until};

fn batched(provider: &Provider, kind: &str, top: &str, tables: &str) -> String {
    format!(
        "{top}\n{}[[models]]\nid = 'lab/m'\nbatch = true\nmax_tokens = 200\n{}\n{tables}",
        provider.table("lab", kind),
        Provider::PRICE
    )
}

fn two_models(provider: &Provider, top: &str, tables: &str) -> String {
    let models = ["small", "large"]
        .map(|name| format!("[[models]]\nid = 'lab/{name}'\n{}\n", Provider::PRICE))
        .concat();
    format!("strategies = ['cot']\n{top}\n{}{models}{tables}", provider.table("lab", "openai"))
}

#[test]
fn a_decided_sweep_stops_early_at_the_same_item_however_it_is_run() {
    let stop = |latency: Value, first_budget: &str| {
        let (desk, provider) = (Desk::new(), Provider::start(latency));
        desk.write("sweep.toml", two_models(&provider, "stop_when = 'decided'", desk.sums(1_319)));
        desk.evalmill(&["run", "sweep.toml", "--budget", first_budget]);
        let summary = desk.run(&[], 0);
        provider.assert_billed_exactly(&summary);
        assert_eq!(desk.run(&[], 0)["calls_paid"], summary["calls_paid"], "a stopped sweep stays stopped");
        assert!(provider.ledger().calls_billed < 500, "{} calls", provider.ledger().calls_billed);
        assert_eq!(
            (&summary["state"], summary["spared"].as_u64()),
            (&json!("finished"), Some(2 * 1_319 - total(&summary, "calls")))
        );
        summary["cells"].as_array().unwrap().iter().map(|cell| cell["stop"].clone()).collect::<Vec<_>>()
    };
    let steady = stop(json!({ "latency_ms": 0 }), "9");
    assert!(steady.iter().all(Value::is_object), "{steady:?}");
    assert_eq!(stop(json!({ "latency_ms": 10, "latency_sigma": 1.0 }), "0.05"), steady);
}

#[test]
fn a_cell_stops_at_the_width_that_was_asked_for() {
    let (desk, provider) = (Desk::new(), Provider::start(json!({ "latency_ms": 0 })));
    let summary = desk
        .write(
            "sweep.toml",
            provider.sweep("strategies = ['cot']\nstop_at_width = 0.2", "", "", desk.sums(2_000)),
        )
        .run(&[], 0);
    let (cell, bound) =
        (&summary["cells"][0], |side: usize| summary["cells"][0]["interval"][side].as_f64().unwrap());
    assert!(bound(1) - bound(0) <= 0.2 && cell["calls"].as_u64() < Some(500), "{cell}");
}

#[test]
fn each_wave_is_one_batch_at_half_price_with_the_same_results() {
    for kind in ["openai", "anthropic"] {
        let (desk, provider) = (Desk::new(), Provider::start(json!({ "latency_ms": 0 })));
        let sweep =
            batched(&provider, kind, "strategies = ['iself-discover']\nbudget_usd = 5", desk.sums(20));
        let plan = desk
            .write("sweep.toml", &sweep)
            .evalmill(&["plan", "sweep.toml", "--json"])
            .exited(0)
            .said("each can take a day")
            .json();
        assert_eq!(plan["cells"][0]["waves"]["expected"], 4.0);
        let summary = desk.run(&[], 0);
        provider.assert_billed_exactly(&summary);
        let ledger = provider.ledger();
        assert_eq!((ledger.requests, ledger.batch_calls_billed), (0, 80));
        assert!((4..=8).contains(&ledger.batches), "{} batches", ledger.batches);
        assert_eq!(
            nanos(&summary["cells"][0]["cost_usd"]),
            2 * nanos(&summary["savings"]["saved_by_batching_usd"])
        );

        let live = Desk::new();
        live.sums(20);
        live.write("sweep.toml", sweep.replace("batch = true", "")).run(&[], 0);
        assert_eq!(live.rows(&[]), desk.rows(&[]));
    }
}

#[test]
fn failed_and_expired_rows_and_lost_submissions_are_made_good() {
    for kind in ["openai", "anthropic"] {
        let faults =
            json!({ "batch_failed_rate": 0.05, "batch_expired_rate": 0.1, "batch_lost_response_rate": 1.0 });
        let (desk, provider) = (Desk::new(), Provider::start(faults));
        let run = desk
            .write("sweep.toml", batched(&provider, kind, "strategies = ['cot']", desk.sums(60)))
            .evalmill(&["run", "sweep.toml", "--json"]);
        let (summary, ledger) = (run.json(), provider.ledger());
        provider.assert_billed_exactly(&summary);
        assert!(
            ledger.faults.batch_expired > 0
                && ledger.faults.batch_failed > 0
                && ledger.faults.batch_lost_response > 0
        );
        assert!(
            total(&summary, "failed") <= ledger.faults.batch_failed,
            "{kind}: an expired row is sent again"
        );
        assert_eq!(total(&summary, "failed") + ledger.calls_billed, 60, "{kind}");
    }
}

/// `lose` runs while the `run` is dead and its batch is pending.
fn a_pending_batch_is_polled_and_not_sent_again(desk: &Desk, provider: &Provider, lose: impl FnOnce()) {
    let first = desk.spawn(&["run", "sweep.toml"]);
    let pending = |status: &Value| {
        status["batches"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|batch| batch["id"].is_string())
            .map(|batch| batch["calls"].as_u64().unwrap())
            .sum::<u64>()
    };
    wait_until("status shows the batch", || pending(&desk.status()) == 30);
    drop(first);
    let (batches, status) = (provider.ledger().batches, desk.status());
    assert!(
        status["state"] == "interrupted" && status["batches"][0]["reserved_usd"].as_f64() > Some(0.0),
        "{status}"
    );
    lose();
    let summary = desk.run(&[], 0);
    provider.assert_billed_exactly(&summary);
    assert_eq!((provider.ledger().batches, total(&summary, "calls")), (batches, 30));
}

#[test]
fn a_batch_outlives_a_killed_run() {
    let (desk, provider) = (Desk::new(), Provider::start(json!({ "batch_delay_ms": 10_000 })));
    desk.write(
        "sweep.toml",
        batched(&provider, "anthropic", "strategies = ['cot']\nbudget_usd = 1", desk.sums(30)),
    );
    a_pending_batch_is_polled_and_not_sent_again(&desk, &provider, || {});
}

#[test]
#[ignore = "needs RabbitMQ and Redis"]
fn a_batch_outlives_its_worker_and_an_emptied_redis() {
    let (cluster, provider) = (Cluster::start(), Provider::start(json!({ "batch_delay_ms": 10_000 })));
    let desk = Desk::new().on(&cluster);
    desk.write(
        "sweep.toml",
        batched(&provider, "openai", "strategies = ['cot']\nbudget_usd = 1", desk.sums(30)),
    );
    let mut workers = desk.workers(2, &[]);
    a_pending_batch_is_polled_and_not_sent_again(&desk, &provider, || {
        workers.clear();
        let flushed = std::process::Command::new("redis-cli")
            .args(["-u", &cluster.redis.url, "FLUSHALL"])
            .output()
            .unwrap();
        assert_eq!(flushed.stdout, b"OK\n");
        workers.push(desk.worker(&[]));
    });
}

#[test]
fn batches_reserve_the_budget_when_they_are_sent() {
    let (desk, provider) = (Desk::new(), Provider::start(json!({})));
    desk.write(
        "sweep.toml",
        batched(&provider, "openai", "strategies = ['cot']\nbudget_usd = 0.003", desk.sums(100))
            .replace("= 200", "= 40"),
    );
    provider.assert_billed_exactly(&desk.run(&[], 3));
    assert!((2_000_000..=3_000_000).contains(&provider.ledger().nano_usd), "{}", provider.ledger().nano_usd);
}

#[test]
fn a_pilot_projects_the_bill_and_the_run_reuses_it() {
    let (desk, provider) =
        (Desk::new(), Provider::start(json!({ "latency_ms": 0, "reply_tokens": 100, "reply_sigma": 1.0 })));
    desk.write("sweep.toml", two_models(&provider, "", desk.sums(300)));
    let plan = desk.evalmill(&["plan", "sweep.toml", "--pilot", "30", "--json"]).exited(0).json();
    assert_eq!(
        (&plan["instances_left"], &plan["measured"], provider.ledger().calls_billed),
        (&json!(540), &json!(true), 60)
    );
    let summary = desk.run(&[], 0);
    provider.assert_billed_exactly(&summary);
    let (bill, range) = (summary["spent_usd"].as_f64(), &plan["total_usd"]);
    assert!(range["low"].as_f64() < bill && bill < range["high"].as_f64(), "{bill:?} against {range}");
}
