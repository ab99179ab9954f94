//! What users stored with a release opens whole in every later one.

use serde_json::{Value, json};

use crate::harness::{Desk, Provider, repository, total};

/// A state folder of format 1: a sweep on the simulator that paused at its budget, part of the way through an
/// instance, with what `report` and `export --traces` printed for it then.
fn format_1() -> Desk {
    let (desk, fixture) = (Desk::new(), repository().join("tests/fixtures/format-1"));
    for name in [".evalmill/archive.db", ".evalmill/store.db", "report.json", "export.jsonl"] {
        desk.write(name, std::fs::read(fixture.join(name.trim_start_matches(".evalmill/"))).unwrap());
    }
    desk
}

/// Later releases may add fields, and may not change one.
#[track_caller]
fn assert_holds(now: &Value, then: &Value) {
    match then {
        Value::Object(fields) => fields.iter().for_each(|(name, value)| assert_holds(&now[name], value)),
        Value::Array(items) => {
            assert_eq!(now.as_array().map(Vec::len), Some(items.len()));
            items.iter().enumerate().for_each(|(index, value)| assert_holds(&now[index], value));
        }
        _ => assert_eq!(now, then),
    }
}

#[test]
fn a_format_1_archive_reads_as_it_did() {
    let desk = format_1();
    let stored = |name| std::fs::read_to_string(desk.path(name)).unwrap();
    let report = desk.evalmill(&["report", "sweep", "--format", "json"]).exited(0).json();
    assert_holds(&report, &serde_json::from_str(&stored("report.json")).unwrap());
    let rows: Vec<Value> =
        stored("export.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(!rows.is_empty());
    assert_holds(&json!(desk.rows(&["--traces"])), &json!(rows));
}

#[test]
fn a_format_1_sweep_resumes_without_paying_for_any_call_again() {
    let run = |desk: Desk| {
        let provider = Provider::start(json!({ "latency_ms": 0 }));
        let top = "strategies = ['cot', { name = 'arca', directions = 3, max_depth = 2 }]";
        let summary =
            desk.write("sweep.toml", provider.sweep(top, "", "max_tokens = 100", desk.sums(3))).run(&[], 0);
        (summary, provider.ledger().calls_billed)
    };
    let ((resumed, new_calls), (whole, all_calls)) = (run(format_1()), run(Desk::new()));
    assert!(0 < new_calls && new_calls < all_calls);
    assert_eq!(
        (resumed["calls_paid"].as_u64(), total(&resumed, "calls")),
        (Some(all_calls), total(&whole, "calls"))
    );
}

#[test]
fn a_newer_format_is_refused_and_left_as_it_is() {
    for (file, command) in [("archive.db", &["report", "sweep"][..]), ("store.db", &["cache"])] {
        let desk = format_1();
        let path = desk.path(".evalmill").join(file);
        rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 2).unwrap();
        let before = std::fs::read(&path).unwrap();
        desk.evalmill(command).exited(2).said("has format 2").said("upgrade evalmill");
        assert!(std::fs::read(&path).unwrap() == before, "{file} was changed");
    }
}
