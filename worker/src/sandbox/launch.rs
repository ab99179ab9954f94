//! The one way in which a process is started in the sandbox.
//!
//! To run something new there, write a module in `jailed/` with a `main` that takes the socket to the worker, list it
//! in [`SOURCES`], and call [`Sandbox::start`].

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::process::Stdio;
use std::sync::LazyLock;
use std::time::Duration;

use evalmill_core::ids::ContentHash;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::process::{Child, Command};

use super::Sandbox;
use super::jail::{Python, last_line};

macro_rules! modules {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("jailed/", $name, ".py")))),*] };
}

/// The name and the text of each module that can run in the sandbox.
const SOURCES: &[(&str, &str)] = &modules![
    "assertions",
    "channel",
    "counting",
    "extraction",
    "memo",
    "parsing",
    "program",
    "pytest",
    "reference",
    "remote",
    "script",
    "streams",
    "subject",
    "tester",
    "wording"
];

/// Changes with the code that runs tests, so that no stored outcome outlives it.
pub static SOURCES_HASH: LazyLock<ContentHash> = LazyLock::new(|| ContentHash::of(&SOURCES));

/// What one process may use.
#[derive(Clone, Copy, Debug)]
pub(super) struct ProcessLimits {
    pub cpu: Duration,
    /// Only a program that sleeps should meet this, however busy the machine is.
    pub wall: Duration,
    pub memory_bytes: u64,
    pub report_bytes: usize,
}

/// Each module's bytecode after its length, as `boot.py` reads it.
#[derive(Debug)]
pub(super) struct Bytecode(HashMap<&'static str, Vec<u8>>);

impl Bytecode {
    pub async fn compile(python: &Python) -> io::Result<Self> {
        let mut command = python.unsandboxed(include_str!("compile.py"));
        command.args(SOURCES.iter().flat_map(|(name, source)| [name, source]));
        let output = command.stdin(Stdio::null()).output().await?;
        let mut rest = &output.stdout[..];
        let module = |&(name, _): &(&'static str, &str)| {
            let size = u64::from_be_bytes(*rest.first_chunk()?) as usize;
            Some((name, rest.split_off(..8 + size)?.to_vec()))
        };
        let modules = SOURCES.iter().map(module).collect::<Option<_>>();
        modules.map(Self).ok_or_else(|| io::Error::other(last_line(&output.stderr)))
    }
}

impl Sandbox {
    /// Starts a process that loads these modules in order, and runs the `main` of the last. It is killed when the
    /// child is dropped.
    pub(super) async fn start(
        &self,
        modules: &[&str],
        limits: &ProcessLimits,
        stderr: Stdio,
    ) -> io::Result<(Child, UnixStream)> {
        let (mut command, filter) = self.script(include_str!("boot.py"));
        command
            .args([limits.cpu.as_secs(), limits.memory_bytes].map(|limit| limit.to_string()))
            .args(modules);
        let (child, mut channel) = spawn(command, filter, stderr).await?;
        for module in modules {
            // A process that dies before it has read these says why on its standard error.
            let _ = channel.write_all(&self.bytecode.0[module]).await;
        }
        Ok((child, channel))
    }
}

/// Runs an interpreter's command with `input` on its standard input, and a socket to us as its descriptor 1.
pub(crate) async fn spawn(
    mut command: Command,
    input: &[u8],
    stderr: Stdio,
) -> io::Result<(Child, UnixStream)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    let mut child = command.stdin(Stdio::piped()).stdout(OwnedFd::from(theirs)).stderr(stderr).spawn()?;
    // Our copies of its ends must close, or we would never see it hang up.
    drop(command);
    let _ = child.stdin.take().expect("it is piped").write_all(input).await;
    Ok((child, UnixStream::from_std(ours)?))
}
