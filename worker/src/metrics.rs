//! What only a worker sees. Spend and accuracy come from the books instead.

use evalmill_shared::member::LaneLoad;
use prometheus::core::Collector;
use prometheus::{
    Gauge, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts,
    Registry,
};

pub struct Metrics {
    pub registry: Registry,
    attempts: IntCounterVec,
    retries: IntCounterVec,
    comparisons: IntCounterVec,
    in_flight: IntGaugeVec,
    duration: HistogramVec,
    limiter_wait: HistogramVec,
    utilization: Gauge,
    slots: IntGauge,
    busy_slots: IntGauge,
    held_back: IntGauge,
}

/// The series of one model.
pub struct ModelMetrics {
    model: String,
    attempts: IntCounterVec,
    retries: IntCounterVec,
    pub comparisons: IntCounter,
    pub in_flight: IntGauge,
    pub duration: Histogram,
    pub limiter_wait: Histogram,
}

const RESULTS: [&str; 6] = ["answered", "throttled", "transient", "unreachable", "rejected", "blocked"];
const CAUSES: [&str; 4] = ["throttled", "transient", "unreachable", "sampling"];

impl Metrics {
    pub fn new() -> Self {
        fn add<C: Collector + Clone + 'static>(registry: &Registry, collector: prometheus::Result<C>) -> C {
            let collector = collector.expect("the names of metrics are valid");
            registry.register(Box::new(collector.clone())).expect("each metric is added once");
            collector
        }
        let registry = Registry::new();
        let counter =
            |name, help, labels: &[&str]| add(&registry, IntCounterVec::new(Opts::new(name, help), labels));
        let histogram = |name, help| {
            let seconds = vec![0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 180.0, 600.0];
            add(&registry, HistogramVec::new(HistogramOpts::new(name, help).buckets(seconds), &["model"]))
        };
        let gauge = |name, help| add(&registry, IntGauge::new(name, help));
        let utilization = Gauge::new(
            "evalmill_worker_utilization_ratio",
            "The share of slots that are busy, for the model where it is highest.",
        );
        let in_flight = Opts::new("evalmill_calls_in_flight", "Requests that wait for a provider's reply.");
        Self {
            attempts: counter(
                "evalmill_call_attempts_total",
                "Requests sent to providers.",
                &["model", "result"],
            ),
            retries: counter(
                "evalmill_call_retries_total",
                "Calls that were sent again.",
                &["model", "cause"],
            ),
            comparisons: counter(
                "evalmill_comparisons_served_total",
                "Pairwise comparisons made here.",
                &["model"],
            ),
            in_flight: add(&registry, IntGaugeVec::new(in_flight, &["model"])),
            duration: histogram("evalmill_call_duration_seconds", "Time from a request to its whole reply."),
            limiter_wait: histogram(
                "evalmill_limiter_wait_seconds",
                "Time that a call waited for a rate limit.",
            ),
            utilization: add(&registry, utilization),
            slots: gauge("evalmill_worker_slots", "Calls that this worker would take at once."),
            busy_slots: gauge("evalmill_worker_busy_slots", "Calls that wait for nothing but their reply."),
            held_back: gauge(
                "evalmill_worker_held_back_calls",
                "Calls that wait for a limit, the budget or a retry.",
            ),
            registry,
        }
    }

    /// Sets what an autoscaler reads. A call that is held back is no load, since another worker would hold it back too.
    pub fn note_load(&self, lanes: &[LaneLoad]) {
        let held_back =
            |lane: &LaneLoad| lane.waits.iter().map(|wait| wait.calls).sum::<usize>().min(lane.calls);
        let busy = |lane: &LaneLoad| lane.calls - held_back(lane);
        let shares = lanes.iter().map(|lane| busy(lane) as f64 / f64::from(lane.slots.max(1)));
        self.utilization.set(shares.fold(0.0, f64::max).min(1.0));
        self.slots.set(lanes.iter().map(|lane| i64::from(lane.slots)).sum());
        self.busy_slots.set(lanes.iter().map(busy).sum::<usize>() as i64);
        self.held_back.set(lanes.iter().map(held_back).sum::<usize>() as i64);
    }

    pub fn of(&self, model: &str) -> ModelMetrics {
        // A series that starts at zero lets Prometheus see its first increase.
        RESULTS.iter().for_each(|result| drop(self.attempts.with_label_values(&[model, result])));
        CAUSES.iter().for_each(|cause| drop(self.retries.with_label_values(&[model, cause])));
        ModelMetrics {
            model: model.into(),
            attempts: self.attempts.clone(),
            retries: self.retries.clone(),
            comparisons: self.comparisons.with_label_values(&[model]),
            in_flight: self.in_flight.with_label_values(&[model]),
            duration: self.duration.with_label_values(&[model]),
            limiter_wait: self.limiter_wait.with_label_values(&[model]),
        }
    }
}

impl ModelMetrics {
    pub fn attempted(&self, result: &str) {
        self.attempts.with_label_values(&[self.model.as_str(), result]).inc();
    }

    pub fn retried(&self, cause: &str) {
        self.retries.with_label_values(&[self.model.as_str(), cause]).inc();
    }
}
