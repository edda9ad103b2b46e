//! What the tests share: an engine in this process, the binary in a folder, and local servers.

mod binary;
mod operator;
mod place;
mod servers;
mod site;
mod spy;
mod world;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub use binary::{Folder, Running, signal};
pub use jobwick::job::{Kind, State};
pub use jobwick::time::{DAY, HOUR, MINUTE, SECOND};
pub use place::Place;
pub use serde_json::{Value, json};
pub use servers::{Server, free_port};
pub use site::{Reply, Site};
pub use spy::TestClock;
pub use world::World;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Backend {
    Embedded,
    Aws,
    Postgres,
    Redis,
}

/// Makes a test of each `async fn(Backend)` for each of the backends named.
macro_rules! on_backends {
    (@one $flavor:tt $name:ident [$($test:ident: $backend:ident),+]) => {
        mod $name {$(
            #[tokio::test(flavor = $flavor)]
            async fn $test() {
                super::$name($crate::support::Backend::$backend).await;
            }
        )+}
    };
    (@$flavor:tt $backends:tt $($name:ident),+) => {$( on_backends!(@one $flavor $name $backends); )+};
    ($backends:tt $($name:ident),+ $(,)?) => { on_backends!(@"multi_thread" $backends $($name),+); };
}

macro_rules! on_every_backend {
    ($($name:ident),+ $(,)?) => {
        on_backends!([embedded: Embedded, aws: Aws, postgres: Postgres, redis: Redis] $($name),+);
    };
}

/// For what SQS cannot do. They run on one thread, where jobs start in the order of their delivery.
macro_rules! on_own_queues {
    ($($name:ident),+ $(,)?) => {
        on_backends!(@"current_thread" [embedded: Embedded, postgres: Postgres, redis: Redis] $($name),+);
    };
}

macro_rules! on_servers {
    ($($name:ident),+ $(,)?) => {
        on_backends!([postgres: Postgres, redis: Redis] $($name),+);
    };
}

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn plugin(name: &str) -> PathBuf {
    let path = root().join(format!("target/plugins/{name}.wasm"));
    assert!(path.exists(), "{} is missing; run `make plugins`", path.display());
    path
}

/// Where the rig installs servers.
pub fn tools() -> PathBuf {
    let usual = || std::env::home_dir().unwrap().join(".cache/jobwick-tools");
    std::env::var_os("JOBWICK_TOOLS").map_or_else(usual, PathBuf::from)
}

pub fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, plain).unwrap();
    encoder.finish().unwrap()
}

pub fn localstack() -> String {
    std::env::var("JOBWICK_TEST_AWS")
        .expect("this test needs LocalStack; run it through tests/rig/with-localstack")
}

/// In a config, `"@drill"` is that plugin and `@site` the test's server. Unless the config names
/// channels, alerts go to the server's `/alert`.
async fn complete(config: &str, backend: Backend, site: &Site) -> String {
    let config = config.replace("@site", &site.origin);
    let named = regex::Regex::new(r#""@([\w-]+)""#).unwrap();
    let mut config = named
        .replace_all(&config, |found: &regex::Captures| json!(plugin(&found[1])).to_string())
        .into_owned();
    if !config.contains("[[notify.channels]]") {
        config +=
            &format!("\n[[notify.channels]]\nkind = 'webhook'\nurl = '{}/alert'\n", site.origin);
    }
    if !config.contains("[backend]") {
        config += "\n[backend]\n";
    }
    match backend {
        Backend::Embedded => config,
        _ => config.replace("[backend]", &format!("[backend]\n{}", backend.settings().await)),
    }
}

impl Backend {
    /// The keys of `[backend]` for a fresh one. Tests share a server, and each has a name of its own.
    pub async fn settings(self) -> String {
        let name = format!("name = 't{}'", jobwick::job::new_id());
        let kind = match self {
            Self::Embedded => return String::new(),
            Self::Aws => return format!("kind = 'aws'\n{name}"),
            Self::Postgres => "postgres",
            Self::Redis => "redis",
        };
        format!("kind = '{kind}'\n{name}\nurl = '{}'", Server::shared(kind).await.url())
    }
}

/// Waits for a condition. The limit is only there to end a test that has failed.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let give_up = tokio::time::Instant::now() + 2 * MINUTE;
    while !holds().await {
        assert!(tokio::time::Instant::now() < give_up, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

#[track_caller]
pub fn assert_has(text: impl std::fmt::Display, part: &str) {
    assert!(text.to_string().contains(part), "{part:?} is not in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: impl std::fmt::Display, part: &str) {
    assert!(!text.to_string().contains(part), "{part:?} is in:\n{text}");
}

pub fn client() -> reqwest::Client {
    jobwick::outbound::http::client_builder().no_proxy().build().unwrap()
}

/// Whether the attempt counts towards opening a breaker.
pub fn is_outage(report: &jobwick::job::Report) -> bool {
    report.contacts.iter().any(|contact| contact.health != jobwick::job::Health::Up)
}
