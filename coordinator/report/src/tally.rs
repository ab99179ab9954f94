//! One pass over a cell's results, in memory that does not grow with their number.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use evalmill_base::money::Usd;
use evalmill_strategies::Counter;

use super::summary::{
    CellSummary, IntervalMethod, JudgeHealth, Outcomes, PerInstance, RunSummary, Savings, TaskSummary, share,
};
use evalmill_archive::{Archive, Cell, Effort, InstanceResult, Outcome, Paid};
use evalmill_stats::accuracy::{Clusters, ItemScore, mean_over_tasks};
use evalmill_stats::sequential::ConfidenceSequence;

/// gpt-3.5-turbo-1106's prices in nano-dollars a token, which the CToT and ARCA papers use for every model.
const FIXED_INPUT_PRICE: u64 = 1_000;
const FIXED_OUTPUT_PRICE: u64 = 2_000;

/// Accuracy over some of a cell's items.
#[derive(Default)]
struct Scores {
    outcomes: Outcomes,
    clusters: Clusters,
}

#[derive(Default)]
struct Task {
    scores: Scores,
    /// The calls that each run's results share.
    shared: BTreeMap<u32, Effort>,
    /// The runs whose shared calls a scored instance has named.
    scored_runs: BTreeSet<u32>,
}

/// The item whose runs are being read.
struct OpenItem {
    position: usize,
    task: usize,
    score: ItemScore,
}

#[derive(Default)]
pub struct Tally {
    /// By every instance, the failed ones too.
    pub asked: Effort,
    pub calls_paid: u64,
    scored: Effort,
    /// By the scored instances.
    paid: Paid,
    grading: Usd,
    scores: Scores,
    /// Only for a cell that stopped early.
    sequence: Option<ConfidenceSequence>,
    runs: BTreeMap<u32, Outcomes>,
    /// Indices into `tasks`. Items with no task are under the empty name.
    task_names: BTreeMap<String, usize>,
    tasks: Vec<Task>,
    counters: BTreeMap<Counter, u64>,
    open: Option<OpenItem>,
}

impl Tally {
    pub fn of(archive: &Archive, cell: &Cell) -> Result<Self> {
        let mut tally = Self { sequence: cell.stop.is_some().then(Default::default), ..Self::default() };
        archive.each_result(cell.row, |_, result| {
            tally.add(result);
            Ok(())
        })?;
        tally.close_item();
        for &shared in tally.tasks.iter().flat_map(|task| task.shared.values()) {
            tally.asked += shared;
        }
        Ok(tally)
    }

    fn add(&mut self, result: InstanceResult) {
        let (position, run, outcome) = (result.position, result.run, result.outcome());
        let scored = outcome != Outcome::Failed;

        if self.open.as_ref().is_some_and(|item| item.position != position) {
            self.close_item();
        }
        let mut item = match self.open.take() {
            Some(item) => item,
            None => OpenItem {
                position,
                task: self.task_named(result.task.as_deref().unwrap_or("")),
                score: ItemScore::default(),
            },
        };
        item.score.scored += u32::from(scored);
        item.score.correct += u32::from(outcome == Outcome::Correct);
        let task = &mut self.tasks[item.task];
        self.open = Some(item);
        task.scores.outcomes.add(outcome);
        self.scores.outcomes.add(outcome);
        self.runs.entry(run).or_default().add(outcome);

        self.asked += result.effort;
        self.calls_paid += result.paid.calls;
        self.grading += result.grading_cost;
        if scored {
            self.scored += result.effort;
            self.paid.cost += result.paid.cost;
            self.paid.spent += result.paid.spent;
            self.paid.batch_saving += result.paid.batch_saving;
        }
        // A failed instance may have seen only some of the shared calls, so a scored one has the last word.
        if let Some(shared) = result.task_effort.filter(|_| !task.scored_runs.contains(&run)) {
            task.shared.insert(run, shared);
            if scored {
                task.scored_runs.insert(run);
                self.scored += shared;
            }
        }
        for (counter, times) in result.counters {
            *self.counters.entry(counter).or_default() += u64::from(times);
        }
    }

    fn task_named(&mut self, name: &str) -> usize {
        self.task_names.get(name).copied().unwrap_or_else(|| {
            self.task_names.insert(name.into(), self.tasks.len());
            self.tasks.push(Task::default());
            self.tasks.len() - 1
        })
    }

    fn close_item(&mut self) {
        let Some(OpenItem { task, score, .. }) = self.open.take() else { return };
        self.scores.clusters.add(score);
        self.tasks[task].scores.clusters.add(score);
        if let Some(sequence) = self.sequence.as_mut().filter(|_| score.scored > 0) {
            sequence.add(score.share());
        }
    }

    pub fn add_to(&self, savings: &mut Savings, repriced: bool) {
        savings.cost_usd += self.scored.cost;
        savings.spent_usd += self.paid.spent;
        savings.saved_by_cache_usd += self.scored.cost - self.paid.cost;
        let rest =
            if repriced { &mut savings.price_change_usd } else { &mut savings.saved_by_prefix_cache_usd };
        *rest += self.paid.cost - self.paid.spent - self.paid.batch_saving;
        savings.saved_by_batching_usd += self.paid.batch_saving;
    }

    pub fn summary(self, cell: Cell, grader_priced: bool) -> CellSummary {
        let Cell { row, id, info, stop } = cell;
        let Scores { outcomes, clusters } = self.scores;
        let accuracy = outcomes.accuracy();
        let (interval, interval_method) = match &self.sequence {
            Some(sequence) => (
                accuracy.map(|accuracy| sequence.interval().widened_to(accuracy)),
                IntervalMethod::AnytimeValid,
            ),
            None if clusters.repeats_items() => (clusters.interval(), IntervalMethod::Clustered),
            None => (clusters.interval(), IntervalMethod::Wilson),
        };
        let tasks = self.task_summaries();
        let scored_tasks: Vec<_> = self
            .tasks
            .iter()
            .filter(|_| !tasks.is_empty())
            .map(|task| task.scores.clusters)
            .filter_map(|task| task.accuracy().zip(task.interval()))
            .collect();
        let over_tasks = mean_over_tasks(&scored_tasks);
        let run = |run| {
            let outcomes = self.runs.get(&run).copied().unwrap_or_default();
            RunSummary { run, outcomes, accuracy: outcomes.accuracy() }
        };
        let per_instance = share(1, outcomes.scored()).map(|each| PerInstance {
            calls: self.scored.calls as f64 / outcomes.scored() as f64,
            tokens: (self.scored.input_tokens + self.scored.output_tokens) as f64 / outcomes.scored() as f64,
            cost_usd: info.priced().then(|| self.scored.cost.times(each)),
            fixed_price_cost_usd: fixed_price_cost(self.scored).times(each),
        });
        CellSummary {
            id: id.short(),
            full_id: id,
            row,
            model_name: info.model_name().into(),
            strategy_name: info.strategy_name(),
            planned: info.planned(),
            outcomes,
            accuracy,
            interval,
            interval_method,
            accuracy_with_failures: share(outcomes.correct, outcomes.done()),
            items_scored: clusters.items(),
            calls: self.asked.calls,
            calls_cached: self.asked.calls.saturating_sub(self.calls_paid),
            input_tokens: self.asked.input_tokens,
            output_tokens: self.asked.output_tokens,
            cost_usd: info.priced().then_some(self.asked.cost),
            fixed_price_cost_usd: fixed_price_cost(self.asked),
            grading_cost_usd: grader_priced.then_some(self.grading),
            per_instance,
            runs: if info.runs > 1 { (0..info.runs).map(run).collect() } else { Vec::new() },
            tasks,
            mean_over_tasks: over_tasks.map(|(mean, _)| mean),
            mean_over_tasks_interval: over_tasks.map(|(_, interval)| interval).filter(|_| stop.is_none()),
            judge: JudgeHealth::of(&self.counters),
            counters: self.counters,
            spared: if stop.is_some() { info.planned().saturating_sub(outcomes.done()) } else { 0 },
            stop: stop.and_then(|stop| serde_json::from_value(stop).ok()),
            model: info.model,
            model_label: info.model_label,
            strategy: info.strategy,
            strategy_label: info.strategy_label,
            params: info.params,
            benchmark: info.benchmark,
            max_tokens: info.max_tokens,
            temperature_sent: info.temperature_sent,
            settings: info.settings,
            prompt_hashes: info.prompt_hashes,
        }
    }

    fn task_summaries(&self) -> Vec<TaskSummary> {
        if self.task_names.keys().all(String::is_empty) {
            return Vec::new();
        }
        let summary = |(name, &task): (&String, &usize)| {
            let Scores { outcomes, clusters } = &self.tasks[task].scores;
            TaskSummary {
                task: name.clone(),
                outcomes: *outcomes,
                accuracy: outcomes.accuracy(),
                // A fixed-size interval would not hold for a cell that stopped on its results.
                interval: clusters.interval().filter(|_| self.sequence.is_none()),
            }
        };
        self.task_names.iter().map(summary).collect()
    }
}

fn fixed_price_cost(effort: Effort) -> Usd {
    Usd::from_nanos(
        (effort.input_tokens * FIXED_INPUT_PRICE + effort.output_tokens * FIXED_OUTPUT_PRICE) as i64,
    )
}
