//! A provider that goes away, fails some items for good, or is slow.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU16, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{Cluster, Provider, Scripted, Workspace, nanos, total, wait_until};
use crate::web::http::get;

const COT: &str = "strategies = ['cot']";
const RUN: [&str; 3] = ["run", "sweep.toml", "--json"];

/// A provider that answers this many requests, and then gives the status that the test sets, unless that is 200.
fn failing_after(answered: usize, status: u16) -> (Scripted, Arc<AtomicU16>) {
    let status = Arc::new(AtomicU16::new(status));
    let current = status.clone();
    let provider = Scripted::start(move |request, before| match current.load(Ordering::SeqCst) {
        status if status != 200 && before >= answered => Scripted::error(status, "away"),
        _ => Scripted::answer(Scripted::sum_in(request).1),
    });
    (provider, status)
}

fn is_probe(request: &Value) -> bool {
    request["max_tokens"] == 16
}

fn wait_for_probes(provider: &Scripted, count: usize) {
    wait_until("probes are sent", || provider.requests().iter().filter(|it| is_probe(it)).count() >= count);
}

#[test]
fn an_outage_is_named_everywhere_and_waited_out_whatever_its_status_and_the_retries() {
    for (code, table) in [(503, ""), (404, ""), (500, "max_retries = 0\nmax_in_flight = 1")] {
        let (workspace, (provider, status)) = (Workspace::new(), failing_after(30, code));
        workspace.write("sweep.toml", provider.sweep(COT, table, "", workspace.sums(100)));
        let run = workspace.spawn(&[&RUN[..], &["--listen", "127.0.0.1:0"]].concat());
        let url = run.wait_for_log("listening on ");
        let reason = format!("HTTP {code}: away");
        run.wait_for_log(&format!("lab/m has an outage: {reason}"));
        wait_until("status names it", || workspace.status()["models"][0]["outage"]["reason"] == *reason);
        assert!(workspace.evalmill(&["status"]).stdout.contains("waiting out an outage"));
        wait_until("the page names it", || {
            get(&format!("{url}/sweeps/sweep")).body.contains("has had an outage")
        });
        let metrics = get(&format!("{url}/metrics")).body;
        assert!(
            metrics.lines().any(|line| line.starts_with("evalmill_outage_seconds") && !line.ends_with(" 0"))
        );

        wait_for_probes(&provider, 3);
        let requests = provider.requests();
        let since_the_second = requests.iter().filter(|it| is_probe(it)).nth(1).unwrap();
        assert!(requests.iter().skip_while(|it| *it != since_the_second).all(is_probe), "{code}");
        status.store(200, Ordering::SeqCst);
        assert_eq!(total(&run.wait().exited(0).json(), "correct"), 100, "{code}");
    }
}

#[test]
fn an_outage_that_outlasts_wait_out_pauses_and_a_resumed_sweep_waits_again() {
    let (workspace, (provider, status)) = (Workspace::new(), failing_after(10, 503));
    workspace.write("sweep.toml", provider.sweep(COT, "", "", workspace.sums(40)));
    let paused = workspace.evalmill(&[&RUN[..], &["--wait-out", "2s"]].concat()).exited(3);
    let summary = paused.said("outlasted `--wait-out`: HTTP 503").json();
    assert_eq!((total(&summary, "correct"), total(&summary, "failed")), (10, 0));

    let run = workspace.spawn(&RUN);
    run.wait_for_log("has an outage");
    status.store(200, Ordering::SeqCst);
    assert_eq!(total(&run.wait().exited(0).json(), "correct"), 40);
}

fn little_is_unconfirmed_after_a_storm_of_502s(workspace: Workspace, workers: usize) {
    let (provider, status) = failing_after(300, 502);
    let top = format!("{COT}\nbudget_usd = 100");
    workspace.write("sweep.toml", provider.sweep(&top, "", "max_tokens = 16000", workspace.sums(700)));
    let (_workers, run) = (workspace.workers(workers, &[]), workspace.spawn(&RUN));
    wait_for_probes(&provider, 4);
    status.store(200, Ordering::SeqCst);
    let summary = run.wait().exited(0).json();
    assert_eq!(total(&summary, "correct"), 700);
    assert!(nanos(&summary["unconfirmed_usd"]) < 5_000_000_000, "{}", summary["unconfirmed_usd"]);
    println!("unconfirmed: ${}", summary["unconfirmed_usd"]);
}

#[test]
fn a_storm_of_slow_502s_leaves_little_unconfirmed() {
    let ((provider, status), workspace) = (failing_after(100, 502), Workspace::new());
    provider.delay(|_, status| Duration::from_secs(if status == 502 { 4 } else { 0 }));
    let top = format!("{COT}\nbudget_usd = 100");
    workspace.write("sweep.toml", provider.sweep(&top, "", "max_tokens = 16000", workspace.sums(300)));
    let run = workspace.spawn(&RUN);
    wait_for_probes(&provider, 1);
    status.store(200, Ordering::SeqCst);
    let summary = run.wait().exited(0).json();
    assert_eq!(total(&summary, "correct"), 300);
    assert!(nanos(&summary["unconfirmed_usd"]) < 7_000_000_000, "{}", summary["unconfirmed_usd"]);
    println!("unconfirmed: ${}", summary["unconfirmed_usd"]);
}

/// The calls that hang take every slot, and are never answered.
fn a_provider_that_hangs_is_named_and_waited_out(workspace: Workspace, workers: usize) {
    let (provider, status) = failing_after(20, 504);
    provider.delay(|_, status| Duration::from_secs(if status == 504 { 3_600 } else { 0 }));
    workspace.write("sweep.toml", provider.sweep(COT, "max_in_flight = 4", "", workspace.sums(60)));
    let (_workers, run) = (workspace.workers(workers, &[]), workspace.spawn(&RUN));
    run.wait_for_log("lab/m has an outage: it takes requests and answers none");
    wait_for_probes(&provider, 2);
    status.store(200, Ordering::SeqCst);
    assert_eq!(total(&run.wait().exited(0).json(), "correct"), 60);
    assert_eq!(provider.requests().iter().filter(|it| !is_probe(it)).count(), 64);
}

#[test]
fn a_hang_is_named_and_waited_out() {
    a_provider_that_hangs_is_named_and_waited_out(Workspace::new(), 0);
}

#[test]
#[ignore = "needs RabbitMQ and Redis"]
fn a_hang_is_named_and_waited_out_on_a_fleet() {
    let cluster = Cluster::start();
    a_provider_that_hangs_is_named_and_waited_out(Workspace::new().on(&cluster), 3);
}

#[test]
fn a_model_that_turns_slow_loses_no_call_whether_or_not_it_answers_a_probe_meanwhile() {
    let slow_with_probes_of = |probe_seconds| {
        let ((provider, _), workspace) = (failing_after(0, 200), Workspace::new());
        provider.delay(move |request, _| match Scripted::sum_in(request).0 {
            _ if is_probe(request) => Duration::from_secs(probe_seconds),
            11.. => Duration::from_secs(13),
            _ => Duration::ZERO,
        });
        workspace.write("sweep.toml", provider.sweep(COT, "", "", workspace.sums(20)));
        assert_eq!(total(&workspace.run(&[], 0), "correct"), 20);
        let probes = provider.requests().iter().filter(|it| is_probe(it)).count();
        assert!(probes <= 2 && provider.requests().len() == 20 + probes, "{probes} probes");
    };
    std::thread::scope(|scope| {
        for probe_seconds in [0, 13] {
            scope.spawn(move || slow_with_probes_of(probe_seconds));
        }
    });
}

#[test]
fn ollama_and_llamacpp_get_four_calls_at_a_time_unless_the_file_says_otherwise() {
    for (preset, limit, most) in [("ollama", "", 4), ("llamacpp", "", 4), ("ollama", "max_in_flight = 6", 6)]
    {
        let (workspace, provider) = (Workspace::new(), Provider::start(json!({ "latency_ms": 300 })));
        let (address, sums) = (provider.address(), workspace.sums(14));
        let table = format!("[providers.{preset}]\nbase_url = 'http://{address}/v1'\n{limit}");
        workspace.write("sweep.toml", format!("{COT}\nmodels = ['{preset}/m']\n{table}\n{sums}")).run(&[], 0);
        assert_eq!(provider.ledger().max_in_flight, most, "{preset}");
    }
}

#[test]
fn a_storm_of_502s_leaves_little_unconfirmed() {
    little_is_unconfirmed_after_a_storm_of_502s(Workspace::new(), 0);
}

#[test]
#[ignore = "needs RabbitMQ and Redis"]
fn a_storm_of_502s_leaves_little_unconfirmed_on_a_fleet() {
    let cluster = Cluster::start();
    little_is_unconfirmed_after_a_storm_of_502s(Workspace::new().on(&cluster), 3);
}

#[test]
#[ignore = "needs RabbitMQ and Redis"]
fn a_worker_that_alone_cannot_reach_the_provider_leaves_its_calls_to_the_others() {
    let (cluster, (broken, _), (sound, _)) = (Cluster::start(), failing_after(5, 503), failing_after(0, 200));
    let (workspace, elsewhere) = (Workspace::new().on(&cluster), Workspace::new().on(&cluster));
    workspace.write("sweep.toml", sound.sweep(COT, "identity = 'lab'", "", workspace.sums(200)));
    elsewhere.write("sweep.toml", broken.sweep(COT, "identity = 'lab'", "", elsewhere.sums(1)));
    let cut_off = elsewhere.worker(&["--slots", "8"]);
    let run = workspace.spawn(&RUN);
    run.wait_for_log("has an outage");
    let _other = workspace.worker(&[]);
    assert_eq!(total(&run.wait().exited(0).json(), "correct"), 200);
    cut_off.wait_for_log("withdraws from lab/m: HTTP 503");
}

/// The pauses between five retries outlast the time after which a call that nobody holds is published again.
fn items_that_always_fail_are_sent_max_retries_times_more(workspace: Workspace, workers: usize) {
    let provider = Scripted::start(|request, _| match Scripted::sum_in(request) {
        (11..=20, _) => Scripted::error(504, "too slow"),
        (_, sum) => Scripted::answer(sum),
    });
    workspace.write("sweep.toml", provider.sweep(COT, "", "", workspace.sums(40)));
    let _workers = workspace.workers(workers, &[]);
    let summary = workspace.run(&[], 4);
    assert_eq!((total(&summary, "correct"), total(&summary, "failed")), (30, 10));
    assert!(summary["failures"].to_string().contains("sent 7 times"), "{}", summary["failures"]);
    let requests = provider.requests();
    for item in 11..=20 {
        assert_eq!(
            requests.iter().filter(|request| Scripted::sum_in(request).0 == item).count(),
            7,
            "{item}"
        );
    }
}

#[test]
fn a_prompt_that_brings_its_server_down_is_not_sent_for_ever() {
    let is_down = AtomicBool::new(false);
    let provider = Scripted::start(move |request, _| match Scripted::sum_in(request) {
        _ if is_down.swap(false, Ordering::SeqCst) => Scripted::error(503, "restarting"),
        (3, _) => {
            is_down.store(true, Ordering::SeqCst);
            Scripted::error(502, "crashed")
        }
        (_, sum) => Scripted::answer(sum),
    });
    let workspace = Workspace::new();
    let table = "max_retries = 0\nmax_in_flight = 1";
    workspace.write("sweep.toml", provider.sweep(COT, table, "", workspace.sums(3)));
    assert_eq!(total(&workspace.run(&[], 4), "failed"), 1);
    assert!(provider.requests().iter().filter(|it| Scripted::sum_in(it).0 == 3).count() <= 4);
}

#[test]
fn max_retries_holds() {
    items_that_always_fail_are_sent_max_retries_times_more(Workspace::new(), 0);
}

#[test]
#[ignore = "needs RabbitMQ and Redis"]
fn max_retries_holds_on_a_fleet() {
    let cluster = Cluster::start();
    items_that_always_fail_are_sent_max_retries_times_more(Workspace::new().on(&cluster), 3);
}

#[test]
#[ignore = "needs RabbitMQ and Redis"]
fn a_call_that_is_published_again_after_its_last_retry_is_not_sent() {
    let provider = Scripted::start(|request, _| match Scripted::sum_in(request) {
        (2, _) => Scripted::error(504, "too slow"),
        (_, sum) => Scripted::answer(sum),
    });
    // While the slow call is on its way, the failed one waits for evidence, and looks lost to its asker.
    let is_slow = |request: &Value| request["messages"].to_string().contains("What is 1 + 8");
    provider.delay(move |request, _| Duration::from_secs(if is_slow(request) { 22 } else { 1 }));
    let cluster = Cluster::start();
    let workspace = Workspace::new().on(&cluster);
    workspace.write("sweep.toml", provider.sweep(COT, "max_retries = 0", "", workspace.sums(2)));
    let _full = workspace.worker(&["--slots", "2"]);
    let run = workspace.spawn(&RUN);
    wait_until("both calls are sent", || provider.requests().len() >= 2);
    let _takes_the_copy = workspace.worker(&[]);
    let summary = run.wait().exited(4).json();
    assert_eq!((total(&summary, "correct"), total(&summary, "failed")), (1, 1));
    assert_eq!(provider.requests().iter().filter(|request| Scripted::sum_in(request).0 == 2).count(), 1);
}

#[test]
fn calls_that_wait_for_a_learnt_limit_are_not_unconfirmed_after_a_kill() {
    let (workspace, provider) = (Workspace::new(), Provider::start(json!({ "requests_per_minute": 180 })));
    workspace.write("sweep.toml", provider.sweep(COT, "", "", workspace.sums(200)));
    let run = workspace.spawn(&RUN);
    provider.wait_for_calls(12);
    drop(run);
    provider.set(json!({ "requests_per_minute": null }));
    let summary = workspace.run(&[], 0);
    provider.assert_bill_is_covered(&summary);
    assert!(summary["calls_unconfirmed"].as_u64() <= Some(4), "{}", summary["calls_unconfirmed"]);
}

#[test]
fn a_server_that_answers_one_call_at_a_time_gets_each_call_once() {
    let provider = Provider::start(json!({ "latency_ms": 25, "one_at_a_time": true }));
    let workspace = Workspace::new();
    workspace.write("sweep.toml", provider.sweep(COT, "timeout_seconds = 3", "", workspace.sums(300)));
    provider.assert_billed_exactly(&workspace.run(&[], 0));
    assert_eq!((provider.ledger().requests, provider.ledger().max_in_flight), (300, 1));
}

#[test]
fn a_model_that_reasons_is_streamed_and_may_write_for_longer_than_the_timeout() {
    let settings = json!({ "reply_tokens": 100, "ms_per_token": 50.0 });
    let (workspace, provider) = (Workspace::new(), Provider::start(settings));
    let table = "timeout_seconds = 3\nmax_retries = 0";
    workspace.write("sweep.toml", provider.sweep(COT, table, "reasoning_effort = 'low'", workspace.sums(3)));
    provider.assert_billed_exactly(&workspace.run(&[], 0));
}

#[test]
fn after_our_own_timeout_a_call_is_tried_once_more_with_twice_the_time() {
    let (workspace, provider) = (Workspace::new(), Provider::start(json!({ "latency_ms": 3_500 })));
    workspace.write("sweep.toml", provider.sweep(COT, "timeout_seconds = 3", "", workspace.sums(1)));
    let summary = workspace.run(&[], 0);
    provider.assert_bill_is_covered(&summary);
    assert_eq!((provider.ledger().requests, &summary["calls_unconfirmed"]), (2, &json!(1)));
}
