//! Ctrl-C, SIGTERM and SIGHUP: the first asks to stop, and a later Ctrl-C or SIGTERM ends the process at once.

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::exit::Exit;

pub fn watch() -> std::io::Result<CancellationToken> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut hangup = (!is_hangup_ignored()).then(|| signal(SignalKind::hangup())).transpose()?;
    let asked = CancellationToken::new();
    let token = asked.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
                // A terminal that closes can send two, one from the shell and one from the kernel.
                Some(()) = async { hangup.as_mut()?.recv().await }, if !asked.is_cancelled() => {}
            }
            if asked.is_cancelled() {
                tracing::info!(
                    "stopped at once: a call whose reply is lost will be booked as unconfirmed\n hint: run the same command again to go on"
                );
                std::process::exit(Exit::Interrupted as i32);
            }
            tracing::info!("letting the calls in flight land; press Ctrl-C again to stop at once");
            asked.cancel();
        }
    });
    Ok(token)
}

/// Says whether the process was started to outlive its terminal, as `nohup` does. A handler would undo that.
#[expect(unsafe_code, reason = "neither std nor tokio can read a signal's disposition")]
fn is_hangup_ignored() -> bool {
    // SAFETY: all zeroes are a valid `sigaction`, and with no new action the call only fills in the old one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
