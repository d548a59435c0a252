//! The topics, and what each must be like.

use std::collections::HashMap;
use std::time::Duration;

use amends_core::limits;
use amends_core::message::Address;
use amends_runtime::Patience;
use amends_runtime::port::{Namespace, PortError, Provision};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::types::RDKafkaErrorCode as Code;
use tokio::time::Instant;

use crate::client::{Listener, PATIENCE, outage};
use crate::renewable::Renewable;
use crate::settings::{BATCH_BYTES, Settings};

/// Room for the largest record that we write: an undo, with its command and its reply.
pub(crate) const RECORD_BYTES: usize = 3 * limits::PAYLOAD;
/// What a record takes beside its body, at most, a dead letter's reason included.
pub(crate) const HEADER_BYTES: usize = 8 << 10;
/// How long readers of the state topic have to see that a saga was deleted.
pub(crate) const TOMBSTONES_LAST: Duration = Duration::from_hours(24);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Topic {
    pub(crate) name: String,
    purpose: Purpose,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Purpose {
    Messages,
    DeadLetters,
    /// With the partitions of its saga's reply topic.
    State(i32),
}

/// What a topic is found to be like.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    pub(crate) partitions: i32,
    /// Its `max.message.bytes`.
    pub(crate) largest: usize,
}

impl Topic {
    /// All versions of a saga share a topic, so that a key has one partition whatever its version.
    pub(crate) fn of(namespace: &Namespace, address: &Address) -> Self {
        match address {
            Address::Participant(name) => {
                Self { name: format!("{namespace}.commands.{name}"), purpose: Purpose::Messages }
            }
            Address::Orchestrator(definition) => Self::replies(namespace, &definition.name),
        }
    }

    pub(crate) fn replies(namespace: &Namespace, saga: &str) -> Self {
        Self { name: format!("{namespace}.replies.{saga}"), purpose: Purpose::Messages }
    }

    pub(crate) fn state(namespace: &Namespace, saga: &str, partitions: i32) -> Self {
        Self { name: format!("{namespace}.state.{saga}"), purpose: Purpose::State(partitions) }
    }

    pub(crate) fn dead_letters(namespace: &Namespace) -> Self {
        Self { name: format!("{namespace}.dead-letters"), purpose: Purpose::DeadLetters }
    }

    pub(crate) fn misfit(&self, what: impl std::fmt::Display) -> PortError {
        PortError::Refused(format!("cannot use Kafka's topic {}: {what}", self.name))
    }

    fn config(&self, replication: i32) -> Vec<(&'static str, String)> {
        let millis = |time: Duration| time.as_millis().to_string();
        let largest =
            if self.purpose == Purpose::DeadLetters { 2 * RECORD_BYTES } else { RECORD_BYTES };
        let mut config = vec![
            ("max.message.bytes", largest.to_string()),
            ("min.insync.replicas", if replication >= 3 { "2" } else { "1" }.into()),
        ];
        config.extend(match self.purpose {
            Purpose::Messages => vec![
                ("cleanup.policy", "delete".into()),
                ("retention.ms", millis(Duration::from_hours(14 * 24))),
            ],
            Purpose::DeadLetters => {
                vec![("cleanup.policy", "delete".into()), ("retention.ms", "-1".into())]
            }
            // The segment being written is never compacted, and a restore reads all of it.
            Purpose::State(_) => vec![
                ("cleanup.policy", "compact".into()),
                ("segment.bytes", (64 << 20).to_string()),
                ("segment.ms", millis(Duration::from_hours(24))),
                ("delete.retention.ms", millis(TOMBSTONES_LAST)),
            ],
        });
        config
    }

    fn check(
        &self,
        partitions: i32,
        config: &HashMap<String, String>,
    ) -> Result<Layout, PortError> {
        let setting = |name: &str| config.get(name).map_or("", String::as_str);
        let (policy, largest) =
            (setting("cleanup.policy"), setting("max.message.bytes").parse().unwrap_or(0));
        let (wanted, harm) = match self.purpose {
            Purpose::State(_) => ("compact", "sagas would be deleted by age"),
            _ => ("delete", "messages with the same key would be lost"),
        };
        if policy != wanted {
            return Err(self.misfit(format_args!(
                "its cleanup.policy is `{policy}`, so {harm}; set it to `{wanted}`"
            )));
        }
        if let Purpose::State(wanted) = self.purpose
            && partitions != wanted
        {
            return Err(self.misfit(format_args!(
                "it has {partitions} partitions, and must have the {wanted} of the saga's reply topic"
            )));
        }
        let tombstones = Duration::from_millis(setting("delete.retention.ms").parse().unwrap_or(0));
        if matches!(self.purpose, Purpose::State(_)) && tombstones < TOMBSTONES_LAST {
            return Err(self.misfit(format_args!(
                "its delete.retention.ms is {}, so a replica could miss a deletion; raise it to {}",
                tombstones.as_millis(),
                TOMBSTONES_LAST.as_millis()
            )));
        }
        let layout = Layout { partitions, largest };
        self.require(layout, BATCH_BYTES).map(|()| layout)
    }

    /// Refuses a topic that does not take records of `bytes`.
    pub(crate) fn require(
        &self,
        Layout { largest, .. }: Layout,
        bytes: usize,
    ) -> Result<(), PortError> {
        if largest >= bytes {
            return Ok(());
        }
        Err(self.misfit(format_args!(
            "its max.message.bytes is {largest}; raise it to {bytes} or more"
        )))
    }
}

/// Creates and inspects topics.
pub(crate) struct Admin {
    client: Renewable<AdminClient<Listener>>,
    provision: Provision,
    partitions: i32,
    replication: Option<i32>,
}

impl Admin {
    pub(crate) fn new(settings: &Settings, provision: Provision) -> Result<Self, PortError> {
        let client = Renewable::new(settings.with(&[]), Listener::default())?;
        Ok(Self {
            client,
            provision,
            partitions: settings.partitions,
            replication: settings.replication,
        })
    }

    /// Creates `topic` if it is missing and we may, and checks it.
    pub(crate) async fn ensure(&self, topic: &Topic) -> Result<Layout, PortError> {
        let (since, mut pauses) = (Instant::now(), Patience::pauses());
        // A new topic takes a moment to be known to every broker.
        while since.elapsed() < PATIENCE {
            let name = topic.name.clone();
            let (brokers, error, partitions) = self
                .client
                .call(move |admin| {
                    let metadata = admin.inner().fetch_metadata(Some(&name), PATIENCE)?;
                    let found = metadata.topics().first();
                    let error = found.and_then(|topic| topic.error()).map(Code::from);
                    Ok((metadata.brokers().len(), error, found.map_or(0, |t| t.partitions().len())))
                })
                .await
                .map_err(outage)?;
            match error {
                None if let Some(config) = self.describe(topic).await? => {
                    if brokers > 1 && config.get("min.insync.replicas").is_some_and(|it| it == "1")
                    {
                        tracing::warn!(
                            topic.name,
                            "min.insync.replicas is 1, so one broker can lose records"
                        );
                    }
                    return topic.check(partitions as i32, &config);
                }
                Some(Code::UnknownTopicOrPartition) => self.create(topic, brokers as i32).await?,
                None | Some(Code::LeaderNotAvailable) => {}
                Some(code) => return Err(topic.misfit(code)),
            }
            pauses.take().await;
        }
        Err(PortError::Unavailable(format!("Kafka's topic {} is not ready", topic.name)))
    }

    async fn create(&self, topic: &Topic, brokers: i32) -> Result<(), PortError> {
        if self.provision == Provision::Verify {
            return Err(topic.misfit("it does not exist; have it created, or let Amends create it"));
        }
        let replication = match (self.replication, brokers) {
            (Some(replication), _) => replication,
            (None, ..=1) => 1,
            // A third may only be down, and the topic would stay short of a replica for good.
            (None, 2) => {
                return Err(
                    topic.misfit("only 2 brokers are up; start a third, or say `?replication=2`")
                );
            }
            (None, _) => 3,
        };
        let partitions = match topic.purpose {
            Purpose::Messages => self.partitions,
            Purpose::DeadLetters => 1,
            Purpose::State(partitions) => partitions,
        };
        let config = topic.config(replication);
        let new = NewTopic::new(&topic.name, partitions, TopicReplication::Fixed(replication));
        let new = config.iter().fold(new, |new, (key, value)| new.set(key, value));
        let admin = self.client.current();
        match admin.create_topics([&new], &options()).await.map_err(outage)?.pop() {
            Some(Err((_, code)))
                if !matches!(code, Code::TopicAlreadyExists | Code::RequestTimedOut) =>
            {
                Err(topic.misfit(format_args!("it cannot be created: {code}")))
            }
            _ => Ok(()),
        }
    }

    async fn describe(&self, topic: &Topic) -> Result<Option<HashMap<String, String>>, PortError> {
        let resource = ResourceSpecifier::Topic(&topic.name);
        let admin = self.client.current();
        match admin.describe_configs([&resource], &options()).await.map_err(outage)?.pop() {
            Some(Ok(found)) if !found.entries.is_empty() => Ok(Some(
                found.entries.into_iter().filter_map(|e| Some((e.name, e.value?))).collect(),
            )),
            Some(Err(code @ Code::TopicAuthorizationFailed)) => {
                Err(topic.misfit(format_args!("{code}; grant DescribeConfigs on it")))
            }
            _ => Ok(None),
        }
    }
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(PATIENCE)).operation_timeout(Some(PATIENCE))
}
