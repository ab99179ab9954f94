//! Runs Python that a model or a user wrote, which is untrusted, under bubblewrap.

mod code_tests;
mod jail;
mod launch;
mod memos;
mod report;
mod syscalls;
#[cfg(test)]
mod tests;

use std::io;
use std::num::NonZero;
use std::process::Stdio;
use std::time::Duration;

use evalmill_core::problem::Problem;
use evalmill_strategies::ProgramOutcome;
use tokio::sync::Semaphore;

pub use self::jail::Python;
use self::launch::{Bytecode, ProcessLimits};
pub(crate) use self::launch::{SOURCES_HASH, spawn};
use self::memos::Memos;
pub use self::report::machine_failure;
use self::report::{Printed, failed, outcome_of};

const MAX_SOURCE_BYTES: usize = 1 << 20;

const PROGRAM_LIMITS: ProcessLimits = ProcessLimits {
    cpu: Duration::from_secs(5),
    wall: Duration::from_secs(120),
    memory_bytes: 1 << 30,
    report_bytes: 64 << 10,
};

#[derive(Debug)]
pub struct Sandbox {
    python: Python,
    bytecode: Bytecode,
    filter: Vec<u8>,
    /// The limits of a method's program.
    limits: ProcessLimits,
    cores: Semaphore,
    memos: Memos,
}

/// Counts the cores that this process may use.
pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}

impl Sandbox {
    /// Proves that programs can be run here, by running one with the highest limits that any process gets.
    pub async fn detect() -> Result<Self, Problem> {
        let refusal = |cause: String, remedy| Problem::new(format!("cannot run Python: {cause}"), remedy);
        let filter = syscalls::filter().filter(|_| cfg!(target_os = "linux")).ok_or_else(|| {
            let cause = "its sandbox needs Linux on x86-64 or AArch64".into();
            refusal(cause, "run this sweep, or a worker for it, on such a machine or in a virtual one")
        })?;
        let python = Python::locate().await?;
        let bytecode = Bytecode::compile(&python).await.map_err(|error| {
            refusal(error.to_string(), "install Python 3.10 or later on PATH, or name it in EVALMILL_PYTHON")
        })?;
        let cores = Semaphore::new(cores());
        let sandbox =
            Self { python, bytecode, filter, limits: PROGRAM_LIMITS, cores, memos: Memos::default() };
        let fault = match sandbox.run_within("ans = 6 * 7", &code_tests::TESTER_LIMITS).await {
            Ok(ProgramOutcome::Answer(answer)) if answer == "42" => return Ok(sandbox),
            Ok(ProgramOutcome::Answer(text) | ProgramOutcome::Failed(text)) => text,
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let remedy = "install it (`apt install bubblewrap` or `dnf install bubblewrap`)";
                return Err(refusal("bubblewrap (`bwrap`) is not on PATH".into(), remedy));
            }
            Err(error) => error.to_string(),
        };
        let remedy = match fault.contains("ulimit") {
            true => {
                "raise or lift that limit where evalmill is started: in the shell, systemd's unit or the job's settings"
            }
            false => "let this user create user namespaces, which bubblewrap needs; docs/code.md says how",
        };
        Err(refusal(format!("the sandbox does not work here: {fault}"), remedy))
    }

    /// Gives the command that runs a script in the sandbox, and what it must be sent on its standard input. The
    /// script sets its own limits.
    pub fn script(&self, script: &str) -> (tokio::process::Command, &[u8]) {
        (jail::script(&self.python, script), &self.filter)
    }

    /// Runs a program. Whatever it does is an outcome. An error is the machine's, and must not be stored as a result.
    pub async fn run(&self, source: &str) -> io::Result<ProgramOutcome> {
        self.run_within(source, &self.limits).await
    }

    async fn run_within(&self, source: &str, limits: &ProcessLimits) -> io::Result<ProgramOutcome> {
        if source.len() > MAX_SOURCE_BYTES {
            return Ok(failed(format!("is longer than {} MiB", MAX_SOURCE_BYTES >> 20)));
        }
        let _core = self.cores.acquire().await.map_err(io::Error::other)?;
        let mut process = self.start(&["program"], limits, Stdio::piped()).await?;
        let printed = Printed { stream: process.0.stderr.take().expect("it is piped"), is_limited: true };
        outcome_of(process, source.as_bytes(), printed, limits).await
    }
}
