//! A service's database, which is Postgres or SQLite. All that differs between the two is here.

use std::time::{Duration, Instant};

use amends::port::Namespace;
use anyhow::{Context, Result, anyhow, bail, ensure};
use sqlx::any::{AnyConnectOptions, AnyPoolOptions};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{Any, AnyPool, AssertSqlSafe, ConnectOptions, Connection, Executor, Transaction};

/// How long a caller waits for a connection, or for another writer of a SQLite file.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Database {
    pub pool: AnyPool,
    dialect: Dialect,
    /// The schema on Postgres, and the start of each table's name on SQLite.
    prefix: String,
}

#[derive(Clone, Copy)]
enum Dialect {
    Postgres,
    Sqlite,
}

impl Database {
    pub async fn open(url: &str, namespace: &Namespace) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let pool = AnyPoolOptions::new().acquire_timeout(PATIENCE).acquire_slow_threshold(PATIENCE);
        let (dialect, pool) = match url.split_once(':') {
            Some(("postgres" | "postgresql", _)) => (Dialect::Postgres, postgres(url, pool).await?),
            Some(("sqlite", _)) => (Dialect::Sqlite, sqlite(url, pool).await?),
            _ => bail!("its URL must begin with `postgres://` or `sqlite://`"),
        };
        Ok(Self { pool, dialect, prefix: format!("shop_{namespace}") })
    }

    /// Fills in each `{table}` of `template`. That is safe because a namespace holds no quote.
    pub fn sql(&self, template: &'static str) -> AssertSqlSafe<String> {
        let (before, after) = match self.dialect {
            Dialect::Postgres => (format!("\"{}\".", self.prefix), ""),
            Dialect::Sqlite => (format!("\"{}.", self.prefix), "\""),
        };
        AssertSqlSafe(template.replace('{', &before).replace('}', after))
    }

    /// Begins a transaction that will write.
    pub async fn begin(&self) -> sqlx::Result<Transaction<'static, Any>> {
        match self.dialect {
            Dialect::Postgres => self.pool.begin().await,
            // One that reads first fails at its first write if another has written meanwhile.
            Dialect::Sqlite => self.pool.begin_with("BEGIN IMMEDIATE").await,
        }
    }

    /// Runs `CREATE TABLE IF NOT EXISTS` statements, which processes must take turns to do.
    pub async fn create(&self, tables: &'static str) -> sqlx::Result<()> {
        let mut transaction = self.begin().await?;
        if let Dialect::Postgres = self.dialect {
            let Self { prefix, .. } = self;
            let schema = format!(
                "SELECT 1 FROM pg_advisory_xact_lock(hashtext('{prefix}'));
                 CREATE SCHEMA IF NOT EXISTS \"{prefix}\""
            );
            sqlx::raw_sql(AssertSqlSafe(schema)).execute(&mut *transaction).await?;
        }
        sqlx::raw_sql(self.sql(tables)).execute(&mut *transaction).await?;
        transaction.commit().await
    }

    pub async fn has_table(&self, table: &str) -> sqlx::Result<bool> {
        let find = sqlx::query(match self.dialect {
            Dialect::Postgres => "SELECT 1 FROM pg_tables WHERE schemaname = $1 AND tablename = $2",
            Dialect::Sqlite => "SELECT 1 FROM sqlite_schema WHERE name = $1 || '.' || $2",
        });
        Ok(find.bind(&self.prefix).bind(table).fetch_optional(&self.pool).await?.is_some())
    }
}

async fn postgres(url: &str, pool: AnyPoolOptions) -> Result<AnyPool> {
    let options: AnyConnectOptions = url.parse().map_err(|error| {
        anyhow!("{error}; write postgres://USER:PASSWORD@HOST:PORT/DATABASE, percent-encoded")
    })?;
    let options = options.disable_statement_logging();
    // A pool would try again and again, and then report its timeout in place of the cause.
    let first = tokio::time::timeout(PATIENCE, options.connect()).await;
    let first = first.context("the server does not answer")?;
    first.map_err(|error| anyhow!("{error}; check the URL and the server"))?.close().await?;
    Ok(pool.max_connections(16).connect_lazy_with(options))
}

async fn sqlite(url: &str, pool: AnyPoolOptions) -> Result<AnyPool> {
    let options: SqliteConnectOptions = url.parse().map_err(|error| anyhow!("{error}"))?;
    let file = std::path::absolute(options.get_filename()).context("write sqlite://FILE")?;
    let options = options.filename(&file).create_if_missing(true).disable_statement_logging();
    let url = options.to_url_lossy();
    let in_memory = url.query_pairs().any(|(key, value)| key == "mode" && value == "memory");
    ensure!(!in_memory, "an in-memory database loses everything at a restart; name a file");
    turn_on_wal(options).await.map_err(|error| anyhow!("{}: {error}", file.display()))?;

    // SQLite has one writer, and makes the others poll. With one connection they queue instead.
    let pool = pool.max_connections(1).test_before_acquire(false).after_connect(|connection, _| {
        let wait = PATIENCE.as_millis();
        let pragmas = format!("PRAGMA busy_timeout = {wait}; PRAGMA synchronous = FULL");
        Box::pin(async move { connection.execute(AssertSqlSafe(pragmas)).await.map(drop) })
    });
    Ok(pool.connect_lazy_with(AnyConnectOptions::from_url(&url)?.disable_statement_logging()))
}

/// The switch ignores the busy timeout, so it fails if another process is making the same file.
async fn turn_on_wal(options: SqliteConnectOptions) -> sqlx::Result<()> {
    let (mut connection, since) = (options.connect().await?, Instant::now());
    while let Err(error) = connection.execute("PRAGMA journal_mode = WAL").await {
        let code = error.as_database_error().and_then(|error| error.code()?.parse::<u32>().ok());
        let is_busy = code.is_some_and(|code| code & 0xff == 5);
        if !is_busy || since.elapsed() > PATIENCE {
            return Err(error);
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    connection.close().await
}
