use std::collections::HashMap;

use amends_test_support::{PrivateServers, Proxy, Scratch, Server, unique_name};
use sqlx::AnyPool;
use tempfile::TempDir;

use crate::protocol::{Briefing, Role};
use crate::{Link, Pairing, ledger};

/// The servers, databases and proxies of one pairing. Dropping it deletes the databases.
pub struct Site {
    /// What it was opened for.
    pub pairing: Pairing,
    /// What the application's tables and queues are named after.
    pub namespace: String,
    /// The participants' ledger and the outside system's, with no proxy in between.
    pub(crate) ledgers: [AnyPool; 2],
    outside: String,
    urls: HashMap<Link, String>,
    proxies: HashMap<Link, Proxy>,
    _scratch: Vec<Scratch>,
    /// Holds the Kafka store's local copies.
    folder: TempDir,
    private: Option<PrivateServers>,
}

impl Site {
    /// Opens a site on those servers that `private` has, and on the shared ones otherwise.
    pub async fn open(pairing: Pairing, private: Option<PrivateServers>) -> Self {
        let url = |server: Server| match private.as_ref().filter(|private| private.has(server)) {
            Some(private) => private.url(server).to_owned(),
            None => server.shared_url(),
        };
        let new_ledger = async || {
            let (scratch, mode) = match pairing.database {
                Some(server) => (Scratch::postgres(&url(server)).await, ""),
                None => (Scratch::sqlite(), "PRAGMA journal_mode = WAL"),
            };
            let pool = scratch.pool();
            sqlx::raw_sql(mode).execute(&pool).await.expect("a new database");
            ledger::create(&pool).await.expect("a new ledger");
            (scratch, pool)
        };
        let ((database, ours), (elsewhere, theirs)) = (new_ledger().await, new_ledger().await);
        let (database_url, outside) = (database.url().to_owned(), elsewhere.url().to_owned());
        let mut scratch = vec![database, elsewhere];
        // A store on the participants' server shares their database, so that a caller's
        // transaction reaches it.
        let store_url = match pairing.store {
            None => scratch.push_mut(Scratch::sqlite()).url().to_owned(),
            Some(_) if pairing.store == pairing.database => database_url.clone(),
            Some(server) => url(server),
        };
        let mut urls = HashMap::from([(Link::Store, store_url), (Link::Database, database_url)]);
        urls.extend(pairing.broker.map(|server| (Link::Broker, url(server))));

        let mut proxies = HashMap::new();
        for (link, server) in pairing.links() {
            let proxy = match (server, &private) {
                // Kafka tells its clients where to connect, so its proxy must be at that address.
                (Server::Kafka, Some(private)) if private.has(server) => {
                    let [front, back] = ["AMENDS_KAFKA_PROXY_URL", "AMENDS_KAFKA_BEHIND_PROXY_URL"];
                    Proxy::start_at(private.export(front), private.export(back)).await
                }
                _ => Proxy::start(&urls[&link]).await,
            };
            proxies.insert(link, proxy);
        }
        let folder = tempfile::tempdir().expect("a temporary folder");
        let namespace = unique_name();
        Self {
            pairing,
            namespace,
            ledgers: [ours, theirs],
            outside,
            urls,
            proxies,
            _scratch: scratch,
            folder,
            private,
        }
    }

    /// Opens a site with every server its own.
    pub async fn private(pairing: Pairing) -> Self {
        let servers = pairing.servers();
        let private =
            if servers.is_empty() { None } else { Some(PrivateServers::start(&servers).await) };
        Self::open(pairing, private).await
    }

    /// The servers that may be stopped.
    pub fn servers(&self) -> &PrivateServers {
        self.private.as_ref().expect("a site with servers of its own")
    }

    /// The proxy on a link that crosses the network.
    pub fn proxy(&self, link: Link) -> &Proxy {
        let is_broker = link == Link::Store && self.pairing.store == Some(Server::Kafka);
        &self.proxies[if is_broker { &Link::Broker } else { &link }]
    }

    /// Where `link` leads, with no proxy in between.
    pub fn url(&self, link: Link) -> &str {
        &self.urls[&link]
    }

    pub(crate) fn briefing(&self, role: Role) -> Briefing {
        let kafka = format!("?partitions=4&folder={}", self.folder.path().display());
        let route = |link| match self.proxies.get(&link) {
            _ if self.url(link).starts_with("kafka:") => {
                self.proxy(link).reroute(self.url(link)) + &kafka
            }
            Some(proxy) => proxy.reroute(self.url(link)),
            None => self.url(link).to_owned(),
        };
        Briefing {
            namespace: self.namespace.clone(),
            store: route(Link::Store),
            broker: self.pairing.broker.map(|_| route(Link::Broker)),
            database: route(Link::Database),
            direct_database: self.url(Link::Database).to_owned(),
            outside: self.outside.clone(),
            is_choreographed: self.pairing.is_choreographed,
            role,
        }
    }
}
