//! How much of a limit is used, and how many requests are refused on the way.

use super::fleet::{Counts, ENFORCEMENTS, Enforcement, TOKENS_PER_CALL, Trial};
use super::*;

const TOKEN_LIMIT: Limits = Limits {
    requests_per_minute: None,
    tokens_per_minute: Some(3000 * TOKENS_PER_CALL),
    max_in_flight: None,
};

fn on_tokens() -> Trial {
    Trial { counts: Counts::Tokens, per_second: 50.0 * TOKENS_PER_CALL as f64, ..Trial::default() }
}

#[tokio::test(start_paused = true)]
async fn a_set_request_limit() {
    Trial { limits: per_minute(3000), ..Trial::default() }.assert_everywhere(0.95, 0.01).await;
}

#[tokio::test(start_paused = true)]
async fn a_set_token_limit() {
    let trial = Trial { limits: TOKEN_LIMIT, ..on_tokens() };
    trial.assert_against(&[Enforcement::FixedWindow, Enforcement::TokenBucket], 0.95, 0.01).await;
    // A sliding window refuses a call now and then. One of the last sits out its second, a thirtieth of the run.
    trial.assert_against(&[Enforcement::SlidingWindow], 0.925, 0.01).await;
}

#[tokio::test(start_paused = true)]
async fn an_unknown_request_limit() {
    Trial::default().assert_everywhere(0.85, 0.05).await;
}

#[tokio::test(start_paused = true)]
async fn an_unknown_token_limit() {
    on_tokens().assert_everywhere(0.85, 0.05).await;
}

#[tokio::test(start_paused = true)]
async fn an_unknown_limit_and_one_worker() {
    Trial { workers: 1, ..Trial::default() }.assert_everywhere(0.85, 0.05).await;
}

#[tokio::test(start_paused = true)]
async fn an_unknown_limit_without_retry_after() {
    Trial { sends_retry_after: false, ..Trial::default() }.assert_everywhere(0.85, 0.05).await;
}

#[tokio::test(start_paused = true)]
async fn an_unknown_limit_by_the_minute() {
    Trial { per_second: 5.0, window: 60 * SECOND, ..Trial::default() }.assert_everywhere(0.85, 0.08).await;
}

#[tokio::test(start_paused = true)]
async fn a_limit_stated_in_headers() {
    let headers = RateHints { requests_per_minute: Some(3000), ..RateHints::default() };
    Trial { headers, ..Trial::default() }.assert_everywhere(0.9, 0.03).await;
}

#[tokio::test(start_paused = true)]
async fn a_set_token_limit_where_the_provider_counts_the_cap() {
    Trial { limits: TOKEN_LIMIT, counts: Counts::InputAndCap, ..on_tokens() }
        .assert_everywhere(0.85, 0.05)
        .await;
}

#[tokio::test(start_paused = true)]
async fn demand_just_over_an_unknown_limit() {
    for enforcement in ENFORCEMENTS {
        let figures = Trial { enforcement, calls_ready: 5, ..Trial::default() }.run().await;
        assert!(figures.used >= 0.85 && figures.refused < 0.05, "{enforcement:?}: {figures:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn refusals_at_random_are_not_taken_for_a_limit() {
    let unlimited = Trial { per_second: 1e9, calls: 10_000, calls_ready: 32, ..Trial::default() };
    let undisturbed = unlimited.run().await.seconds;
    for noise in [0.01, 0.05, 0.15] {
        // Each refused call sits out its second, whatever the limiter does.
        let unavoidable = undisturbed + 10_000.0 * noise / (1.0 - noise) / 96.0;
        let figures = Trial { noise, ..unlimited }.run().await;
        assert!(figures.seconds < 1.3 * unavoidable, "{noise}: {figures:?} against {unavoidable}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_provider_without_limits_soon_has_5000_calls_in_flight() {
    let trial = Trial {
        per_second: 1e9,
        latency: 10 * SECOND,
        workers: 1,
        calls_ready: 5000,
        calls: 5000,
        ..Trial::default()
    };
    let figures = trial.run().await;
    assert!(figures.seconds < 1.0, "{figures:?}");
}
