//! From a worker's report to a scored result.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use evalmill_archive::{
    Archive, CellRow, Effort, InstanceResult, Paid, ResultRow, Scores, Status, Trace, TracedCall,
};
use evalmill_core::call::Draw;
use evalmill_core::ids::InstanceId;
use evalmill_core::job::{CallRef, Content, Halt, InstanceReport, LaneId, Parking, Record};
use evalmill_core::method::{CallRole, Finish};
use evalmill_core::money::{Service, Usd};
use evalmill_core::notes::Counter;
use evalmill_shared::member::RunDescriptor;
use evalmill_shared::service::retry_until_available;
use evalmill_shared::store::Store;
use evalmill_strategies::{Execution, Fault};
use evalmill_sweep::Plan;
use evalmill_worker::{CallScheduler, Caller};
use jiff::Timestamp;
use rayon::prelude::*;

use super::in_flight::InstanceIndex;
use super::reuse::ReuseWatch;
use crate::costs::{add_up, list_cost};
use crate::scoring::{self, align};

/// An instance's result and trace, on their way to the archive.
pub struct Assessed {
    pub id: InstanceId,
    pub place: InstanceIndex,
    pub result: InstanceResult,
    pub trace: Trace,
    /// Its scorer's sample numbers start here, past those of any try that failed.
    first_sample: u32,
}

impl Assessed {
    /// Makes an unscored result. `report` has a solution or has failed, and `records` are those of its calls.
    pub fn reported(
        plan: &Plan,
        place: InstanceIndex,
        row: CellRow,
        report: InstanceReport,
        records: Vec<Record>,
    ) -> Self {
        let item = plan.benchmark_of(place.cell).items.item_in_run(place.position, place.run);
        let (mut paid, mut counted) = (Paid::default(), HashSet::new());
        let trace_call = |(call, record): (CallRef, Record)| {
            let own = record.asked_by == report.id && call.role != CallRole::User && counted.insert(call.key);
            let (billed, service) = (record.billed, record.service);
            let traced = traced(plan, call, record);
            if let (true, Content::Model { reply, .. }) = (own, &traced.content) {
                paid.calls += 1;
                paid.cost += traced.cost.filter(|_| reply.usage.is_some()).unwrap_or_default();
                paid.spent += billed;
                paid.batch_saving += if service == Service::Batch { billed } else { Usd::ZERO };
            }
            traced
        };
        let latency = latency(&report.calls, &records);
        let calls = report.calls.into_iter().zip(records).map(trace_call).collect();
        let (status, solution, error) = match report.outcome {
            Ok(solution) => (Status::Answered, solution, None),
            Err(Halt::Failed(reason)) => (Status::Failed, Default::default(), Some(reason)),
            Err(Halt::Parked(_)) => unreachable!("a parked instance has no result"),
        };
        let mut result = InstanceResult {
            cell: row,
            position: place.position,
            run: place.run,
            item: item.id.into(),
            task: item.task.map(String::from),
            question_hash: item.question_hash(),
            scorer: plan.scorer_identity(place.cell, &item),
            target: item.target.into(),
            status,
            scores: Scores::default(),
            answer: None,
            rule: None,
            effort: Effort::default(),
            task_effort: None,
            grading_cost: Usd::ZERO,
            user_cost: Usd::ZERO,
            seconds: report.seconds,
            latency,
            reasoning_tokens: None,
            counters: report.notes.counters.clone(),
            reused_from: None,
            error,
            paid,
        };
        let (question, conversation, notes) = (item.question, item.conversation, report.notes);
        let trace =
            Trace { question, conversation, solution, notes, calls, grading: Vec::new(), explanation: None };
        add_up(&mut result, &trace);
        result.counters.extend(ending_of(plan, place, &trace).into_iter().map(|counter| (counter, 1)));
        Self { id: report.id, place, result, trace, first_sample: 0 }
    }

    /// Makes an unscored result of a recorded reply, or a failed one where there is none.
    pub fn recorded(plan: &Plan, id: InstanceId, place: InstanceIndex, row: CellRow) -> Self {
        let replay = plan.cells[place.cell].replay.as_ref().expect("only a recording's cells are replayed");
        let solution = replay.solution(&plan.benchmark_of(place.cell).items, place.position, place.run);
        let report = InstanceReport::without_calls(id, solution.map_err(Halt::Failed));
        Self::reported(plan, place, row, report, Vec::new())
    }

    /// Reads a stored result, to be scored by the plan's scorer and gold.
    pub fn stored(
        archive: &Archive,
        plan: &Plan,
        id: InstanceId,
        place: InstanceIndex,
        row: ResultRow,
    ) -> Result<Self> {
        let mut result = InstanceResult { position: place.position, ..archive.result(row)? };
        let mut trace = archive.trace(row)?;
        let item = plan.benchmark_of(place.cell).items.item_in_run(place.position, place.run);
        align(&mut result, &mut trace, &item, plan.scorer_identity(place.cell, &item));
        let failed_try =
            if result.status == Status::Failed { std::mem::take(&mut trace.grading) } else { Vec::new() };
        let next_sample = |call: &TracedCall| match &call.content {
            Content::Model { prompt, .. } => prompt.draw.sample + 1,
            Content::Program { .. } => 0,
        };
        Ok(Self {
            id,
            place,
            result,
            trace,
            first_sample: failed_try.iter().map(next_sample).max().unwrap_or(0),
        })
    }

    /// Scores it unless its scorer asks for a call that is not in its trace, and says whether it is done.
    fn score_without_calls(&mut self, plan: &Plan) -> bool {
        let benchmark = plan.benchmark_of(self.place.cell);
        let item = benchmark.items.item_in_run(self.place.position, self.place.run);
        scoring::replay(&*benchmark.scorer, &item, &mut self.result, &mut self.trace)
    }
}

/// Adds up the seconds that a method waited for models: the slowest call of each wave. It is unknown if one call's is.
fn latency(calls: &[CallRef], records: &[Record]) -> Option<f64> {
    let mut waves = BTreeMap::new();
    for (call, record) in calls.iter().zip(records) {
        if call.role != CallRole::User && matches!(record.content, Content::Model { .. }) {
            let slowest = waves.entry(call.wave).or_insert(0);
            *slowest = record.origin.latency_micros?.max(*slowest);
        }
    }
    (!waves.is_empty()).then(|| waves.values().sum::<u64>() as f64 / 1e6)
}

/// Scores batches of results, on every core for as long as scoring is slow.
#[derive(Default)]
pub struct BatchScorer {
    is_slow: bool,
}

impl BatchScorer {
    /// Waking another thread costs more than a quicker result does.
    const SLOW: Duration = Duration::from_micros(200);

    /// Scores each result unless its scorer asks for a call, and says of each whether it is done.
    pub fn score_without_calls(&mut self, plan: &Plan, results: &mut [Assessed]) -> Vec<bool> {
        let timed = |result: &mut Assessed| {
            let began = Instant::now();
            (result.score_without_calls(plan), began.elapsed())
        };
        let (are_done, times): (Vec<_>, Vec<_>) = match self.is_slow {
            true => results.par_iter_mut().map(timed).unzip(),
            false => results.iter_mut().map(timed).unzip(),
        };
        if let Some(mean) = times.iter().sum::<Duration>().checked_div(times.len() as u32) {
            self.is_slow = mean > Self::SLOW;
        }
        are_done
    }
}

/// Lists what reports should say about how the final reply ended.
fn ending_of(plan: &Plan, place: InstanceIndex, trace: &Trace) -> Vec<Counter> {
    let scores_calls = || plan.benchmark_of(place.cell).items.scores_calls();
    match trace.solution.finish {
        Finish::Truncated => {}
        Finish::ContextFull => return vec![Counter::CutOff, Counter::ContextFull],
        Finish::ToolCalls if trace.solution.text.trim().is_empty() && !scores_calls() => {
            return vec![Counter::OnlyToolCalls];
        }
        Finish::ToolCalls | Finish::Complete | Finish::Refused => return Vec::new(),
    }
    let written = trace.calls.iter().rev().find_map(|call| match &call.content {
        Content::Model { reply, .. } if reply.finish == Finish::Truncated => reply.usage,
        _ => None,
    });
    // Some hosts leave reasoning out of their count, so a full context must show in the sum: servers use round sizes.
    let cap = u64::from(plan.cells[place.cell].info.max_tokens);
    let is_round =
        |tokens: u64| tokens >= 2_000 && [1_000, 1_024].iter().any(|unit| (tokens + 2) % unit <= 4);
    let filled_the_context =
        written.is_some_and(|usage| usage.output < cap * 9 / 10 && is_round(usage.total()));
    [Counter::CutOff].into_iter().chain(filled_the_context.then_some(Counter::ContextFull)).collect()
}

fn traced(plan: &Plan, call: CallRef, record: Record) -> TracedCall {
    let CallRef { step, key, wave, role, scope, lane, prefix } = call;
    let content = record.content.with_prefix(prefix);
    let model = plan.model(lane);
    TracedCall {
        step,
        wave,
        role,
        scope,
        key,
        model: model.map(|model| model.id()),
        cost: list_cost(&content, model.and_then(|model| model.price.as_ref())),
        content,
        worker: record.worker,
    }
}

/// Makes the coordinator's own calls, through the same queue, cache and budget as a method's.
#[derive(Clone)]
pub struct Calls<'a> {
    pub plan: &'a Plan,
    pub descriptor: &'a RunDescriptor,
    pub caller: Arc<Caller>,
    pub store: Arc<dyn Store>,
    pub draw: Draw,
    pub reuse: Rc<ReuseWatch>,
}

impl Calls<'_> {
    /// Names calls by their content alone, so that a trace is the same under whichever sweep its replies are cached.
    pub fn unscope(&self, calls: &mut [CallRef], records: &[Record]) {
        for (call, record) in calls.iter_mut().zip(records) {
            if let Content::Model { reply, .. } = &record.content {
                call.key =
                    call.key.within(self.descriptor.cache_scope(call.lane, reply.served_by.as_deref()));
            }
        }
    }

    pub fn draw_of(&self, run: u32) -> Draw {
        Draw { run, ..self.draw }
    }

    /// Runs async code to its end. Returns what it gave, the calls that it made, and the date of the oldest reply
    /// that another sweep paid for. The calls are booked as the grading of `place`'s cell, and go to `judge` unless
    /// they name another model.
    pub async fn execute<T>(
        &self,
        id: InstanceId,
        place: InstanceIndex,
        judge: Option<LaneId>,
        first_sample: u32,
        execution: Execution<'_, Result<T, Fault>>,
    ) -> Result<(Result<T, Fault>, Vec<TracedCall>, Option<Timestamp>), Parking> {
        let job = &self.plan.cells[place.cell].job;
        let scheduler = CallScheduler {
            caller: &self.caller,
            descriptor: self.descriptor,
            cell: job.id,
            instance: id,
            draw: Draw { sample: first_sample, ..self.draw_of(place.run) },
            solver: job.solver,
            row: None,
            judge: judge.unwrap_or(job.solver),
            is_grading: true,
        };
        let mut calls = Vec::new();
        let given = match scheduler.finish(execution, &mut calls).await {
            Ok((given, _)) => given,
            Err(Halt::Failed(reason)) => Err(Fault(format!("grading: {reason}"))),
            Err(Halt::Parked(parking)) => return Err(parking),
        };
        let keys: Vec<_> = calls.iter().map(|call| call.key).collect();
        let records = retry_until_available(|| self.store.records(&keys)).await;
        // If the store has lost a reply, it is asked for again.
        let records = records.into_iter().collect::<Option<Vec<_>>>().ok_or(Parking::Closed)?;
        let reused_from = self.reuse.oldest_reused(&records);
        self.unscope(&mut calls, &records);
        let calls = calls.into_iter().zip(records).map(|(call, record)| traced(self.plan, call, record));
        Ok((given, calls.collect(), reused_from))
    }

    /// Scores a solution with a scorer that makes calls.
    pub async fn score(self, mut assessed: Assessed) -> Result<Assessed, (InstanceId, Parking)> {
        let Assessed { id, place, result, trace, first_sample } = &mut assessed;
        let benchmark = self.plan.benchmark_of(place.cell);
        let item = benchmark.items.item_in_run(place.position, place.run);
        trace.solution.logprobs = trace.logprobs().into();
        let stored = scoring::StoredCalls::new(&trace.grading);
        let known = |step: &_, ask: &_| stored.answer(step, ask);
        let execution = scoring::start(&*benchmark.scorer, &item, &trace.solution, result).knowing(&known);
        let (scored, calls, reused_from) = self
            .execute(*id, *place, benchmark.grader, *first_sample, execution)
            .await
            .map_err(|parking| (*id, parking))?;
        result.reused_from = result.reused_from.into_iter().chain(reused_from).min();
        let calls = stored.used().into_iter().chain(calls).collect();
        scoring::record(result, trace, scored, calls);
        Ok(assessed)
    }
}
