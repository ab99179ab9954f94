//! Asks for calls and waits for their answers, whichever worker makes them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use evalmill_core::encoding::FORMAT;
use evalmill_core::ids::{CallKey, MemberId};
use evalmill_core::job::{Announcement, Answer, Block, BlockKind, CallJob, Halt, LaneId, Parking};
use evalmill_core::locks::lock;
use evalmill_shared::member::RunDescriptor;
use evalmill_shared::queue::{MAX_MESSAGE_BYTES, Payload, QueueSpec};
use evalmill_shared::service::{Unavailable, retry_until_available, warn_now_and_then};
use evalmill_shared::store::{CallState, Lookup};
use futures::StreamExt;
use futures::future::join_all;
use futures::stream::BoxStream;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::services::Services;

const TICK: Duration = Duration::from_secs(1);
/// Answers are announced, so a call is looked up only in case something was lost: first after this long, and then
/// after twice as long each time.
const FIRST_LOOK: Duration = Duration::from_secs(15);
/// Much may have been lost with a connection, so then every call is looked up at once, and again after this long.
const FIRST_LOOK_AFTER_A_BREAK: Duration = Duration::from_secs(2);
const MAX_BETWEEN_LOOKS: Duration = Duration::from_secs(60);
/// How long a call may be held by nobody, with its queue empty, before it is published again. It doubles each time.
const FIRST_REPUBLISH_DELAY: Duration = Duration::from_secs(3);
/// After this long it is published again even though its queue never emptied.
const MAX_REPUBLISH_DELAY: Duration = Duration::from_secs(300);

pub(crate) type CallResult = Result<Answer, Halt>;

pub struct Caller {
    pub me: MemberId,
    pub(crate) services: Services,
    /// By `run` and key: instances that ask the same thing share one job.
    waiting: Mutex<HashMap<(MemberId, CallKey), Waiting>>,
}

struct Waiting {
    askers: Vec<oneshot::Sender<CallResult>>,
    queue: Arc<QueueSpec>,
    message: Payload,
    /// When it was last published, or seen to be held.
    accounted_for: Instant,
    patience: Duration,
    generation: u64,
    next_look: Instant,
    between_looks: Duration,
}

impl Caller {
    /// It listens for answers until `stop`.
    pub async fn start(me: MemberId, services: Services, stop: CancellationToken) -> Arc<Self> {
        let announcements = retry_until_available(|| services.store.listen(me)).await;
        Self::listening(me, services, announcements, stop)
    }

    fn listening(
        me: MemberId,
        services: Services,
        announcements: BoxStream<'static, Announcement>,
        stop: CancellationToken,
    ) -> Arc<Self> {
        let caller = Arc::new(Self { me, services, waiting: Mutex::default() });
        let upkeep = futures::future::join(caller.clone().listen(announcements), caller.clone().keep_watch());
        tokio::spawn(stop.run_until_cancelled_owned(upkeep));
        caller
    }

    /// Publishes at once all the calls of one instance that the store has no reply for. Every one ends before this returns, since
    /// one that was dropped might still be billed. No answer is [`Answer::InStore`].
    pub async fn ask(&self, descriptor: &RunDescriptor, calls: &[(LaneId, &CallJob)]) -> Vec<CallResult> {
        let mut outcomes: Vec<CallResult> = vec![Ok(Answer::InStore); calls.len()];
        loop {
            let open: Vec<_> =
                (0..calls.len()).filter(|&index| outcomes[index] == Ok(Answer::InStore)).collect();
            let Some(instance) = open.first().map(|&index| calls[index].1.instance) else { return outcomes };
            let wanted: Vec<_> = open.iter().map(|&index| calls[index].1.key).collect();
            let lookups =
                retry_until_available(|| self.services.store.look_up(descriptor.sweep, instance, &wanted))
                    .await;
            let mut missing = Vec::new();
            for (index, lookup) in open.into_iter().zip(lookups) {
                match lookup {
                    Lookup::Found(record) => outcomes[index] = Ok(record.content.answer()),
                    Lookup::OtherFormat(format) => outcomes[index] = Err(refusal_of(format, calls[index].0)),
                    Lookup::Missing => missing.push(index),
                }
            }
            let answers = self.publish(descriptor, missing.iter().map(|&index| calls[index])).await;
            for (index, answer) in missing.into_iter().zip(join_all(answers).await) {
                outcomes[index] = answer.unwrap_or(Ok(Answer::InStore));
            }
        }
    }

    async fn publish<'a>(
        &self,
        descriptor: &RunDescriptor,
        calls: impl Iterator<Item = (LaneId, &'a CallJob)>,
    ) -> Vec<oneshot::Receiver<CallResult>> {
        let mut outgoing = HashMap::<LaneId, (Arc<QueueSpec>, Vec<Payload>)>::new();
        let register = |(lane, job): (LaneId, &CallJob)| {
            let (asker, answer) = oneshot::channel();
            match lock(&self.waiting).entry((descriptor.run, job.key)) {
                Entry::Occupied(shared) => shared.into_mut().askers.push(asker),
                Entry::Vacant(place) => {
                    let Some(message) = self.services.queue.pack(&Payload::new(job.clone())) else {
                        let reason =
                            format!("a prompt is above the limit of {} MiB", MAX_MESSAGE_BYTES >> 20);
                        let _ = asker.send(Err(Halt::Failed(reason)));
                        return answer;
                    };
                    let (queue, messages) =
                        outgoing.entry(lane).or_insert_with(|| (descriptor.calls(lane).into(), vec![]));
                    messages.push(message.clone());
                    place.insert(Waiting {
                        askers: vec![asker],
                        queue: queue.clone(),
                        message,
                        accounted_for: Instant::now(),
                        patience: FIRST_REPUBLISH_DELAY,
                        generation: self.services.queue.generation(),
                        next_look: Instant::now() + FIRST_LOOK,
                        between_looks: FIRST_LOOK,
                    });
                }
            }
            answer
        };
        let answers = calls.map(register).collect();
        for (queue, messages) in outgoing.into_values() {
            retry_until_available(|| self.services.queue.publish(&queue.name, &messages)).await;
        }
        answers
    }

    async fn listen(self: Arc<Self>, mut announcements: BoxStream<'static, Announcement>) {
        loop {
            while let Some(Announcement { run, key, outcome }) = announcements.next().await {
                self.resolve((run, key), outcome);
            }
            announcements = retry_until_available(|| self.services.store.listen(self.me)).await;
            self.suspect_losses();
        }
    }

    /// Has every waiting call looked up soon, because jobs or announcements may have been lost.
    pub fn suspect_losses(&self) {
        for call in lock(&self.waiting).values_mut() {
            (call.next_look, call.between_looks) = (Instant::now(), FIRST_LOOK_AFTER_A_BREAK / 2);
        }
    }

    /// Announcements and jobs may both be lost, so what has waited a while is looked up.
    async fn keep_watch(self: Arc<Self>) {
        let mut generation = self.services.queue.generation();
        loop {
            sleep(TICK).await;
            let current = self.services.queue.generation();
            if std::mem::replace(&mut generation, current) != current {
                self.suspect_losses();
            }
            if let Err(error) = self.check().await {
                warn_now_and_then(&error);
                self.suspect_losses();
            }
        }
    }

    async fn check(&self) -> Result<(), Unavailable> {
        let now = Instant::now();
        let overdue: Vec<_> = {
            let mut waiting = lock(&self.waiting);
            waiting.retain(|_, call| call.askers.iter().any(|asker| !asker.is_closed()));
            // Calls that are nearly due come along, so that a busy worker makes few requests.
            let is_due = |call: &Waiting| call.next_look <= now + call.between_looks / 3;
            if waiting.values().all(|call| call.next_look > now) {
                return Ok(());
            }
            let postponed = |(id, call): (&(MemberId, CallKey), &mut Waiting)| {
                call.between_looks = (call.between_looks * 2).min(MAX_BETWEEN_LOOKS);
                call.next_look = now + call.between_looks;
                *id
            };
            waiting.iter_mut().filter(|(_, call)| is_due(call)).map(postponed).collect()
        };
        let keys: Vec<_> = overdue.iter().map(|(_, key)| *key).collect();
        let mut free = HashMap::<Arc<QueueSpec>, Vec<_>>::new();
        for (id, state) in overdue.into_iter().zip(self.services.store.call_states(&keys).await?) {
            if state == CallState::Stored {
                self.resolve(id, Ok(Answer::InStore));
            } else if let Some(call) = lock(&self.waiting).get_mut(&id) {
                match state {
                    CallState::Held => call.accounted_for = Instant::now(),
                    _ => free.entry(call.queue.clone()).or_default().push(id),
                }
            }
        }
        for (queue, calls) in free {
            // One sweep's missing queue must not hold up another's calls.
            if let Err(error) = self.publish_the_lost(&queue, &calls).await {
                warn_now_and_then(&error);
                let mut waiting = lock(&self.waiting);
                for id in &calls {
                    waiting.entry(*id).and_modify(|call| call.next_look = now + FIRST_LOOK_AFTER_A_BREAK);
                }
            }
        }
        Ok(())
    }

    async fn publish_the_lost(
        &self,
        queue: &QueueSpec,
        calls: &[(MemberId, CallKey)],
    ) -> Result<(), Unavailable> {
        // Declaring it would bring back the queue of a run that has ended.
        let queue_is_empty = self.services.queue.ready(&queue.name).await? == 0;
        let generation = self.services.queue.generation();
        let lost = |id| {
            let mut waiting = lock(&self.waiting);
            let call = waiting.get_mut(id)?;
            let patience = if queue_is_empty { call.patience } else { MAX_REPUBLISH_DELAY };
            if call.generation == generation && call.accounted_for.elapsed() < patience {
                return None;
            }
            (call.accounted_for, call.generation) = (Instant::now(), generation);
            call.patience = (call.patience * 2).min(MAX_REPUBLISH_DELAY);
            Some(call.message.clone())
        };
        let messages: Vec<_> = calls.iter().filter_map(lost).map(|message| self.as_copy(message)).collect();
        if messages.is_empty() { Ok(()) } else { self.services.queue.publish(&queue.name, &messages).await }
    }

    /// Marks a job as a copy, unless the mark would put it above the queue's limit.
    fn as_copy(&self, message: Payload) -> Payload {
        let copy = message.read().ok().map(|job| Payload::new(CallJob { is_copy: true, ..job }));
        copy.and_then(|copy| self.services.queue.pack(&copy)).unwrap_or(message)
    }

    fn resolve(&self, id: (MemberId, CallKey), outcome: CallResult) {
        let Some(call) = lock(&self.waiting).remove(&id) else { return };
        let outcomes = std::iter::repeat_n(outcome, call.askers.len());
        for (asker, outcome) in call.askers.into_iter().zip(outcomes) {
            // An instance that was dropped has lost interest.
            let _ = asker.send(outcome);
        }
    }
}

fn refusal_of(format: u32, lane: LaneId) -> Halt {
    Halt::Parked(Parking::Blocked(Block {
        lane,
        kind: BlockKind::Setup,
        reason: format!(
            "a stored reply has format {format} and this evalmill reads up to {FORMAT}; it was not changed"
        ),
        remedy: "upgrade evalmill on every machine".into(),
    }))
}
