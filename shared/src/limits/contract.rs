//! What both stores of limits must do.

use std::sync::Arc;

use super::*;
use crate::service::{REDIS_PREFIX, RedisLink};

/// So long that the time a test takes is small beside it.
const COST: Duration = Duration::from_secs(600);

struct Member {
    store: Arc<dyn LimitStore>,
    blank: LimitRequest,
}

impl Member {
    /// Two members that share a model of their own.
    fn pair(store: Arc<dyn LimitStore>) -> [Self; 2] {
        let model = MemberId::random().to_string();
        [(); 2].map(|()| Self {
            store: store.clone(),
            blank: LimitRequest {
                model: model.clone(),
                member: MemberId::random(),
                serial: 0,
                counts: CallCounts::default(),
                pools: Vec::new(),
                turn: None,
                revision: None,
                look_back: None,
            },
        })
    }

    fn next(&mut self) -> LimitRequest {
        self.blank.serial += 1;
        self.blank.clone()
    }

    async fn visit(&mut self, fill: impl FnOnce(&mut LimitRequest)) -> LimitReply {
        let mut visit = self.next();
        fill(&mut visit);
        self.store.exchange(&visit).await.unwrap()
    }

    fn charges(&self, meters: &[&str]) -> Option<Vec<MeterCharge>> {
        let charge = |meter| MeterCharge { meter: format!("{}{meter}", self.blank.model), cost: COST };
        Some(meters.iter().map(charge).collect())
    }

    fn pool(&self, held: u32, wanted_within: Option<u32>) -> Vec<Pool> {
        vec![Pool { name: self.blank.model.clone(), held, wanted_within }]
    }

    /// How many calls' worth the turn has to wait.
    async fn calls_ahead(&mut self, meters: &[&str]) -> u32 {
        let turn = self.charges(meters);
        self.visit(|visit| visit.turn = turn).await.turn.unwrap().div_duration_f64(COST).round() as u32
    }

    async fn takes_a_place(&mut self, held: u32, limit: u32) -> bool {
        let (pools, turn) = (self.pool(held, Some(limit)), self.charges(&["placed"]));
        self.visit(|visit| (visit.pools, visit.turn) = (pools, turn)).await.turn.is_some()
    }

    async fn holds(&mut self, held: u32) {
        let pools = self.pool(held, None);
        self.visit(|visit| visit.pools = pools).await;
    }
}

async fn turns_are_spaced_by_their_cost(store: Arc<dyn LimitStore>) {
    let [mut one, mut other] = Member::pair(store);
    assert_eq!(one.calls_ahead(&["a"]).await, 0);
    assert_eq!(other.calls_ahead(&["a"]).await, 1);
    assert_eq!(one.calls_ahead(&["a", "b"]).await, 2);
    assert_eq!(other.calls_ahead(&["b"]).await, 1, "a slow meter must not push back the others");
}

async fn an_idle_meter_saves_up_no_burst(store: Arc<dyn LimitStore>) {
    let [mut one, _] = Member::pair(store);
    let mut turn = one.charges(&["a"]);
    turn.iter_mut().flatten().for_each(|charge| charge.cost = Duration::from_millis(5));
    one.visit(|visit| visit.turn = turn).await;
    tokio::time::sleep(Duration::from_millis(50)).await;
    assert_eq!([one.calls_ahead(&["a"]).await, one.calls_ahead(&["a"]).await], [0, 1]);
}

async fn a_repeated_or_late_visit_changes_nothing(store: Arc<dyn LimitStore>) {
    let [mut one, _] = Member::pair(store.clone());
    let counts = CallCounts { sent: 3, refused: 1 };
    let late = LimitRequest { counts, turn: one.charges(&["a"]), ..one.next() };
    let repeated = LimitRequest { serial: one.next().serial, ..late.clone() };
    for visit in [&repeated, &repeated, &late] {
        assert_eq!(store.exchange(visit).await.unwrap().now.counts, counts);
    }
    assert_eq!(one.calls_ahead(&["a"]).await, 1);
}

async fn a_full_pool_grants_and_charges_nothing(store: Arc<dyn LimitStore>) {
    let [mut one, mut other] = Member::pair(store);
    assert!(one.takes_a_place(0, 2).await);
    assert!(other.takes_a_place(0, 2).await);
    assert!(!one.takes_a_place(1, 2).await);
    assert_eq!(other.calls_ahead(&["placed"]).await, 2);
    other.holds(0).await;
    assert!(one.takes_a_place(1, 2).await);
}

async fn a_freed_place_goes_to_the_member_with_fewer(store: Arc<dyn LimitStore>) {
    for limit in [1, 4] {
        let [mut rich, mut poor] = Member::pair(store.clone());
        rich.holds(limit).await;
        assert!(!poor.takes_a_place(0, limit).await);
        assert!(!rich.takes_a_place(limit - 1, limit).await);
        assert!(poor.takes_a_place(0, limit).await);
    }
}

async fn only_the_first_revision_of_a_lesson_holds(store: Arc<dyn LimitStore>) {
    let [mut one, mut other] = Member::pair(store);
    let revision = |from: &str, to: &str| Some(Revision { from: from.into(), to: to.into() });
    assert_eq!(one.visit(|visit| visit.revision = revision("", "\"é\"")).await.learned, "\"é\"");
    assert_eq!(other.visit(|visit| visit.revision = revision("", "lost")).await.learned, "\"é\"");
    assert_eq!(other.visit(|visit| visit.revision = revision("\"é\"", "next")).await.learned, "next");
}

async fn a_visit_looks_back_on_the_whole_fleet(store: Arc<dyn LimitStore>) {
    let [mut one, mut other] = Member::pair(store);
    one.visit(|visit| visit.counts = CallCounts { sent: 5, refused: 0 }).await;
    tokio::time::sleep(2 * CHECKPOINT_INTERVAL).await;
    other.visit(|visit| visit.counts = CallCounts { sent: 7, refused: 2 }).await;
    let far = one.visit(|visit| visit.look_back = Some(Duration::from_secs(60))).await;
    assert_eq!(far.now.counts.since(far.then.counts), CallCounts { sent: 12, refused: 2 });
    assert!(far.now.at >= far.then.at + CHECKPOINT_INTERVAL);
    tokio::time::sleep(2 * CHECKPOINT_INTERVAL).await;
    let near = one.visit(|visit| visit.look_back = Some(CHECKPOINT_INTERVAL)).await;
    assert_eq!(near.then, near.now);
}

async fn places_of_a_silent_member_come_back(store: Arc<dyn LimitStore>, lease: Duration) {
    let [mut dead, mut alive] = Member::pair(store);
    dead.holds(3).await;
    assert!(!alive.takes_a_place(0, 3).await);
    for _ in 0..3 {
        tokio::time::sleep(lease / 3).await;
        alive.holds(0).await;
    }
    assert!(alive.takes_a_place(0, 3).await);
}

async fn link() -> RedisLink {
    let address = std::env::var("EVALMILL_TEST_REDIS_URL").expect("EVALMILL_TEST_REDIS_URL is not set");
    RedisLink::connect(&address).await.unwrap()
}

macro_rules! for_both_stores {
    ($($name:ident),* $(,)?) => {
        mod local {
            $(#[tokio::test(start_paused = true)]
            async fn $name() {
                super::$name(std::sync::Arc::new(super::LocalLimits::default())).await;
            })*
        }

        mod redis {
            $(#[tokio::test]
            #[ignore = "needs Redis"]
            async fn $name() {
                super::$name(std::sync::Arc::new(super::RedisLimits::new(&super::link().await))).await;
            })*
        }
    };
}

for_both_stores!(
    turns_are_spaced_by_their_cost,
    an_idle_meter_saves_up_no_burst,
    a_repeated_or_late_visit_changes_nothing,
    a_full_pool_grants_and_charges_nothing,
    a_freed_place_goes_to_the_member_with_fewer,
    only_the_first_revision_of_a_lesson_holds,
    a_visit_looks_back_on_the_whole_fleet,
);

#[tokio::test(start_paused = true)]
async fn local_places_of_a_silent_member_come_back() {
    places_of_a_silent_member_come_back(Arc::new(LocalLimits::default()), SLOT_LEASE).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn redis_places_of_a_silent_member_come_back() {
    let mut store = RedisLimits::new(&link().await);
    let lease = Duration::from_secs(3);
    store.slot_lease = lease;
    places_of_a_silent_member_come_back(Arc::new(store), lease).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn every_redis_key_expires() {
    let mut link = link().await;
    let [mut one, _] = Member::pair(Arc::new(RedisLimits::new(&link)));
    one.visit(|visit| visit.counts.sent = 1).await;
    one.takes_a_place(0, 1).await;
    let pattern = format!("{REDIS_PREFIX}limits:*{}*", one.blank.model);
    let keys: Vec<String> =
        ::redis::cmd("KEYS").arg(pattern).query_async(&mut link.connection).await.unwrap();
    assert_eq!(keys.len(), 5, "{keys:?}");
    for key in keys {
        let seconds: i64 = ::redis::cmd("TTL").arg(&key).query_async(&mut link.connection).await.unwrap();
        assert!((1..=MEMORY.as_secs() as i64).contains(&seconds), "{key} lives for {seconds} s");
    }
}
