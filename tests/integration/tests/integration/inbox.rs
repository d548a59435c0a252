//! The inbox table for transactional handlers, and for handlers with no inbox.

use std::sync::{Arc, Mutex};

use amends::{Context, Failure, Handle, NoInbox, Participant, Transactional, Undo};
use serde_json::Value;
use sqlx::{AssertSqlSafe, Connection, Postgres, Sqlite};

use crate::prelude::*;
use crate::world::desk::{CONFIRMED, REJECTED, REPLIED, charge, failure};
use crate::world::{Storage, pool};

/// Lists its calls, and rejects the saga `no`.
#[derive(Clone, Default)]
struct Stateless(Arc<Mutex<Vec<&'static str>>>);

impl Handle<Charge> for Stateless {
    type Kind = NoInbox;

    async fn handle(
        &self,
        Step(body): Charge,
        cx: &mut Context<'_, NoInbox>,
    ) -> Result<Value, Failure<String>> {
        self.0.lock().unwrap().push("charge");
        if cx.key() == "no" { Err(Failure::Rejected("no charge".into())) } else { Ok(body) }
    }
}

impl Undo<Charge> for Stateless {
    async fn undo(
        &self,
        _: Charge,
        reply: Value,
        _: &mut Context<'_, NoInbox>,
    ) -> Result<(), Failure> {
        assert_eq!(reply, mug());
        self.0.lock().unwrap().push("undo");
        Ok(())
    }
}

/// Defines a scenario on one driver's own types, whose handler uses savepoints.
macro_rules! typed {
    ($driver:ty, $world:ident) => {{
        struct Typed(String);

        impl Handle<Charge> for Typed {
            type Kind = Transactional<$driver>;

            async fn handle(
                &self,
                Step(body): Charge,
                cx: &mut Context<'_, Self::Kind>,
            ) -> Result<Value, Failure<String>> {
                let insert =
                    AssertSqlSafe(format!("INSERT INTO {} VALUES (-1, 'a', 'charge')", self.0));
                let insert = sqlx::SqlSafeStr::into_sql_str(insert);
                sqlx::query(insert.clone()).execute(cx.transaction()).await?;
                let mut savepoint = cx.transaction().begin().await?;
                sqlx::query(insert).execute(&mut *savepoint).await.unwrap_err();
                Ok(body)
            }
        }

        impl Undo<Charge> for Typed {
            async fn undo(
                &self,
                _: Charge,
                _: Value,
                cx: &mut Context<'_, Self::Kind>,
            ) -> Result<(), Failure> {
                let delete = format!("DELETE FROM {} WHERE action = 'charge'", self.0);
                Ok(sqlx::query(AssertSqlSafe(delete)).execute(cx.transaction()).await.map(drop)?)
            }
        }

        let pool = sqlx::Pool::<$driver>::connect_lazy(&$world.database_url).unwrap();
        let payment = Participant::new(Typed($world.shop.table.clone())).database(pool.clone());
        let builder = $world.orchestrator::<Order>().store(&$world.database_url);
        let builder = builder.participant($world.shop.warehouse(&$world.pool));
        let node = Node::<Order>::of(builder.participant(payment.serve::<Charge>())).await;
        let outbox = node.amends.outbox(&pool).await.unwrap();
        let mut transaction = pool.begin().await.unwrap();
        outbox.start::<Order>(&mut transaction, "a", &mug()).await.unwrap();
        transaction.commit().await.unwrap();
        node
    }};
}

scenarios!(
    #[on(databases)]
    async fn an_applied_command_is_replayed_then_undone_once_and_then_ignored(world: &World) {
        let (desk, command) = (world.desk(world.shop.all(&world.pool)).await, charge("a"));
        for _ in 0..2 {
            assert_eq!(desk.serve(&command).await, REPLIED);
        }
        assert_eq!(desk.undo(&command).await, CONFIRMED);
        assert_eq!(desk.undo_heard(&command).await, CONFIRMED);
        assert_eq!(desk.serve(&command).await, None);
        assert_eq!(world.ledger("a").await, ["charge", "undo-charge"]);

        assert_eq!(desk.serve(&charge("a")).await, REPLIED, "another run meets no old row");
    }

    #[on(databases)]
    async fn a_rejection_is_replayed_and_needs_no_undo(world: &World) {
        let (desk, command) = (world.desk(world.shop.all(&world.pool)).await, charge("a"));
        world.shop.when("a", "charge", Quirk::Reject).once();
        for _ in 0..2 {
            assert_eq!(desk.serve(&command).await, REJECTED);
        }
        assert_eq!(desk.undo(&command).await, CONFIRMED);
        assert_eq!(world.shop.runs("a"), ["charge"]);
        assert_eq!(world.ledger("a").await, [""; 0]);
    }

    #[on(databases)]
    async fn an_undo_that_comes_first_leaves_a_tombstone(world: &World) {
        let (desk, command) = (world.desk(world.shop.all(&world.pool)).await, charge("a"));
        for _ in 0..2 {
            assert_eq!(desk.undo(&command).await, CONFIRMED);
            assert_eq!(desk.serve(&command).await, None);
        }
        assert_eq!(world.shop.runs("a"), [""; 0]);
    }

    #[on(databases)]
    async fn an_undo_with_a_reply_that_the_inbox_never_gave_is_not_confirmed(world: &World) {
        let desk = world.desk(world.shop.all(&world.pool)).await;
        assert_says(failure(desk.undo_heard(&charge("a")).await), &["Bug", "no row"]);
    }

    #[on(databases)]
    async fn a_failure_is_never_stored_as_the_reply(world: &World) {
        let (desk, command) = (world.desk(world.shop.all(&world.pool)).await, charge("a"));
        for action in ["charge", "undo-charge"] {
            world.shop.when("a", action, Quirk::Transient).once();
        }
        assert_says(failure(desk.serve(&command).await), &["Transient"]);
        assert_eq!(desk.serve(&command).await, REPLIED);
        assert_says(failure(desk.undo(&command).await), &["Transient"]);
        assert_eq!(desk.undo(&command).await, CONFIRMED);
        assert_eq!(world.ledger("a").await, ["charge", "undo-charge"]);
    }

    #[on(databases)]
    async fn a_command_given_to_two_replicas_at_once_runs_once(world: &World) {
        let pools = [world.pool.clone(), pool(&world.database_url)];
        let desks = join_all(pools.iter().map(|pool| world.desk(world.shop.all(pool)))).await;
        world.shop.when("a", "charge", Quirk::Slow(300));
        let command = charge("a");
        assert_eq!(
            join_all(desks.iter().map(|desk| desk.serve(&command))).await,
            [REPLIED, REPLIED]
        );
        assert_eq!(world.shop.runs("a"), ["charge"]);
    }

    #[on(databases)]
    async fn a_command_that_races_its_undo_runs_before_it_or_not_at_all(world: &World) {
        let desk = world.desk(world.shop.all(&world.pool)).await;
        for (n, key) in keys(200).iter().enumerate() {
            let command = charge(key);
            let (serve, undo) = (desk.serve(&command), desk.undo(&command));
            let confirm = if n % 2 == 0 { join!(serve, undo).1 } else { join!(undo, serve).0 };
            assert_eq!(confirm, CONFIRMED);
            let ledger = world.ledger(key).await;
            assert!(ledger.is_empty() || ledger == ["charge", "undo-charge"], "{ledger:?}");
        }
    }

    #[on(databases)]
    async fn a_swallowed_error_that_spoilt_the_transaction_is_a_bug_and_not_a_reply(world: &World) {
        let (desk, command) = (world.desk(world.shop.all(&world.pool)).await, charge("a"));
        let insert = match world.pairing.database {
            Storage::Sqlite => "INSERT OR ROLLBACK",
            Storage::Postgres => "INSERT",
        };
        let broken = format!("{insert} INTO {} VALUES (-1, NULL, NULL)", world.shop.table);
        for action in ["charge", "undo-charge"] {
            world.shop.when("a", action, Quirk::Swallow(broken.clone())).once();
        }
        assert_says(failure(desk.serve(&command).await), &["Bug", "transaction"]);
        assert_eq!(desk.serve(&command).await, REPLIED);
        assert_says(failure(desk.undo(&command).await), &["Bug", "transaction"]);
        assert_eq!(desk.undo(&command).await, CONFIRMED);
        assert_eq!(world.ledger("a").await, ["charge", "undo-charge"]);
    }

    #[on(databases)]
    async fn handlers_the_outbox_and_the_store_can_share_a_database_through_a_typed_pool(
        world: &World,
    ) {
        let ship = world.shop.when("a", "ship", Quirk::Bug("not yet".into()));
        let node = match world.pairing.database {
            Storage::Sqlite => typed!(Sqlite, world),
            Storage::Postgres => typed!(Postgres, world),
        };
        ship.sprung().await;
        assert_eq!(world.ledger("a").await, ["charge", "reserve"]);
        node.cancel("a", "no").await.unwrap();
        node.compensated("a").await;
        assert_eq!(world.ledger("a").await, ["reserve", "undo-reserve"]);
    }

    #[on(sqlite)]
    async fn a_handler_with_no_inbox_is_run_again_to_learn_the_reply_that_its_undo_lacks(
        world: &World,
    ) {
        let handlers = Stateless::default();
        let desk = world.desk(Participant::new(handlers.clone()).serve::<Charge>()).await;
        let calls = || std::mem::take(&mut *handlers.0.lock().unwrap());
        let (command, refused) = (charge("a"), charge("no"));
        for _ in 0..2 {
            assert_eq!((desk.serve(&command).await, calls()), (REPLIED, vec!["charge"]));
            assert_eq!((desk.undo_heard(&command).await, calls()), (CONFIRMED, vec!["undo"]));
            assert_eq!((desk.undo(&command).await, calls()), (CONFIRMED, vec!["charge", "undo"]));
            assert_eq!((desk.serve(&refused).await, calls()), (REJECTED, vec!["charge"]));
            assert_eq!((desk.undo(&refused).await, calls()), (CONFIRMED, vec!["charge"]));
        }
    }
);
