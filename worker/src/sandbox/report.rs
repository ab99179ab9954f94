//! Gives a process its work, and reads what it reports and how it ends.

use std::io;
use std::process::ExitStatus;

use evalmill_strategies::ProgramOutcome;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::process::{Child, ChildStderr};

use super::jail::last_line;
use super::launch::ProcessLimits;

const MAX_PRINTED_BYTES: usize = 1 << 20;

/// A process's first words, once every guard is in place.
const STARTED: &[u8] = b"started\n";

/// bubblewrap exits with 128 plus the signal that ended the program. This is SIGXCPU.
const OUT_OF_CPU: i32 = 128 + 24;
/// SIGKILL comes when the machine is out of memory, or when the program has ignored SIGXCPU.
const KILLED: i32 = 128 + 9;
const WAS_KILLED: &str = "the program was killed";

/// A standard error to listen to. Its last line says why a sandbox did not start.
pub(super) struct Printed {
    pub stream: ChildStderr,
    /// Whether the work fails if too much comes. Otherwise the excess is dropped.
    pub is_limited: bool,
}

enum Ending {
    Exited(ExitStatus),
    OutOfTime,
    PrintedTooMuch,
    AnswerTooLong,
}

/// Sends a process all its input, and waits for its outcome. The process is killed when this returns or is dropped.
pub(super) async fn outcome_of(
    (mut child, mut channel): (Child, UnixStream),
    input: &[u8],
    Printed { mut stream, is_limited }: Printed,
    limits: &ProcessLimits,
) -> io::Result<ProgramOutcome> {
    let (mut report, mut printed) = (Vec::new(), Vec::new());
    let talk = async {
        let _ = channel.write_all(input).await;
        let _ = channel.shutdown().await;
        match gather(&mut channel, &mut report, limits.report_bytes).await {
            Some(()) => child.wait().await.map(Ending::Exited),
            None => Ok(Ending::AnswerTooLong),
        }
    };
    let listen = async {
        if gather(&mut stream, &mut printed, MAX_PRINTED_BYTES).await.is_some() || !is_limited {
            let _ = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
            std::future::pending().await
        }
    };
    let ending = tokio::select! {
        biased;
        () = listen => Ending::PrintedTooMuch,
        ending = tokio::time::timeout(limits.wall, talk) => ending.unwrap_or(Ok(Ending::OutOfTime))?,
    };
    if matches!(ending, Ending::PrintedTooMuch) {
        return limits.describe(ending, "");
    }
    let report = report.strip_prefix(STARTED).ok_or_else(|| io::Error::other(last_line(&printed)))?;
    limits.describe(ending, &String::from_utf8_lossy(report))
}

impl ProcessLimits {
    fn describe(&self, ending: Ending, report: &str) -> io::Result<ProgramOutcome> {
        Ok(match ending {
            Ending::OutOfTime => failed(format!("did not end within {} s", self.wall.as_secs())),
            Ending::PrintedTooMuch => failed(format!("printed more than {} MiB", MAX_PRINTED_BYTES >> 20)),
            Ending::AnswerTooLong => {
                failed(format!("gave an answer of more than {} KiB", self.report_bytes >> 10))
            }
            Ending::Exited(status) => match (status.code(), report.split_once('\n')) {
                (None, _) => {
                    return Err(io::Error::other(format!("bubblewrap was stopped from outside ({status})")));
                }
                (Some(OUT_OF_CPU), _) => failed(format!("used more than {} s of CPU", self.cpu.as_secs())),
                (Some(KILLED), _) => ProgramOutcome::Failed(format!(
                    "{WAS_KILLED}: the machine ran out of memory, or it used more than {} s of CPU",
                    self.cpu.as_secs()
                )),
                (_, Some(("answer", answer))) => ProgramOutcome::Answer(answer.into()),
                (_, Some(("failed", reason))) => ProgramOutcome::Failed(reason.into()),
                (Some(code), _) => failed(format!("ended abruptly, with status {code}")),
            },
        })
    }
}

/// Gives the reason for a failure that another machine, or this one later, may not repeat.
pub fn machine_failure(outcome: &ProgramOutcome) -> Option<&str> {
    let ProgramOutcome::Failed(reason) = outcome else { return None };
    let depends_on_machine = reason.starts_with("ModuleNotFoundError") || reason.starts_with(WAS_KILLED);
    depends_on_machine.then_some(reason)
}

pub(super) fn failed(what_it_did: String) -> ProgramOutcome {
    ProgramOutcome::Failed(format!("the program {what_it_did}"))
}

/// Reads to the end, which a broken connection also is. `None` as soon as there is more than `most`.
async fn gather(mut source: impl AsyncRead + Unpin, bytes: &mut Vec<u8>, most: usize) -> Option<()> {
    while bytes.len() <= most {
        if source.read_buf(bytes).await.unwrap_or(0) == 0 {
            return Some(());
        }
    }
    None
}
