use std::sync::Arc;
use std::time::Duration;

use amends_core::Saga;
use amends_runtime::participant::Host;
use amends_runtime::port::{DeadLetter, Namespace, Setup, Store};
use amends_runtime::{
    Client, Crew, Entrance, Error, KeepAlive, Orchestrator, PostRelay, Routes, SetupError,
};
use amends_sql::{Backend, Outbox, SqlStore};
use futures_util::future::join_all;

use crate::adapters::{Adapters, Choices};
use crate::builder::StoreChoice;
use crate::{Builder, wiring};

const DEFAULT_STORE: &str = "sqlite://amends.db";
/// Inside the 30 seconds that Kubernetes allows by default.
const DRAIN_WITHIN: Duration = Duration::from_secs(25);

/// Amends, running in this process. It is cheap to clone.
///
/// It runs until [`shutdown`](Self::shutdown), or until it and all its clients and outboxes are
/// dropped, which stops it as a crash would. Neither loses anything.
#[derive(Clone)]
#[must_use = "Amends stops when it is dropped"]
pub struct Amends(Arc<Parts>);

struct Parts {
    setup: Setup,
    store: Option<Arc<dyn Store>>,
    sql_store: Option<SqlStore>,
    routes: Arc<Routes>,
    orchestrator: Option<Orchestrator>,
    hosts: Crew,
    relays: Crew,
    keep_alive: KeepAlive,
}

impl Amends {
    /// Begins to say what this process runs.
    pub fn builder() -> Builder {
        Builder::new()
    }

    pub(crate) async fn start(mut builder: Builder) -> Result<Self, SetupError> {
        let graphs = wiring::check(&mut builder)?;
        let setup =
            Setup { namespace: Namespace::new(&builder.namespace)?, migrate: builder.migrate };
        let default = (!graphs.is_empty()).then(|| StoreChoice::Url(DEFAULT_STORE.into()));
        let Builder { store, broker, routes, provision, .. } = builder;
        let choices = Choices { store: store.or(default), broker, routes, provision };
        let Adapters { store, sql_store, routes } = choices.connect(&setup).await?;

        let (hosts, keep_alive) = Crew::new();
        let relays = hosts.another();
        Host::start_all(builder.services, &setup, &routes, &hosts).await?;
        let mut orchestrator = None;
        if let Some(store) = store.clone().filter(|_| !graphs.is_empty()) {
            let started = Orchestrator::start(store, routes.clone(), graphs, builder.grace, &hosts);
            orchestrator = Some(started.await?);
        }
        if let Some(sql_store) = &sql_store {
            PostRelay::start(
                sql_store.posts.clone(),
                Entrance::new(&routes, orchestrator.as_ref()),
                &relays,
            );
        }
        let parts =
            Parts { setup, store, sql_store, routes, orchestrator, hosts, relays, keep_alive };
        Ok(Self(Arc::new(parts)))
    }

    /// The client for sagas of `S`, which this process must run.
    pub fn client<S: Saga>(&self) -> Result<Client<S>, SetupError> {
        let orchestrator = self.0.orchestrator.as_ref();
        orchestrator.and_then(|it| it.client(self.0.keep_alive.clone())).ok_or_else(|| {
            let (name, version) = (S::NAME, S::VERSION);
            SetupError::Wiring(vec![format!(
                "this process does not run saga {name}.v{version}; add it with `.saga::<…>()`"
            )])
        })
    }

    /// Opens the outbox in the database of `pool`, and relays from it from now on. Call it once
    /// for each database, at start-up, so that what an earlier run left there is relayed too.
    pub async fn outbox<DB: Backend>(
        &self,
        pool: &sqlx::Pool<DB>,
    ) -> Result<Outbox<DB>, SetupError> {
        let Parts { setup, sql_store, routes, orchestrator, relays, keep_alive, .. } = &*self.0;
        let crew = (relays, keep_alive.clone());
        let entrance = Entrance::new(routes, orchestrator.as_ref());
        Outbox::open(pool.clone(), setup, sql_store.clone(), entrance, crew).await
    }

    /// Whether this process can do its work now, for a readiness probe: every broker is getting
    /// messages through, the store of the sagas that it runs is answering, and it is not shutting
    /// down. It asks no server, and becomes true again by itself after an outage.
    pub fn is_ready(&self) -> bool {
        let Parts { routes, orchestrator, relays, .. } = &*self.0;
        !relays.is_stopping()
            && orchestrator.iter().all(Orchestrator::store_answers)
            && routes.all().iter().all(|transport| transport.healthy_since().is_some())
    }

    /// The oldest messages that could have no effect, up to `most` from each broker.
    pub async fn dead_letters(&self, most: u32) -> Result<Vec<DeadLetter>, Error> {
        let mut letters = Vec::new();
        for transport in self.0.routes.all() {
            letters.extend(transport.dead_letters(most).await?);
        }
        Ok(letters)
    }

    /// Takes no more work, lets running handlers finish, commits and acknowledges what is in hand,
    /// and closes its connections. Sagas go on at another replica, or at the next start. After 25
    /// seconds it stops waiting.
    pub async fn shutdown(&self) {
        if tokio::time::timeout(DRAIN_WITHIN, self.drain()).await.is_err() {
            tracing::warn!(
                "Amends did not drain in {DRAIN_WITHIN:?}; the rest is left to recovery"
            );
        }
        self.0.keep_alive.abort();
    }

    /// The hosts stop before the orchestrator, which their last responses may have to reach.
    async fn drain(&self) {
        let Parts { store, routes, orchestrator, hosts, relays, .. } = &*self.0;
        relays.stop().await;
        join_all(orchestrator.iter().map(Orchestrator::wind_down)).await;
        hosts.stop().await;
        join_all(orchestrator.iter().map(Orchestrator::stop)).await;
        join_all(routes.all().iter().map(|transport| transport.close())).await;
        join_all(store.iter().map(|store| store.close())).await;
    }
}

impl std::fmt::Debug for Amends {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Amends").field("namespace", &self.0.setup.namespace).finish_non_exhaustive()
    }
}
