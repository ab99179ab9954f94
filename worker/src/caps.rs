//! Asks a call again under a higher cap, where one that nobody chose has cut its reply off.

use evalmill_core::call::Prompt;
use evalmill_core::ids::CallKey;
use evalmill_core::job::{Answer, CallJob, Halt, Work};
use evalmill_core::method::Finish;

use crate::caller::CallResult;
use crate::sampling::Resender;

/// The caps to try. Each is a limit that models commonly have, or lies just below one.
const CAPS: [u32; 5] = [8_192, 16_384, 32_000, 64_000, 128_000];
/// Every attempt is paid for, so few large steps cost less than many small ones.
const GROWTH: u32 = 4;

/// An attempt that was cut off, and that a later one replaced.
pub struct CutOffAttempt {
    pub key: CallKey,
    pub cap: u32,
}

impl Resender<'_> {
    /// Asks again until the reply is whole or the model takes no higher cap. The job is left as it was last answered.
    pub async fn until_whole(
        &self,
        job: &mut CallJob,
        outcome: CallResult,
    ) -> (CallResult, Vec<CutOffAttempt>) {
        let mut outcome = self.until_accepted(job, outcome).await;
        let (mut lowest_refused, mut cut_off) = (u32::MAX, Vec::new());
        while let (Work::Model(prompt), Ok(Answer::Reply(reply))) = (&job.work, &outcome) {
            let cut_at = prompt.max_tokens(self.model);
            // A reply that ends well short of its cap has filled the server's context, which no cap mends.
            let reached_it = reply.usage.is_none_or(|usage| usage.output >= u64::from(cut_at - cut_at / 10));
            let is_cut_off = self.model.raises_cap && reply.finish == Finish::Truncated && reached_it;
            let is_next = |&cap: &u32| cut_at < cap && cap <= cut_at * GROWTH && cap < lowest_refused;
            let Some(cap) = is_cut_off.then(|| CAPS.into_iter().rfind(is_next)).flatten() else { break };

            let mut raised = job.clone();
            let answer =
                Box::pin(self.resend(&mut raised, Prompt { raised_cap: Some(cap), ..prompt.clone() })).await;
            match self.until_accepted(&mut raised, answer).await {
                Err(Halt::Failed(reason)) if reason.starts_with("HTTP 4") => lowest_refused = cap,
                answer => {
                    cut_off.push(CutOffAttempt { key: job.key, cap: cut_at });
                    (*job, outcome) = (raised, answer);
                }
            }
        }
        (outcome, cut_off)
    }
}
