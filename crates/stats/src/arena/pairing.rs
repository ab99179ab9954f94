//! Chooses which contestants meet on which prompts.
//!
//! Adaptive pairing goes through the prompts in rounds. A round matches only neighbours in the ratings so far whose
//! order is still in doubt, in one order of the answers on a prompt and in the other on the next. A pair is settled
//! by a sequential test on its own games, so the rule stays valid however often it looks and whatever it chose to
//! play. A round depends only on the verdicts of the rounds before it, so a resumed sweep asks for the same matches.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Game, WinRate, ratings};
use crate::ALPHA;
use crate::gap::GapTest;

/// The first round is judged in both orders, which also shows how often the two agree.
const FIRST_ROUND: usize = 8;
/// In the first round a contestant meets this many others on each side of it in the list.
const FIRST_ROUND_REACH: usize = 4;
const MIN_ROUND: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pairing {
    All,
    /// Each contestant meets only this one.
    Baseline(usize),
    /// With a tolerance, a pair is also settled once its win rate is shown to be that close to one half.
    Adaptive {
        tolerance: Option<f64>,
    },
}

/// The matches of a run of prompts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Round {
    pub prompts: Range<usize>,
    /// Each has the lower index first.
    pub pairs: Vec<(usize, usize)>,
    pub both_orders: bool,
}

impl Round {
    /// Lists the matches of a prompt, each with its contestants in the order in which they are shown.
    pub fn matches(&self, prompt: usize) -> impl Iterator<Item = (usize, usize)> {
        let is_even = prompt.is_multiple_of(2);
        let (forward, backward) = (self.both_orders || is_even, self.both_orders || !is_even);
        let orders = move |&(low, high): &(usize, usize)| {
            [forward.then_some((low, high)), backward.then_some((high, low))]
        };
        self.pairs.iter().flat_map(orders).flatten()
    }
}

/// The rounds of an arena. All pairs and a baseline take a single round.
pub struct Schedule {
    pairing: Pairing,
    contestants: usize,
    prompts: usize,
    round: Option<Round>,
    games: Vec<Game>,
    /// Of the lower index's lead over the higher.
    tests: BTreeMap<(usize, usize), GapTest>,
    in_doubt: Vec<(usize, usize)>,
}

impl Schedule {
    pub fn new(pairing: Pairing, contestants: usize, prompts: usize) -> Self {
        let meets = |&(low, high): &(usize, usize)| match pairing {
            Pairing::All => true,
            Pairing::Baseline(baseline) => low == baseline || high == baseline,
            Pairing::Adaptive { .. } => (high - low).min(contestants + low - high) <= FIRST_ROUND_REACH,
        };
        let every_pair = (0..contestants).flat_map(|low| (low + 1..contestants).map(move |high| (low, high)));
        let end =
            if matches!(pairing, Pairing::Adaptive { .. }) { FIRST_ROUND.min(prompts) } else { prompts };
        let round = Round { prompts: 0..end, pairs: every_pair.filter(meets).collect(), both_orders: true };
        Self {
            pairing,
            contestants,
            prompts,
            round: Some(round),
            games: Vec::new(),
            tests: BTreeMap::new(),
            in_doubt: Vec::new(),
        }
    }

    /// Returns the round to play now, or `None` when the arena is over.
    pub fn round(&self) -> Option<&Round> {
        self.round.as_ref()
    }

    /// Lists the neighbours in the ratings that adaptive pairing has not settled, as of the last finished round.
    pub fn in_doubt(&self) -> &[(usize, usize)] {
        &self.in_doubt
    }

    /// Takes the round's games, in any order and without those that have no verdict, and draws up the next round.
    pub fn finish_round(&mut self, mut games: Vec<Game>) {
        let (Some(round), Pairing::Adaptive { tolerance }) = (self.round.take(), self.pairing) else {
            return;
        };
        // Sums of floats depend on their order, and the next round must not depend on which verdict came first.
        games.sort_by_key(|game| (game.prompt, game.first, game.second, game.verdict));
        self.test(&games, tolerance);
        self.games.extend(games);

        let strengths = ratings::strengths(self.contestants, &self.games);
        let mut standings: Vec<_> = (0..self.contestants).collect();
        standings.sort_by(|&one, &other| strengths[other].total_cmp(&strengths[one]));
        let neighbours = standings.windows(2).map(|pair| (pair[0].min(pair[1]), pair[0].max(pair[1])));
        let is_open = |pair: &_| self.tests.get(pair).is_none_or(|test| test.finding().is_none());
        self.in_doubt = neighbours.filter(is_open).collect();

        let start = round.prompts.end;
        // A quarter of the prompts so far, made even so that both orders come up equally often.
        let end = (start + MIN_ROUND.max(start / 8 * 2)).min(self.prompts);
        self.round = (start < end && !self.in_doubt.is_empty()).then(|| Round {
            prompts: start..end,
            pairs: self.in_doubt.clone(),
            both_orders: false,
        });
    }

    /// Two prompts make one observation, in which the two orders weigh the same, so position bias cancels.
    fn test(&mut self, games: &[Game], tolerance: Option<f64>) {
        let mut observations = BTreeMap::<_, [WinRate; 2]>::new();
        for game in games {
            let Game { prompt, first, second, verdict } = game.in_index_order();
            let orders = observations.entry(((first, second), prompt / 2)).or_default();
            orders[usize::from(game.first == first)].add(verdict.first_score());
        }
        let threshold = ALPHA / (self.contestants * (self.contestants - 1)) as f64;
        for ((pair, _), orders) in observations {
            if let [Some(one), Some(other)] = orders.map(WinRate::rate) {
                // A win rate's distance from one half is half of the lead.
                let fresh = || GapTest::new(threshold, tolerance.map(|tolerance| 2.0 * tolerance));
                self.tests.entry(pair).or_insert_with(fresh).add(one + other - 1.0);
            }
        }
    }
}
