use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex};

use amends_core::message::{Address, Message};
use amends_runtime::port::{
    Backlog, Confirm, DeadLetter, Namespace, PortError, Provision, Subscription, Transport,
};
use amends_runtime::{Crew, KeepAlive, SetupError, lock};
use async_trait::async_trait;
use futures_util::TryFutureExt;
use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::claim::Committer;
use crate::cluster::Cluster;
use crate::codec::Record;
use crate::consumer::Consumer;
use crate::gauge::Gauge;
use crate::settings::Settings;
use crate::topics::Topic;

/// The transport: a command topic for each participant and a reply topic for each saga.
pub struct Kafka {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) crew: Crew,
    /// By consumer group.
    gauges: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Gauge>>>>,
    _keep_alive: KeepAlive,
}

impl Kafka {
    /// Connects to `kafka://…`, and makes sure of the dead-letter topic.
    pub async fn connect(
        url: &str,
        namespace: &Namespace,
        provision: Provision,
    ) -> Result<Self, SetupError> {
        Self::open(Settings::parse(url).map_err(SetupError::Misconfigured)?, namespace, provision)
            .await
    }

    pub(crate) async fn open(
        settings: Settings,
        namespace: &Namespace,
        provision: Provision,
    ) -> Result<Self, SetupError> {
        let (crew, keep_alive) = Crew::new();
        let cluster = Cluster::connect(settings, namespace, provision, &crew).await?;
        Ok(Self { cluster, crew, gauges: Mutex::default(), _keep_alive: keep_alive })
    }

    pub(crate) fn topic(&self, address: &Address) -> Topic {
        Topic::of(&self.cluster.namespace, address)
    }

    fn group(&self, address: &Address) -> String {
        let topic = self.topic(address).name;
        version(address).map_or(topic.clone(), |version| format!("{topic}.v{version}"))
    }

    pub(crate) async fn backlog_of(
        &self,
        topic: Topic,
        group: String,
    ) -> Result<Option<Backlog>, PortError> {
        let gauge = match lock(&self.gauges).entry(group) {
            Entry::Occupied(entry) => entry.get().clone(),
            Entry::Vacant(entry) => {
                let gauge = Gauge::new(&self.cluster, topic, entry.key())?;
                entry.insert(Arc::new(gauge.into())).clone()
            }
        };
        gauge.lock().await.backlog(&self.cluster).await.map(Some)
    }
}

fn version(address: &Address) -> Option<u32> {
    match address {
        Address::Participant(_) => None,
        Address::Orchestrator(definition) => Some(definition.version),
    }
}

#[async_trait]
impl Transport for Kafka {
    async fn prepare(&self, address: &Address) -> Result<(), PortError> {
        self.cluster.layout(&self.topic(address)).await.map(drop)
    }

    fn publish(&self, message: Message) -> Confirm {
        let sent = self.cluster.send(self.topic(&message.address()), None, Record::of(&message));
        Box::pin(sent.map_ok(drop))
    }

    async fn subscribe(&self, address: &Address, prefetch: u16) -> Result<Subscription, PortError> {
        let (topic, group) = (self.topic(address), self.group(address));
        let mut consumer = Consumer::new(&self.cluster, topic, &group, Committer::Consumer).await?;
        consumer.version = version(address);
        let (subscriber, subscription) = mpsc::unbounded_channel();
        self.crew.spawn(async move {
            consumer.run(&subscriber, prefetch).await;
            consumer.member.close().await;
        });
        Ok(subscription)
    }

    async fn backlog(&self, address: &Address) -> Result<Option<Backlog>, PortError> {
        self.backlog_of(self.topic(address), self.group(address)).await
    }

    fn healthy_since(&self) -> Option<Instant> {
        self.cluster.health.since()
    }

    async fn dead_letters(&self, most: u32) -> Result<Vec<DeadLetter>, PortError> {
        let (topic, mut letters) = (Topic::dead_letters(&self.cluster.namespace), Vec::new());
        for partition in 0..self.cluster.layout(&topic).await?.partitions {
            let records =
                self.cluster.read(&topic, partition, most as usize - letters.len()).await?;
            letters.extend(records.iter().map(Record::dead_letter));
        }
        Ok(letters)
    }

    async fn close(&self) {
        self.crew.stop().await;
    }
}
