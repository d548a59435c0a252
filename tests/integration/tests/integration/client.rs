//! What a client can do to a saga, from whichever replica.

use amends::Outcome;

use crate::prelude::*;

scenarios!(
    #[on(every_pairing)]
    async fn a_saga_runs_its_steps_in_order_and_any_replica_tells_how_it_went(world: &World) {
        let (one, other) = join!(world.replica::<Order>(), world.replica::<Order>());
        let hold = world.shop.when("a", "charge", Quirk::Hold);
        let started = one.begin("a").await;
        hold.sprung().await;
        assert_eq!(other.status("a").await.unwrap(), Status::Running);
        let (here, there, ()) = join!(started.outcome(), other.outcome("a"), async { hold.lift() });

        assert_eq!(here.unwrap(), Outcome::Completed(mug()));
        assert_eq!(there.unwrap(), Outcome::Completed(mug()));
        assert_eq!(other.status("a").await.unwrap(), Status::Completed);
        assert_eq!(world.ledger("a").await, DONE);
        assert_eq!(
            other.story("a").await.join(", "),
            "started, reserve: sent, reserve: replied, charge: sent, charge: replied, ship: sent, ship: replied, completed"
        );
    }

    #[on(every_pairing)]
    async fn fifty_starts_of_one_key_on_three_replicas_make_one_saga(world: &World) {
        let nodes = join_all([(); 3].map(|()| world.replica::<Order>())).await;
        let starts = join_all((0..50).map(|n| nodes[n % 3].begin("a"))).await;
        assert_eq!(starts.iter().filter(|started| started.is_new()).count(), 1);
        for started in starts {
            assert_eq!(started.outcome().await.unwrap(), Outcome::Completed(mug()));
        }

        let late = nodes[0].begin("a").await;
        assert!(!late.is_new());
        assert_eq!(late.outcome().await.unwrap(), Outcome::Completed(mug()));
        assert_eq!(world.ledger("a").await, DONE);
        nodes[0].assert_untroubled(&["a"]).await;
    }

    #[on(every_pairing)]
    async fn a_key_with_another_input_is_refused_while_it_runs_and_after(world: &World) {
        let node = world.replica::<Reviewed>().await;
        let assert_refused = async || {
            let error = node.start("a", &json!("jug")).await.unwrap_err();
            assert!(
                matches!(error, Error::Refused { refusal: Refusal::OtherInput, .. }),
                "{error}"
            );
        };
        node.begin("a").await;
        assert_refused().await;
        node.signal("a", &Review(mug())).await.unwrap();
        node.completed("a").await;
        assert_refused().await;
        assert_eq!(world.ledger("a").await, ["reserve", "ship"]);
    }

    #[on(every_pairing)]
    async fn a_signal_from_another_replica_is_heard_whether_early_or_awaited(world: &World) {
        let (one, other) = join!(world.replica::<Reviewed>(), world.replica::<Reviewed>());
        one.begin("awaited").await;
        other.reached("awaited", "review: waiting").await;
        let hold = world.shop.when("early", "reserve", Quirk::Hold);
        one.begin("early").await;
        for key in ["early", "awaited"] {
            other.signal(key, &Review(key.into())).await.unwrap();
        }
        hold.lift();

        for key in ["early", "awaited"] {
            assert_eq!(one.completed(key).await, key);
            let late = other.signal(key, &Review(mug())).await;
            assert!(matches!(late, Err(Error::Refused { refusal: Refusal::NotWaiting, .. })));
        }
    }

    #[on(every_pairing)]
    async fn a_cancel_in_the_middle_of_a_step_still_runs_every_undo(world: &World) {
        let (one, other) = join!(world.replica::<Order>(), world.replica::<Order>());
        let hold = world.shop.when("a", "charge", Quirk::Hold);
        one.begin("a").await;
        hold.sprung().await;
        other.cancel("a", "changed my mind").await.unwrap();
        assert_eq!(one.status("a").await.unwrap(), Status::Compensating);
        hold.lift();

        assert_eq!(
            one.compensated("a").await,
            Cause::Cancelled { reason: "changed my mind".into() }
        );
        assert_eq!(world.ledger("a").await, UNDONE);
    }

    #[on(every_pairing)]
    async fn a_cancel_is_refused_once_the_pivot_is_sent(world: &World) {
        let node = world.replica::<Reviewed>().await;
        let hold = world.shop.when("a", "ship", Quirk::Hold);
        node.begin("a").await;
        node.signal("a", &Review(mug())).await.unwrap();
        hold.sprung().await;
        let refused = node.cancel("a", "too late").await;
        assert!(matches!(refused, Err(Error::Refused { refusal: Refusal::PastPivot, .. })));
        hold.lift();
        node.completed("a").await;
    }

    #[on(databases)]
    async fn every_call_on_an_unknown_key_says_that_there_is_no_such_saga(world: &World) {
        let node = world.replica::<Reviewed>().await;
        let results = [
            node.signal("a", &Review(mug())).await,
            node.cancel("a", "why not").await,
            node.resume("a").await,
            node.status("a").await.map(drop),
            node.history("a").await.map(drop),
            node.outcome("a").await.map(drop),
        ];
        for result in results {
            assert_eq!(result.unwrap_err().to_string(), r#"there is no saga order "a""#);
        }
    }
);
