use std::collections::HashSet;
use std::sync::Arc;

use amends_core::{Command, id};
use async_trait::async_trait;
use futures_util::future::BoxFuture;

use super::{Endpoint, Handle, Hosted};
use crate::SetupError;
use crate::port::{Inbox, OpenInbox, Setup};

const DEFAULT_CONCURRENCY: u16 = 512;

/// A value with handlers, the commands that it serves, and the database that has their inbox.
pub struct Participant<H, I = NoDatabase> {
    handlers: Arc<H>,
    database: Box<dyn OpenInbox<I>>,
    commands: Vec<Mount<H, I>>,
    names: Vec<Served>,
    concurrency: u16,
}

type Mount<H, I> = Box<dyn FnOnce(Arc<H>, Arc<I>) -> Endpoint + Send>;

/// Stands for the inbox of a participant that has no database.
pub struct NoDatabase;

#[async_trait]
impl OpenInbox<NoDatabase> for NoDatabase {
    async fn open_inbox(&self, _: &Setup) -> Result<Self, SetupError> {
        Ok(Self)
    }
}

impl<H: Send + Sync + 'static> Participant<H> {
    /// A participant that serves nothing yet.
    pub fn new(handlers: H) -> Self {
        Self {
            handlers: Arc::new(handlers),
            database: Box::new(NoDatabase),
            commands: Vec::new(),
            names: Vec::new(),
            concurrency: DEFAULT_CONCURRENCY,
        }
    }

    /// Keeps the inbox in the database of this sqlx pool, where transactional handlers work too.
    pub fn database<I: Inbox>(self, pool: impl OpenInbox<I>) -> Participant<H, I> {
        let remount = |mount: Mount<H, NoDatabase>| -> Mount<H, I> {
            Box::new(|handlers, _| mount(handlers, Arc::new(NoDatabase)))
        };
        Participant {
            handlers: self.handlers,
            database: Box::new(pool),
            commands: self.commands.into_iter().map(remount).collect(),
            names: self.names,
            concurrency: self.concurrency,
        }
    }
}

impl<H: Send + Sync + 'static, I: Send + Sync + 'static> Participant<H, I> {
    /// Serves the command `C`, and its undo.
    #[must_use]
    pub fn serve<C: Command>(mut self) -> Self
    where
        H: Handle<C, Kind: Hosted<H, C, I>>,
    {
        self.commands.push(Box::new(H::Kind::endpoint));
        let (participant, command, undo) = (C::PARTICIPANT, C::NAME, C::undo_name());
        self.names.push(Served { participant, command, undo });
        self
    }

    /// How many requests this process works on at once, for each participant name. The default is
    /// 512; transactional handlers also wait for a connection from their pool.
    #[must_use]
    pub fn concurrency(self, most: u16) -> Self {
        Self { concurrency: most.max(1), ..self }
    }
}

/// The wire names of a command that a [`Service`] serves.
pub struct Served {
    /// [`Command::PARTICIPANT`].
    pub participant: &'static str,
    /// [`Command::NAME`].
    pub command: &'static str,
    undo: Option<String>,
}

/// A [`Participant`] with its types erased.
pub struct Service {
    /// Each command that it serves.
    pub served: Vec<Served>,
    pub(super) concurrency: u16,
    open: Box<dyn FnOnce(Setup) -> Opening + Send>,
}

type Opening = BoxFuture<'static, Result<Vec<Endpoint>, SetupError>>;

impl Service {
    /// The names that are not valid in `services`, or that have two handlers.
    pub fn mistakes(services: &[Self]) -> Vec<String> {
        let (mut taken, mut mistakes) = (HashSet::new(), Vec::new());
        for Served { participant, command, undo } in services.iter().flat_map(|it| &it.served) {
            mistakes.extend(id::check_name("the participant name", participant).err());
            for name in [*command].into_iter().chain(undo.as_deref()) {
                mistakes.extend(id::check_name("the command name", name).err());
                if !taken.insert((participant, name)) {
                    mistakes.push(format!("participant {participant} has two handlers for {name}"));
                }
            }
        }
        mistakes
    }

    /// Makes its inbox ready, and gives what it serves.
    pub async fn open(self, setup: &Setup) -> Result<Vec<Endpoint>, SetupError> {
        (self.open)(setup.clone()).await
    }
}

impl<H: Send + Sync + 'static, I: Send + Sync + 'static> From<Participant<H, I>> for Service {
    fn from(participant: Participant<H, I>) -> Self {
        let Participant { handlers, database, commands, names, concurrency } = participant;
        let open = async move |setup: Setup| {
            let inbox = Arc::new(database.open_inbox(&setup).await?);
            Ok(commands.into_iter().map(|mount| mount(handlers.clone(), inbox.clone())).collect())
        };
        Self { served: names, concurrency, open: Box::new(|setup| Box::pin(open(setup))) }
    }
}
