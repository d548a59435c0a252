//! The inbox table for a handler whose writes commit with its row.

use std::sync::Arc;

use amends_core::inbox::{self, Entry, Plan};
use amends_core::message::{Answer, Fault, FaultKind};
use async_trait::async_trait;

use super::endpoint::Procedure;
use super::handler::{Handler, Order, Trouble};
use crate::port::{Inbox, InboxLock, InboxRow};

pub(super) struct InTransaction<I: Inbox> {
    pub(super) handler: Box<dyn Handler<I::Connection>>,
    pub(super) inbox: Arc<I>,
}

#[async_trait]
impl<I: Inbox> Procedure for InTransaction<I> {
    async fn follow(&self, order: &Order<'_>) -> Result<Option<Answer>, Trouble> {
        // A rejection is recorded by a second transaction, the first having been rolled back to
        // discard the handler's writes. That spares every other command a savepoint.
        let mut rejection = None;
        loop {
            let mut lock = self
                .inbox
                .lock(order.request.call.command().to_string(), order.request.timeout)
                .await?;
            let result = match inbox::plan(lock.row().map(|row| &row.entry), &order.arrival) {
                Plan::Answer(answer) => return Ok(lock.roll_back().await.map(|()| answer)?),
                Plan::Bury => Ok(Entry::Tombstone),
                Plan::Undo(reply) => self
                    .handler
                    .undo(order, &reply, lock.connection())
                    .await
                    .map(|()| Entry::Undone),
                Plan::Run if let Some(rejection) = rejection.take() => Ok(rejection),
                Plan::Run => match self.handler.run(order, lock.connection()).await {
                    Ok(entry @ Entry::Rejected(_)) => {
                        rejection = Some(entry);
                        order.drafts.discard();
                        lock.roll_back().await?;
                        continue;
                    }
                    result => result,
                },
                Plan::FindOut => Err(Fault::bug(
                    "an `Outside` handler left this command in doubt, and only one can find out",
                )
                .into()),
            };
            let row = match result {
                Ok(entry) => InboxRow::new(entry, lock.now()),
                Err(trouble) => return Err(blame(&*self.inbox, lock, trouble).await?),
            };
            order.drafts.write(&mut *lock).await?;
            lock.commit(&row).await?;
            if let Plan::Answer(answer) = inbox::plan(Some(&row.entry), &order.arrival) {
                return Ok(answer);
            }
        }
    }
}

/// Rolls back after a handler's trouble, and gives it back only if the database is there. If
/// not, the outage is to blame, and must cost no attempt.
pub(crate) async fn blame<I: Inbox>(
    inbox: &I,
    lock: Box<dyn InboxLock<I::Connection>>,
    trouble: Trouble,
) -> Result<Trouble, Trouble> {
    if matches!(&trouble, Trouble::Fault(fault) if fault.kind == FaultKind::TimedOut) {
        // The handler's query may still be running, and holding the row.
        drop(lock);
        inbox.ping().await?;
    } else {
        lock.roll_back().await?;
    }
    Ok(trouble)
}
