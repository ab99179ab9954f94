//! What the back ends have in common: their error, and retrying it.

use std::time::Duration;

/// A back end could not be used just now. Every operation may be tried again.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{service}: {reason}")]
pub struct Unavailable {
    pub service: &'static str,
    pub reason: String,
}

impl From<redis::RedisError> for Unavailable {
    fn from(error: redis::RedisError) -> Self {
        let reason = match error.code() {
            Some("OOM") => {
                "it is full; raise its `maxmemory`, or make room with `evalmill cache prune`".into()
            }
            Some("READONLY") => "it is a read-only replica, and its address must lead to the primary".into(),
            _ => error.to_string(),
        };
        Self { service: "Redis", reason }
    }
}

impl From<rusqlite::Error> for Unavailable {
    fn from(error: rusqlite::Error) -> Self {
        Self { service: "the embedded store", reason: error.to_string() }
    }
}

/// Tries until the service is back. Whatever the caller holds, such as a paid reply, is kept meanwhile.
pub async fn retry_until_available<T, F>(mut operation: impl FnMut() -> F) -> T
where
    F: Future<Output = Result<T, Unavailable>>,
{
    let mut pause = Duration::from_millis(25);
    loop {
        match operation().await {
            Ok(value) => return value,
            Err(error) => warn_now_and_then(&error),
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_secs(1));
    }
}

/// Thousands of calls can fail together; one line every few seconds says as much.
pub fn warn_now_and_then(error: &Unavailable) {
    use std::sync::Mutex;
    use std::time::Instant;
    static LAST: Mutex<Option<Instant>> = Mutex::new(None);
    let Ok(mut last) = LAST.try_lock() else { return };
    if last.is_none_or(|at| at.elapsed() > Duration::from_secs(10)) {
        *last = Some(Instant::now());
        tracing::warn!("waiting for {error}");
    }
}
