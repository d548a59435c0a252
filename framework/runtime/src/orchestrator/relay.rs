//! Publishes committed requests from memory, until their transport confirms them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use amends_core::machine::Input;
use amends_core::message::{Answer, Fault, Message, Request};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::Core;
use super::mailbox::Task;
use super::outbox::{Parcel, Ticket};
use crate::port::{Confirm, Miss, PortError};
use crate::{Crew, Patience};

/// With this many bytes of requests unconfirmed, starts, timers and sweeps wait.
const DEEP: usize = 32 << 20;
/// What a request takes in memory beside its body.
const OVERHEAD: usize = 2048;

pub(super) struct Relay {
    crew: Crew,
    /// Bytes of requests that are unconfirmed.
    depth: AtomicUsize,
    shallower: Notify,
    closed: AtomicBool,
    patience: Patience,
}

impl Relay {
    pub(super) fn new(crew: Crew) -> Self {
        Self {
            crew,
            depth: AtomicUsize::new(0),
            shallower: Notify::new(),
            closed: AtomicBool::new(false),
            patience: Patience::new("publishing a command"),
        }
    }

    /// Publishes `parcels`, whose clocks the machine started at `decided`.
    pub(super) fn send(&self, core: &Arc<Core>, parcels: Vec<Parcel>, decided: Instant) {
        let mut flights = FuturesUnordered::new();
        for Parcel { requests, ticket, .. } in parcels {
            for request in requests {
                self.depth.fetch_add(weight(&request), Ordering::Relaxed);
                core.admission.sending(&request.participant);
                let confirm = publish(core, &request);
                flights.push(follow(core.clone(), request, confirm, ticket.clone(), decided));
            }
        }
        if !flights.is_empty() {
            self.crew.spawn(async move { while flights.next().await.is_some() {} });
        }
    }

    /// Waits until the backlog is shallow. One waiter is let through at a time, so that a crowd
    /// does not overshoot.
    pub(super) async fn room(&self) {
        let mut waited = false;
        while self.depth.load(Ordering::Relaxed) >= DEEP && !self.closed.load(Ordering::Relaxed) {
            self.shallower.notified().await;
            waited = true;
        }
        if waited {
            self.shallower.notify_one();
        }
    }

    pub(super) fn stop_retrying(&self) {
        self.crew.ask_to_stop();
    }

    /// Waits for the publishes that are under way.
    pub(super) async fn stop(&self) {
        self.crew.stop().await;
    }

    pub(super) fn close(&self) {
        self.closed.store(true, Ordering::Relaxed);
        self.shallower.notify_one();
    }
}

pub(super) fn weight(request: &Request) -> usize {
    OVERHEAD + request.body.len()
}

fn publish(core: &Core, request: &Request) -> Confirm {
    core.routes.to(&request.participant).publish(Message::Request(request.clone()))
}

/// Sees one request to its confirm. If that never comes, its outbox row stays to be swept.
async fn follow(
    core: Arc<Core>,
    request: Request,
    first: Confirm,
    ticket: Ticket,
    decided: Instant,
) {
    let relay = &core.relay;
    let news = match first.await {
        // A step's clock starts at the confirm. A prompt one is not worth a write.
        Ok(()) if decided.elapsed() <= request.timeout / 10 => Some(()),
        result => Box::pin(follow_up(&core, &request, result)).await,
    };
    if news.is_some() {
        ticket.confirm_one();
    }
    core.admission.sent(&request.participant);
    let before = relay.depth.fetch_sub(weight(&request), Ordering::Relaxed);
    if before >= DEEP {
        relay.shallower.notify_one();
    }
}

/// Publishes until the transport takes or refuses the request, and tells its saga which.
async fn follow_up(
    core: &Core,
    request: &Request,
    mut result: Result<(), PortError>,
) -> Option<()> {
    let mut pauses = Patience::pauses();
    let news = loop {
        match result {
            Ok(()) => break Input::Confirmed(request.call.key, request.attempt),
            Err(PortError::Refused(reason)) => {
                break Input::Response(request.response(Answer::Failed(Fault::bug(reason))));
            }
            Err(error) => {
                core.relay.crew.unless_stopping(pauses.take()).await?;
                core.relay.patience.complain(&error);
            }
        }
        result = publish(core, request).await;
    };
    let verdict = core.submit(request.saga.id, Task::Apply(news), None).await;
    (!matches!(verdict, Err(Miss::Dropped))).then_some(())
}
