//! A fleet of workers against a provider that enforces a limit, all on tokio's paused clock.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use evalmill_shared::limits::LocalLimits;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Enforcement {
    FixedWindow,
    SlidingWindow,
    TokenBucket,
}

pub const ENFORCEMENTS: [Enforcement; 3] =
    [Enforcement::FixedWindow, Enforcement::SlidingWindow, Enforcement::TokenBucket];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Counts {
    Requests,
    Tokens,
    InputAndCap,
}

/// The mean of the calls below.
pub const TOKENS_PER_CALL: u64 = 400;

#[derive(Clone, Copy, Debug)]
pub struct Trial {
    pub enforcement: Enforcement,
    pub counts: Counts,
    pub per_second: f64,
    pub window: Duration,
    pub latency: Duration,
    pub limits: Limits,
    pub headers: RateHints,
    pub sends_retry_after: bool,
    /// The share of requests that are refused at random.
    pub noise: f64,
    pub workers: usize,
    pub calls_ready: usize,
    pub calls: usize,
    pub seed: u64,
}

impl Default for Trial {
    fn default() -> Self {
        Self {
            enforcement: Enforcement::FixedWindow,
            counts: Counts::Requests,
            per_second: 50.0,
            window: SECOND,
            latency: Duration::from_millis(200),
            limits: Limits::default(),
            headers: RateHints::default(),
            sends_retry_after: true,
            noise: 0.0,
            workers: 3,
            calls_ready: 256,
            calls: 1500,
            seed: 0,
        }
    }
}

#[derive(Debug)]
pub struct Figures {
    /// What was accepted, over what the limit allows from the first request to the last.
    pub used: f64,
    pub refused: f64,
    pub seconds: f64,
}

struct Provider {
    trial: Trial,
    random: StdRng,
    began: Instant,
    /// How far into a fixed window the run began.
    phase: f64,
    counted: VecDeque<(f64, f64)>,
    drawn: f64,
    last_request: f64,
    accepted: f64,
    refusals: usize,
}

impl Provider {
    /// A refusal carries the seconds until there is room.
    fn admit(&mut self, amount: f64) -> Result<(), f64> {
        let (now, window) = (self.began.elapsed().as_secs_f64(), self.trial.window.as_secs_f64());
        let (rate, allowance) = (self.trial.per_second, self.trial.per_second * window);
        let room_in = if self.trial.enforcement == Enforcement::TokenBucket {
            self.drawn = (self.drawn - rate * (now - self.last_request)).max(0.0);
            (self.drawn + amount - allowance) / rate
        } else {
            while let Some((_, amount)) = self.counted.pop_front_if(|(until, _)| *until <= now) {
                self.drawn -= amount;
            }
            self.counted.front().map_or(0.0, |(until, _)| until - now)
        };
        self.last_request = now;
        if self.random.random_bool(self.trial.noise) {
            return Err(1.0);
        }
        if self.drawn + amount > allowance {
            return Err(room_in);
        }
        let into_window = if self.trial.enforcement == Enforcement::FixedWindow {
            (now + self.phase) % window
        } else {
            0.0
        };
        self.counted.push_back((now + window - into_window, amount));
        self.drawn += amount;
        self.accepted += amount;
        Ok(())
    }
}

async fn call(gate: &Gate, provider: &Mutex<Provider>, trial: Trial) {
    let draw = |range| lock(provider).random.random_range::<u64, std::ops::RangeInclusive<u64>>(range);
    let usage = Usage { fresh_input: draw(200..=400), output: draw(50..=150), ..Usage::default() };
    let ask = TokenAsk { input_bytes: (usage.fresh_input as f64 * 3.8) as usize, output_cap: 1024 };
    let amount = match trial.counts {
        Counts::Requests => 1,
        Counts::Tokens => usage.total(),
        Counts::InputAndCap => usage.input() + u64::from(ask.output_cap),
    };
    loop {
        let permit = gate.enter(ask).await;
        sleep(Duration::from_millis(draw(3..=10))).await;
        let verdict = lock(provider).admit(amount as f64);
        let Err(room_in) = verdict else {
            sleep(trial.latency).await;
            return permit.finish(CallOutcome::Answered(Some(usage)), trial.headers).await;
        };
        lock(provider).refusals += 1;
        sleep(Duration::from_millis(10)).await;
        let retry_after = trial.sends_retry_after.then(|| Duration::from_secs_f64(room_in.ceil()));
        permit.finish(CallOutcome::Throttled { retry_after }, trial.headers).await;
    }
}

impl Trial {
    pub async fn run(self) -> Figures {
        let mut random = StdRng::seed_from_u64(self.seed);
        let provider = Arc::new(Mutex::new(Provider {
            trial: self,
            phase: random.random::<f64>() * self.window.as_secs_f64(),
            random,
            began: Instant::now(),
            counted: VecDeque::new(),
            drawn: 0.0,
            last_request: 0.0,
            accepted: 0.0,
            refusals: 0,
        }));
        let (store, taken) = (Arc::new(LocalLimits::default()), Arc::new(AtomicUsize::new(0)));
        let mut slots = JoinSet::new();
        for _ in 0..self.workers {
            let gate = Limiter::new(store.clone()).gate(&model("m", self.limits), Limits::default());
            for _ in 0..self.calls_ready {
                let (gate, provider, taken) = (gate.clone(), provider.clone(), taken.clone());
                slots.spawn(async move {
                    while taken.fetch_add(1, Relaxed) < self.calls {
                        call(&gate, &provider, self).await;
                    }
                });
            }
        }
        slots.join_all().await;
        let Provider { accepted, refusals, last_request: seconds, .. } = *lock(&provider);
        let refused = refusals as f64 / (refusals + self.calls) as f64;
        Figures { used: accepted / (self.per_second * seconds), refused, seconds }
    }

    /// Runs against every kind of enforcement, at latencies from 20 ms to 2 s.
    pub async fn assert_everywhere(self, least_used: f64, most_refused: f64) {
        self.assert_against(&ENFORCEMENTS, least_used, most_refused).await;
    }

    pub async fn assert_against(self, enforcements: &[Enforcement], least_used: f64, most_refused: f64) {
        let rounds = std::env::var("EVALMILL_TEST_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
        let (mut used, mut refused, mut misses) = (f64::MAX, 0.0_f64, Vec::new());
        for &enforcement in enforcements {
            for (seed, milliseconds) in (0..).zip([20, 200, 700, 2000].repeat(rounds)) {
                let figures =
                    Self { enforcement, latency: Duration::from_millis(milliseconds), seed, ..self }
                        .run()
                        .await;
                (used, refused) = (used.min(figures.used), refused.max(figures.refused));
                if figures.used < least_used || figures.refused >= most_refused {
                    misses.push(format!("{enforcement:?} at {milliseconds} ms, seed {seed}: {figures:.3?}"));
                }
            }
        }
        eprintln!("{enforcements:?}: at worst {:.1}% used and {:.1}% refused", 100.0 * used, 100.0 * refused);
        assert!(misses.is_empty(), "{misses:#?}");
    }
}
