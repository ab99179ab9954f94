//! Opens the queue, the store and the limits: in this process, or on RabbitMQ and Redis.

use std::sync::Arc;

use evalmill_base::problem::Problem;
use evalmill_shared::limits::{LocalLimits, RedisLimits};
use evalmill_shared::queue::{MemoryQueue, RabbitQueue};
use evalmill_shared::service::RedisLink;
use evalmill_shared::store::{RedisStore, SqliteStore, Store};
use evalmill_worker::Services;

use crate::settings::{Mode, Settings};

/// In embedded mode the state folder must exist.
pub async fn open(settings: &Settings) -> Result<Services, Problem> {
    match settings.mode()? {
        Mode::Embedded => Ok(Services {
            queue: Arc::new(MemoryQueue::default()),
            store: Arc::new(SqliteStore::open(&settings.state_dir)?),
            limits: Arc::new(LocalLimits::default()),
        }),
        Mode::Cluster { amqp, redis } => {
            let (queue, link) = tokio::try_join!(RabbitQueue::connect(amqp), RedisLink::connect(redis))?;
            Ok(Services {
                queue: Arc::new(queue),
                limits: Arc::new(RedisLimits::new(&link)),
                store: Arc::new(RedisStore::new(link, settings.cache_lifetime()?)),
            })
        }
    }
}

/// For commands that need no queue.
pub async fn store(settings: &Settings) -> Result<Box<dyn Store>, Problem> {
    Ok(match settings.mode()? {
        Mode::Embedded => Box::new(SqliteStore::open(&settings.state_dir)?),
        Mode::Cluster { redis, .. } => {
            Box::new(RedisStore::new(RedisLink::connect(redis).await?, settings.cache_lifetime()?))
        }
    })
}
