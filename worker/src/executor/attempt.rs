//! Sends one request: lease and reservation, then pacing, then the request, then the books.

use std::sync::atomic::Ordering;
use std::time::Duration;

use evalmill_core::call::Prompt;
use evalmill_core::ids::Epoch;
use evalmill_core::job::{Answer, Parking};
use evalmill_core::ledger::{Bill, Lease, Purpose};
use evalmill_core::money::Usd;
use evalmill_core::provider::{Model, RateHints, WireFormat};
use evalmill_core::reply::Reply;
use evalmill_providers::{Attempt, Billing, CallError, ErrorKind};
use evalmill_shared::service::retry_until_available;
use evalmill_shared::store::Claim;
use jiff::Timestamp;
use tokio::time::{Instant, sleep, timeout_at};

use super::{Executor, PlannedCall, Sent};
use crate::billing::{bill_of, listed_cost};
use crate::health::{Attempts, looks_like_an_outage};
use crate::lease_client::{Counted, FailedSends, JobOutcome, LeaseClient};
use crate::limiter::{CallOutcome, Permit, TokenAsk};
use crate::silence::FollowedCall;

/// Each error of a gateway whose model is away is booked at its call's worst case. So under a budget, young calls may
/// reserve only a small part of it. A call is young for a second, and then for as long as replies are overdue.
const MIN_YOUTH: Duration = Duration::from_secs(1);
const MAX_YOUTH: Duration = Duration::from_secs(15);
const YOUNG_BUDGET_DIVISOR: i64 = 32;
const MIN_YOUNG_CALLS: i64 = 4;
/// A larger limit is not worth a request to the store for each call.
const MAX_YOUNG_CALLS: i64 = 1_000;

/// A job that has waited this long may have been published again, and its copy sent by another worker.
const MAY_HAVE_A_COPY_AFTER: Duration = Duration::from_secs(1);

/// All that a call holds as it is sent. Its lease is marked as sent.
struct Clearance {
    lease: Lease,
    epoch: Epoch,
    permit: Permit,
    young_slot: Option<Permit>,
}

impl Executor {
    /// Sends one request, and books it. Each has a lease of its own, since each may be billed.
    pub(super) async fn attempt(&self, call: &PlannedCall<'_>, attempts: &mut Attempts) -> Sent {
        let (Self { lease_client, health, .. }, PlannedCall { prompt, model, job, .. }) = (self, *call);
        let _turn = if job.is_some() && self.may_have_an_unknown_fee() {
            lease_client.closing.run_until_cancelled(health.turn_before_first_bill()).await
        } else {
            None
        };
        let in_backlog = if job.is_some() { Some(self.backlog.enter().await) } else { None };
        let Clearance { lease, epoch, permit, young_slot } = match self.clearance(call, attempts).await {
            Ok(clearance) => clearance,
            Err(sent) => return sent,
        };

        // The gate may only now have heard from the fleet.
        attempts.outages_ended = self.gate.outages_ended();
        let (request, sent_at) = (health.number_a_request(), Timestamp::now());
        // A stream shows that a slow reply is on its way.
        let streamed = (attempts.timeouts > 0)
            .then(|| Model { stream: model.stream || model.streams_raised, ..model.clone() });
        let call = &streamed.as_ref().map_or(*call, |model| PlannedCall {
            model,
            timeout: 2 * call.timeout,
            ..*call
        });
        let started = Instant::now();
        let Attempt { result, hints, first_wait, timed_out } = self.send(call, young_slot).await;
        let latency_micros = u64::try_from(started.elapsed().as_micros()).ok();
        let paced = permit.finish(call_outcome(&result), hints);
        let bill = bill_of(&result, model, sent_at);
        if let (Bill::Paid { amount, usage }, Some(_)) = (bill, &model.price) {
            self.surcharge
                .fetch_max((amount - listed_cost(&usage, model, sent_at)).nanos(), Ordering::Relaxed);
        }
        self.metrics.attempted(result.as_ref().map_or_else(result_label, |_| "answered"));
        let (record, sent) = match result {
            Ok(reply) => {
                health.answered(request, prompt, job.is_none());
                if model.is_application() && job.is_some() {
                    self.samples.note_answered(prompt);
                }
                in_backlog.inspect(|slot| slot.replied(first_wait));
                self.metrics
                    .comparisons
                    .inc_by(job.is_some_and(|job| job.purpose == Purpose::Comparison).into());
                let mut record =
                    job.map(|job| lease_client.record(model, prompt.clone(), reply, bill, job.instance));
                record.iter_mut().for_each(|record| record.origin.latency_micros = latency_micros);
                (record, Sent::Done(JobOutcome::Stored))
            }
            Err(error) => {
                if job.is_some() && health.uses_a_retry(&error) {
                    health.note_fault(request, &error);
                    self.count_failed_send(call, attempts, &error, timed_out).await;
                } else {
                    attempts.timeouts += u32::from(timed_out);
                }
                (None, Sent::InDoubt(request, error))
            }
        };
        let waiter = job.map(|job| job.reply_to).filter(|_| record.is_some());
        tokio::join!(lease_client.settle(&lease, epoch, bill, record.as_ref(), waiter), paced);
        sent
    }

    /// Waits for all that a request needs. A lease is marked as sent only when nothing is left to wait for, since a
    /// crash makes it unconfirmed from then on.
    async fn clearance(&self, call: &PlannedCall<'_>, attempts: &mut Attempts) -> Result<Clearance, Sent> {
        let (Self { lease_client, health, .. }, PlannedCall { prompt, model, job, .. }) = (self, *call);
        loop {
            if job.is_some() {
                self.wait_out(call.account).await.map_err(Sent::Done)?;
                health.admit().await.map_err(|block| Sent::Done(Parking::Blocked(block).into()))?;
                attempts.start_anew_after(self.gate.outages_ended());
            }
            if let Some(refused) = health.refused_in(prompt) {
                return Err(Sent::Done(JobOutcome::Answered(Answer::SamplingRefused(refused))));
            }
            let surcharge = self.surcharge();
            let lease =
                lease_client.lease(call.key, call.account.clone(), prompt.worst_case(model) + surcharge);
            let young_limit = job.and_then(|_| self.young_limit(lease.reservation));
            let may_have_failed = |attempts: &Attempts| {
                job.is_some_and(|job| {
                    job.is_copy || attempts.retries > 0 || call.taken.elapsed() >= MAY_HAVE_A_COPY_AFTER
                })
            };
            // The reservation is too small if a surcharge has come to light meanwhile.
            let may_go = || {
                !(job.is_some() && self.must_hold())
                    && (lease_client.descriptor.budget.is_none() || self.surcharge() == surcharge)
            };
            if young_limit.is_none()
                && !may_have_failed(attempts)
                && let Some((epoch, permit)) = self.claim_with_a_free_turn(&lease, prompt).await
            {
                if may_go() {
                    return Ok(Clearance { lease, epoch, permit, young_slot: None });
                }
                permit.give_back();
                lease_client.release(&lease, epoch).await;
                continue;
            }

            let place = if self.gate.is_open() { None } else { lease_client.place_ahead().await };
            let epoch = lease_client.claim(&lease).await.map_err(Sent::Done)?;
            if may_have_failed(attempts)
                && let Some(error) = self.catch_up_on_failed_sends(call, attempts).await
                && !health.may_retry(attempts.retries - 1, attempts)
            {
                attempts.retries -= 1;
                lease_client.release(&lease, epoch).await;
                return Err(Sent::InDoubt(health.number_a_request(), error));
            }
            let turn = tokio::select! {
                biased;
                () = lease_client.closing.cancelled() => None,
                () = health.interrupted(), if job.is_some() => None,
                () = self.gate.tripped(), if job.is_some() => None,
                turn = self.wait_for_turn(call, young_limit) => Some(turn),
            };
            drop(place);
            if let Some((permit, young_slot)) = turn {
                if may_go()
                    && retry_until_available(|| lease_client.store.mark_sent(&lease)).await
                    && may_go()
                {
                    return Ok(Clearance { lease, epoch, permit, young_slot });
                }
                permit.give_back();
            }
            lease_client.release(&lease, epoch).await;
        }
    }

    /// Takes a turn that is free now, and then the lease as sent, which spares the store a write.
    async fn claim_with_a_free_turn(&self, lease: &Lease, prompt: &Prompt) -> Option<(Epoch, Permit)> {
        let LeaseClient { store, closing, .. } = &*self.lease_client;
        if closing.is_cancelled() || self.lease_client.calls_waiting_for_room() > 0 {
            return None;
        }
        let permit = self.gate.try_enter(self.token_ask(prompt))?;
        let Claim::Granted(epoch) = retry_until_available(|| store.claim(lease, true)).await else {
            permit.give_back();
            return None;
        };
        self.metrics.limiter_wait.observe(0.0);
        Some((epoch, permit))
    }

    /// Takes in the failed sends of every copy of a job, and gives the last one's error. It needs the call's lease.
    async fn catch_up_on_failed_sends(
        &self,
        call: &PlannedCall<'_>,
        attempts: &mut Attempts,
    ) -> Option<CallError> {
        let failed = self.lease_client.failed_sends(call.key).await;
        let failed = failed.filter(|failed| failed.outages_ended == attempts.outages_ended)?;
        attempts.retries = attempts.retries.max(failed.count);
        attempts.timeouts = attempts.timeouts.max(failed.timeouts);
        Some(CallError::new(ErrorKind::Transient, failed.reason))
    }

    async fn count_failed_send(
        &self,
        call: &PlannedCall<'_>,
        attempts: &mut Attempts,
        error: &CallError,
        timed_out: bool,
    ) {
        self.catch_up_on_failed_sends(call, attempts).await;
        attempts.timeouts += u32::from(timed_out);
        attempts.has_failed = true;
        let Attempts { retries, timeouts, outages_ended, .. } = *attempts;
        let failed =
            FailedSends { count: retries + 1, timeouts, outages_ended, reason: error.reason.clone() };
        self.lease_client.set_failed_sends(call.key, &failed).await;
    }

    /// Gives how many calls of this size may be young at once in the whole fleet.
    fn young_limit(&self, reservation: Usd) -> Option<u32> {
        let share = self.lease_client.descriptor.budget?.nanos() / YOUNG_BUDGET_DIVISOR;
        let calls = share.checked_div(reservation.nanos()).filter(|calls| *calls <= MAX_YOUNG_CALLS)?;
        Some(calls.max(MIN_YOUNG_CALLS) as u32)
    }

    async fn wait_for_turn(
        &self,
        call: &PlannedCall<'_>,
        young_limit: Option<u32>,
    ) -> (Permit, Option<Permit>) {
        let (asked, mut young_slot) = (Instant::now(), None);
        if let Some(limit) = young_limit {
            let _counted = Counted::new(&self.waiting_for_young_slots);
            young_slot = Some(self.young_slots.take(limit).await);
        }
        let ask = self.token_ask(call.prompt);
        let permit = match call.job.is_none() && self.gate.is_tripped_for_silence() {
            true => Box::pin(self.gate.enter_without_a_slot(ask)).await,
            false => self.gate.enter(ask).await,
        };
        self.metrics.limiter_wait.observe(asked.elapsed().as_secs_f64());
        (permit, young_slot)
    }

    async fn send(&self, call: &PlannedCall<'_>, mut young_slot: Option<Permit>) -> Attempt {
        let sent = Instant::now();
        self.metrics.in_flight.inc();
        let mut sending = std::pin::pin!(self.send_unless_lost(call));
        let growing_up = async {
            sleep(MIN_YOUTH).await;
            let _ = timeout_at(sent + MAX_YOUTH, self.silence.replies_on_time()).await;
        };
        let mut growing_up = std::pin::pin!(growing_up);
        let attempt = loop {
            tokio::select! {
                attempt = &mut sending => break attempt,
                () = &mut growing_up, if young_slot.is_some() => young_slot = None,
            }
        };
        self.metrics.in_flight.dec();
        self.metrics.duration.observe(sent.elapsed().as_secs_f64());
        if young_slot.is_some() && attempt.result.as_ref().is_err_and(|error| error.billing == Billing::Maybe)
        {
            // No other call takes its place before the fleet has heard of any outage.
            tokio::spawn(async move {
                sleep(MIN_YOUTH).await;
                drop(young_slot);
            });
        }
        attempt
    }

    /// Sends the request. A job's is followed, and given up if it does not survive a hang of the provider's.
    async fn send_unless_lost(&self, call: &PlannedCall<'_>) -> Attempt {
        let (client, sent) = (&self.endpoint.client, Instant::now());
        let followed = call.job.map(|_| self.silence.follow(call.account, self.gate.hangs_ended()));
        let note_tokens = || followed.iter().for_each(FollowedCall::note_tokens);
        let no_files = Default::default();
        let lost = followed.as_ref().map(|followed| followed.lost.clone()).unwrap_or_default();
        tokio::select! {
            biased;
            attempt = client.send_within(call.model, call.prompt, call.files.unwrap_or(&no_files), call.timeout, &note_tokens) => {
                // A refusal shows as well as a reply that the provider is there.
                if attempt.result.as_ref().is_err_and(|error| !looks_like_an_outage(error)) {
                    followed.iter().for_each(FollowedCall::note_refusal);
                }
                attempt
            }
            () = lost.cancelled() => Attempt {
                result: Err(CallError::lost("no reply came, though the provider answers again")),
                hints: RateHints::default(),
                first_wait: sent.elapsed(),
                timed_out: false,
            },
        }
    }

    fn token_ask(&self, prompt: &Prompt) -> TokenAsk {
        TokenAsk {
            input_bytes: prompt.bytes_as_text(self.model.rules.images),
            output_cap: prompt.max_tokens(&self.model.settings),
        }
    }

    /// Tells whether a reply may state a cost that the budget has not reserved. Only OpenAI's formats state any.
    fn may_have_an_unknown_fee(&self) -> bool {
        let wire = self.endpoint.client.provider().wire_of(&self.model);
        self.lease_client.descriptor.budget.is_some()
            && matches!(wire, WireFormat::OpenAi | WireFormat::Responses | WireFormat::Completions)
            && self.surcharge().is_zero()
            && self.model.price.as_ref().is_some_and(|price| price.per_request.is_zero())
    }

    fn surcharge(&self) -> Usd {
        Usd::from_nanos(self.surcharge.load(Ordering::Relaxed))
    }
}

fn call_outcome(result: &Result<Reply, CallError>) -> CallOutcome {
    match result {
        Ok(reply) => CallOutcome::Answered(reply.usage),
        Err(error) if error.is_throttling() => CallOutcome::Throttled { retry_after: error.retry_after },
        Err(_) => CallOutcome::Failed,
    }
}

fn result_label(error: &CallError) -> &'static str {
    match error.kind {
        ErrorKind::Throttled | ErrorKind::MaybeThrottled => "throttled",
        ErrorKind::Transient => "transient",
        ErrorKind::Unreachable => "unreachable",
        ErrorKind::Rejected
        | ErrorKind::SamplingRefused
        | ErrorKind::SchemaRefused
        | ErrorKind::Unexplained => "rejected",
        ErrorKind::QuotaSpent
        | ErrorKind::KeyRejected
        | ErrorKind::Misconfigured
        | ErrorKind::Unsupported => "blocked",
    }
}
