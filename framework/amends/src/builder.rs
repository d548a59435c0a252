use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use amends_core::Saga;
use amends_core::graph::{DefinitionError, Graph};
use amends_runtime::SetupError;
use amends_runtime::participant::Service;
use amends_runtime::port::{Namespace, Provision, Store};

use crate::{Amends, Broker};

/// Says what this process runs, and on what. [`Amends::builder`] makes one.
#[must_use]
pub struct Builder {
    pub(crate) namespace: String,
    pub(crate) store: Option<StoreChoice>,
    pub(crate) broker: Broker,
    pub(crate) routes: BTreeMap<String, Broker>,
    pub(crate) sagas: Vec<Result<Graph, DefinitionError>>,
    pub(crate) services: Vec<Service>,
    pub(crate) migrate: bool,
    pub(crate) provision: Provision,
    pub(crate) grace: Duration,
}

pub(crate) enum StoreChoice {
    Url(String),
    Custom(Arc<dyn Store>),
}

impl Builder {
    pub(crate) fn new() -> Self {
        Self {
            namespace: Namespace::DEFAULT.into(),
            store: None,
            broker: Broker::InProcess,
            routes: BTreeMap::new(),
            sagas: Vec::new(),
            services: Vec::new(),
            migrate: true,
            provision: Provision::Declare,
            grace: Duration::from_secs(3),
        }
    }

    /// Keeps this application's tables and queues apart from others'. All its services use the
    /// same one. The default is `amends`.
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), ..self }
    }

    /// Where sagas are kept: `postgres://…`, `sqlite://FILE`, or `kafka://…` if that is the broker
    /// too. With no broker, the default is the SQLite file `amends.db` in the working directory.
    pub fn store(self, url: impl Into<String>) -> Self {
        Self { store: Some(StoreChoice::Url(url.into())), ..self }
    }

    /// Keeps sagas in a store of your own. It is closed at shutdown.
    pub fn custom_store(self, store: Arc<dyn Store>) -> Self {
        Self { store: Some(StoreChoice::Custom(store)), ..self }
    }

    /// What carries commands, for every participant without a [`route`](Self::route). The default
    /// is [`Broker::InProcess`].
    pub fn broker(self, broker: impl Into<Broker>) -> Self {
        Self { broker: broker.into(), ..self }
    }

    /// What carries the commands of one participant.
    pub fn route(mut self, participant: impl Into<String>, broker: impl Into<Broker>) -> Self {
        self.routes.insert(participant.into(), broker.into());
        self
    }

    /// Runs sagas of `S` in this process.
    pub fn saga<S: Saga>(mut self) -> Self {
        self.sagas.push(Graph::of::<S>());
        self
    }

    /// Serves the commands of a [`Participant`](crate::Participant) in this process.
    pub fn participant(mut self, participant: impl Into<Service>) -> Self {
        self.services.push(participant.into());
        self
    }

    /// Applies no migration, and fails to start if one is missing.
    pub fn verify_migrations(self) -> Self {
        Self { migrate: false, ..self }
    }

    /// Declares no exchange, queue or topic, and fails to start if one is missing or differs.
    pub fn verify_topology(self) -> Self {
        Self { provision: Provision::Verify, ..self }
    }

    /// How long the store and brokers must have been well, after a start or an outage, before any
    /// timer fires. It lets participants reconnect and answer. The default is 3 seconds.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// Connects, migrates, declares, and starts working in the background.
    pub async fn start(self) -> Result<Amends, SetupError> {
        Amends::start(self).await
    }
}
