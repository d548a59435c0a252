use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use amends_core::event::{self, Feed, Interest, Pattern, Publication};
use amends_core::guard::guard;
use amends_core::message::Fault;
use amends_core::{Data, Event, id};
use futures_util::future::BoxFuture;

use super::listener::read;
use super::{Listener, Listens, Subscribe};
use crate::SetupError;
use crate::participant::{NoDatabase, Trouble};
use crate::port::{Inbox, OpenInbox, Setup};

/// It outlasts a ten-minute outage of whatever a handler calls.
const DEFAULT_LADDER: [Duration; 4] = [
    Duration::from_secs(1),
    Duration::from_secs(10),
    Duration::from_mins(1),
    Duration::from_mins(10),
];
const MOST_RUNGS: usize = 16;
const LONGEST_RUNG: Duration = Duration::from_hours(7 * 24);
/// An event that waits in memory is unacknowledged, which RabbitMQ allows for 30 minutes.
const LONGEST_IN_ORDER: Duration = Duration::from_mins(20);

/// A value with event handlers, the events that it subscribes to, and the database of its inbox.
///
/// An event goes to the first of its subscriptions that matches.
#[must_use]
pub struct Subscriber<H, I = NoDatabase> {
    handlers: Arc<H>,
    database: Box<dyn OpenInbox<I>>,
    mounts: Vec<Mount<H, I>>,
    terms: Terms,
}

type Mount<H, I> = Box<dyn FnOnce(Arc<H>, Arc<I>) -> Option<Listener> + Send>;
type Identify = Box<dyn Fn(&[u8]) -> Result<String, Trouble> + Send + Sync>;

/// All of a subscriber that does not depend on its types.
pub(super) struct Terms {
    pub(super) name: String,
    /// One for each listener.
    pub(super) selectors: Vec<Selector>,
    pub(super) ladder: Vec<Duration>,
    pub(super) in_order: bool,
    pub(super) timeout: Duration,
    pub(super) concurrency: u16,
    mistakes: Vec<String>,
}

/// Which messages one listener takes.
pub(super) enum Selector {
    Events(Pattern),
    Plain(Feed, Identify),
}

impl Selector {
    pub(super) fn takes(&self, event: &Publication) -> bool {
        match (self, &event.feed) {
            (Self::Events(pattern), None) => pattern.matches(&event.name),
            (Self::Plain(feed, _), Some(source)) => {
                feed.source == *source && feed.key.matches(&event.name)
            }
            _ => false,
        }
    }
}

impl<H: Send + Sync + 'static> Subscriber<H> {
    /// A subscriber to nothing yet. Those of one `name` compete for each event, and share an inbox.
    pub fn new(name: impl Into<String>, handlers: H) -> Self {
        let name = name.into();
        let terms = Terms {
            mistakes: id::check_name("the subscriber name", &name).err().into_iter().collect(),
            name,
            selectors: Vec::new(),
            ladder: DEFAULT_LADDER.into(),
            in_order: false,
            timeout: Duration::from_secs(30),
            concurrency: 512,
        };
        Self {
            handlers: Arc::new(handlers),
            database: Box::new(NoDatabase),
            mounts: Vec::new(),
            terms,
        }
    }

    /// Keeps the inbox in the database of this sqlx pool, where transactional handlers work too.
    pub fn database<I: Inbox>(self, pool: impl OpenInbox<I>) -> Subscriber<H, I> {
        let remount = |mount: Mount<H, NoDatabase>| -> Mount<H, I> {
            Box::new(|handlers, _| mount(handlers, Arc::new(NoDatabase)))
        };
        let mounts = self.mounts.into_iter().map(remount).collect();
        Subscriber { handlers: self.handlers, database: Box::new(pool), mounts, terms: self.terms }
    }
}

impl<H: Send + Sync + 'static, I: Send + Sync + 'static> Subscriber<H, I> {
    /// Subscribes to the event `E`.
    pub fn subscribe<E: Event>(mut self) -> Self
    where
        H: Subscribe<E, Kind: Listens<H, E, I>>,
    {
        match event::check_type(E::NAME) {
            Ok(()) => return self.subscribe_to::<E>(E::NAME),
            Err(mistake) => self.terms.mistakes.push(mistake),
        }
        self
    }

    /// Subscribes to the events whose types match `pattern`, and reads each as an `E`. In a
    /// pattern, `*` stands for one word and `#` for any number: `order.*`, `payment.#`.
    pub fn subscribe_to<E: Data>(self, pattern: &str) -> Self
    where
        H: Subscribe<E, Kind: Listens<H, E, I>>,
    {
        self.listen::<E>(Selector::Events(Pattern(pattern.into())))
    }

    /// Subscribes to the plain JSON of a producer that knows nothing of Amends. Messages for which
    /// `id` gives the same text count as one.
    pub fn subscribe_plain<E: Data>(
        self,
        feed: Feed,
        id: impl Fn(&E) -> String + Send + Sync + 'static,
    ) -> Self
    where
        H: Subscribe<E, Kind: Listens<H, E, I>>,
    {
        let identify =
            move |body: &[u8]| guard(|| Ok(read(body).map(|it| id(&it)))).map_err(Fault::bug)?;
        self.listen::<E>(Selector::Plain(feed, Box::new(identify)))
    }

    /// Acknowledges events that match `pattern`, and does nothing. A broker keeps a subscription
    /// that an earlier build made, and an event with no handler ends as a dead letter.
    pub fn ignore(mut self, pattern: &str) -> Self {
        self.terms.selectors.push(Selector::Events(Pattern(pattern.into())));
        self.mounts.push(Box::new(|_, _| None));
        self
    }

    /// The pauses after an event's first transient failure, its second, and so on. After one more
    /// it is dead-lettered. The default is 1 second, 10 seconds, 1 minute and 10 minutes.
    pub fn retry(mut self, ladder: impl IntoIterator<Item = Duration>) -> Self {
        self.terms.ladder = ladder.into_iter().take(MOST_RUNGS + 1).collect();
        self
    }

    /// Chooses order over progress: while an event waits to be tried again, the later ones of its
    /// key wait too. On RabbitMQ one replica at a time then gets all events.
    pub fn in_order(mut self) -> Self {
        self.terms.in_order = true;
        self
    }

    /// How long one attempt may take. The default is 30 seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.terms.timeout = timeout;
        self
    }

    /// How many events this process has in hand at once. The default is 512.
    pub fn concurrency(mut self, most: u16) -> Self {
        self.terms.concurrency = most.max(1);
        self
    }

    fn listen<E: Data>(mut self, selector: Selector) -> Self
    where
        H: Subscribe<E, Kind: Listens<H, E, I>>,
    {
        self.terms.selectors.push(selector);
        self.mounts.push(Box::new(|handlers, inbox| Some(H::Kind::listener(handlers, inbox))));
        self
    }
}

/// A [`Subscriber`] with its types erased.
pub struct Listening {
    pub(super) terms: Terms,
    pub(super) open: Box<dyn FnOnce(Setup) -> Opening + Send>,
}

/// Gives a listener for each selector, but for those that are ignored.
type Opening = BoxFuture<'static, Result<Vec<Option<Listener>>, SetupError>>;

impl Listening {
    /// All that it wants delivered.
    pub fn interest(&self) -> Interest {
        let Terms { name, selectors, ladder, in_order, .. } = &self.terms;
        let ladder = if *in_order { Vec::new() } else { ladder.clone() };
        let mut interest =
            Interest { name: name.clone(), ladder, in_order: *in_order, ..Interest::default() };
        for selector in selectors {
            match selector {
                Selector::Events(pattern) => interest.patterns.push(pattern.clone()),
                Selector::Plain(feed, _) => interest.feeds.push(feed.clone()),
            }
        }
        interest
    }

    /// What is wrong with `subscribers`.
    pub fn mistakes(subscribers: &[Self]) -> Vec<String> {
        let (mut names, mut mistakes) = (HashSet::new(), Vec::new());
        for subscriber in subscribers {
            let (terms, Interest { patterns, feeds, .. }) =
                (&subscriber.terms, subscriber.interest());
            let is_rung = |pause| (Duration::from_millis(1)..=LONGEST_RUNG).contains(pause);
            let distinct =
                HashSet::<_>::from_iter(&patterns).len() + HashSet::<_>::from_iter(&feeds).len();
            let is_long = |feed: &Feed| {
                feed.source.is_empty() || feed.source.len().max(feed.key.0.len()) > 249
            };
            let wrong = [
                (!names.insert(&terms.name), "is registered twice"),
                (terms.selectors.is_empty() && terms.mistakes.is_empty(), "subscribes to nothing"),
                (distinct < terms.selectors.len(), "has two handlers for the same events"),
                (feeds.iter().any(is_long), "needs feeds whose names have 1 to 249 bytes"),
                (terms.timeout < Duration::from_millis(1), "needs a timeout of at least 1 ms"),
                (
                    terms.in_order
                        && terms
                            .ladder
                            .iter()
                            .fold(Duration::ZERO, |sum, it| sum.saturating_add(*it))
                            > LONGEST_IN_ORDER,
                    "is in order, so its pauses can add up to only 20 minutes",
                ),
                (terms.ladder.len() > MOST_RUNGS, "has more than 16 retries"),
                (
                    !terms.ladder.iter().all(is_rung),
                    "needs pauses of 1 ms to 7 days between retries",
                ),
            ];
            let wrong = wrong.into_iter().filter(|it| it.0);
            mistakes.extend(wrong.map(|(_, words)| format!("subscriber {} {words}", terms.name)));
            mistakes.extend(terms.mistakes.iter().cloned());
            mistakes.extend(patterns.iter().filter_map(|pattern| pattern.check().err()));
        }
        mistakes
    }
}

impl<H: Send + Sync + 'static, I: Send + Sync + 'static> From<Subscriber<H, I>> for Listening {
    fn from(Subscriber { handlers, database, mounts, terms }: Subscriber<H, I>) -> Self {
        let open = async move |setup: Setup| {
            let inbox = Arc::new(database.open_inbox(&setup).await?);
            Ok(mounts.into_iter().map(|mount| mount(handlers.clone(), inbox.clone())).collect())
        };
        Self { terms, open: Box::new(|setup| Box::pin(open(setup))) }
    }
}
