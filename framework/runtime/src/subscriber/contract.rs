use amends_core::{Data, Event};

use super::listener::Occasion;
use crate::Error;
use crate::participant::{Failure, Kind, Transactional};

/// Reacts to events that are read as `E`. An attempt that outlasts the subscriber's timeout is dropped.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no handler for the event `{E}`",
    note = "implement `Subscribe<{E}>` for `{Self}`"
)]
pub trait Subscribe<E: Data>: Send + Sync + 'static {
    /// How an event comes to take effect once: [`Transactional`] or
    /// [`NoInbox`](crate::participant::NoInbox).
    type Kind: Kind;

    /// Does the work. A transient failure is tried again later, and a bug is dead-lettered.
    fn on(
        &self,
        event: E,
        cx: &mut EventContext<'_, Self::Kind>,
    ) -> impl Future<Output = Result<(), Failure>> + Send;
}

/// What a handler knows beside its event, and the transaction that it is lent, if any.
pub struct EventContext<'a, K: Kind> {
    pub(super) occasion: &'a Occasion<'a>,
    pub(super) lent: &'a mut K::Lent,
}

impl<K: Kind> EventContext<'_, K> {
    /// The event's id, which is the same in every delivery.
    pub fn id(&self) -> &str {
        &self.occasion.id
    }

    /// The event's type. For a plain message, its routing key or topic.
    pub fn event_type(&self) -> &str {
        &self.occasion.event.name
    }

    /// The key that it was published under, which for a saga's event is the saga's. A plain
    /// message has its Kafka key, or an empty one.
    pub fn key(&self) -> &str {
        &self.occasion.event.key
    }

    /// Which attempt this is, from 1. An attempt can be delivered more than once.
    pub fn attempt(&self) -> u32 {
        self.occasion.attempt
    }
}

impl<DB: sqlx::Database> EventContext<'_, Transactional<DB>> {
    /// The transaction in which the handler's writes commit together with its inbox row.
    pub fn transaction(&mut self) -> &mut DB::Connection {
        self.lent
    }

    /// Publishes another event, if and only if the transaction commits.
    pub fn publish(&mut self, key: &str, event: &impl Event) -> Result<(), Error> {
        self.occasion.drafts.add(key, event)
    }
}
