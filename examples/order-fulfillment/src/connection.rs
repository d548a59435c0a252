//! Which store, broker and databases the command line names.

use std::collections::HashMap;

use amends::port::Namespace;
use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::ValueEnum;

use crate::cli::{ConnectionOptions, Mode};
use crate::database::Database;
use crate::services::Service;

/// It has no `Debug`, because its URLs may hold passwords.
pub struct Connection {
    pub store: Option<String>,
    pub broker: Option<String>,
    pub mode: Mode,
    pub namespace: Namespace,
    /// Each `--database`, under `None` if it names no service.
    urls: HashMap<Option<Service>, String>,
    /// By URL, so that services in one database share a pool.
    open: HashMap<String, Database>,
}

impl Connection {
    pub fn new(options: ConnectionOptions) -> Result<Self> {
        let ConnectionOptions { store, database, broker, mode, namespace } = options;
        let mut urls = HashMap::new();
        for argument in &database {
            let (service, url) = split(argument)?;
            let whose = service.map_or("all services", Service::name);
            let is_first = urls.insert(service, url.to_owned()).is_none();
            ensure!(is_first, "--database is given twice for {whose}");
        }
        let namespace = Namespace::new(&namespace)?;
        Ok(Self { store, broker, mode, namespace, urls, open: HashMap::new() })
    }

    /// Whether anything but the store is named that outlives this process.
    pub fn reaches_outside(&self) -> bool {
        self.broker.is_some() || !self.urls.is_empty()
    }

    /// The URL of the database that has the tables of `service`, and the option that names it.
    pub fn url(&self, service: Service) -> Result<(&'static str, String)> {
        let named = self.urls.get(&Some(service)).or(self.urls.get(&None));
        Ok(match (named, &self.store) {
            (Some(url), _) => ("--database", url.clone()),
            (None, Some(url)) if !url.starts_with("kafka:") => ("--store", url.clone()),
            (None, _) => bail!("{service} needs a database; name one with --database"),
        })
    }

    /// That database.
    pub async fn database(&mut self, service: Service) -> Result<Database> {
        let (option, url) = &self.url(service)?;
        if !self.open.contains_key(url) {
            let database = Database::open(url, &self.namespace).await;
            let failed = || format!("cannot open the database of {service}, named by {option}");
            self.open.insert(url.clone(), database.with_context(failed)?);
        }
        Ok(self.open[url].clone())
    }
}

/// Takes `[SERVICE=]URL` apart. An `=` after the scheme's colon belongs to the URL.
fn split(argument: &str) -> Result<(Option<Service>, &str)> {
    let Some((name, url)) = argument.split_once('=').filter(|(name, _)| !name.contains(':')) else {
        return Ok((None, argument));
    };
    let service = Service::from_str(name, false).map_err(|_| {
        let names = Service::ALL.map(Service::name).join(", ");
        anyhow!("--database names the unknown service {name:?}; the services are {names}")
    })?;
    Ok((Some(service), url))
}
