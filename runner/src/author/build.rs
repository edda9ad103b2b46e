//! Builds a plugin with its language's own tools. Only a plugin that loads replaces the old one.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use super::{Language, OUTPUT, SDK_FOLDER};
use crate::config::Config;
use crate::sandbox::{Plugin, Runtime};

const TARGET: &str = "wasm32-unknown-unknown";
/// A plugin that has not been checked yet.
const BUILT: &str = "built.wasm";

/// Crates that fail to build for the sandbox, and what to use instead.
const UNSUITED: [(&[&str], &str); 3] = [
    (
        &["getrandom", "uuid"],
        "it wants the system's randomness: turn off that feature, and seed it from `cx.random_bytes`",
    ),
    (
        &["mio", "socket2", "tokio", "async-io", "polling"],
        "it wants sockets or threads, which the sandbox lacks: use `cx.http()`, `cx.sql()` or `cx.mail()`",
    ),
    (
        &["openssl-sys", "ring", "aws-lc-sys", "libsqlite3-sys", "pq-sys", "curl-sys"],
        "it links C code for TLS or a database: the host does that for you, through `cx.http()` and `cx.sql()`",
    ),
];

#[derive(Clone, PartialEq)]
pub struct Recipe {
    pub folder: PathBuf,
    language: Language,
}

/// The plugins in a config whose source lies beside them.
pub fn recipes(config: &Config) -> Vec<Recipe> {
    let built_here = config
        .jobs
        .values()
        .map(|job| config.folder.join(&job.plugin))
        .filter(|path| path.ends_with(OUTPUT));
    let recipe = |folder: PathBuf| {
        let marks = [
            ("Cargo.toml", Language::Rust),
            ("package.json", Language::Js),
            ("app.py", Language::Python),
        ];
        let (_, language) = marks.into_iter().find(|(mark, _)| folder.join(mark).exists())?;
        Some(Recipe { folder, language })
    };
    let folders = built_here.filter_map(|path| Some(Path::new(".").join(path.parent()?)));
    folders.collect::<BTreeSet<_>>().into_iter().filter_map(recipe).collect()
}

impl Recipe {
    pub fn name(&self) -> std::path::Display<'_> {
        self.folder.strip_prefix(".").unwrap_or(&self.folder).display()
    }

    pub fn sources(&self) -> impl Iterator<Item = PathBuf> {
        let made = [
            OUTPUT,
            BUILT,
            "target",
            "node_modules",
            "__pycache__",
            "Cargo.lock",
            "package-lock.json",
        ];
        let written = move |entry: &walkdir::DirEntry| {
            entry.depth() == 0
                || entry
                    .file_name()
                    .to_str()
                    .is_some_and(|name| !name.starts_with('.') && !made.contains(&name))
        };
        let entries = walkdir::WalkDir::new(&self.folder)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(written)
            .flatten();
        entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path)
    }

    pub async fn build(&self, config: &Config, runtime: &Runtime) -> Result<()> {
        let build = async {
            let built = match self.language {
                Language::Rust => {
                    self.refuse_namesake(config)?;
                    self.cargo(&std::path::absolute(config.state_folder().join("target"))?).await?
                }
                Language::Js => self.npm().await?,
                Language::Python => self.componentize().await?,
            };
            let plugin = Plugin::load(runtime, &built).await?;
            let output = std::path::absolute(self.folder.join(OUTPUT))?;
            for job in config.jobs.values().filter(|job| {
                std::path::absolute(config.folder.join(&job.plugin))
                    .is_ok_and(|path| path == output)
            }) {
                plugin.entry(job).with_context(|| format!("[jobs.{}]", job.name))?;
            }
            // A worker that is watching must never see half a file.
            let whole = self.folder.join(BUILT);
            if built != whole {
                std::fs::copy(&built, &whole)?;
            }
            anyhow::Ok(std::fs::rename(whole, output)?)
        };
        build.await.with_context(|| format!("cannot build {}", self.name()))
    }

    fn package(&self) -> Option<String> {
        let manifest = std::fs::read_to_string(self.folder.join("Cargo.toml")).ok()?;
        let manifest: toml::Table = manifest.parse().ok()?;
        Some(manifest.get("package")?.get("name")?.as_str()?.replace('_', "-"))
    }

    /// Plugins share a target folder, where Cargo would take one's output for the other's.
    fn refuse_namesake(&self, config: &Config) -> Result<()> {
        let Some(name) = self.package() else { return Ok(()) };
        let namesake = |other: &Recipe| other != self && other.package().as_ref() == Some(&name);
        match recipes(config).into_iter().find(namesake) {
            Some(other) => bail!(
                "{} has a package named {name} too; change `name` in one Cargo.toml",
                other.name()
            ),
            None => Ok(()),
        }
    }

    fn tool(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command
            .args(arguments.split(' '))
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .stdout(std::io::stderr())
            .kill_on_drop(true);
        command
    }

    async fn cargo(&self, target_folder: &Path) -> Result<PathBuf> {
        const INSTALL: &str = "curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --target wasm32-unknown-unknown";
        let libraries = self
            .tool("rustc", &format!("--print target-libdir --target {TARGET}"))
            .stdout(Stdio::piped())
            .output()
            .await;
        let libraries = String::from_utf8(libraries.map_err(missing("Rust", INSTALL))?.stdout)?;
        ensure!(
            Path::new(libraries.trim()).is_dir(),
            "Rust lacks the WebAssembly target. Install it with:\n  rustup target add {TARGET}"
        );
        if std::fs::read_to_string(self.folder.join("Cargo.toml"))?
            .contains(&format!("\"../{SDK_FOLDER}\""))
        {
            super::scaffold::sdk_beside(&self.folder)?;
        }
        crate::files::create_private_folder(target_folder)?;
        let mut cargo = self.tool("cargo", &format!("build --release --target {TARGET} --message-format json-render-diagnostics --target-dir"));
        let colour = if std::io::IsTerminal::is_terminal(&std::io::stderr()) {
            "--color=always"
        } else {
            "--color=never"
        };
        let mut cargo = cargo
            .arg(target_folder)
            .arg(colour)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(missing("Rust", INSTALL))?;

        let mut lines = BufReader::new(cargo.stderr.take().expect("it is piped")).lines();
        let relay = async {
            let mut advice = None;
            while let Ok(Some(line)) = lines.next_line().await {
                eprintln!("{line}");
                advice = advice.or_else(|| unsuited(&line));
            }
            advice
        };
        let (advice, output) = tokio::join!(relay, cargo.wait_with_output());
        let output = output?;
        if !output.status.success() {
            bail!(advice.unwrap_or_else(|| "the compiler's errors are above".into()));
        }
        let messages = serde_json::Deserializer::from_slice(&output.stdout)
            .into_iter::<serde_json::Value>()
            .flatten();
        let files = messages.flat_map(|mut message| {
            serde_json::from_value::<Vec<PathBuf>>(message["filenames"].take()).unwrap_or_default()
        });
        files
            .filter(|file| file.extension().is_some_and(|end| end == "wasm"))
            .last()
            .context("it made no .wasm file; add crate-type = [\"cdylib\"] under [lib]")
    }

    async fn npm(&self) -> Result<PathBuf> {
        const INSTALL: &str =
            "curl -fsSL https://fnm.vercel.app/install | bash && fnm install --lts";
        let manifest: serde_json::Value =
            serde_json::from_slice(&std::fs::read(self.folder.join("package.json"))?)
                .context("package.json is not valid")?;
        let incomplete = ["dependencies", "devDependencies"]
            .into_iter()
            .filter_map(|kind| manifest[kind].as_object())
            .flatten()
            .any(|(name, _)| !self.folder.join("node_modules").join(name).exists());
        if incomplete {
            succeeded(
                self.tool("npm", "install --no-fund --no-audit")
                    .status()
                    .await
                    .map_err(missing("Node.js", INSTALL))?,
            )?;
        }
        succeeded(
            self.tool("npm", "run --silent build")
                .status()
                .await
                .map_err(missing("Node.js", INSTALL))?,
        )?;
        Ok(self.folder.join(BUILT))
    }

    async fn componentize(&self) -> Result<PathBuf> {
        // The plugin's own virtual environment holds its packages, and maybe the tool.
        let own = std::path::absolute(self.folder.join(".venv"))?;
        let program = Some(own.join("bin/componentize-py"))
            .filter(|program| program.exists())
            .unwrap_or("componentize-py".into());
        let mut tool = self.tool(
            &program.to_string_lossy(),
            &format!("-d wit -w plugin componentize app -o {BUILT}"),
        );
        let status = tool.envs(own.exists().then_some(("VIRTUAL_ENV", &own))).status().await;
        succeeded(
            status.map_err(missing("componentize-py", "pip install componentize-py==0.25.1"))?,
        )?;
        Ok(self.folder.join(BUILT))
    }
}

fn succeeded(status: std::process::ExitStatus) -> Result<()> {
    ensure!(status.success(), "the tool's errors are above");
    Ok(())
}

fn missing(tool: &str, install: &str) -> impl Fn(std::io::Error) -> anyhow::Error {
    move |error| match error.kind() {
        std::io::ErrorKind::NotFound => {
            anyhow!("{tool} is not installed. Install it with:\n  {install}")
        }
        _ => error.into(),
    }
}

/// Explains a line such as "error: could not compile `mio` (lib)".
fn unsuited(line: &str) -> Option<String> {
    let (_, rest) = line
        .split_once("could not compile `")
        .or_else(|| line.split_once("custom build command for `"))?;
    let name = rest.split(['`', ' ']).next()?;
    let (_, why) = UNSUITED.iter().find(|(names, _)| names.contains(&name))?;
    Some(format!(
        "the dependency {name} cannot work in the sandbox, since {why}. `cargo tree --target {TARGET} -i {name}` shows what brings it in"
    ))
}
