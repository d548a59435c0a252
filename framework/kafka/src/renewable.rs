//! A client that is replaced when it no longer works.
//!
//! A Kafka broker that is starting or stopping can answer that its cluster has no brokers.
//! librdkafka then forgets them all, the bootstrap servers too, and never connects again.

use std::convert::Infallible;
use std::sync::Mutex;
use std::time::Duration;

use amends_runtime::lock;
use amends_runtime::port::PortError;
use rdkafka::ClientConfig;
use rdkafka::config::FromClientConfigAndContext;
use rdkafka::error::KafkaResult;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::client::{Client, Listener, PATIENCE};

const PROBE_EVERY: Duration = Duration::from_secs(1);

type Make<T> = Box<dyn Fn() -> Result<Client<T>, PortError> + Send + Sync>;

pub(crate) struct Renewable<T: Send + Sync + 'static> {
    make: Make<T>,
    client: watch::Sender<Client<T>>,
    failing_since: Mutex<Option<Instant>>,
}

impl<T: Send + Sync + 'static> Renewable<T> {
    pub(crate) fn new(config: ClientConfig, listener: Listener) -> Result<Self, PortError>
    where
        T: FromClientConfigAndContext<Listener>,
    {
        Self::made_by(move || Client::new(&config, listener.clone()))
    }

    pub(crate) fn made_by(
        make: impl Fn() -> Result<Client<T>, PortError> + Send + Sync + 'static,
    ) -> Result<Self, PortError> {
        let client = watch::Sender::new(make()?);
        Ok(Self { make: Box::new(make), client, failing_since: Mutex::default() })
    }

    pub(crate) fn current(&self) -> Client<T> {
        self.client.borrow().clone()
    }

    /// Gives the current client, and then each of its successors.
    pub(crate) fn succession(&self) -> watch::Receiver<Client<T>> {
        self.client.subscribe()
    }

    /// Keeps the old client if a new one cannot be made.
    pub(crate) fn renew(&self) {
        if let Ok(new) = (self.make)() {
            self.client.send_replace(new);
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

    /// Keeps asking about `topic`, for a consumer: one that has lost its cluster is only silent.
    pub(crate) async fn keep_in_touch<C>(&self, topic: &str) -> Infallible
    where
        T: rdkafka::consumer::Consumer<C>,
        C: rdkafka::consumer::ConsumerContext,
    {
        loop {
            tokio::time::sleep(PROBE_EVERY).await;
            let topic = topic.to_owned();
            _ = self.call(move |it| it.fetch_metadata(Some(&topic), PROBE_EVERY).map(drop)).await;
        }
    }

    pub(crate) async fn close(self) {
        let last = self.current();
        drop(self);
        last.close().await;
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
            Renewable::new(ClientConfig::new(), Listener::default()).unwrap();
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
