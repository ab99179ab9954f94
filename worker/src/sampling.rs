//! Asks a call again without the sampling settings that its model refuses, under the key of what is then sent.

use evalmill_core::call::Prompt;
use evalmill_core::ids::SweepId;
use evalmill_core::job::{Answer, CallJob, Halt, LaneId, Work};
use evalmill_core::provider::ModelSettings;
use evalmill_shared::member::RunDescriptor;

use crate::Caller;
use crate::caller::CallResult;

/// Sends a job to its model again, with a changed prompt.
pub struct Resender<'a> {
    pub caller: &'a Caller,
    pub descriptor: &'a RunDescriptor,
    pub lane: LaneId,
    pub model: &'a ModelSettings,
    pub cache_scope: Option<SweepId>,
    /// The request's own, which a prompt at temperature 0 leaves out of its key.
    pub repeat: u32,
}

impl Resender<'_> {
    /// Puts another prompt in a job, and makes that call.
    pub async fn resend(&self, job: &mut CallJob, prompt: Prompt) -> CallResult {
        (job.key, job.work) = (prompt.key(self.model).within(self.cache_scope), Work::Model(prompt));
        self.caller.ask(self.descriptor, &[(self.lane, job)]).await.remove(0)
    }

    /// Leaves out what the model refuses, until it takes the job. The job is left as it was last sent.
    pub async fn until_accepted(&self, job: &mut CallJob, mut outcome: CallResult) -> CallResult {
        while let (Ok(Answer::SamplingRefused(refused)), Work::Model(prompt)) = (&outcome, &job.work) {
            let lesser = prompt.without(*refused, self.model, self.repeat);
            let lesser =
                lesser.ok_or_else(|| Halt::Failed("the model refuses its sampling settings".into()))?;
            outcome = Box::pin(self.resend(job, lesser)).await;
        }
        outcome
    }
}
