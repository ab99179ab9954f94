//! Items sent as they are, system prompts, revisions of a model and versions of the prompts.

use serde_json::{Value, json};

use crate::harness::{Desk, Provider, Scripted};

fn cell_id(summary: &Value) -> &str {
    summary["cells"][0]["id"].as_str().unwrap()
}

#[test]
fn with_no_strategies_the_question_is_sent_as_it_is_behind_the_models_system_prompt() {
    let (desk, provider) = (Desk::new(), Scripted::start(|_, _| Scripted::reply("Nine, I think: 9", "stop")));
    desk.write("sweep.toml", provider.sweep("", "", "system = 'Answer briefly.'", desk.sums(1)));
    let cell = &desk.run(&[], 0)["cells"][0];
    assert_eq!((&cell["strategy"], &cell["correct"]), (&json!("plain"), &json!(1)));
    let sent: Vec<_> = provider.requests().iter().map(|request| request["messages"].clone()).collect();
    let system = json!({ "role": "system", "content": "Answer briefly." });
    assert_eq!(sent, [json!([system, { "role": "user", "content": "What is 1 + 8?" }])]);
}

#[test]
fn a_revision_is_a_new_cell_that_takes_nothing_from_the_cache_and_is_never_sent() {
    let (desk, provider) = (Desk::new(), Scripted::start(|_, _| Scripted::answer(9)));
    let run = |model: &str| {
        let summary = desk.write("sweep.toml", provider.sweep("", "", model, desk.sums(2))).run(&[], 0);
        (cell_id(&summary).to_owned(), provider.requests().len())
    };
    let [none, first, second, again] =
        ["", "revision = 'step-1'", "revision = 'step-2'", "revision = 'step-1'"].map(run);
    assert_eq!([none.1, first.1, second.1, again.1], [2, 4, 6, 6]);
    assert!(none.0 != first.0 && first.0 != second.0 && first.0 == again.0);
    assert!(!json!(provider.requests()).to_string().contains("step-"));
}

#[test]
fn a_sweep_keeps_the_wording_of_the_prompts_that_it_began_with() {
    let (desk, provider) = (Desk::new(), Provider::start(json!({ "latency_ms": 0 })));
    let write = |top: &str| {
        let top = format!("{top}\nstrategies = [{{ name = 'arca', selector = 'listwise', max_depth = 1 }}]");
        desk.write("sweep.toml", provider.sweep(&top, "", "", desk.sums(2)))
    };
    let run = |top: &str| (cell_id(&write(top).run(&[], 0)).to_owned(), provider.ledger().calls_billed);
    let began = run("prompt_version = 1");
    assert_eq!(run(""), began, "with no version named, it goes on as it began");
    assert_eq!(desk.evalmill(&["plan", "sweep.toml", "--json"]).exited(0).json()["instances_left"], 0);

    let other = run("name = 'other'");
    assert!(other.0 != began.0 && other.1 > began.1, "a new sweep has the latest wording");
    assert_eq!(run("prompt_version = 2"), other, "the file moves a sweep on");
    write("prompt_version = 99").evalmill(&["plan", "sweep.toml"]).exited(2).said("has no version 99");
}
