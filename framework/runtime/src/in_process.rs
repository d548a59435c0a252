use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use amends_core::message::{Address, Message};
use async_trait::async_trait;
use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::lock;
use crate::port::{
    Confirm, DeadLetter, Delivery, PortError, Settlement, Store, Subscription, Transport,
};

/// The transport for handlers in the orchestrator's own process.
///
/// It keeps nothing. A message is confirmed only when its consumer's effect, or its dead letter,
/// is durable, so until then its sender's outbox still has it.
pub struct InProcess {
    /// Keeps the dead letters.
    store: Arc<dyn Store>,
    subscribers: Mutex<HashMap<Address, mpsc::UnboundedSender<Delivery>>>,
    created_at: Instant,
}

impl InProcess {
    /// A transport whose dead letters go to `store`.
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store, subscribers: Mutex::default(), created_at: Instant::now() }
    }
}

#[async_trait]
impl Transport for InProcess {
    async fn prepare(&self, _: &Address) -> Result<(), PortError> {
        Ok(())
    }

    fn publish(&self, message: Message) -> Confirm {
        let address = message.address();
        let (delivery, settlement) = Delivery::new(message.clone());
        if let Some(subscriber) = lock(&self.subscribers).get(&address) {
            _ = subscriber.send(delivery);
        }
        let store = self.store.clone();
        Box::pin(async move {
            match settlement.await {
                Ok(Settlement::Acknowledged) => Ok(()),
                Ok(Settlement::DeadLetter(reason)) => {
                    let letter = DeadLetter::new(address.to_string(), reason, (&message).into());
                    store.bury(&letter).await.map_err(|e| PortError::Unavailable(e.to_string()))
                }
                Err(_) => Err(PortError::Unavailable(format!(
                    "nothing in this process took the message for {address}"
                ))),
            }
        })
    }

    async fn subscribe(&self, address: &Address, _: u16) -> Result<Subscription, PortError> {
        let (subscriber, subscription) = mpsc::unbounded_channel();
        lock(&self.subscribers).insert(address.clone(), subscriber);
        Ok(subscription)
    }

    fn healthy_since(&self) -> Option<Instant> {
        Some(self.created_at)
    }

    async fn dead_letters(&self, most: u32) -> Result<Vec<DeadLetter>, PortError> {
        self.store.dead_letters(most).await
    }

    async fn close(&self) {}
}
