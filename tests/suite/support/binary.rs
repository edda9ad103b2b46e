//! The real binary, in a folder of its own.

use std::path::PathBuf;
use std::process::Stdio;

use serde_json::Value;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::{Backend, Site, eventually};

pub struct Folder {
    pub site: Site,
    pub dir: TempDir,
    pub env: Vec<(&'static str, String)>,
}

pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

/// Words apart by spaces; those in single quotes may hold spaces.
fn words(line: &str) -> Vec<&str> {
    line.split('\'')
        .enumerate()
        .flat_map(
            |(place, part)| {
                if place % 2 == 1 { vec![part] } else { part.split_whitespace().collect() }
            },
        )
        .collect()
}

impl Folder {
    pub async fn embedded(config: &str) -> Self {
        Self::new(Backend::Embedded, config).await
    }

    pub async fn new(backend: Backend, config: &str) -> Self {
        let mut folder =
            Self { site: Site::start().await, dir: tempfile::tempdir().unwrap(), env: Vec::new() };
        folder.write("jobwick.toml", super::complete(config, backend, &folder.site).await);
        if backend == Backend::Aws {
            folder.env.push(("AWS_ENDPOINT_URL", super::localstack()));
        }
        if backend != Backend::Embedded {
            folder.ok("provision").await;
        }
        folder
    }

    /// On a server of the test's own, with nothing provisioned. `more` is further keys of `[backend]`.
    pub async fn on_server(url: &str, more: &str, config: &str) -> Self {
        let kind = if url.starts_with("postgres") { "postgres" } else { "redis" };
        Self::embedded(&format!("{config}\n[backend]\nkind = '{kind}'\nurl = '{url}'\n{more}\n"))
            .await
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// `launcher` is a command that runs the binary, such as `prlimit`, or empty.
    pub fn command(&self, launcher: &str, line: &str) -> Command {
        let line = line.replace("@site", &self.site.origin);
        let all = [words(launcher), vec![env!("CARGO_BIN_EXE_jobwick")], words(&line)].concat();
        let mut command = Command::new(all[0]);
        command.args(&all[1..]).current_dir(&self.dir).stdin(Stdio::null()).kill_on_drop(true);
        command
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env_remove("RUST_BACKTRACE")
            .envs(self.env.clone());
        command
    }

    pub async fn run_under(&self, launcher: &str, line: &str) -> Ran {
        let output = tokio::time::timeout(5 * super::MINUTE, self.command(launcher, line).output())
            .await
            .expect("the command hangs")
            .unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran {
            code: output.status.code().unwrap_or(-1),
            out: text(output.stdout),
            err: text(output.stderr),
        }
    }

    pub async fn run(&self, line: &str) -> Ran {
        self.run_under("", line).await
    }

    /// Its standard output.
    pub async fn ok(&self, line: &str) -> String {
        let Ran { code, out, err } = self.run(line).await;
        assert_eq!(code, 0, "jobwick {line}\n{out}{err}");
        out.trim_end().into()
    }

    /// Its standard error.
    pub async fn fails(&self, expected: i32, line: &str) -> String {
        let Ran { code, out, err } = self.run(line).await;
        assert_eq!(code, expected, "jobwick {line}\n{out}{err}");
        err.trim_end().into()
    }

    pub async fn json(&self, line: &str) -> Vec<Value> {
        let Ran { code, out, err } = self.run(&format!("{line} --json")).await;
        assert!(code == 0 || !out.is_empty(), "jobwick {line}\n{err}");
        out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn start(&self, line: &str) -> Running {
        self.start_under("", line)
    }

    pub fn start_under(&self, launcher: &str, line: &str) -> Running {
        Running::of(&mut self.command(launcher, line))
    }
}

pub struct Running {
    child: Child,
    log: tempfile::NamedTempFile,
}

impl Running {
    pub fn of(command: &mut Command) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        let child = command.stdout(Stdio::null()).stderr(log.reopen().unwrap()).spawn().unwrap();
        Self { child, log }
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    pub async fn logs(&self, part: &str) {
        eventually(&format!("the log has {part:?}"), async || self.log().contains(part)).await;
    }

    /// Where it serves, once it does.
    pub async fn origin(&self) -> String {
        self.logs(" is at http://").await;
        self.log().split(" is at ").nth(1).unwrap().split_whitespace().next().unwrap().into()
    }

    pub fn signal(&self, name: &str) {
        signal(&self.child, name);
    }

    /// Sets the soft limit. What is open already stays open.
    pub fn limit_open_files(&self, most: u32) {
        let arguments =
            [format!("--pid={}", self.child.id().unwrap()), format!("--nofile={most}:")];
        assert!(std::process::Command::new("prlimit").args(arguments).status().unwrap().success());
    }

    /// In bytes.
    pub fn private_memory(&self) -> u64 {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.child.id().unwrap())).unwrap();
        let kibibytes = status.split("RssAnon:").nth(1).unwrap().split_whitespace().next().unwrap();
        1024 * kibibytes.parse::<u64>().unwrap()
    }

    /// `None` if a signal ended it.
    pub async fn ended(&mut self) -> Option<i32> {
        tokio::time::timeout(5 * super::MINUTE, self.child.wait())
            .await
            .expect("the process hangs")
            .unwrap()
            .code()
    }
}

pub fn signal(child: &Child, name: &str) {
    let kill = format!("kill -{name} {}", child.id().unwrap());
    assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}
