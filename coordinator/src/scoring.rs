//! Turns a trace into a result: its outcome by the scorer, and its cost by the price list.

use evalmill_base::call::BYTES_PER_TOKEN;
use evalmill_base::call::{Completion, Finish, Prompt};
use evalmill_base::job::Content;
use evalmill_base::money::{Price, Usage, Usd};
use evalmill_benchmarks::score::{Scorer, Verdict, read_grade, score};
use evalmill_strategies::Scope;

use evalmill_archive::{Effort, InstanceResult, Outcome, Trace, TracedCall};

/// Sets the outcome, answer and rule. False means that only a grading model can tell, and the trace has no grade.
pub fn mark(result: &mut InstanceResult, scorer: Scorer, trace: &Trace) -> bool {
    let finish = trace.solution.finish;
    let score =
        score(scorer, &trace.question, &result.target, &trace.solution.text, finish != Finish::Complete);
    (result.answer, result.rule) = (score.answer, Some(score.rule.into()));
    let correct = match score.verdict {
        Verdict::Correct => true,
        Verdict::Wrong => false,
        Verdict::NeedsGrader => match trace.grading.iter().find_map(grade) {
            Some(correct) => correct,
            None => return false,
        },
        Verdict::NoAnswer => {
            result.outcome = match finish {
                Finish::Complete => Outcome::NoAnswer,
                Finish::Truncated => Outcome::Truncated,
                Finish::Refused => Outcome::Refused,
            };
            return true;
        }
    };
    result.outcome = if correct { Outcome::Correct } else { Outcome::Wrong };
    true
}

pub fn grade(call: &TracedCall) -> Option<bool> {
    match &call.content {
        Content::Model { reply, .. } => read_grade(&reply.text),
        Content::Program { .. } => None,
    }
}

/// The scorer of a stored result, whose name may end in its grading model.
pub fn stored_scorer(result: &InstanceResult) -> Option<Scorer> {
    result.scorer.split(':').next()?.parse().ok()
}

pub fn list_cost(content: &Content, price: Option<&Price>) -> Option<Usd> {
    match content {
        Content::Model { reply, .. } if reply.unbilled => price.map(|_| Usd::ZERO),
        Content::Model { prompt, reply } => price.map(|price| price.list(&usage(prompt, reply))),
        Content::Program { .. } => None,
    }
}

/// Adds up a trace's calls, whose costs must be set.
pub fn add_up(result: &mut InstanceResult, trace: &Trace) {
    (result.effort, result.task_effort) = (Effort::default(), None);
    for call in &trace.calls {
        let Content::Model { prompt, reply } = &call.content else { continue };
        let usage = usage(prompt, reply);
        let effort = Effort {
            calls: 1,
            input_tokens: usage.input(),
            output_tokens: usage.output,
            cost: call.cost.unwrap_or_default(),
        };
        match call.scope {
            Scope::Instance => result.effort += effort,
            Scope::Task => *result.task_effort.get_or_insert_default() += effort,
        }
    }
    result.grading_cost = trace.grading.iter().filter_map(|call| call.cost).sum();
}

/// What one more instance like this one would be billed.
pub fn likely_bill(result: &InstanceResult) -> Usd {
    // One that came wholly from the cache says nothing about what the next will find there.
    let own = match result.paid.calls {
        0 => result.effort.cost,
        _ if result.task_effort.is_some() => result.paid.spent.min(result.effort.cost),
        _ => result.paid.spent,
    };
    own + result.grading_cost
}

/// Where a provider reports no usage, the length of the text stands in for it.
fn usage(prompt: &Prompt, reply: &Completion) -> Usage {
    let tokens = |bytes: usize| bytes.div_ceil(BYTES_PER_TOKEN) as u64;
    reply.usage.unwrap_or_else(|| Usage {
        fresh_input: tokens(prompt.bytes()),
        output: tokens(reply.text.len() + reply.reasoning.len()),
        ..Usage::default()
    })
}
