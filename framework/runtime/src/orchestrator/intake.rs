//! Takes an orchestrator's messages to the lanes, and settles each once its effect is durable.

use std::sync::Arc;
use std::time::Duration;

use amends_core::message::{Message, Notice};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::Instant;

use super::Core;
use crate::port::{Delivery, Miss, Subscription};
use crate::{Crew, Patience};

/// The most messages of one subscription that are in hand.
pub(super) const PREFETCH: u16 = 2000;
/// How long a signal waits for its saga, whose start another replica may have in hand.
const SIGNAL_WAITS: Duration = Duration::from_secs(30);

pub(super) async fn run(core: Arc<Core>, mut subscription: Subscription, crew: Crew) {
    // Futures are first polled in the order of their pushing, so ticks stay behind responses.
    let mut in_hand = FuturesUnordered::new();
    let mut stopping = std::pin::pin!(crew.stopping());
    loop {
        let room = in_hand.len() < usize::from(PREFETCH);
        tokio::select! {
            biased;
            Some(delivery) = subscription.recv(), if room => in_hand.push(take(&core, delivery, &crew)),
            Some(()) = in_hand.next() => {}
            () = &mut stopping => break,
        }
    }
    drop(subscription);
    while in_hand.next().await.is_some() {}
}

async fn take(core: &Core, Delivery { message, receipt, origin }: Delivery, crew: &Crew) {
    let Message::Notice(saga, notice) = message else {
        return receipt.dead_letter("a command was sent to an orchestrator");
    };
    let submit = || core.submit(saga.id, core.task(&saga, notice.clone()), origin.clone());
    let mut verdict = submit().await;
    // A caller who waits for the verdict is told of a refusal, and needs no dead letter.
    let is_asked = origin.as_ref().is_some_and(|origin| origin.is_asked());
    if !is_asked && matches!((&notice, &verdict), (Notice::Signal(_), Err(Miss::NotFound))) {
        let (since, mut pauses) = (Instant::now(), Patience::pauses());
        // Time in which the start could not have got through does not count.
        let waited = || since.elapsed().min(core.clock.calm_for(&core.routes));
        while matches!(verdict, Err(Miss::NotFound)) && waited() < SIGNAL_WAITS {
            let Some(()) = crew.unless_stopping(pauses.take()).await else { return };
            verdict = submit().await;
        }
    }
    match (verdict, origin) {
        (Err(Miss::Dropped), _) => {}
        (Ok(_), _) => receipt.acknowledge(),
        _ if is_asked || matches!(notice, Notice::Tick { .. }) => receipt.acknowledge(),
        (Err(Miss::Unrunnable(reason)), Some(origin))
            if !core.graphs.contains_key(&saga.definition) =>
        {
            tracing::warn!(%saga, reason, "a message is left for an owner that has its version");
            origin.leave();
        }
        (Err(miss), _) => receipt.dead_letter(&miss.explain(saga).to_string()),
    }
}
