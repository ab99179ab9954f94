//! Finds out whose cached replies a call may take, where its model may change behind its name.

use std::collections::BTreeMap;

use evalmill_core::call::Prompt;
use evalmill_core::ids::SweepId;
use evalmill_core::job::{Answer, CallJob, Halt, LaneId, Work};
use evalmill_shared::member::{Lane, RunDescriptor};

use crate::Caller;
use crate::executor::CONTROL_QUESTION;

/// Gives the sweep under which each lane of these jobs caches its replies, or `None` where all sweeps share them.
pub async fn cache_scopes(
    caller: &Caller,
    descriptor: &RunDescriptor,
    jobs: &[(LaneId, &CallJob)],
) -> Result<BTreeMap<LaneId, Option<SweepId>>, Halt> {
    let mut scopes = BTreeMap::new();
    for (lane, job) in jobs {
        if !scopes.contains_key(lane) {
            let served_by = served_now(caller, descriptor, *lane, job).await?;
            scopes.insert(*lane, descriptor.cache_scope(*lane, served_by.as_deref()));
        }
    }
    Ok(scopes)
}

/// Asks under which name a model answers, if an earlier sweep's replies depend on that. The call is cached under this
/// sweep like any other, so it is made once for all its instances and runs.
async fn served_now(
    caller: &Caller,
    descriptor: &RunDescriptor,
    lane: LaneId,
    like: &CallJob,
) -> Result<Option<String>, Halt> {
    let has_snapshots = descriptor.unpinned.get(&lane).is_some_and(|snapshots| !snapshots.is_empty());
    let Some(model) = descriptor.lane(lane).and_then(Lane::model).filter(|_| has_snapshots) else {
        return Ok(None);
    };
    let prompt = Prompt::of_user(CONTROL_QUESTION);
    let key = prompt.key(&model.settings).within(Some(descriptor.sweep));
    let job = CallJob { key, work: Work::Model(prompt), ..like.clone() };
    match caller.ask(descriptor, &[(lane, &job)]).await.remove(0) {
        Ok(Answer::Reply(reply)) => Ok(reply.served_by.clone()),
        Ok(_) => Ok(None),
        Err(Halt::Failed(reason)) => Err(Halt::Failed(format!("asking which model is served: {reason}"))),
        Err(parked) => Err(parked),
    }
}
