use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use sqlx::AnyPool;

use crate::ledger::{self, Row};
use crate::lock;

/// Stands for a system such as a card processor. Like one, it goes on with a request whose caller
/// has given up, and is quick to answer a key that it has honoured.
#[derive(Clone)]
pub(crate) struct OutsideSystem {
    ledger: AnyPool,
    honoured: Arc<Mutex<HashSet<String>>>,
}

impl OutsideSystem {
    pub(crate) fn new(ledger: AnyPool) -> Self {
        Self { ledger, honoured: Arc::default() }
    }

    pub(crate) async fn call(&self, key: String, row: Row) -> sqlx::Result<()> {
        let Self { ledger, honoured } = self.clone();
        let request = tokio::spawn(async move {
            if !lock(&honoured).contains(&key) {
                ledger::append_once(&ledger, &key, row).await?;
                lock(&honoured).insert(key);
            }
            Ok(())
        });
        request.await.map_err(std::io::Error::other)?
    }
}
