//! Runs the cases of the text files beside this one.
//!
//! A case opens with `=== NAME`. Its parts open with `--- PART`, and are `reply`, `gives`, and either `tests` (with
//! any `setup`, `stub` and `entry_point`) or `input` and `output`. `gives` is `passes`, or text that the failure or
//! `cannot run: REASON` holds.

use std::collections::HashMap;

use evalmill_core::code_test::{ReplyCode, StreamCase, TestReport};
use futures::future::join_all;
use serde_json::json;

use super::*;

async fn verdict(sandbox: &Sandbox, reply: &str, tests: Tests) -> String {
    let test = CodeTest { reply: ReplyCode::of(reply).expect(reply), tests };
    match sandbox.test(&test).await.unwrap() {
        ProgramOutcome::Answer(report) => {
            serde_json::from_str::<TestReport>(&report).unwrap().failure.unwrap_or("passes".into())
        }
        ProgramOutcome::Failed(reason) => format!("cannot run: {reason}"),
    }
}

async fn check_cases(file: &str) {
    let sandbox = &Sandbox::detect().await.unwrap();
    let check = async |case: &str| {
        let name = case.lines().next().unwrap();
        let parts: HashMap<_, _> =
            case.split("\n--- ").skip(1).map(|it| it.split_once('\n').unwrap()).collect();
        let part = |name| parts.get(name).map_or("", |text| text.trim_end()).to_owned();
        let tests = match parts.contains_key("input") {
            // Twice, since one run must leave nothing behind for the next.
            true => {
                Tests::Streams { cases: vec![StreamCase { input: part("input"), output: part("output") }; 2] }
            }
            false => Tests::Assertions {
                source: part("tests"),
                setup: part("setup"),
                stub: part("stub"),
                entry_point: part("entry_point"),
            },
        };
        let (got, expected) = (verdict(sandbox, &part("reply"), tests).await, part("gives"));
        let is_same_kind = got.starts_with("cannot run") == expected.starts_with("cannot run");
        (!is_same_kind || !got.contains(&expected)).then(|| format!("{name}: {got}"))
    };
    let cases: Vec<_> = file.split("=== ").skip(1).map(&check).collect();
    assert!(!cases.is_empty());
    let wrong: Vec<_> = join_all(cases).await.into_iter().flatten().collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[tokio::test]
#[ignore = "needs the sandbox"]
async fn the_program_is_put_together_from_a_reply() {
    check_cases(include_str!("replies.txt")).await;
}

#[tokio::test]
#[ignore = "needs the sandbox"]
async fn tests_of_every_style_run() {
    check_cases(include_str!("assertions.txt")).await;
}

#[tokio::test]
#[ignore = "needs the sandbox"]
async fn whole_programs_read_and_print() {
    check_cases(include_str!("streams.txt")).await;
}

#[tokio::test]
#[ignore = "needs the sandbox"]
async fn a_difference_from_the_reference_names_the_input_and_the_place() {
    let row = json!({
        "prompt": "def twos(n):\n    '''Lists twos.'''\n", "entry_point": "twos",
        "canonical_solution": "    return [2] * n", "base_input": [[0], [1]], "plus_input": [[3], [40]],
    });
    let sandbox = Sandbox::detect().await.unwrap();
    for (body, start, end) in [
        ("[2] * n", "passes", "passes"),
        ("[2] * n if n < 9 else [2] * (n - 1) + [3]", "twos(40): gave [2, 2, ", "; at [39] it has 3, not 2"),
        ("[2] * min(n, 30)", "twos(40): gave [2, 2, ", "; its length is 30, not 40"),
        ("[2] * n if n < 3 else 1 / 0", "twos(3): ", "ZeroDivisionError: division by zero"),
    ] {
        let tests = Tests::Reference { row: row.to_string() };
        let got = verdict(&sandbox, &format!("def twos(n): return {body}"), tests).await;
        assert!(got.starts_with(start) && got.ends_with(end), "{got}");
    }
}

/// Each run of this reference gives other numbers, which shows whether it ran again.
#[tokio::test]
#[ignore = "needs the sandbox"]
async fn a_slow_reference_runs_once_for_all_replies() {
    let row = json!({
        "prompt": "import os, time\ndef pick(random):\n", "entry_point": "pick",
        "canonical_solution": "    end = time.process_time() + 0.01\n    while time.process_time() < end: pass\n    \
                               return int.from_bytes(os.urandom(8), 'big') if random else {(1, 2.5): [None, 'é']}",
        "base_input": [[0]], "plus_input": [[0], [1]],
    });
    let (reply, tests) = (
        "def pick(random): return 0 if random else {(1, 2.5): [None, 'é']}",
        Tests::Reference { row: row.to_string() },
    );
    let [one, other] = [Sandbox::detect().await.unwrap(), Sandbox::detect().await.unwrap()];
    let first = verdict(&one, reply, tests.clone()).await;
    assert!(first.starts_with("pick(1): gave 0, not "), "{first}");
    assert_eq!(verdict(&one, reply, tests.clone()).await, first);
    assert_ne!(verdict(&other, reply, tests).await, first);
}
