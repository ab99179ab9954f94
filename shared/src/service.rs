//! What the back ends have in common: their error, retrying it, and showing their address.

use evalmill_base::text::redacted;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use redis::aio::{ConnectionLike, ConnectionManager, ConnectionManagerConfig};
use redis::{Cmd, Pipeline, RedisFuture, RedisResult, Value};

use evalmill_base::locks::lock;
use evalmill_base::problem::Problem;

/// The library's own half second is too short for a busy server.
pub(crate) const REDIS_PATIENCE: Duration = Duration::from_secs(5);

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
        let reason = match error.code() {
            Some("OOM") => {
                "it is full; raise its `maxmemory`, or make room with `evalmill cache prune`".into()
            }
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

/// A Redis connection that comes back by itself, and the client that made it.
#[derive(Clone)]
pub struct RedisLink {
    pub client: redis::Client,
    pub connection: RedisConnection,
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
        let manager = Arc::new(Mutex::new(Arc::new(manager(&client).map_err(unreachable)?)));
        let mut connection = RedisConnection { client: Arc::new(client.clone()), manager };
        redis::cmd("PING").exec_async(&mut connection).await.map_err(unreachable)?;
        Ok(Self { client, connection })
    }

    /// What the server says about itself, as `name:value` lines.
    pub async fn info(&self) -> Result<String, Unavailable> {
        Ok(redis::cmd("INFO").query_async(&mut self.connection.clone()).await?)
    }
}

/// The library replaces a connection that breaks. This also replaces one that falls silent, as it does when
/// a firewall forgets it or the server's machine vanishes.
#[derive(Clone)]
pub struct RedisConnection {
    client: Arc<redis::Client>,
    manager: Arc<Mutex<Arc<ConnectionManager>>>,
}

impl RedisConnection {
    async fn attempt<T, F>(&self, request: impl FnOnce(ConnectionManager) -> F) -> RedisResult<T>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let used = lock(&self.manager).clone();
        let outcome = request(ConnectionManager::clone(&used)).await;
        if outcome.as_ref().is_err_and(redis::RedisError::is_timeout) {
            let mut current = lock(&self.manager);
            if Arc::ptr_eq(&current, &used) {
                *current = Arc::new(manager(&self.client)?);
            }
        }
        outcome
    }
}

impl ConnectionLike for RedisConnection {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        self.attempt(move |mut manager| async move { manager.send_packed_command(command).await }).boxed()
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        commands: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        self.attempt(
            move |mut manager| async move { manager.send_packed_commands(commands, offset, count).await },
        )
        .boxed()
    }

    fn get_db(&self) -> i64 {
        lock(&self.manager).get_db()
    }
}

/// It connects when it is first used. Retrying is the caller's job.
fn manager(client: &redis::Client) -> RedisResult<ConnectionManager> {
    let config = ConnectionManagerConfig::new()
        .set_response_timeout(Some(REDIS_PATIENCE))
        .set_connection_timeout(Some(REDIS_PATIENCE))
        .set_number_of_retries(0);
    ConnectionManager::new_lazy_with_config(client.clone(), config)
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
