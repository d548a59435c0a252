use std::collections::HashMap;
use std::process::{Command, Output};

use crate::unique_name;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../services");

/// A kind of server that `tests/services` runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Server {
    /// PostgreSQL.
    Postgres,
    /// RabbitMQ.
    RabbitMq,
    /// Apache Kafka.
    Kafka,
}

impl Server {
    /// Its name for `tests/services`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Postgres => "postgres",
            Self::RabbitMq => "rabbitmq",
            Self::Kafka => "kafka",
        }
    }

    /// The URL of the one that all tests share, and none may stop.
    pub fn shared_url(self) -> String {
        let variable = self.variable();
        std::env::var(&variable).unwrap_or_else(|_| panic!("{variable} is not set; use tests/run"))
    }

    fn variable(self) -> String {
        format!("AMENDS_{}_URL", self.name().to_uppercase())
    }
}

/// Servers of one test's own, which it may stop. Dropping them deletes them.
pub struct PrivateServers {
    /// The environment of `tests/services`.
    variables: Vec<(String, String)>,
    exports: HashMap<String, String>,
}

impl PrivateServers {
    /// Starts one of each of `servers`.
    pub async fn start(servers: &[Server]) -> Self {
        Self::start_with(servers, &[]).await
    }

    /// The same, with these variables set for `tests/services`.
    pub async fn start_with(servers: &[Server], variables: &[(&str, &str)]) -> Self {
        let variables = variables.iter().map(|&(name, value)| (name.into(), value.into()));
        let variables = variables.chain([("AMENDS_SERVICES_SET".into(), unique_name())]).collect();
        let mut this = Self { variables, exports: HashMap::new() };
        for line in this.run("up", servers).await.lines() {
            let (name, value) =
                line.trim_start_matches("export ").split_once('=').expect("an export");
            this.exports.insert(name.to_owned(), value.trim_matches('\'').to_owned());
        }
        this
    }

    /// Whether `server` is one of them.
    pub fn has(&self, server: Server) -> bool {
        self.exports.contains_key(&server.variable())
    }

    /// The URL of `server`, which stays the same across restarts.
    pub fn url(&self, server: Server) -> &str {
        self.export(&server.variable())
    }

    /// A variable that `tests/services up` printed.
    pub fn export(&self, name: &str) -> &str {
        &self.exports[name]
    }

    /// Stops `server` cleanly.
    pub async fn stop(&self, server: Server) {
        self.run("stop", &[server]).await;
    }

    /// Kills `server` at once.
    pub async fn crash(&self, server: Server) {
        self.run("crash", &[server]).await;
    }

    /// Starts `server` again, on its old data.
    pub async fn revive(&self, server: Server) {
        self.run("up", &[server]).await;
    }

    fn command(&self, action: &str) -> Command {
        let mut command = Command::new(SCRIPT);
        command.envs(self.variables.iter().cloned()).arg(action);
        command
    }

    async fn run(&self, action: &str, servers: &[Server]) -> String {
        let mut command = tokio::process::Command::from(self.command(action));
        let output = command.args(servers.iter().map(|server| server.name())).output().await;
        let Output { status, stdout, stderr } = output.expect("tests/services runs");
        assert!(status.success(), "tests/services {action}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).expect("tests/services prints text")
    }
}

impl Drop for PrivateServers {
    fn drop(&mut self) {
        _ = self.command("down").status();
    }
}
