use sqlx::any::AnyPoolOptions;
use sqlx::{AnyPool, AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;
use url::Url;

/// A name that no other test has, fit for a namespace or a database.
pub fn unique_name() -> String {
    format!("t{:016x}", uuid::Uuid::new_v4().as_u64_pair().1)
}

/// An empty database, which is deleted when this is dropped.
pub struct Scratch {
    url: String,
    home: Home,
}

enum Home {
    Folder { _guard: TempDir },
    Server { url: String, database: String },
}

impl Scratch {
    /// A SQLite file.
    pub fn sqlite() -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let url = format!("sqlite://{}/scratch.db?mode=rwc", folder.path().display());
        Self { url, home: Home::Folder { _guard: folder } }
    }

    /// A database on the Postgres server at `server`.
    pub async fn postgres(server: &str) -> Self {
        let database = unique_name();
        administer(server, format!("CREATE DATABASE {database}")).await.expect("a new database");
        let mut url = Url::parse(server).expect("a Postgres URL");
        url.set_path(&database);
        Self { url: url.into(), home: Home::Server { url: server.to_owned(), database } }
    }

    /// Its URL.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// A new pool on it.
    pub fn pool(&self) -> AnyPool {
        sqlx::any::install_default_drivers();
        AnyPoolOptions::new().connect_lazy(&self.url).expect("a database URL")
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let Home::Server { url, database } = &self.home else { return };
        // The test's own runtime cannot be waited on from here.
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
                let drop = administer(url, format!("DROP DATABASE {database} WITH (FORCE)"));
                _ = runtime.map(|runtime| runtime.block_on(drop));
            });
        });
    }
}

async fn administer(server: &str, statement: String) -> sqlx::Result<()> {
    let mut connection = PgConnection::connect(server).await?;
    sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut connection).await?;
    connection.close().await
}
