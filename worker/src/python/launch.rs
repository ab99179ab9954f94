//! Says how an interpreter for users' code is started on this machine.

use std::sync::Arc;
use std::time::Duration;

use evalmill_core::problem::Problem;
use tokio::process::Command;

use crate::sandbox::{Python, Sandbox, cores};

const SANDBOX_VARIABLE: &str = "EVALMILL_PYTHON_SANDBOX";
const CPU_VARIABLE: &str = "EVALMILL_PYTHON_CPU_SECONDS";
const DEFAULT_CPU_SECONDS: f64 = 5.0;
/// The address space of an interpreter, of which the instances that wait may hold an eighth.
const MEMORY_BYTES: u64 = 4 << 30;

/// Whose machine a worker is on, which decides whether its owner may switch the sandbox off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Machine {
    /// It runs other people's sweeps, as a cluster's worker or a server does.
    #[default]
    Shared,
    /// It runs a sweep for the user who started it.
    Own,
}

/// Starts interpreters.
#[derive(Clone, Debug)]
pub struct Launcher {
    isolation: Isolation,
    /// How long code may compute between two waves.
    pub(super) cpu: Duration,
}

#[derive(Clone, Debug)]
enum Isolation {
    Sandbox(Arc<Sandbox>),
    None(Arc<Python>),
}

impl Launcher {
    /// Reads this machine's settings, and proves that its sandbox works unless they switch it off.
    pub async fn detect(machine: Machine) -> Result<Self, Problem> {
        let isolation = match (machine, variable(SANDBOX_VARIABLE).as_deref()) {
            (Machine::Own, Some("off")) => Isolation::None(Arc::new(Python::locate().await?)),
            (_, None | Some("on" | "off")) => {
                let sandbox =
                    Sandbox::detect().await.map_err(|problem| offer_no_sandbox(problem, machine))?;
                Isolation::Sandbox(Arc::new(sandbox))
            }
            (_, Some(other)) => {
                return Err(Problem::new(
                    format!("{SANDBOX_VARIABLE} cannot be `{other}`"),
                    "set it to `on` or `off`",
                ));
            }
        };
        let seconds =
            variable(CPU_VARIABLE).map_or(Some(DEFAULT_CPU_SECONDS), |text| text.trim().parse().ok());
        let out_of_range =
            || Problem::new(format!("{CPU_VARIABLE} is out of range"), "set it to 0.1 to 3600 seconds");
        let seconds = seconds.filter(|seconds| (0.1..=3_600.0).contains(seconds)).ok_or_else(out_of_range)?;
        Ok(Self { isolation, cpu: Duration::from_secs_f64(seconds) })
    }

    pub fn is_sandboxed(&self) -> bool {
        matches!(self.isolation, Isolation::Sandbox(_))
    }

    /// Gives how many interpreters a file's scorers may have. Outside the sandbox one may hold a model or a GPU.
    pub(super) fn max_scorers(&self) -> usize {
        if self.is_sandboxed() { cores() } else { 1 }
    }

    pub(super) fn memory_bytes(&self) -> Option<u64> {
        self.is_sandboxed().then_some(MEMORY_BYTES)
    }

    /// Gives the command that runs a script, and what it must be sent on its standard input.
    pub(super) fn command(&self, script: &str) -> (Command, &[u8]) {
        match &self.isolation {
            Isolation::Sandbox(sandbox) => sandbox.script(script),
            Isolation::None(python) => (python.unsandboxed(script), &[]),
        }
    }
}

fn offer_no_sandbox(problem: Problem, machine: Machine) -> Problem {
    match machine {
        Machine::Own => {
            let remedy =
                format!("{}; or, for code that you trust, set {SANDBOX_VARIABLE}=off", problem.remedy);
            Problem::new(problem.cause, remedy)
        }
        Machine::Shared => problem,
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
