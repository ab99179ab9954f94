use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use evalmill_core::preference::Preference::{self, First, Second, Tie};
use rand::prelude::*;
use rand_chacha::ChaCha8Rng;

use super::pairing::{Pairing, Schedule};
use super::ratings::{self, Caveat, RatingOptions, Ratings};
use super::style::{Control, Style, controls};
use super::{Game, agreement, health};

fn game(prompt: usize, first: usize, second: usize, verdict: Preference) -> Game {
    Game { prompt, first, second, verdict }
}

fn rate(contestants: usize, games: &[Game]) -> Ratings {
    ratings::rate(contestants, games, RatingOptions::default())
}

fn by_contestant(ratings: &Ratings) -> Vec<f64> {
    let sorted: BTreeMap<_, _> = ratings.rows.iter().map(|row| (row.contestant, row.rating)).collect();
    sorted.into_values().collect()
}

/// Draws a verdict where the first answer is so many rating points better.
fn play(lead: f64, random: &mut ChaCha8Rng) -> Preference {
    if random.random_bool(1.0 / (1.0 + 10f64.powf(-lead / 400.0))) { First } else { Second }
}

/// Plays a schedule to its end, and returns the games and the number of matches asked for.
fn run(
    schedule: &mut Schedule,
    mut judge: impl FnMut(usize, usize, usize) -> Option<Preference>,
) -> (Vec<Game>, usize) {
    let (mut all, mut asked) = (Vec::new(), 0);
    while let Some(round) = schedule.round() {
        let mut games = Vec::new();
        for prompt in round.prompts.clone() {
            for (first, second) in round.matches(prompt) {
                asked += 1;
                games
                    .extend(judge(prompt, first, second).map(|verdict| game(prompt, first, second, verdict)));
            }
        }
        all.extend(&games);
        schedule.finish_round(games);
    }
    (all, asked)
}

#[test]
fn odds_of_ten_to_one_are_400_points_around_1000() {
    let verdicts = [[First; 9].as_slice(), &[Tie; 2]].concat();
    let games: Vec<_> = (0..).zip(verdicts).map(|(prompt, verdict)| game(prompt, 0, 1, verdict)).collect();
    let ratings = rate(2, &games);
    assert!((ratings.rows[0].rating - 1200.0).abs() < 1e-6 && (ratings.rows[1].rating - 800.0).abs() < 1e-6);
    assert_eq!(ratings.caveats, []);
}

#[test]
fn an_unbeaten_contestant_has_a_finite_rating_and_needs_evidence_to_rank_alone() {
    for (wins, rank) in [(1, 1), (3, 1), (12, 2), (5_000, 2)] {
        let ratings = rate(3, &Vec::from_iter((0..wins).map(|prompt| game(prompt, 2, 0, First))));
        let (winner, loser) = (ratings.rows[0], ratings.rows[1]);
        assert_eq!((winner.contestant, winner.rank, loser.rank), (2, 1, rank), "{wins} wins");
        assert!(winner.rating > 1000.0 && (50.0..10_000.0).contains(&winner.interval.width()), "{winner:?}");
        assert_eq!(ratings.caveats[0], Caveat::Unplayed(vec![1]));
        assert!(ratings.caveats.contains(&Caveat::Unbeaten(vec![2])));
    }
}

#[test]
fn groups_that_never_met_are_not_ranked_against_each_other() {
    let verdict = |prompt: usize| if prompt.is_multiple_of(10) { Second } else { First };
    let games = (0..200).flat_map(|prompt| [game(prompt, 0, 1, verdict(prompt)), game(prompt, 2, 3, Tie)]);
    let ratings = rate(4, &games.collect::<Vec<_>>());
    assert_eq!(ratings.caveats, [Caveat::Disconnected(vec![vec![0, 1], vec![2, 3]])]);
    assert_eq!(Vec::from_iter(ratings.rows.iter().map(|row| row.rank)), [1, 1, 1, 2]);
}

#[test]
fn any_games_give_finite_ratings_that_do_not_depend_on_their_order() {
    for seed in 0..500 {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let count = random.random_range(2..8);
        let mut games: Vec<_> = (0..random.random_range(1..25))
            .map(|_| {
                let first = random.random_range(0..count);
                let second = (first + random.random_range(1..count)) % count;
                game(
                    random.random_range(0..4),
                    first,
                    second,
                    *<Preference as strum::VariantArray>::VARIANTS.choose(random).unwrap(),
                )
            })
            .collect();
        let ratings = rate(count, &games);
        assert!(
            ratings.rows.iter().all(|row| row.interval.width().is_finite() && row.interval.width() > 0.0)
        );
        let own = by_contestant(&ratings);
        assert!((own.iter().sum::<f64>() / own.len() as f64 - 1000.0).abs() < 1e-6);
        games.shuffle(random);
        let games: Vec<_> = games.into_iter().map(Game::in_index_order).collect();
        assert!(own.iter().zip(by_contestant(&rate(count, &games))).all(|(a, b)| (a - b).abs() < 1e-5));
    }
}

#[test]
fn intervals_cover_the_truth_when_the_judgments_of_a_prompt_are_copies() {
    let truth = [1100.0, 1020.0, 980.0, 900.0];
    for prompts in [10, 60] {
        let mut covered = 0;
        for seed in 0..500 {
            let random = &mut ChaCha8Rng::seed_from_u64(seed);
            let (games, _) = run(&mut Schedule::new(Pairing::All, 4, prompts), |_, first, second| {
                (first < second).then(|| play(truth[first] - truth[second], random))
            });
            let rows = rate(4, &games.repeat(5)).rows;
            covered += rows.iter().filter(|row| row.interval.holds(truth[row.contestant])).count();
        }
        assert!((1_870..1_985).contains(&covered), "{covered} of 2000 with {prompts} prompts");
    }
}

#[test]
fn controlling_for_length_takes_away_what_length_won() {
    let random = &mut ChaCha8Rng::seed_from_u64(1);
    let (mut games, mut answers) = (Vec::new(), Vec::new());
    for prompt in 0..4_000 {
        let [long, short] = [random.random_range(300..1_500), random.random_range(100..900)];
        let lead = 600.0 * (f64::from(long) - f64::from(short)) / f64::from(long + short);
        games.push(game(prompt, 0, 1, play(lead, random)));
        answers.push([long, short].map(|length| Style { length, ..Style::default() }));
    }
    assert!(by_contestant(&rate(2, &games))[0] > 1050.0);
    let controls = controls(&[Control::Length, Control::Formatting], &answers);
    let controlled = ratings::rate(2, &games, RatingOptions { controls: &controls, peeked: false });
    assert!(controlled.rows.iter().all(|row| row.interval.holds(1000.0) && row.rank == 1), "{controlled:?}");
    assert!(controlled.effects[0] > 200.0 && controlled.effects[1..] == [0.0; 3]);
}

#[test]
fn formatting_is_counted_outside_code() {
    let text =
        "# Plan\n1. **Mix** it\n- then `a**b**c` __bake__\n```py\n# note\n- 2**3**4\n```\n#tag 1.5 cups";
    assert_eq!(
        Style::of(text),
        Style { length: text.len() as u32, headers: 1, list_items: 2, bold_spans: 2 }
    );
}

#[test]
fn all_pairs_and_a_baseline_are_judged_in_both_orders() {
    let asked = |pairing| run(&mut Schedule::new(pairing, 5, 10), |_, _, _| Some(Tie));
    assert_eq!(asked(Pairing::All).1, 200);
    let (games, count) = asked(Pairing::Baseline(3));
    assert!(count == 80 && games.iter().all(|game| game.first == 3 || game.second == 3));
}

#[test]
fn adaptive_pairing_seldom_settles_equals_however_biased_the_judge() {
    let mut settled = 0;
    for seed in 0..400 {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let mut schedule = Schedule::new(Pairing::Adaptive { tolerance: None }, 2, 1_000);
        run(&mut schedule, |_, _, _| Some(play(120.0, random)));
        settled += usize::from(schedule.in_doubt().is_empty());
    }
    assert!(settled <= 20, "{settled} of 400");
}

#[test]
fn adaptive_pairing_ends_once_neighbours_are_apart_or_within_the_tolerance() {
    let (truth, random) = ([1000.0, 1300.0, 1000.0, 700.0], &mut ChaCha8Rng::seed_from_u64(2));
    let mut schedule = Schedule::new(Pairing::Adaptive { tolerance: Some(0.1) }, 4, 100_000);
    let (games, asked) =
        run(&mut schedule, |_, first, second| Some(play(truth[first] - truth[second], random)));
    assert!(schedule.in_doubt().is_empty() && asked < 2_000, "{asked}");
    let rows = ratings::rate(4, &games, RatingOptions { controls: &[], peeked: true }).rows;
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row.rank)), [1, 2, 2, 4]);
}

#[test]
fn agreement_reads_a_vote_in_either_order() {
    let judge = [game(0, 0, 1, First), game(1, 0, 1, Second), game(2, 0, 1, Tie), game(9, 0, 1, Tie)];
    let people = [game(0, 1, 0, Second), game(0, 0, 1, First), game(1, 1, 0, First), game(2, 0, 1, First)];
    let found = agreement::between(&judge, &people).unwrap();
    assert_eq!((found.pairs, found.agreement, found.agreement_without_ties), (4, 0.75, Some(1.0)));
    assert!((found.kappa.unwrap() - 0.6).abs() < 1e-12);
    let among = agreement::within(&people).unwrap();
    assert_eq!((among.pairs, among.kappa), (1, Some(1.0)));
    assert_eq!(agreement::within(&judge), None);
}

#[test]
fn preferences_for_length_and_for_own_answers_are_counted() {
    let games = [(First, [9, 1]), (Second, [1, 9]), (First, [1, 9]), (Tie, [1, 9]), (First, [5, 5])];
    assert_eq!(health::longer_wins(games.into_iter()).rate(), Some(2.0 / 3.0));
    let games = [game(0, 0, 1, First), game(0, 1, 0, Tie), game(0, 1, 2, Second)];
    assert_eq!(health::own_wins(&games, &|contestant| contestant == 0).rate(), Some(0.75));
}

/// A recorded file of votes, none of which has a quoted field.
struct Recorded {
    names: Vec<String>,
    prompts: usize,
    games: Vec<Game>,
}

pub fn shared_rows(file: &str) -> Vec<Vec<String>> {
    let shared =
        PathBuf::from(std::env::var_os("EVALMILL_TEST_SHARED").expect("EVALMILL_TEST_SHARED is not set"));
    let text = std::fs::read_to_string(shared.join("judging").join(file)).unwrap();
    text.lines().skip(1).map(|line| line.split(',').map(String::from).collect()).collect()
}

fn recorded(file: &str, [prompt, first, second, verdict]: [usize; 4]) -> Recorded {
    let (mut names, mut prompts) = (Vec::<String>::new(), HashMap::new());
    let mut number = |name: &String| {
        names.iter().position(|known| known == name).unwrap_or_else(|| {
            names.push(name.clone());
            names.len() - 1
        })
    };
    let read = |row: Vec<String>| {
        let verdict = match row[verdict].as_str() {
            "first" | "left" => First,
            "second" | "right" => Second,
            _ => Tie,
        };
        let next = prompts.len();
        game(
            *prompts.entry(row[prompt].clone()).or_insert(next),
            number(&row[first]),
            number(&row[second]),
            verdict,
        )
    };
    let games = shared_rows(file).into_iter().map(read).collect();
    Recorded { names, prompts: prompts.len(), games }
}

fn oasst() -> Recorded {
    recorded("oasst-votes.csv", [0, 1, 2, 3])
}

#[test]
#[ignore = "needs the shared data"]
fn shared_data_llmfao_gives_the_published_strengths() {
    let Recorded { names, games, .. } = recorded("llmfao.csv", [1, 6, 7, 5]);
    let ratings = by_contestant(&rate(names.len(), &games));
    let strengths: Vec<_> = ratings.iter().map(|rating| 10f64.powf(rating / 400.0)).collect();
    let published: Vec<_> =
        shared_rows("llmfao-golden.csv").into_iter().filter(|row| row[0] == "bradley_terry").collect();
    assert_eq!(published.len(), 59);
    for row in published {
        let own = strengths[names.iter().position(|name| *name == row[1]).unwrap()];
        let ratio = own / strengths.iter().sum::<f64>() / row[2].parse::<f64>().unwrap();
        assert!((ratio - 1.0).abs() < 1e-4, "{row:?}: {ratio}");
    }
}

#[test]
#[ignore = "needs the shared data"]
fn shared_data_oasst_gives_the_published_ratings_and_separates_18_pairs() {
    let Recorded { names, games, .. } = oasst();
    let rows = rate(7, &games).rows;
    let found = rows.iter().map(|row| (names[row.contestant].as_str(), row.rating.round(), row.rank));
    let expected = [
        ("gpt4", 1285.0, 1),
        ("gpt35", 1014.0, 2),
        ("guanaco-65b", 1008.0, 2),
        ("guanaco-33b", 1001.0, 2),
        ("vicuna-13b", 938.0, 5),
        ("guanaco-13b", 889.0, 6),
        ("guanaco-7b", 864.0, 7),
    ];
    assert_eq!(found.collect::<Vec<_>>(), expected);
    assert_eq!((health::order_agreement(&games).rate().unwrap() * 100.0).round(), 72.0);
}

#[test]
#[ignore = "needs the shared data"]
fn shared_data_intervals_match_a_bootstrap_over_prompts() {
    const RESAMPLES: usize = 300;
    let Recorded { prompts, games, .. } = oasst();
    let mut by_prompt = vec![Vec::new(); prompts];
    games.iter().for_each(|game| by_prompt[game.prompt].push(*game));
    let (rows, random) = (rate(7, &games).rows, &mut ChaCha8Rng::seed_from_u64(3));
    let mut squares = [0.0; 7];
    for _ in 0..RESAMPLES {
        let drawn: Vec<_> = (0..prompts).flat_map(|_| by_prompt.choose(random).unwrap()).copied().collect();
        let again = by_contestant(&rate(7, &drawn));
        rows.iter().for_each(|row| squares[row.contestant] += (again[row.contestant] - row.rating).powi(2));
    }
    for row in rows {
        let resampled = 2.0 * crate::Z * (squares[row.contestant] / RESAMPLES as f64).sqrt();
        assert!((row.interval.width() / resampled - 1.0).abs() < 0.12, "{row:?}: {resampled}");
    }
}

#[test]
#[ignore = "needs the shared data"]
fn shared_data_adaptive_pairing_orders_oasst_with_an_eighth_of_the_judgments() {
    const REPLAYS: usize = 400;
    let Recorded { prompts, games, .. } = oasst();
    let full = rate(7, &games).rows;
    let mut verdicts = vec![[[None; 7]; 7]; prompts];
    games.iter().for_each(|game| verdicts[game.prompt][game.first][game.second] = Some(game.verdict));
    let (mut right, mut spent, mut most) = (0, 0, 0);
    for seed in 0..REPLAYS {
        let (random, mut seats) = (&mut ChaCha8Rng::seed_from_u64(seed as u64), [0, 1, 2, 3, 4, 5, 6]);
        verdicts.shuffle(random);
        seats.shuffle(random);
        let mut schedule = Schedule::new(Pairing::Adaptive { tolerance: None }, 7, prompts);
        let (played, asked) =
            run(&mut schedule, |prompt, first, second| verdicts[prompt][seats[first]][seats[second]]);
        let rank_in_full = |seat: usize| full.iter().find(|row| row.contestant == seats[seat]).unwrap().rank;
        right +=
            usize::from(rate(7, &played).rows.iter().map(|row| rank_in_full(row.contestant)).is_sorted());
        (spent, most) = (spent + asked, most.max(asked));
    }
    println!("right in {right} of {REPLAYS}; {} judgments on average, {most} at most", spent / REPLAYS);
    assert!(right * 100 >= REPLAYS * 95 && spent / REPLAYS <= games.len() / 8 && most <= games.len() / 4);
}
