//! From a worker's report to a result, by way of a grading model where the benchmark has one.

use std::collections::HashSet;
use std::sync::Arc;

use evalmill_base::call::{Draw, Prompt};
use evalmill_base::ids::{ContentHash, InstanceId};
use evalmill_base::job::{CallJob, CallRef, Content, Halt, InstanceReport, LaneId, Record, Work};
use evalmill_base::ledger::Purpose;
use evalmill_base::money::{Service, Usd};
use evalmill_benchmarks::score::grading_prompt;
use evalmill_shared::member::RunDescriptor;
use evalmill_shared::service::retry_until_available;
use evalmill_shared::store::Store;
use evalmill_strategies::{Request, Role, Scope, Step};
use evalmill_worker::Caller;

use super::dispatch::Place;
use crate::scoring::{add_up, grade, list_cost, mark};
use evalmill_archive::{CellRow, Effort, InstanceResult, Outcome, Paid, Trace, TracedCall};
use evalmill_sweep::Plan;

/// A grade that cannot be read is asked for once more.
const GRADING_TRIES: u32 = 2;

pub struct Assessed {
    pub id: InstanceId,
    pub place: Place,
    pub result: InstanceResult,
    pub trace: Trace,
    /// False while it waits for a grading model.
    pub marked: bool,
}

/// `report` has a solution or has failed, and `records` are those of its calls.
pub fn assess(
    plan: &Plan,
    place: Place,
    row: CellRow,
    report: InstanceReport,
    records: Vec<Record>,
) -> Assessed {
    let (job, item) = (&plan.cells[place.cell].job, plan.benchmark_of(place.cell).items.item(place.position));
    let (mut paid, mut counted) = (Paid::default(), HashSet::new());
    let trace_call = |(call, record): (CallRef, Record)| {
        let lane = if call.role == Role::Solver { job.solver } else { job.judge };
        let own = record.asked_by == report.id && counted.insert(call.key);
        let (billed, service) = (record.billed, record.service);
        let traced = traced(plan, lane, call, record);
        if let (true, Content::Model { reply, .. }) = (own, &traced.content) {
            paid.calls += 1;
            paid.cost += traced.cost.filter(|_| reply.usage.is_some()).unwrap_or_default();
            paid.spent += billed;
            paid.batch_saving += if service == Service::Batch { billed } else { Usd::ZERO };
        }
        traced
    };
    let calls = report.calls.into_iter().zip(records).map(trace_call).collect();
    let (solution, error) = match report.outcome {
        Ok(solution) => (solution, None),
        Err(Halt::Failed(reason)) => (Default::default(), Some(reason)),
        Err(Halt::Parked(_)) => unreachable!("a parked instance has no result"),
    };
    let mut result = InstanceResult {
        cell: row,
        position: place.position,
        run: place.run,
        item: item.id.into(),
        task: item.task.map(String::from),
        question_hash: ContentHash::of(&item.question),
        scorer: plan.scorer_name(place.cell, item.scorer),
        target: item.target.into(),
        outcome: Outcome::Failed,
        answer: None,
        rule: None,
        effort: Effort::default(),
        task_effort: None,
        grading_cost: Usd::ZERO,
        seconds: report.seconds,
        counters: report.notes.counters.clone(),
        error,
        paid,
    };
    let trace = Trace { question: item.question, solution, notes: report.notes, calls, grading: Vec::new() };
    add_up(&mut result, &trace);
    let marked = result.error.is_some() || mark(&mut result, item.scorer, &trace);
    Assessed { id: report.id, place, result, trace, marked }
}

fn traced(plan: &Plan, lane: LaneId, call: CallRef, record: Record) -> TracedCall {
    let model = plan.model(lane).filter(|_| matches!(record.content, Content::Model { .. }));
    let CallRef { step, key, wave, role, scope } = call;
    let cost = list_cost(&record.content, model.and_then(|model| model.price.as_ref()));
    TracedCall {
        step,
        wave,
        role,
        scope,
        key,
        model: model.map(|model| model.id()),
        content: record.content,
        cost,
        worker: record.worker,
    }
}

/// Asks a benchmark's grading model, through the same queue, cache and budget as any call.
#[derive(Clone)]
pub struct Grader<'a> {
    pub plan: &'a Plan,
    pub descriptor: &'a RunDescriptor,
    pub caller: Arc<Caller>,
    pub store: Arc<dyn Store>,
    pub draw: Draw,
}

impl Grader<'_> {
    pub async fn grade(self, mut assessed: Assessed) -> Result<Assessed, (InstanceId, Halt)> {
        let cell = assessed.place.cell;
        let lane =
            self.plan.benchmark_of(cell).grader.expect("a benchmark with the model scorer has a judge");
        let settings = &self.plan.model(lane).expect("a grader is a model").settings;
        let Assessed { id, result, trace, .. } = &mut assessed;
        let text = grading_prompt(&trace.question, &result.target, &trace.solution.text);
        let mut failure = "the grading model's verdict could not be read; try another `judge`".to_owned();
        while trace.grading.len() < GRADING_TRIES as usize
            && !trace.grading.iter().any(|call| grade(call).is_some())
        {
            let sample = trace.grading.len() as u32;
            let request = Request { prompt: text.clone(), sample, ..Request::default() };
            let prompt = Prompt::new(request, settings, Draw { run: result.run, ..self.draw });
            let (key, cell) = (prompt.key(settings), self.plan.cells[cell].job.id);
            let job = CallJob {
                key,
                work: Work::Model(prompt),
                cell,
                instance: *id,
                purpose: Purpose::Grading,
                reply_to: self.caller.me,
            };
            match self.caller.ask(self.descriptor, vec![(lane, job)]).await.remove(0) {
                Ok(_) => {}
                Err(Halt::Failed(reason)) => {
                    failure = format!("grading: {reason}");
                    break;
                }
                Err(parked) => return Err((*id, parked)),
            }
            let keys = [key];
            if let Some(record) = retry_until_available(|| self.store.records(&keys)).await.remove(0) {
                let step = Step::nth("grade", sample as usize);
                let call = CallRef { step, key, wave: sample, role: Role::Judge, scope: Scope::Instance };
                trace.grading.push(traced(self.plan, lane, call, record));
            }
        }
        add_up(result, trace);
        if !mark(result, evalmill_benchmarks::score::Scorer::Model, trace) {
            result.error = Some(failure);
        }
        Ok(Assessed { marked: true, ..assessed })
    }
}
