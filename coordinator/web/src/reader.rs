//! Reads the archive off the runtime's one thread, and keeps each sweep's summary until it is stale.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use anyhow::Result;
use evalmill_base::ids::SweepId;
use minijinja::Value;
use tokio::sync::Semaphore;

use super::render::{self, Page};
use evalmill_archive::{Archive, State, Sweep};
use evalmill_report::Summary;

const MOST_READS_AT_ONCE: usize = 4;

/// A running sweep changes all the time. Its summary is kept for this many times as long as it took to make,
/// so that watching takes a bounded share of a core, however large the sweep and however many watch.
const REST_FACTOR: u32 = 10;

pub struct Reader {
    folder: PathBuf,
    turns: Arc<Semaphore>,
    summaries: Mutex<HashMap<SweepId, Kept>>,
}

struct Kept {
    summary: Arc<Summary>,
    revision: i64,
    rests_until: Instant,
}

impl Kept {
    fn serves(&self, sweep: &Sweep) -> bool {
        let resting = sweep.state == State::Running && Instant::now() < self.rests_until;
        // Neither a killed run nor a new name changes the revision.
        self.summary.state == sweep.state
            && self.summary.sweep == sweep.name
            && (self.revision == sweep.revision || resting)
    }
}

impl Reader {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, turns: Arc::new(Semaphore::new(MOST_READS_AT_ONCE)), summaries: Mutex::default() }
    }

    pub async fn read<T: Send + 'static>(
        self: Arc<Self>,
        read: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.turns.clone().acquire_owned().await?;
        tokio::task::spawn_blocking(crate::team::Viewer::carry(move || {
            let _turn = turn;
            read(&self)
        }))
        .await?
    }

    pub async fn page(
        self: Arc<Self>,
        template: &'static str,
        values: impl FnOnce(&Self) -> Result<Value> + Send + 'static,
    ) -> Page {
        self.read(move |reader| Ok(render::page(template, values(reader)?))).await?
    }

    /// Opened for each request, since the archive may be made, or replaced, after the server started.
    pub fn archive(&self) -> Result<Option<Archive>> {
        Archive::open(&self.folder)
    }

    pub fn sweep(&self, name: &str) -> Result<(Archive, Sweep)> {
        Archive::open_sweep(&self.folder, name)
    }

    pub fn summary(&self, archive: &Archive, sweep: &Sweep) -> Result<Arc<Summary>> {
        // Held while a summary is made, so that requests that come together make it once.
        let mut summaries = self.summaries.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(kept) = summaries.get(&sweep.id).filter(|kept| kept.serves(sweep)) {
            return Ok(kept.summary.clone());
        }
        let started = Instant::now();
        let summary = Arc::new(Summary::of(archive, sweep)?);
        let rests_until = Instant::now() + started.elapsed() * REST_FACTOR;
        summaries.insert(sweep.id, Kept { summary: summary.clone(), revision: sweep.revision, rests_until });
        Ok(summary)
    }
}
