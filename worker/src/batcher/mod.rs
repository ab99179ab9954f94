//! Sends a lane's calls through a provider's batch API, and watches the batches until they end.

mod shelf;
mod submit;
mod throttle;
mod watch;

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use evalmill_base::batch::BatchRow;
use evalmill_base::call::Prompt;
use evalmill_base::job::{Block, BlockKind, CallJob, Halt, Parking};
use evalmill_base::locks::lock;
use evalmill_base::money::Service;
use evalmill_shared::member::Wait;
use tokio::time::{Instant, sleep};

use self::throttle::Throttle;
pub use self::watch::Attended;
use self::watch::Watches;
use crate::executor::Executor;
use crate::lease_client::{LeaseClient, Word};

/// A wave is taken to be complete when no call has joined it for this long.
const QUIET: Duration = Duration::from_millis(1_000);
/// Well under both providers' limits, and small enough for one write to the store.
const MOST_ROWS: usize = 10_000;
const MOST_BYTES: usize = 24 << 20;

pub struct Batcher {
    executor: Arc<Executor>,
    attended: Attended,
    gathered: Mutex<Gathered>,
    throttle: Mutex<Throttle>,
    troubles: Mutex<Vec<Wait>>,
    stuck: OnceLock<Block>,
}

#[derive(Default)]
struct Gathered {
    rows: Vec<BatchRow>,
    bytes: usize,
    last_joined: Option<Instant>,
}

impl Batcher {
    pub fn new(executor: Arc<Executor>, attended: Attended) -> Self {
        Self {
            executor,
            attended,
            gathered: Mutex::default(),
            throttle: Mutex::new(Throttle::new(MOST_ROWS)),
            troubles: Mutex::default(),
            stuck: OnceLock::new(),
        }
    }

    fn lease_client(&self) -> &LeaseClient {
        &self.executor.lease_client
    }

    /// Why a batch can be neither submitted nor looked at. It stays on the shelf for the next `run`.
    pub fn stuck(&self) -> Option<Block> {
        self.stuck.get().cloned()
    }

    fn get_stuck(&self, kind: BlockKind, reason: String, remedy: String) {
        self.stuck.get_or_init(|| Block { lane: self.lease_client().lane, kind, reason, remedy });
    }

    pub fn waits(&self) -> Vec<Wait> {
        let calls = lock(&self.gathered).rows.len();
        let gathering = (calls > 0).then(|| Wait::plain("gathering the next batch", calls));
        lock(&self.troubles).iter().cloned().chain(gathering).collect()
    }

    /// Reserves the call's worst case and puts it in the next batch. Its instance parks.
    pub async fn enlist(&self, job: &CallJob, mut prompt: Prompt) -> Word {
        let Executor { lease_client, model, health, .. } = &*self.executor;
        if let Some(reason) = self.failure(job.key).await.given_up {
            return Err(Halt::Failed(reason));
        }
        if let Some(block) = self.stuck().or_else(|| health.block()) {
            return Err(Halt::Parked(Parking::Blocked(block)));
        }
        if health.refuses_sampling() {
            (prompt.temperature, prompt.top_p) = (None, None);
        }
        let lease = lease_client.lease(job, Some(model), prompt.worst_case(model));
        let epoch = match lease_client.claim(&lease, false).await {
            Ok(epoch) => epoch,
            Err(word) => return word,
        };
        if lease_client.closing.is_cancelled() {
            lease_client.release(&lease, epoch).await;
            return Err(Halt::Parked(Parking::Closed));
        }
        let mut gathered = lock(&self.gathered);
        gathered.bytes += prompt.bytes();
        gathered.last_joined = Some(Instant::now());
        gathered.rows.push(BatchRow { lease, epoch, prompt, asked_by: job.instance });
        Err(Halt::Parked(Parking::Batch(lease_client.lane)))
    }

    pub async fn run(self: Arc<Self>) {
        let (lease_client, mut watches, mut held_back) = (self.lease_client(), Watches::new(), 0);
        while !lease_client.closing.is_cancelled() {
            self.watch_all(&mut watches).await;
            while self.wave_is_complete() {
                let allowed = lock(&self.throttle).rows_allowed(watches.len());
                match allowed.filter(|_| !self.is_halted()) {
                    Some(most_rows) => {
                        held_back = 0;
                        self.submit_new(self.take_wave(most_rows), &mut watches).await;
                    }
                    // The wait may take hours, so they keep no reservation. Their instances will ask again.
                    None => held_back = self.release_gathered().await,
                }
            }
            let throttled = lock(&self.throttle).wait(held_back);
            *lock(&self.troubles) =
                watches.values().filter_map(|watch| watch.trouble.clone()).chain(throttled).collect();
            let idle = self.executor.model.service == Service::Live && watches.is_empty();
            lease_client.closing.run_until_cancelled(sleep(if idle { 5 * QUIET } else { QUIET / 4 })).await;
        }
        self.release_gathered().await;
    }

    fn is_halted(&self) -> bool {
        self.stuck.get().is_some()
            || self.executor.health.blocked.is_cancelled()
            || self.lease_client().closing.is_cancelled()
    }

    fn wave_is_complete(&self) -> bool {
        let Gathered { rows, bytes, last_joined } = &*lock(&self.gathered);
        let full = rows.len() >= MOST_ROWS || *bytes >= MOST_BYTES;
        !rows.is_empty() && (full || last_joined.is_some_and(|at| at.elapsed() >= QUIET))
    }

    fn take_wave(&self, most_rows: usize) -> Vec<BatchRow> {
        let mut gathered = lock(&self.gathered);
        let mut bytes = 0;
        let fits = |row: &&BatchRow| {
            let room = bytes < MOST_BYTES;
            bytes += if room { row.prompt.bytes() } else { 0 };
            room
        };
        let count = gathered.rows.iter().take(most_rows).take_while(fits).count();
        gathered.bytes -= bytes;
        gathered.rows.drain(..count).collect()
    }

    async fn release_gathered(&self) -> usize {
        let unsent = std::mem::take(&mut *lock(&self.gathered));
        self.release(&unsent.rows).await;
        unsent.rows.len()
    }
}
