//! A client that is replaced when it no longer works.
//!
//! After a broker's restart a librdkafka client can stay unconnected for good, while others reach
//! the same broker.

use std::sync::Mutex;

use amends_runtime::lock;
use amends_runtime::port::PortError;
use rdkafka::ClientConfig;
use rdkafka::config::FromClientConfigAndContext;
use rdkafka::error::KafkaResult;
use tokio::time::Instant;

use crate::client::{Client, Listener, PATIENCE};

pub(crate) struct Renewable<T: Send + Sync + 'static> {
    config: ClientConfig,
    pub(crate) listener: Listener,
    client: Mutex<Client<T>>,
    failing_since: Mutex<Option<Instant>>,
}

impl<T: FromClientConfigAndContext<Listener> + Send + Sync + 'static> Renewable<T> {
    pub(crate) fn new(config: ClientConfig) -> Result<Self, PortError> {
        let listener = Listener::default();
        let client = Mutex::new(Client::new(&config, listener.clone())?);
        Ok(Self { config, listener, client, failing_since: Mutex::default() })
    }

    pub(crate) fn current(&self) -> Client<T> {
        lock(&self.client).clone()
    }

    /// Keeps the old client if a new one cannot be made.
    pub(crate) fn renew(&self) {
        if let Ok(new) = Client::new(&self.config, self.listener.clone()) {
            *lock(&self.client) = new;
        }
    }

    /// Makes a call that blocks. A client whose calls have all failed for a while is replaced.
    pub(crate) async fn call<R: Send + 'static>(
        &self,
        call: impl FnOnce(&T) -> KafkaResult<R> + Send + 'static,
    ) -> KafkaResult<R> {
        let result = self.current().call(call).await;
        let mut since = lock(&self.failing_since);
        *since = result.is_err().then(|| since.unwrap_or_else(Instant::now));
        if since.take_if(|since| since.elapsed() >= PATIENCE).is_some() {
            self.renew();
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use rdkafka::consumer::{BaseConsumer, Consumer};
    use rdkafka::error::KafkaError;

    use super::*;

    #[tokio::test]
    async fn only_a_client_that_keeps_failing_is_replaced() {
        let client: Renewable<BaseConsumer<Listener>> =
            Renewable::new(ClientConfig::new()).unwrap();
        let first = client.current();
        let is_first = || client.current().client().native_ptr() == first.client().native_ptr();
        let fail = async || client.call(|_| Err::<(), _>(KafkaError::Canceled)).await.unwrap_err();
        let wait = || lock(&client.failing_since).iter_mut().for_each(|since| *since -= PATIENCE);

        fail().await;
        wait();
        client.call(|_| Ok(())).await.unwrap();
        fail().await;
        assert!(is_first());

        wait();
        fail().await;
        assert!(!is_first());
    }
}
