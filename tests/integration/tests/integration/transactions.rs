//! Starts and signals inside the caller's own transaction.

use std::time::Duration;

use amends::Outbox;
use amends_test_support::{Proxy, Weather};
use sqlx::any::AnyPoolOptions;
use sqlx::{Any, AnyPool, Transaction};

use crate::prelude::*;
use crate::world::{count, pool};

/// Starts a saga in a transaction, which it leaves open.
async fn place(outbox: &Outbox<Any>, pool: &AnyPool, key: &str) -> Transaction<'static, Any> {
    let mut transaction = pool.begin().await.unwrap();
    outbox.start::<Order>(&mut transaction, key, &mug()).await.unwrap();
    transaction
}

async fn only_what_commits_takes_effect(world: &World, pool: &AnyPool) {
    let node = world.replica::<Reviewed>().await;
    let outbox = node.amends.outbox(pool).await.unwrap();
    let mut transaction = pool.begin().await.unwrap();
    outbox.start::<Reviewed>(&mut transaction, "dropped", &mug()).await.unwrap();
    transaction.rollback().await.unwrap();

    let mut transaction = pool.begin().await.unwrap();
    for key in ["a", "a", "at once"] {
        outbox.start::<Reviewed>(&mut transaction, key, &mug()).await.unwrap();
    }
    outbox.signal::<Reviewed>(&mut transaction, "at once", &Review(mug())).await.unwrap();
    assert!(matches!(node.status("a").await, Err(Error::NotFound(_))));
    transaction.commit().await.unwrap();
    node.completed("at once").await;
    node.reached("a", "review: waiting").await;

    for (review, commit) in [("dropped", false), ("kept", true)] {
        let mut transaction = pool.begin().await.unwrap();
        outbox.signal::<Reviewed>(&mut transaction, "a", &Review(review.into())).await.unwrap();
        if commit { transaction.commit().await } else { transaction.rollback().await }.unwrap();
    }
    assert_eq!(node.completed("a").await, "kept");
    assert_eq!(world.ledger("a").await, ["reserve", "ship"]);
    assert!(matches!(node.status("dropped").await, Err(Error::NotFound(_))));
    let posts = format!("SELECT count(*) FROM {}", world.table("posts"));
    eventually("the posts to go", async || (count(pool, &posts).await == 0).then_some(())).await;
    node.assert_untroubled(&["a"]).await;
}

scenarios!(
    #[on(sql_stores)]
    async fn in_the_stores_database_starts_and_signals_take_effect_only_on_commit(world: &World) {
        only_what_commits_takes_effect(world, &pool(&world.store_url)).await;
    }

    #[on(every_pairing)]
    async fn in_another_database_starts_and_signals_take_effect_only_on_commit(world: &World) {
        only_what_commits_takes_effect(world, &world.elsewhere().await.pool()).await;
    }

    #[on(databases)]
    async fn what_the_saga_refuses_is_an_error_that_leaves_the_transaction_usable(world: &World) {
        let (node, pool) = (world.replica::<Order>().await, pool(&world.store_url));
        let outbox = node.amends.outbox(&pool).await.unwrap();
        node.complete("a").await;
        let mut transaction = pool.begin().await.unwrap();
        outbox.start::<Order>(&mut transaction, "b", &mug()).await.unwrap();
        let error = outbox.start::<Order>(&mut transaction, "a", &json!("jug")).await.unwrap_err();
        assert_says(error, &["another input"]);
        for (key, words) in [("a", "no longer waiting"), ("c", "there is no saga")] {
            let error = outbox.signal::<Reviewed>(&mut transaction, key, &Review(mug())).await;
            assert_says(error.unwrap_err(), &[words]);
        }
        transaction.commit().await.unwrap();
        node.completed("b").await;
    }

    #[on(every_pairing)]
    async fn of_two_inputs_for_one_key_from_another_database_one_is_dead_lettered(world: &World) {
        let (node, database) = join!(world.replica::<Order>(), world.elsewhere());
        let pool = database.pool();
        let outbox = node.amends.outbox(&pool).await.unwrap();
        let mut transaction = place(&outbox, &pool, "a").await;
        outbox.start::<Order>(&mut transaction, "a", &json!("jug")).await.unwrap();
        transaction.commit().await.unwrap();

        let (output, letter) = (node.completed("a").await, node.dead_letters(1).await.remove(0));
        assert_says(letter.reason, &["another input"]);
        assert_eq!(letter.envelope.body, if output == mug() { r#""jug""# } else { r#""mug""# });
    }

    #[on(every_pairing)]
    async fn a_start_that_commits_after_its_process_is_gone_is_relayed_by_the_next(world: &World) {
        let (node, database) = join!(world.replica::<Order>(), world.elsewhere());
        let pool = database.pool();
        let transaction = place(&node.amends.outbox(&pool).await.unwrap(), &pool, "a").await;
        drop(node);
        transaction.commit().await.unwrap();

        let next = world.replica::<Order>().await;
        let _outbox = next.amends.outbox(&pool).await.unwrap();
        next.completed("a").await;
        assert_eq!(world.ledger("a").await, DONE);
    }

    #[on(postgres_stores)]
    async fn a_start_that_commits_late_is_not_skipped_and_holds_up_no_later_one(world: &World) {
        let (node, database) = join!(world.replica::<Order>(), world.elsewhere());
        for (pool, keys) in [
            (pool(&world.store_url), ["a", "b", "c", "d"]),
            (database.pool(), ["w", "x", "y", "z"]),
        ] {
            let [slow, quick, dropped, later] = keys;
            let outbox = node.amends.outbox(&pool).await.unwrap();
            let open = place(&outbox, &pool, slow).await;
            place(&outbox, &pool, quick).await.commit().await.unwrap();
            node.completed(quick).await;
            open.commit().await.unwrap();
            place(&outbox, &pool, dropped).await.rollback().await.unwrap();
            place(&outbox, &pool, later).await.commit().await.unwrap();

            join!(node.completed(slow), node.completed(later));
            assert!(matches!(node.status(dropped).await, Err(Error::NotFound(_))));
        }
    }

    #[on(postgres_stores)]
    async fn a_start_that_races_an_open_transaction_waits_for_it_alone(world: &World) {
        let (node, pool) = (world.replica::<Order>().await, pool(&world.store_url));
        let outbox = node.amends.outbox(&pool).await.unwrap();
        for (key, commit) in [("committed", true), ("rolled back", false)] {
            let open = place(&outbox, &pool, key).await;
            let (started, ()) = join!(node.begin(key), async {
                join_all(
                    keys(10).iter().map(async |it| node.complete(&format!("{key} {it}")).await),
                )
                .await;
                if commit { open.commit().await } else { open.rollback().await }.unwrap();
            });
            assert_eq!(started.is_new(), !commit);
            node.completed(key).await;
            assert_eq!(world.ledger(key).await, DONE);
        }
    }

    #[on(postgres_stores)]
    async fn a_signal_in_an_open_transaction_does_not_lock_its_saga(world: &World) {
        let (node, pool) = (world.replica::<Reviewed>().await, pool(&world.store_url));
        let outbox = node.amends.outbox(&pool).await.unwrap();
        node.begin("a").await;
        let mut open = pool.begin().await.unwrap();
        outbox.signal::<Reviewed>(&mut open, "a", &Review(mug())).await.unwrap();
        node.cancel("a", "no").await.unwrap();
        node.compensated("a").await;

        open.commit().await.unwrap();
        assert_says(&node.dead_letters(1).await[0].reason, &["no longer waiting"]);
    }

    #[on(sqlite)]
    async fn a_signal_waits_for_another_writer_of_the_stores_file(world: &World) {
        let (node, pool) = (world.replica::<Reviewed>().await, pool(&world.store_url));
        let outbox = node.amends.outbox(&pool).await.unwrap();
        node.begin("a").await;
        let mut transaction = pool.begin().await.unwrap();
        let mut rival = pool.begin().await.unwrap();
        outbox.start::<Reviewed>(&mut rival, "b", &mug()).await.unwrap();
        let review = Review(mug());
        let (signalled, ()) =
            join!(outbox.signal::<Reviewed>(&mut transaction, "a", &review), async {
                // The rival is slow.
                tokio::time::sleep(Duration::from_millis(200)).await;
                rival.commit().await.unwrap();
            });
        signalled.unwrap();
        transaction.commit().await.unwrap();
        node.completed("a").await;
    }

    #[on(postgres)]
    async fn a_start_that_is_dropped_at_any_point_is_wholly_present_or_wholly_absent(
        world: &World,
    ) {
        let proxy = Proxy::start(&world.store_url).await;
        let mut url = url::Url::parse(&proxy.reroute(&world.store_url)).unwrap();
        url.query_pairs_mut().append_pair("application_name", &world.namespace);
        let node = Node::<Order>::of(world.whole::<Order>().store(url.as_str())).await;
        let pool = AnyPoolOptions::new().max_connections(1).connect_lazy(url.as_str()).unwrap();
        let outbox = node.amends.outbox(&pool).await.unwrap();
        let place = async |key: &str| {
            let mut transaction = place(&outbox, &pool, key).await;
            world.shop.write(&mut transaction, key, "placed").await.unwrap();
            transaction.commit().await.unwrap();
        };

        let keys = keys(70);
        let (dropped, kept) = keys.split_at(50);
        proxy.set(Weather::Slow(Duration::from_millis(2)));
        for (n, key) in (0_u64..).zip(dropped) {
            let direct = format!("direct {key}");
            let after = |step: u64| Duration::from_micros(n * step);
            _ = join!(
                tokio::time::timeout(after(2000), place(key)),
                tokio::time::timeout(after(300), node.begin(&direct))
            );
        }
        proxy.set(Weather::Clear);
        for key in kept {
            place(key).await;
        }

        let idle = format!(
            "SELECT count(*) FROM pg_stat_activity WHERE application_name = '{}' AND state LIKE 'idle in%'",
            world.namespace
        );
        eventually("no open transaction", async || {
            (count(&world.pool, &idle).await == 0).then_some(())
        })
        .await;
        for key in &keys {
            if kept.contains(key) || node.status(key).await.is_ok() {
                node.completed(key).await;
                assert_eq!(world.ledger(key).await, ["placed", "reserve", "charge", "ship"]);
            } else {
                assert_eq!(world.ledger(key).await, [""; 0]);
            }
            let direct = format!("direct {key}");
            if node.status(&direct).await.is_ok() {
                node.completed(&direct).await;
                assert_eq!(world.ledger(&direct).await, DONE);
            }
        }
    }
);
