//! Runs tests in one sandbox against a model's code in another, so that the code cannot read what is expected of it.
//!
//! The tester holds the tests, and the subject holds the code. They share only a socket, over which the tester asks
//! for calls and gets values back.

#[cfg(test)]
mod tests;

use std::io;
use std::os::fd::OwnedFd;
use std::process::Stdio;
use std::time::Duration;

use evalmill_core::code_test::{CodeTest, Tests};
use evalmill_core::encoding::to_json;
use evalmill_core::ids::ContentHash;
use evalmill_strategies::ProgramOutcome;

use super::Sandbox;
use super::launch::ProcessLimits;
use super::report::{Printed, outcome_of};

const SUBJECT_LIMITS: ProcessLimits = ProcessLimits {
    cpu: Duration::from_secs(300),
    wall: Duration::from_secs(3600),
    memory_bytes: 2 << 30,
    report_bytes: 1 << 20,
};
/// The tester outlasts the subject, so that slow code is the code's failure.
pub(super) const TESTER_LIMITS: ProcessLimits =
    ProcessLimits { cpu: Duration::from_secs(600), memory_bytes: 4 << 30, ..SUBJECT_LIMITS };

impl Sandbox {
    /// Runs the tests. If they can run, the outcome's answer is a `TestReport`. Both sandboxes are killed when this
    /// returns or is dropped.
    pub async fn test(&self, test: &CodeTest) -> io::Result<ProgramOutcome> {
        let (for_subject, for_tester): (&[&str], &[&str]) = match test.tests {
            Tests::Assertions { .. } => (&[], &["counting", "pytest", "assertions"]),
            Tests::Streams { .. } => (&["script"], &["streams"]),
            Tests::Reference { .. } => (&[], &["reference"]),
        };
        let _core = self.cores.acquire().await.map_err(io::Error::other)?;
        let modules = [&["channel"], for_subject, &["subject"]].concat();
        let (mut subject, to_subject) = self.start(&modules, &SUBJECT_LIMITS, Stdio::piped()).await?;
        let to_subject = to_subject.into_std()?;
        to_subject.set_nonblocking(false)?;
        let modules =
            [&["channel", "remote", "wording", "memo", "parsing", "extraction"], for_tester, &["tester"]]
                .concat();
        let tester = self.start(&modules, &TESTER_LIMITS, OwnedFd::from(to_subject).into()).await?;
        let printed = Printed { stream: subject.stderr.take().expect("it is piped"), is_limited: false };
        let tests = ContentHash::of(&test.tests);
        let outcome =
            outcome_of(tester, &to_json(&(test, self.memos.get(tests))), printed, &TESTER_LIMITS).await?;
        if let ProgramOutcome::Answer(answer) = &outcome
            && let Some((report, memo)) = answer.split_once('\n')
        {
            self.memos.keep(tests, memo);
            return Ok(ProgramOutcome::Answer(report.into()));
        }
        Ok(outcome)
    }
}
