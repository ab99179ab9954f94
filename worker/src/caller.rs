//! Asks for calls and waits for their answers, whichever worker makes them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use evalmill_base::ids::{CallKey, MemberId};
use evalmill_base::job::{Announcement, Answer, CallJob, Halt, LaneId, encode};
use evalmill_base::locks::lock;
use evalmill_shared::member::RunDescriptor;
use evalmill_shared::queue::{MOST_MESSAGE_BYTES, QueueSpec};
use evalmill_shared::service::{Unavailable, retry_until_available, warn_now_and_then};
use evalmill_shared::store::CallState;
use futures::StreamExt;
use futures::future::join_all;
use futures::stream::BoxStream;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::Services;

const CHECK_EVERY: Duration = Duration::from_secs(2);
/// How long a call may be held by nobody, with its queue empty, before it is published again. It doubles each time.
const FIRST_PATIENCE: Duration = Duration::from_secs(3);
/// After this long it is published again even though its queue never emptied.
const MOST_PATIENCE: Duration = Duration::from_secs(300);

type CallResult = Result<Answer, Halt>;

pub struct Caller {
    pub me: MemberId,
    services: Services,
    /// By `run` and key: instances that ask the same thing share one job.
    waiting: Mutex<HashMap<(MemberId, CallKey), Waiting>>,
}

struct Waiting {
    askers: Vec<oneshot::Sender<CallResult>>,
    queue: Arc<QueueSpec>,
    message: Vec<u8>,
    /// When it was last published, or seen to be held.
    accounted_for: Instant,
    patience: Duration,
    generation: u64,
}

impl Caller {
    /// It listens for answers until `stop`.
    pub async fn start(me: MemberId, services: Services, stop: CancellationToken) -> Arc<Self> {
        let announcements = retry_until_available(|| services.store.listen(me)).await;
        let caller = Arc::new(Self { me, services, waiting: Mutex::default() });
        let upkeep = futures::future::join(caller.clone().listen(announcements), caller.clone().keep_watch());
        tokio::spawn(stop.run_until_cancelled_owned(upkeep));
        caller
    }

    /// Publishes at once all the calls that the store has no reply for. Every one ends before this returns, since
    /// one that was dropped might still be billed. No answer is [`Answer::InStore`].
    pub async fn ask(&self, descriptor: &RunDescriptor, calls: Vec<(LaneId, CallJob)>) -> Vec<CallResult> {
        let mut outcomes: Vec<CallResult> = vec![Ok(Answer::InStore); calls.len()];
        loop {
            let open: Vec<_> =
                (0..calls.len()).filter(|&index| outcomes[index] == Ok(Answer::InStore)).collect();
            if open.is_empty() {
                return outcomes;
            }
            let keys: Vec<_> = open.iter().map(|&index| calls[index].1.key).collect();
            let records = retry_until_available(|| self.services.store.records(&keys)).await;
            let mut missing = Vec::new();
            for (index, record) in open.into_iter().zip(records) {
                match record {
                    Some(record) => outcomes[index] = Ok(record.content.answer()),
                    None => missing.push(index),
                }
            }
            let answers = self.publish(descriptor, missing.iter().map(|&index| &calls[index])).await;
            for (index, answer) in missing.into_iter().zip(join_all(answers).await) {
                outcomes[index] = answer.unwrap_or(Ok(Answer::InStore));
            }
        }
    }

    async fn publish<'a>(
        &self,
        descriptor: &RunDescriptor,
        calls: impl Iterator<Item = &'a (LaneId, CallJob)>,
    ) -> Vec<oneshot::Receiver<CallResult>> {
        let mut outgoing = HashMap::<LaneId, (Arc<QueueSpec>, Vec<Vec<u8>>)>::new();
        let register = |(lane, job): &(LaneId, CallJob)| {
            let (asker, answer) = oneshot::channel();
            match lock(&self.waiting).entry((descriptor.run, job.key)) {
                Entry::Occupied(shared) => shared.into_mut().askers.push(asker),
                Entry::Vacant(place) => {
                    let message = encode(job);
                    if message.len() > MOST_MESSAGE_BYTES {
                        let reason =
                            format!("a prompt is above the limit of {} MiB", MOST_MESSAGE_BYTES >> 20);
                        let _ = asker.send(Err(Halt::Failed(reason)));
                        return answer;
                    }
                    let (queue, messages) =
                        outgoing.entry(*lane).or_insert_with(|| (descriptor.calls(*lane).into(), vec![]));
                    messages.push(message.clone());
                    place.insert(Waiting {
                        askers: vec![asker],
                        queue: queue.clone(),
                        message,
                        accounted_for: Instant::now(),
                        patience: FIRST_PATIENCE,
                        generation: self.services.queue.generation(),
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
        }
    }

    /// Announcements and jobs may both be lost, so what has waited a while is looked up.
    async fn keep_watch(self: Arc<Self>) {
        loop {
            sleep(CHECK_EVERY).await;
            if let Err(error) = self.check().await {
                warn_now_and_then(&error);
            }
        }
    }

    async fn check(&self) -> Result<(), Unavailable> {
        let overdue: Vec<_> = {
            let mut waiting = lock(&self.waiting);
            waiting.retain(|_, call| call.askers.iter().any(|asker| !asker.is_closed()));
            waiting
                .iter()
                .filter(|(_, call)| call.accounted_for.elapsed() >= CHECK_EVERY / 2)
                .map(|(id, _)| *id)
                .collect()
        };
        let keys: Vec<_> = overdue.iter().map(|(_, key)| *key).collect();
        let mut free = HashMap::<Arc<QueueSpec>, Vec<_>>::new();
        for (id, standing) in overdue.into_iter().zip(self.services.store.call_states(&keys).await?) {
            if standing == CallState::Stored {
                self.resolve(id, Ok(Answer::InStore));
            } else if let Some(call) = lock(&self.waiting).get_mut(&id) {
                match standing {
                    CallState::Held => call.accounted_for = Instant::now(),
                    _ => free.entry(call.queue.clone()).or_default().push(id),
                }
            }
        }
        for (queue, calls) in free {
            // One sweep's missing queue must not hold up another's calls.
            if let Err(error) = self.publish_the_lost(&queue, &calls).await {
                warn_now_and_then(&error);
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
            let patience = if queue_is_empty { call.patience } else { MOST_PATIENCE };
            if call.generation == generation && call.accounted_for.elapsed() < patience {
                return None;
            }
            (call.accounted_for, call.generation) = (Instant::now(), generation);
            call.patience = (call.patience * 2).min(MOST_PATIENCE);
            Some(call.message.clone())
        };
        let messages: Vec<_> = calls.iter().filter_map(lost).collect();
        if messages.is_empty() { Ok(()) } else { self.services.queue.publish(&queue.name, &messages).await }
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
