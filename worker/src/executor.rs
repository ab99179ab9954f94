//! Makes one call: lease and reservation, then pacing, then the request, then the books.

use std::sync::Arc;
use std::time::Duration;

use evalmill_base::call::{Completion, Prompt};
use evalmill_base::job::{Block, BlockKind, CallJob, Content, Halt, Parking, Record};
use evalmill_base::ledger::{Bill, Purpose};
use evalmill_base::money::{Service, Usd};
use evalmill_base::provider::Model;
use evalmill_shared::member::Wait;
use evalmill_shared::service::retry_until_available;
use tokio::time::{Instant, sleep};

use crate::Endpoint;
use crate::health::{Health, Next};
use crate::lease_client::{LeaseClient, Word, bill_of_error};
use crate::limiter::{Gate, Passage, Permit, TokenAsk};
use crate::metrics::ModelMetrics;
use crate::provider::{Attempt, CallError};
use crate::sandbox::Sandbox;

/// The calls of one model for one run.
pub struct Executor {
    pub lease_client: Arc<LeaseClient>,
    pub model: Model,
    pub endpoint: Endpoint,
    pub gate: Arc<Gate>,
    pub health: Health,
    pub metrics: ModelMetrics,
}

impl Executor {
    /// `Ok` means that a new record was stored and announced. Each attempt has a lease of its own, since each may
    /// be billed.
    pub async fn call(&self, job: &CallJob, mut prompt: Prompt) -> Result<(), Word> {
        let Self { lease_client, model, health, .. } = self;
        let (mut retries, mut pause, mut _note) = (0, Duration::ZERO, None);
        loop {
            if let Some(block) = health.block() {
                return Err(Err(Halt::Parked(Parking::Blocked(block))));
            }
            let at_once = pause.is_zero() && health.is_scouted() && self.gate.is_open();
            let place = if at_once || !pause.is_zero() { None } else { lease_client.place_ahead().await };
            let lease = lease_client.lease(job, Some(model), prompt.worst_case(model));
            let epoch = lease_client.claim(&lease, at_once).await?;
            let permit = tokio::select! {
                biased;
                () = lease_client.closing.cancelled() => None,
                () = health.blocked.cancelled() => None,
                permit = self.turn(&prompt, std::mem::take(&mut pause)) => Some(permit),
            };
            drop(place);
            let cleared = permit.is_some()
                && (at_once || retry_until_available(|| lease_client.store.mark_sent(&lease)).await);
            let Some(permit) = permit.filter(|_| cleared) else {
                lease_client.release(&lease, epoch).await;
                continue;
            };
            if health.refuses_sampling() {
                (prompt.temperature, prompt.top_p) = (None, None);
            }
            let Attempt { result, hints } = self.send(&prompt).await;
            let paced = permit.finish(passage(&result), hints);
            let error = match result {
                Ok(reply) => {
                    health.answered();
                    self.metrics.attempted("answered");
                    self.metrics.comparisons.inc_by(u64::from(job.purpose == Purpose::Comparison));
                    let (bill, record) = lease_client.receipt(model, prompt, reply, job.instance);
                    tokio::join!(
                        lease_client.settle(&lease, epoch, bill, Some(&record), Some(job.reply_to)),
                        paced
                    );
                    return Ok(());
                }
                Err(error) => error,
            };
            self.metrics.attempted(result_label(&error));
            let next = health.after(&error, &mut retries, prompt.temperature.or(prompt.top_p).is_some());
            tokio::join!(lease_client.settle(&lease, epoch, bill_of_error(model, &error), None, None), paced);
            match next {
                Next::Fail(reason) => return Err(Err(Halt::Failed(reason))),
                Next::Park(block) => return Err(Err(Halt::Parked(Parking::Blocked(block)))),
                Next::Retry { cause, after } => {
                    self.metrics.retried(cause);
                    pause = after;
                    if let CallError::Transient { reason, .. } | CallError::Unreachable { reason } = error {
                        _note = None;
                        _note = Some(health.note_wait(
                            job.key,
                            format!("retrying after: {reason}"),
                            retries,
                            Some(after),
                        ));
                    }
                }
            }
        }
    }

    async fn turn(&self, prompt: &Prompt, pause: Duration) -> Permit {
        if !pause.is_zero() {
            sleep(pause).await;
        }
        if !self.health.is_scouted() {
            self.health.wait_for_scouts().await;
        }
        let asked = Instant::now();
        let permit = self
            .gate
            .enter(TokenAsk { input_bytes: prompt.bytes(), output_cap: self.model.settings.max_tokens })
            .await;
        self.metrics.limiter_wait.observe(asked.elapsed().as_secs_f64());
        permit
    }

    async fn send(&self, prompt: &Prompt) -> Attempt {
        let sent = Instant::now();
        self.metrics.in_flight.inc();
        let attempt = self.endpoint.client.send(&self.model, prompt).await;
        self.metrics.in_flight.dec();
        self.metrics.duration.observe(sent.elapsed().as_secs_f64());
        attempt
    }

    pub fn waits(&self) -> Vec<Wait> {
        let paced = self.gate.waiting().map(|waiting| {
            let until = waiting.resumes_in.and_then(|lasts| jiff::Timestamp::now().checked_add(lasts).ok());
            Wait {
                reason: format!("waiting for {}", waiting.reason),
                calls: waiting.calls + self.lease_client.calls_behind(),
                retries: 0,
                until,
            }
        });
        let calls = self.lease_client.calls_waiting_for_room();
        let reason = "waiting for room in the budget; a lower `max_tokens` lets more fly at once";
        let budget = (calls > 0).then(|| Wait::plain(reason, calls));
        self.health.waits().into_iter().chain(paced).chain(budget).collect()
    }
}

/// A program's outcome is stored like a reply, so that a replay sees the same one.
pub async fn run_program(
    lease_client: &LeaseClient,
    sandbox: &Sandbox,
    job: &CallJob,
    source: String,
) -> Result<(), Word> {
    let lease = lease_client.lease(job, None, Usd::ZERO);
    let epoch = lease_client.claim(&lease, false).await?;
    let parking = match lease_client.closing.run_until_cancelled(sandbox.run(&source)).await {
        Some(Ok(outcome)) => {
            let content = Content::Program { source, outcome };
            let record = Record {
                content,
                asked_by: job.instance,
                billed: Usd::ZERO,
                service: Service::Live,
                worker: lease_client.me,
                origin: lease_client.origin(),
            };
            lease_client.settle(&lease, epoch, Bill::Nothing, Some(&record), Some(job.reply_to)).await;
            return Ok(());
        }
        Some(Err(error)) => Parking::Blocked(Block {
            lane: lease_client.lane,
            kind: BlockKind::Setup,
            reason: format!("the sandbox of worker {} did not start: {error}", lease_client.me),
            remedy: "run `evalmill doctor` on that machine".into(),
        }),
        None => Parking::Closed,
    };
    lease_client.release(&lease, epoch).await;
    Err(Err(Halt::Parked(parking)))
}

fn passage(result: &Result<Completion, CallError>) -> Passage {
    match result {
        Ok(reply) => Passage::Answered(reply.usage),
        Err(CallError::Throttled { retry_after }) => Passage::Throttled { retry_after: *retry_after },
        Err(_) => Passage::Failed,
    }
}

fn result_label(error: &CallError) -> &'static str {
    match error {
        CallError::Throttled { .. } => "throttled",
        CallError::Transient { .. } => "transient",
        CallError::Unreachable { .. } => "unreachable",
        CallError::Rejected { .. } | CallError::SamplingRefused { .. } => "rejected",
        CallError::QuotaSpent { .. } | CallError::KeyRejected { .. } | CallError::Misconfigured { .. } => {
            "blocked"
        }
    }
}
