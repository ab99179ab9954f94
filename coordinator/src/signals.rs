//! Ctrl-C and SIGTERM: the first asks to stop, and the second ends the process at once.

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::exit::Exit;

pub fn watch() -> std::io::Result<CancellationToken> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let asked = CancellationToken::new();
    let token = asked.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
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
