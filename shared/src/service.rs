//! What the back ends have in common: their error, retrying it, and showing their address.

use std::time::Duration;

use redis::aio::{ConnectionManager, ConnectionManagerConfig};

use crate::problem::Problem;

/// Starts every Redis key. It changes with the format of what is stored.
pub const REDIS_PREFIX: &str = "evalmill:1:";

/// A back end could not be used just now. Every operation may be tried again.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{service}: {reason}")]
pub struct Unavailable {
    pub service: &'static str,
    pub reason: String,
}

impl From<redis::RedisError> for Unavailable {
    fn from(error: redis::RedisError) -> Self {
        Self { service: "Redis", reason: error.to_string() }
    }
}

impl From<rusqlite::Error> for Unavailable {
    fn from(error: rusqlite::Error) -> Self {
        Self { service: "the embedded store", reason: error.to_string() }
    }
}

/// Tries until the service is back. Whatever the caller holds, such as a paid reply, is kept meanwhile.
pub async fn persist<T, F>(mut operation: impl FnMut() -> F) -> T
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

/// A URL without its user, password and query, fit for a message.
pub fn redacted(address: &str) -> String {
    match url::Url::parse(address) {
        Ok(url) if url.has_host() => {
            format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPath])
        }
        _ => "(an address that is no URL)".into(),
    }
}

/// Readers then never block the writer, and a commit survives a killed process without waiting for the disk.
pub fn use_write_ahead_log(connection: &rusqlite::Connection) -> rusqlite::Result<()> {
    // Two processes that create the file together can each be told that it is busy, whatever their timeouts.
    let mut tries = 0..100;
    while let Err(error) = connection.pragma_update(None, "journal_mode", "WAL") {
        if error.sqlite_error_code() != Some(rusqlite::ErrorCode::DatabaseBusy) || tries.next().is_none() {
            return Err(error);
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    connection.pragma_update(None, "synchronous", "NORMAL")
}

/// A Redis connection that comes back by itself, and the client that made it.
#[derive(Clone)]
pub struct RedisLink {
    pub client: redis::Client,
    pub connection: ConnectionManager,
}

impl RedisLink {
    pub async fn connect(address: &str) -> Result<Self, Problem> {
        let unreachable = |error: redis::RedisError| {
            Problem::new(
                format!("cannot reach Redis at {}: {error}", redacted(address)),
                "start it, or correct EVALMILL_REDIS_URL (`--redis`), as in redis://:PASSWORD@HOST:6379",
            )
        };
        let client = redis::Client::open(address).map_err(unreachable)?;
        // The library's own half second is too short for a busy server, and retrying is the caller's job.
        let config = ConnectionManagerConfig::new()
            .set_response_timeout(Some(Duration::from_secs(5)))
            .set_connection_timeout(Some(Duration::from_secs(5)))
            .set_number_of_retries(0);
        let mut connection =
            ConnectionManager::new_with_config(client.clone(), config).await.map_err(unreachable)?;
        redis::cmd("PING").exec_async(&mut connection).await.map_err(unreachable)?;
        Ok(Self { client, connection })
    }

    /// What the server says about itself, as `name:value` lines.
    pub async fn info(&self) -> Result<String, Unavailable> {
        Ok(redis::cmd("INFO").query_async(&mut self.connection.clone()).await?)
    }
}

#[cfg(test)]
mod tests {
    use super::redacted;

    #[test]
    fn an_address_is_shown_without_its_secrets() {
        assert_eq!(redacted("amqps://me:hunter2@mq.test:5671/%2f?key=x"), "amqps://mq.test:5671/%2f");
        assert_eq!(redacted("redis://:hunter2@127.0.0.1"), "redis://127.0.0.1");
        assert!(!redacted("me:hunter2@mq.test").contains("hunter2"));
    }
}
