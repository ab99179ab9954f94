//! Users' methods and scorers in Python.

mod faults;
mod planning;

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::harness::{Cluster, Provider, Scripted, Workspace, repository, total};

const METHOD: &str = "strategies = ['ideas.py:idea']";

/// Writes `ideas.py`, whose own code starts on line 2.
fn write_ideas(workspace: &Workspace, code: &str) {
    workspace.write(
        "ideas.py",
        format!("import asyncio, evalmill, os, random, sys\n{}\n", code.trim_matches('\n')),
    );
}

/// Writes the method `idea`, whose body starts on line 4.
fn write_method(workspace: &Workspace, body: &str) {
    let body = body.trim_matches('\n').replace('\n', "\n    ");
    write_ideas(workspace, &format!("@evalmill.method\nasync def idea(ctx, question):\n    {body}"));
}

/// The entry of [`Workspace::sums`], scored by the function `mark`.
fn marked_sums(workspace: &Workspace, count: usize) -> String {
    workspace.sums(count).replace("'number'", "'ideas.py:mark'")
}

fn solver() -> Scripted {
    Scripted::start(|request, _| Scripted::answer(Scripted::sum_in(request).1))
}

/// Copies the example, with the provider's model in place of the simulated one.
fn write_example(workspace: &Workspace, provider: &Provider) {
    let read = |name: &str| std::fs::read_to_string(repository().join("examples/python").join(name)).unwrap();
    let sweep = read("sweep.toml").replace("models = [\"sim/small\"]", "").replace("\"debate\"", "'sweep'");
    let (top, tables) = sweep.split_at(sweep.find("[[benchmarks]]").unwrap());
    workspace.write("sweep.toml", provider.sweep(top, "max_in_flight = 8", "", tables));
    workspace.write("ideas.py", read("ideas.py")).write("sums.jsonl", read("sums.jsonl"));
}

#[test]
#[ignore = "needs RabbitMQ, Redis and the sandbox"]
fn the_example_gives_the_same_traces_in_both_modes_with_no_file_on_the_workers() {
    let (alone, provider) = (Workspace::new(), Provider::start(json!({ "latency_ms": 0 })));
    write_example(&alone, &provider);
    let summary = alone.run(&["--limit", "8"], 0);
    provider.assert_billed_exactly(&summary);
    let debated = &summary["cells"][3];
    assert_eq!(
        (&debated["strategy"], &debated["params"]),
        (&json!("ideas.py:debate"), &json!({ "rounds": 1 }))
    );
    assert!(debated["metrics"]["f1"]["mean"].as_f64() > Some(0.0), "{debated}");

    let (cluster, provider) = (Cluster::start(), Provider::start(json!({ "latency_ms": 0 })));
    let (fleet, elsewhere) = (Workspace::new().on(&cluster), Workspace::new().on(&cluster));
    write_example(&fleet, &provider);
    let _workers = elsewhere.write("sweep.toml", provider.table("lab", "openai")).workers(2, &[]);
    provider.assert_billed_exactly(&fleet.run(&["--limit", "8"], 0));
    let rows = alone.rows(&["--traces"]);
    assert!(json!(rows).to_string().contains("rebuttal"), "no drafts disagreed");
    assert!(rows == fleet.rows(&["--traces"]), "the traces differ");
}

/// Kills the example's run part of the way through. Only a call whose reply was on its way may be paid for again.
fn resumes_after_a_kill(workspace: &Workspace, provider: &Provider) -> Value {
    let mut run = workspace.spawn(&["run", "sweep.toml"]);
    provider.wait_for_calls(50);
    assert!(run.is_running());
    run.signal("KILL");
    run.wait();
    let summary = workspace.run(&[], 0);
    assert_eq!((total(&summary, "planned"), total(&summary, "failed")), (120, 0));
    summary
}

#[test]
#[ignore = "needs the sandbox"]
fn the_example_resumes_after_a_kill() {
    let (workspace, provider) = (Workspace::new(), Provider::start(json!({ "latency_ms": 200 })));
    write_example(&workspace, &provider);
    let summary = resumes_after_a_kill(&workspace, &provider);
    provider.assert_bill_is_covered(&summary);
    assert!(Some(provider.ledger().billed_again) <= summary["calls_unconfirmed"].as_u64());
}

#[test]
#[ignore = "needs RabbitMQ, Redis and the sandbox"]
fn the_example_resumes_on_a_cluster_with_nothing_paid_twice() {
    let (cluster, provider) = (Cluster::start(), Provider::start(json!({ "latency_ms": 200 })));
    let workspace = Workspace::new().on(&cluster);
    write_example(&workspace, &provider);
    let _worker = workspace.worker(&[]);
    provider.assert_billed_exactly(&resumes_after_a_kill(&workspace, &provider));
}

#[test]
#[ignore = "needs the sandbox"]
fn a_method_has_waves_selectors_other_models_modules_and_a_trace() {
    let workspace = Workspace::new();
    let provider =
        Scripted::start(|request, _| match request["messages"].to_string().contains("candidate_1") {
            true => Scripted::reply("2", "stop"),
            false => Scripted::reply(format!("{} says 9", request["model"]), "stop"),
        });
    workspace.write("wording.py", "NOTE = 'Be careful.'");
    write_ideas(
        &workspace,
        r#"
from wording import NOTE
@evalmill.method
async def idea(ctx, question, critic="lab/unused"):
    print("before", ctx.random.random())
    mine, again, theirs = await asyncio.gather(
        ctx.ask(question.text, temperature=1),
        ctx.ask(question.text, temperature=1),
        ctx.ask(question.text, system=NOTE, model=critic, step="critique"),
    )
    best = await ctx.select([mine, theirs], selector="listwise")
    print("chose", best, file=sys.stderr)
    return await ctx.select(["It is 7", best, again], selector="vote")
"#,
    );
    let top = "strategies = [{ name = 'ideas.py:idea', critic = 'critic' }]";
    let critic = "[[judges]]\nid = 'lab/c'\nlabel = 'critic'\nprice = { input = 0.0, output = 2.0 }\n";
    let summary = workspace
        .write("sweep.toml", provider.sweep(top, "", "", &(critic.to_owned() + workspace.sums(1))))
        .run(&[], 0);
    assert_eq!((total(&summary, "correct"), provider.requests().len()), (1, 4));

    let row = &workspace.rows(&["--traces"])[0];
    let brief = |call: &Value| json!([call["step"], call["wave"], call["model"]]);
    let calls: Vec<_> = row["trace"]["calls"].as_array().unwrap().iter().map(brief).collect();
    let expected = json!([
        ["ask 1", 0, "lab/m"],
        ["ask 2", 0, "lab/m"],
        ["critique 3", 0, "lab/c"],
        ["select 4/pick", 1, "lab/m"]
    ]);
    assert_eq!(json!(calls), expected);
    assert_eq!((&row["output"], &row["cost_usd"]), (&json!("\"c\" says 9"), &json!(0.0166)));
    let shown = workspace.evalmill(&["show", "sweep", "idea", "0"]).exited(0).stdout;
    assert!(shown.matches("| before 0.").count() == 1 && shown.contains("| chose \"c\" says 9"), "{shown}");
}

#[test]
#[ignore = "needs the sandbox"]
fn a_method_takes_each_turn_of_a_conversation() {
    let (workspace, provider) =
        (Workspace::new(), Scripted::start(|_, count| Scripted::reply(format!("reply {count}"), "stop")));
    write_method(&workspace, "return f'{await ctx.ask(question.text)} of {len(question.messages)}'");
    workspace.write("chat.jsonl", r#"{"turns": ["One?", "Two?"]}"#);
    let chat = "[[benchmarks]]\nname = 'chat'\npath = 'chat.jsonl'\nturns = 'turns'\nscorer = 'none'\nsystem = 'Hi.'";
    workspace.write("sweep.toml", provider.sweep(METHOD, "", "", chat)).run(&[], 0);
    let sent: Vec<_> =
        provider.requests()[1]["messages"].as_array().unwrap().iter().map(|m| m["content"].clone()).collect();
    assert_eq!(sent, ["Hi.", "One?", "reply 0 of 2", "Two?"]);
    assert_eq!(workspace.rows(&[])[0]["output"], "reply 1 of 4");
}

#[test]
#[ignore = "needs the sandbox"]
fn an_edited_scorer_scores_stored_replies_again_and_leaves_the_cell_as_it_is() {
    let (workspace, provider) = (Workspace::new(), solver());
    let write = |decorator: &str, returned: &str| {
        let method =
            "@evalmill.method\nasync def idea(ctx, question):\n    return await ctx.ask(question.text)";
        write_ideas(
            &workspace,
            &format!(
                "{method}\n\n@evalmill.scorer{decorator}\ndef mark(output, row):\n    return {returned}"
            ),
        );
    };
    write("", "str(row['answer']) in output");
    let first = workspace
        .write("sweep.toml", provider.sweep(METHOD, "", "", &marked_sums(&workspace, 3)))
        .run(&[], 0);
    assert_eq!(first["cells"][0]["accuracy"], 1.0);
    workspace.evalmill(&["cache", "prune", "--older-than", "0"]).exited(0);

    write("", "0.25");
    let second = &workspace.run(&[], 0)["cells"][0];
    assert_eq!((&second["accuracy"], &second["metrics"]["score"]["mean"]), (&Value::Null, &json!(0.25)));
    assert_eq!(second["id"], first["cells"][0]["id"]);

    write("(range={'gold': (0, 20)})", "{'gold': row['answer'], 'correct': row['answer'] > 9}");
    let rescored =
        workspace.evalmill(&["rescore", "sweep", "--json"]).exited(0).said("the outcome of 3 changed").json();
    let third = &rescored["cells"][0];
    let [before, now] = [&first, &rescored].map(|summary| &summary["record"]["benchmarks"]["sums"]["scorer"]);
    assert!(
        now["name"].as_str().unwrap().contains(".py:") && now["hash"] != before["hash"],
        "{before} {now}"
    );
    assert_eq!((&third["correct"], &third["metrics"]["gold"]["mean"]), (&json!(2), &json!(11.0)));
    assert_eq!(provider.requests().len(), 3);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_slow_scorer_has_an_interpreter_for_each_core() {
    let (workspace, provider) = (Workspace::new(), solver());
    let code = "
import time
INTERPRETER = os.urandom(8).hex()
@evalmill.scorer
def mark(output):
    end = time.process_time() + 0.1
    while time.process_time() < end: pass
    return {'correct': True, 'explanation': INTERPRETER}";
    write_ideas(&workspace, code);
    workspace.write("sweep.toml", provider.sweep("", "", "", &marked_sums(&workspace, 24))).run(&[], 0);
    let rows = workspace.rows(&[]);
    let used: HashSet<_> = rows.iter().map(|row| row["explanation"].as_str().unwrap()).collect();
    let cores = std::thread::available_parallelism().unwrap().get();
    assert!((cores.min(2)..=cores).contains(&used.len()), "{used:?} on {cores} cores");
}

#[test]
#[ignore = "needs the sandbox"]
fn a_scorer_says_why_in_the_trace_and_the_export() {
    let (workspace, provider) = (Workspace::new(), solver());
    let returned = "{'correct': False, 'explanation': 'Too long.\\nNo unit.'}";
    write_ideas(&workspace, &format!("@evalmill.scorer\ndef mark(output):\n    return {returned}"));
    workspace.write("sweep.toml", provider.sweep("", "", "", &marked_sums(&workspace, 1))).run(&[], 0);
    let row = &workspace.rows(&["--traces"])[0];
    assert_eq!(row["scores"], json!({ "correct": 0.0 }));
    assert_eq!([&row["explanation"], &row["trace"]["explanation"]], ["Too long.\nNo unit."; 2]);
    let shown = workspace.evalmill(&["show", "sweep", "sums", "0"]).exited(0).stdout;
    assert!(shown.contains("explanation:\n  | Too long.\n  | No unit.\n"), "{shown}");
}

#[test]
#[ignore = "needs the sandbox"]
fn a_scorer_asks_its_judge_through_the_cache_and_the_books() {
    let workspace = Workspace::new();
    let provider = Scripted::start(|request, _| {
        Scripted::reply(if request["model"] == "j" { "8" } else { "Nine." }, "stop")
    });
    let write = |scale: u32| {
        let body = "grade = await ctx.ask(f'Is {output} {target}?')";
        write_ideas(
            &workspace,
            &format!(
                "@evalmill.scorer\nasync def mark(ctx, output, target):\n    {body}\n    return int(grade) / {scale}"
            ),
        );
    };
    write(10);
    workspace
        .write("sweep.toml", provider.sweep("", "", "", &(marked_sums(&workspace, 1) + "judge = 'lab/j'")));
    assert_eq!(workspace.run(&[], 0)["cells"][0]["metrics"]["score"]["mean"], 0.8);
    write(16);
    let summary = workspace.run(&[], 0);
    assert_eq!(
        (&summary["cells"][0]["metrics"]["score"]["mean"], &summary["calls_paid"]),
        (&json!(0.5), &json!(2))
    );
    assert_eq!(provider.requests()[1]["messages"], json!([{ "role": "user", "content": "Is Nine. 9?" }]));
}

#[test]
#[ignore = "needs the sandbox"]
fn a_method_sees_no_key_file_or_network_and_imports_the_named_interpreters_packages() {
    let (workspace, provider) = (Workspace::new().with("LAB_KEY", "sk-test"), solver());
    let made = std::process::Command::new("python3")
        .args(["-m", "venv", "--without-pip"])
        .arg(workspace.path("venv"))
        .status();
    assert!(made.unwrap().success());
    let library = std::fs::read_dir(workspace.path("venv/lib")).unwrap().next().unwrap().unwrap().path();
    std::fs::write(library.join("site-packages/installed.py"), "NAME = 'here'").unwrap();
    let (gold, port) = (workspace.path("sums.jsonl"), provider.base_url.split([':', '/']).nth(4).unwrap());
    let body = format!(
        "import installed, socket\ntry:\n    reached = bool(socket.create_connection(('127.0.0.1', {port})))\n\
         except OSError:\n    reached = False\n\
         return str([installed.NAME, 'LAB_KEY' in os.environ, os.path.exists({gold:?}), reached])"
    );
    write_method(&workspace, &body);
    workspace.write("sweep.toml", provider.sweep(METHOD, "api_key_env = 'LAB_KEY'", "", workspace.sums(1)));
    let interpreter = workspace.path("venv/bin/python");
    let workspace = workspace.with("EVALMILL_PYTHON", interpreter.to_str().unwrap());
    workspace.run(&[], 0);
    assert_eq!(workspace.rows(&[])[0]["output"], "['here', False, False, False]");
}

/// A workspace whose PATH has no bubblewrap.
fn without_bubblewrap() -> Workspace {
    let found =
        std::process::Command::new("python3").args(["-c", "import sys; print(sys.executable)"]).output();
    let interpreter = String::from_utf8(found.unwrap().stdout).unwrap();
    Workspace::new().with("PATH", "/nowhere").with("EVALMILL_PYTHON", interpreter.trim())
}

#[test]
fn only_the_machines_own_setting_switches_the_sandbox_off() {
    let (workspace, provider) = (without_bubblewrap().with("LAB_KEY", "sk-test"), solver());
    write_method(&workspace, "assert 'LAB_KEY' not in os.environ\nreturn await ctx.ask(question.text)");
    workspace.write("sweep.toml", provider.sweep(METHOD, "api_key_env = 'LAB_KEY'", "", workspace.sums(2)));
    workspace
        .evalmill(&["run", "sweep.toml"])
        .exited(2)
        .said("bubblewrap")
        .said("EVALMILL_PYTHON_SANDBOX=off");
    let workspace = workspace.with("EVALMILL_PYTHON_SANDBOX", "off");
    let run = workspace.evalmill(&["run", "sweep.toml", "--json"]).exited(0).said("without the sandbox");
    assert_eq!(total(&run.json(), "correct"), 2);
}

#[test]
#[ignore = "needs RabbitMQ, Redis and the sandbox"]
fn a_worker_with_no_sandbox_makes_the_calls_and_leaves_the_code_to_another() {
    let (cluster, provider) = (Cluster::start(), solver());
    let keys = without_bubblewrap().with("EVALMILL_PYTHON_SANDBOX", "off").on(&cluster);
    let workspace = Workspace::new().on(&cluster);
    write_method(&workspace, "return await ctx.ask(question.text)");
    let sweep = provider.sweep(METHOD, "", "", workspace.sums(3));
    let _keys = keys.write("sweep.toml", &sweep).worker(&[]);
    let run = workspace.write("sweep.toml", &sweep).spawn(&["run", "sweep.toml", "--json"]);
    run.wait_for_log("ideas.py waits: no worker has a sandbox");
    assert!(provider.requests().is_empty());
    let no_keys = Workspace::new().on(&cluster);
    let _code = no_keys.write("sweep.toml", "").worker(&[]);
    assert_eq!(total(&run.wait().exited(0).json(), "correct"), 3);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_revision_also_holds_where_the_model_under_test_is_asked_by_name() {
    let (workspace, provider) = (Workspace::new(), solver());
    write_method(&workspace, "return await ctx.ask(question.text, model='lab/m')");
    workspace.write("sweep.toml", provider.sweep(METHOD, "", "", workspace.sums(2)));
    for (revision, paid) in [("a", 2), ("b", 4), ("a", 4)] {
        workspace.run(&["--revision", revision], 0);
        assert_eq!(provider.requests().len(), paid);
    }
}

#[test]
#[ignore = "needs the sandbox"]
fn a_model_is_found_where_ask_is_handed_on() {
    let (workspace, provider) = (Workspace::new(), solver());
    write_method(
        &workspace,
        "import functools\nreturn await functools.partial(ctx.ask, model='lab/m')(question.text)",
    );
    let summary =
        workspace.write("sweep.toml", provider.sweep(METHOD, "", "", workspace.sums(1))).run(&[], 0);
    assert_eq!(total(&summary, "correct"), 1);
}
