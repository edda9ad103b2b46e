//! Pushed code reaches every worker, a bad canary costs no job, and nobody else can push.

mod canaries;
mod commands;
mod rights;

use crate::support::*;

const WORK: &str = r#"
[jobs.work]
plugin = "@edition"
http = ["@site"]
once = true
"#;

fn replaced(wasm: &[u8], from: &str, to: &str) -> Vec<u8> {
    assert_eq!(from.len(), to.len());
    let pattern = regex::bytes::Regex::new(&regex::escape(from)).unwrap();
    assert!(pattern.is_match(wasm));
    pattern.replace_all(wasm, to.as_bytes()).into_owned()
}

/// A version of the `edition` guest whose jobs give `name`.
fn edition(name: &str) -> Vec<u8> {
    let wasm = std::fs::read(plugin("edition")).unwrap();
    replaced(&wasm, "edition=file....", &format!("edition={name:.<8}"))
}

fn hash(name: &str) -> String {
    jobwick::job::sha256(&edition(name))
}

fn short(name: &str) -> String {
    hash(name)[..12].into()
}

impl Folder {
    /// The command that pushes an edition.
    fn pushing(&self, name: &str) -> String {
        self.write(&format!("{name}.wasm"), edition(name));
        format!("release push work {name}.wasm")
    }

    /// Which edition a worker gives a job to.
    async fn edition_in_use(&self) -> String {
        let id = self.ok(r#"send work {"serial_number":1}"#).await;
        let show = async || self.json(&format!("jobs show {id}")).await.pop().unwrap_or_default();
        eventually("the job has run", async || {
            self.run(&format!("jobs show {id}")).await.out.contains("succeeded")
        })
        .await;
        show().await["result"].as_str().unwrap().into()
    }

    /// The newest first.
    async fn release_states(&self) -> Vec<String> {
        let releases = self.json("release list").await;
        releases.iter().map(|release| release["state"].as_str().unwrap().into()).collect()
    }

    /// Starts a worker, and waits until the others know of it.
    async fn worker(&self) -> Running {
        let known = self.json("workers").await.len();
        let worker = self.start("work");
        eventually("it is known", async || self.json("workers").await.len() > known).await;
        worker
    }
}
