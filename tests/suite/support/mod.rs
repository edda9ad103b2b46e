//! What the tests share: an engine in this process, the binary in a folder, and local servers.

mod binary;
mod operator;
mod servers;
mod site;
mod spy;
mod world;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub use binary::{Folder, signal};
pub use jobwick::job::{Kind, State};
pub use jobwick::time::{DAY, HOUR, MINUTE, SECOND};
pub use serde_json::{Value, json};
pub use servers::{Server, free_port};
pub use site::{Reply, Site};
pub use spy::TestClock;
pub use world::World;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Backend {
    Embedded,
    Aws,
}

/// Makes two tests of each `async fn(Backend)`.
macro_rules! on_both {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[tokio::test(flavor = "multi_thread")]
            async fn embedded() {
                super::$name($crate::support::Backend::Embedded).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            async fn aws() {
                super::$name($crate::support::Backend::Aws).await;
            }
        }
    )+};
}

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn plugin(name: &str) -> PathBuf {
    let path = root().join(format!("target/plugins/{name}.wasm"));
    assert!(path.exists(), "{} is missing; run `make plugins`", path.display());
    path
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
fn complete(config: &str, backend: Backend, site: &Site) -> String {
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
        Backend::Aws => config.replace(
            "[backend]",
            &format!("[backend]\nkind = 'aws'\nname = 't{}'", jobwick::job::new_id()),
        ),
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
