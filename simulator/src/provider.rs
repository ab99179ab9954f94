//! Decides what becomes of each call, and books it.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use crate::call::{Call, Rejection, Reply};
use crate::faults::Fault;
use crate::ledger::{Ledger, Tier};
use crate::model;
use crate::settings::Settings;

pub struct Provider {
    state: Mutex<State>,
}

pub struct State {
    pub settings: Arc<Settings>,
    pub ledger: Ledger,
    /// Draws faults and latencies, apart from the replies, so that a retry can succeed.
    pub luck: ChaCha8Rng,
    billed: HashSet<u64>,
}

pub enum Outcome {
    Rejected(Rejection),
    Unbilled(Fault),
    Billed { reply: Reply, fault: Option<Fault>, latency: Duration, flight: Flight },
}

impl Provider {
    pub fn new(settings: Settings) -> Arc<Self> {
        let state = State {
            luck: ChaCha8Rng::seed_from_u64(settings.seed),
            settings: Arc::new(settings),
            ledger: Ledger::default(),
            billed: HashSet::new(),
        };
        Arc::new(Self { state: Mutex::new(state) })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.state().settings.clone()
    }

    pub fn serve(self: &Arc<Self>, call: &Call, fingerprint: u64) -> Outcome {
        let settings = self.settings();
        let reply = model::reply(call, &settings);
        let mut state = self.state();
        state.ledger.record(&call.model, |tally| tally.requests += 1);
        let fault = Fault::draw(&settings, &mut state.luck);
        if let Some(fault) = fault {
            state.ledger.record(&call.model, |tally| fault.count(&mut tally.faults));
            if !fault.is_billed() {
                return Outcome::Unbilled(fault);
            }
        }
        let again = !state.billed.insert(fingerprint);
        let (prices, now) = (settings.prices(&call.model), unix_seconds());
        state.ledger.record(&call.model, |tally| {
            tally.bill(reply.tokens, prices, Tier::Live);
            tally.billed_again += u64::from(again);
            tally.accept(now);
            tally.in_flight += 1;
            tally.max_in_flight = tally.max_in_flight.max(tally.in_flight);
        });
        let flight = Flight { provider: self.clone(), model: call.model.clone(), delivered: false };
        Outcome::Billed { reply, fault, latency: Duration::from_millis(settings.latency_ms), flight }
    }
}

/// A billed call in flight. Dropped before it lands, as when the client leaves, it counts as undelivered.
pub struct Flight {
    provider: Arc<Provider>,
    model: String,
    delivered: bool,
}

impl Flight {
    pub fn land(mut self) {
        self.delivered = true;
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        self.provider.state().ledger.record(&self.model, |tally| {
            tally.in_flight -= 1;
            tally.undelivered += u64::from(!self.delivered);
        });
    }
}

pub fn unix_seconds() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}
