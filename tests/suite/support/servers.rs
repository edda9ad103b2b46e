//! Real database, pooler and SMTP servers: one for each test that asks, or one that all share.

use std::process::Stdio;

use tempfile::TempDir;
use tokio::process::{Child, Command};
use tokio::sync::OnceCell;
use tokio_postgres::{NoTls, SimpleQueryMessage};

use super::eventually;

pub fn free_port() -> u16 {
    // Below the range that the kernel hands out, so that no connection takes it meanwhile.
    let free = |port: &u16| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok();
    std::iter::repeat_with(|| rand::random_range(10_000..30_000)).find(free).unwrap()
}

pub struct Server {
    kind: &'static str,
    pub dir: TempDir,
    pub port: u16,
    child: Option<Child>,
    /// The PostgreSQL behind a pooler.
    pub upstream: Option<Box<Server>>,
}

impl Server {
    pub async fn new(kind: &'static str) -> Self {
        match kind {
            "pgbouncer" => {
                let postgres = Box::pin(Self::new("postgres")).await;
                let mut pooler =
                    Self::with_files(kind, &[("upstream", &postgres.port.to_string())]).await;
                pooler.upstream = Some(postgres.into());
                pooler
            }
            _ => Self::with_files(kind, &[]).await,
        }
    }

    /// `tests/rig/server` says what files in its folder mean.
    pub async fn with_files(kind: &'static str, files: &[(&str, &str)]) -> Self {
        let mut server = Self::unstarted(kind);
        for (name, content) in files {
            std::fs::write(server.dir.path().join(name), content).unwrap();
        }
        server.start().await;
        server
    }

    fn unstarted(kind: &'static str) -> Self {
        Self {
            kind,
            dir: tempfile::tempdir().unwrap(),
            port: free_port(),
            child: None,
            upstream: None,
        }
    }

    /// A PostgreSQL or a Redis that lasts as long as this process.
    pub async fn shared(kind: &'static str) -> &'static Self {
        static SERVERS: [OnceCell<Server>; 2] = [const { OnceCell::const_new() }; 2];
        // The shell stops the server once its input, which only this process holds, is closed.
        const UNTIL_EXIT: &str = r#""$@" & read -r _; kill -INT $!; wait; rm -rf "$3""#;
        let start = async || {
            let server = Self::unstarted(kind);
            let mut shell = std::process::Command::new("bash");
            shell.args(["-mc", UNTIL_EXIT, "bash"]).arg(super::root().join("tests/rig/server"));
            shell.arg(kind).arg(server.dir.path()).arg(server.port.to_string());
            let shell = shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
            std::mem::forget(shell.spawn().unwrap());
            server.until_it_answers().await;
            server
        };
        SERVERS[usize::from(kind == "redis")].get_or_init(start).await
    }

    pub async fn start(&mut self) {
        let mut command = Command::new(super::root().join("tests/rig/server"));
        command
            .arg(self.kind)
            .arg(self.dir.path())
            .arg(self.port.to_string())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        self.child = Some(command.kill_on_drop(true).spawn().unwrap());
        self.until_it_answers().await;
    }

    fn is_postgres(&self) -> bool {
        ["postgres", "replica"].contains(&self.kind)
    }

    async fn until_it_answers(&self) {
        let answers = async || match self.kind {
            _ if self.is_postgres() => tokio_postgres::connect(&self.url(), NoTls).await.is_ok(),
            "mysql" => mysql_async::Conn::from_url(self.url()).await.is_ok(),
            _ => tokio::net::TcpStream::connect(("127.0.0.1", self.port)).await.is_ok(),
        };
        eventually(&format!("{} answers", self.kind), answers).await;
    }

    /// As a crash would.
    pub async fn kill(&mut self) {
        self.end(if self.is_postgres() { "QUIT" } else { "KILL" }).await;
    }

    pub async fn stop(&mut self) {
        self.end(if self.is_postgres() { "INT" } else { "TERM" }).await;
    }

    async fn end(&mut self, signal: &str) {
        let mut child = self.child.take().unwrap();
        super::binary::signal(&child, signal);
        child.wait().await.unwrap();
    }

    pub fn url(&self) -> String {
        match self.kind {
            "redis" | "valkey" => format!("redis://127.0.0.1:{}", self.port),
            "postgres" | "replica" | "pgbouncer" => {
                format!("postgres://postgres@127.0.0.1:{}/postgres", self.port)
            }
            "mariadb" | "mysql" => format!("mysql://root@127.0.0.1:{}/test", self.port),
            "minio" => format!("http://127.0.0.1:{}", self.port),
            _ => format!("smtp://127.0.0.1:{}", self.port),
        }
    }

    /// A connection to PostgreSQL.
    pub async fn session(&self, user: &str) -> tokio_postgres::Client {
        let url = self.url().replace("postgres@", &format!("{user}@"));
        let (client, connection) = tokio_postgres::connect(&url, NoTls).await.unwrap();
        tokio::spawn(connection);
        client
    }

    /// On Redis.
    pub async fn command<T: ::redis::FromRedisValue>(&self, words: &[&str]) -> T {
        self.try_command(words).await.unwrap()
    }

    pub async fn try_command<T: ::redis::FromRedisValue>(
        &self,
        words: &[&str],
    ) -> ::redis::RedisResult<T> {
        ::redis::cmd(words[0]).arg(&words[1..]).query_async(&mut self.connection().await?).await
    }

    pub async fn connection(&self) -> ::redis::RedisResult<::redis::aio::MultiplexedConnection> {
        let patient = ::redis::AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None);
        ::redis::Client::open(self.url())?
            .get_multiplexed_async_connection_with_config(&patient)
            .await
    }

    /// On PostgreSQL. Returns the first column.
    pub async fn sql(&self, statements: &str) -> Vec<String> {
        let client = self.session("postgres").await;
        let first = |message| {
            if let SimpleQueryMessage::Row(row) = message {
                row.get(0).map(str::to_owned)
            } else {
                None
            }
        };
        client.simple_query(statements).await.unwrap().into_iter().filter_map(first).collect()
    }

    /// What the SMTP server has received.
    pub fn mails(&self) -> Vec<mail_parser::Message<'static>> {
        let read = |file: std::fs::DirEntry| {
            mail_parser::MessageParser::default()
                .parse(&std::fs::read(file.path()).unwrap())
                .unwrap()
                .into_owned()
        };
        std::fs::read_dir(self.dir.path().join("mail/new")).unwrap().flatten().map(read).collect()
    }

    /// Sorted.
    pub fn recipients(&self) -> Vec<String> {
        let mut all: Vec<_> = self
            .mails()
            .iter()
            .map(|mail| mail.to().unwrap().first().unwrap().address().unwrap().to_owned())
            .collect();
        all.sort();
        all
    }
}
