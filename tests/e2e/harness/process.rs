use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::NamedTempFile;

use super::wait_until;

/// It is killed when dropped, and shows its log if the test is failing.
pub struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

#[derive(Debug)]
pub struct Finished {
    /// `None` where a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn spawn(mut command: Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command.stdin(Stdio::null()).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        Self {
            child: command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}")),
            stdout,
            stderr,
        }
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.stderr.path()).unwrap()
    }

    /// Returns the rest of the first line that holds `text`.
    pub fn wait_for_log(&self, text: &str) -> String {
        let mut rest = None;
        wait_until(&format!("the log says `{text}`"), || {
            rest =
                self.log().split_once(text).and_then(|(_, rest)| Some(rest.split_once('\n')?.0.to_owned()));
            rest.is_some()
        });
        rest.unwrap()
    }

    /// By its name without `SIG`, such as `INT` or `STOP`.
    pub fn signal(&self, name: &str) {
        signal(&self.child.id().to_string(), name);
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn wait(mut self) -> Finished {
        wait_until("the process ends", || !self.is_running());
        let stdout = std::fs::read_to_string(self.stdout.path()).unwrap();
        Finished { code: self.child.wait().unwrap().code(), stdout, stderr: self.log() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- log of process {} ---\n{}", self.child.id(), self.log());
        }
    }
}

pub fn signal(process_id: &str, name: &str) {
    // The shell's own `kill`, since a small system may have no other.
    let sent = Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, process_id]).status().unwrap();
    assert!(sent.success(), "cannot send {name} to {process_id}");
}

impl Finished {
    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{:.3000}", self.stderr, self.stdout);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in:\n{}", self.stdout))
    }

    #[track_caller]
    pub fn said(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "`{text}` is not in:\n{}", self.stderr);
        self
    }
}
