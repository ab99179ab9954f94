use std::process::Command;

use super::process::signal;
use super::{repository, variable};

/// A private RabbitMQ or Redis, which stops when dropped.
pub struct Server {
    pub url: String,
    kind: &'static str,
    folder: tempfile::TempDir,
}

impl Server {
    /// `kind` is `rabbitmq`, `redis` or `valkey`, and each of `settings` is a line of its configuration file.
    pub fn start(kind: &'static str, settings: &[&str]) -> Self {
        let mut server = Self { url: String::new(), kind, folder: tempfile::tempdir().unwrap() };
        server.url = server.script(&format!("start-{kind}"), settings);
        server
    }

    /// Starts another node of this broker.
    pub fn another_node(&self) -> Self {
        let mut node = Self { url: String::new(), kind: self.kind, folder: tempfile::tempdir().unwrap() };
        node.url = node.script("join-rabbitmq", &[self.folder.path().to_str().unwrap()]);
        node
    }

    pub fn port(&self) -> &str {
        self.url.rsplit_once(':').unwrap().1.split('/').next().unwrap()
    }

    /// Valkey keeps its files under Redis's name.
    fn files(&self) -> &str {
        if self.kind == "valkey" { "redis" } else { self.kind }
    }

    pub fn data(&self) -> std::path::PathBuf {
        self.folder.path().join(self.files()).join("data")
    }

    pub fn kill(&self) {
        let process_id =
            std::fs::read_to_string(self.folder.path().join(format!("{}.pid", self.files()))).unwrap();
        signal(process_id.trim(), "KILL");
        self.script("stop", &[self.files()]);
    }

    /// On the same port, with whatever data it has.
    pub fn restart(&self) {
        self.script(&format!("start-{}", self.kind), &[]);
    }

    pub fn script(&self, command: &str, arguments: &[&str]) -> String {
        let script = repository().join("tests/services.sh");
        let output =
            Command::new(script).arg(command).arg(self.folder.path()).args(arguments).output().unwrap();
        assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().into()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ =
            Command::new(repository().join("tests/services.sh")).arg("stop").arg(self.folder.path()).output();
    }
}

/// Workers find sweeps through Redis, so a Redis of its own keeps a test apart from the others on a shared broker.
pub struct Cluster {
    pub amqp_url: String,
    pub redis: Server,
}

impl Cluster {
    pub fn start() -> Self {
        Self { amqp_url: variable("EVALMILL_TEST_AMQP_URL"), redis: Server::start("redis", &[]) }
    }
}
