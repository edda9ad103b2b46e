//! Builds a plugin with its language's own tools. Only a plugin that loads replaces the old one.

mod javascript;
mod python;
mod rust;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use tokio::process::Command;

use super::link::link;
use super::{Language, OUTPUT};
use crate::config::Config;
use crate::sandbox::{Plugin, Runtime, pack_files};

/// A plugin that has not been checked yet.
const BUILT: &str = "built.wasm";
/// What a build leaves here is the root of the plugin's files.
const FILES: &str = ".build/files";

#[derive(Clone, PartialEq)]
pub struct Recipe {
    pub folder: PathBuf,
    pub(super) language: Language,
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
            let checked = self.folder.join(BUILT);
            let plugin = match self.language {
                Language::Rust => {
                    let built = self.cargo(config).await?;
                    std::fs::copy(&built.file, &checked)?;
                    let plugin = Plugin::load(runtime, &checked).await?;
                    built.refuse_sockets(&plugin)?;
                    plugin
                }
                Language::Js => {
                    self.npm().await?;
                    self.finish(runtime, &checked).await?
                }
                Language::Python => {
                    self.componentize().await?;
                    self.finish(runtime, &checked).await?
                }
            };
            let output = std::path::absolute(self.folder.join(OUTPUT))?;
            for job in config.jobs.values().filter(|job| {
                std::path::absolute(config.folder.join(&job.plugin))
                    .is_ok_and(|path| path == output)
            }) {
                plugin.entry(job).with_context(|| format!("[jobs.{}]", job.name))?;
            }
            // A worker that is watching must never see half a file.
            anyhow::Ok(std::fs::rename(checked, output)?)
        };
        build.await.with_context(|| format!("cannot build {}", self.name()))
    }

    /// Links what an interpreter's tool has built, adds its files, and loads it.
    async fn finish(&self, runtime: &Runtime, built: &Path) -> Result<Arc<Plugin>> {
        let mut wasm = Plugin::read(built)?;
        match link(&wasm) {
            Ok(linked) => wasm = linked,
            Err(why) => eprintln!("note: its jobs will start slowly: cannot link it, as {why:#}"),
        }
        let files = self.folder.join(FILES);
        if files.is_dir() {
            pack_files(&mut wasm, &files).context("cannot pack its files")?;
        }
        std::fs::write(built, wasm)?;
        Plugin::load(runtime, built).await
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
