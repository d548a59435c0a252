//! The test kit's check of handlers passes right ones and fails wrong ones.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use amends::{Context, Failure, Handle, NoInbox, Participant, Transactional, Undo};
use amends_test_support::Scratch;
use amends_testkit::{Flaw, HandlerCheck, Story};
use serde_json::Value;
use sqlx::Any;

use crate::prelude::*;
use crate::world::{count, execute};

/// Charges 10, and refunds this much.
struct Till(i64);

async fn add(cx: &mut Context<'_, Transactional<Any>>, cents: i64) -> sqlx::Result<()> {
    let update = sqlx::query("UPDATE till SET cents = cents + $1").bind(cents);
    update.execute(cx.transaction()).await.map(drop)
}

impl Handle<Charge> for Till {
    type Kind = Transactional<Any>;

    async fn handle(
        &self,
        _: Charge,
        cx: &mut Context<'_, Self::Kind>,
    ) -> Result<Value, Failure<String>> {
        Ok(add(cx, 10).await.map(|()| mug())?)
    }
}

impl Undo<Charge> for Till {
    async fn undo(
        &self,
        _: Charge,
        _: Value,
        cx: &mut Context<'_, Self::Kind>,
    ) -> Result<(), Failure> {
        Ok(add(cx, -self.0).await?)
    }
}

async fn check_till(database: &Scratch, refund: i64, measure: &str) -> Result<(), Flaw> {
    let pool = database.pool();
    let check = Participant::new(Till(refund)).database(pool.clone()).serve::<Charge>();
    let check = HandlerCheck::open(check).await;
    check.run(|_| Charge::of(mug()), async || count(&pool, measure).await).await
}

/// Keeps a count for each command, which these change. `None` is a command never heard of.
struct Tally {
    counts: Arc<Mutex<HashMap<String, i64>>>,
    charge: fn(Option<i64>) -> Option<i64>,
    refund: fn(Option<i64>) -> Option<i64>,
}

impl Tally {
    fn change(&self, key: String, change: fn(Option<i64>) -> Option<i64>) {
        let mut counts = self.counts.lock().unwrap();
        let count = change(counts.remove(&key));
        counts.extend(count.map(|count| (key, count)));
    }
}

impl Handle<Charge> for Tally {
    type Kind = NoInbox;

    async fn handle(
        &self,
        _: Charge,
        cx: &mut Context<'_, NoInbox>,
    ) -> Result<Value, Failure<String>> {
        self.change(cx.command_key(), self.charge);
        Ok(mug())
    }
}

impl Undo<Charge> for Tally {
    async fn undo(
        &self,
        _: Charge,
        _: Value,
        cx: &mut Context<'_, NoInbox>,
    ) -> Result<(), Failure> {
        self.change(cx.command_key(), self.refund);
        Ok(())
    }
}

async fn check_tally(
    charge: fn(Option<i64>) -> Option<i64>,
    refund: fn(Option<i64>) -> Option<i64>,
) -> Result<(), (Story, String)> {
    let counts = Arc::<Mutex<HashMap<_, _>>>::default();
    let tally = Participant::new(Tally { counts: counts.clone(), charge, refund });
    let check = HandlerCheck::open(tally.serve::<Charge>()).await;
    let total = async || counts.lock().unwrap().values().sum::<i64>();
    let result = check.run(|_| Charge::of(mug()), total).await;
    result.map_err(|flaw| (flaw.story, flaw.what))
}

scenarios!(
    #[on(databases)]
    async fn a_right_undo_passes_and_a_wrong_undo_or_a_blind_measure_fails(world: &World) {
        let database = world.elsewhere().await;
        execute(&database.pool(), "CREATE TABLE till (cents BIGINT); INSERT INTO till VALUES (0)")
            .await;
        assert_eq!(check_till(&database, 10, "SELECT cents FROM till").await, Ok(()));
        assert_eq!(
            check_till(&database, 9, "SELECT cents FROM till").await.unwrap_err().to_string(),
            "charge fails CommandTwice: after the undo the measure is 1, and not 0"
        );
        let blind = check_till(&database, 9, "SELECT count(*) FROM till").await.unwrap_err();
        assert_says(blind, &["cannot judge the undo"]);
    }
);

#[tokio::test]
async fn a_command_that_is_rejected_proves_nothing_of_its_undo() {
    struct Closed;
    impl Handle<Charge> for Closed {
        type Kind = NoInbox;

        async fn handle(
            &self,
            _: Charge,
            _: &mut Context<'_, NoInbox>,
        ) -> Result<Value, Failure<String>> {
            Err(Failure::Rejected("closed".into()))
        }
    }
    impl Undo<Charge> for Closed {
        async fn undo(
            &self,
            _: Charge,
            _: Value,
            _: &mut Context<'_, NoInbox>,
        ) -> Result<(), Failure> {
            Ok(())
        }
    }
    let check = HandlerCheck::open(Participant::new(Closed).serve::<Charge>()).await;
    let charge = |_: &str| Charge::of(mug());
    assert_says(check.run(charge, async || 0).await.unwrap_err(), &["it was rejected"]);
    assert_eq!(check.run_rejected(charge, async || 0).await, Ok(()));
    let drifts = check.run_rejected(charge, async || uuid::Uuid::new_v4()).await;
    assert_says(drifts.unwrap_err(), &["after a rejection"]);
}

#[tokio::test]
async fn a_handler_with_no_inbox_passes_only_if_it_is_idempotent_and_remembers_its_undo() {
    let once = |count: Option<i64>| count.or(Some(1));
    assert_eq!(check_tally(once, |_| Some(0)).await, Ok(()));

    for (result, story, words) in [
        (
            check_tally(|n| Some(n.unwrap_or(0) + 1), |_| Some(0)).await,
            Story::CommandTwice,
            "second delivery",
        ),
        (check_tally(once, |n| n.map(|n| n - 1)).await, Story::UndoTwice, "second undo"),
        (check_tally(once, |_| None).await, Story::UndoTwice, "after its undo"),
    ] {
        let (failed, what) = result.unwrap_err();
        assert_eq!(failed, story);
        assert_says(what, &[words]);
    }
}
