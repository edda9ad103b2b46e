//! The zip that Lambda runs: `bootstrap`, the config with its references, and the plugins.
//!
//! The same inputs give the same bytes. No secret's value goes in.

mod binary;
mod manifest;

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use zip::write::SimpleFileOptions;

use crate::app::Project;
use crate::config::JobType;
use crate::engine::{CodeInUse, WorkerRecord};
use crate::files::create_folder_for;
use crate::sandbox::{Architecture, Entry, Plugin, Runtime};

/// Maps each `plugin` in the config to its hash.
const INDEX: &str = "plugins/index.json";
/// Lambda's limit for a function's files.
const UNZIPPED: usize = 250 * crate::limits::MIB;

type Index = BTreeMap<PathBuf, String>;

/// Writes the zip, and its manifest beside it. Returns the manifest's path.
pub async fn write(
    project: &Project,
    binary: &Path,
    architecture: Architecture,
    out: &Path,
) -> Result<PathBuf> {
    let manifest = manifest::describe(project, architecture)?;
    let bootstrap =
        std::fs::read(binary).with_context(|| format!("cannot read {}", binary.display()))?;
    binary::check(&bootstrap, architecture)
        .with_context(|| format!("{} cannot run on Lambda", binary.display()))?;
    project.load_plugins(&Runtime::on_demand()?).await?;

    let mut files = BTreeMap::from([
        ("bootstrap".to_owned(), bootstrap),
        ("jobwick.toml".into(), project.config.source.standalone()?.into()),
    ]);
    let mut index = Index::new();
    for job in project.config.jobs.values() {
        let wasm = Plugin::read(&project.plugin_path(job))?;
        let hash = Plugin::hash(&wasm);
        if !files.contains_key(&format!("plugins/{hash}.wasm")) {
            files
                .insert(format!("plugins/{hash}.cwasm"), Runtime::precompile(&wasm, architecture)?);
            files.insert(format!("plugins/{hash}.wasm"), wasm);
        }
        index.insert(job.plugin.clone(), hash);
    }
    files.insert(INDEX.into(), serde_json::to_vec_pretty(&index)?);
    files.extend(certificate_files(project)?);
    let size: usize = files.values().map(Vec::len).sum();
    ensure!(
        size <= UNZIPPED,
        "the bundle holds {}, and Lambda takes 250 MiB; use a release build, or fewer plugins",
        crate::limits::bytes(size)
    );

    let beside = out.with_extension("json");
    let is_manifest = |old: Vec<u8>| {
        serde_json::from_slice::<serde_json::Value>(&old)
            .is_ok_and(|old| old.get("ses_senders").is_some())
    };
    ensure!(
        beside != out && std::fs::read(&beside).ok().is_none_or(is_manifest),
        "the bundle's manifest would overwrite {}; choose another --out",
        beside.display()
    );
    create_folder_for(out)?;
    let mut zip = zip::ZipWriter::new(
        std::fs::File::create(out).with_context(|| format!("cannot write {}", out.display()))?,
    );
    for (name, bytes) in files {
        let mode = if name == "bootstrap" { 0o755 } else { 0o644 };
        zip.start_file(
            name,
            SimpleFileOptions::default()
                .last_modified_time(zip::DateTime::DEFAULT)
                .unix_permissions(mode),
        )?;
        zip.write_all(&bytes)?;
    }
    zip.finish()?;

    std::fs::write(&beside, format!("{manifest:#}\n"))?;
    Ok(beside)
}

/// The files that databases need for TLS, by their paths in the bundle.
fn certificate_files(project: &Project) -> Result<BTreeMap<String, Vec<u8>>> {
    let mut files = BTreeMap::new();
    for (name, database) in &project.config.databases {
        // A client's key is a secret, and stays out.
        let url = database.parsed_url().unwrap_or_default();
        let wanted = [database.ca.clone().or(url.ca), url.client_certificate];
        // An absolute path is taken to be one on Lambda's own image.
        for file in wanted.into_iter().flatten().filter(|file| file.is_relative()) {
            let outside = project.source.error(
                &["databases", name, "ca"],
                "to go into the bundle, this file must lie in or below the config's folder",
            );
            ensure!(file.components().all(|part| part != Component::ParentDir), outside);
            let parts = file.components().filter(|part| *part != Component::CurDir);
            let parts: Vec<_> = parts.map(|part| part.as_os_str().to_string_lossy()).collect();
            let path = project.config.folder.join(&file);
            let content =
                std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            files.insert(parts.join("/"), content);
        }
    }
    Ok(files)
}

/// The folder and the index of the bundle that this process was started from, if it was.
fn own_bundle(project: &Project) -> Result<Option<(PathBuf, Index)>> {
    let home = std::env::current_exe()?.parent().context("the binary has no folder")?.to_owned();
    let is_ours =
        home.join("jobwick.toml").canonicalize().ok() == project.source.path.canonicalize().ok();
    let Some(index) = std::fs::read(home.join(INDEX)).ok().filter(|_| is_ours) else {
        return Ok(None);
    };
    Ok(Some((home, serde_json::from_slice(&index)?)))
}

/// What a function says of itself. It loads no plugin to find out.
pub fn describe_function(project: &Project) -> Result<WorkerRecord> {
    let index = own_bundle(project)?.map(|(_, index)| index);
    let code = |job: &JobType| {
        let file = match &index {
            Some(index) => index.get(&job.plugin)?.clone(),
            None => Plugin::hash(&Plugin::read(&project.plugin_path(job)).ok()?),
        };
        Some((job.name.clone(), CodeInUse { file, ..CodeInUse::default() }))
    };
    Ok(WorkerRecord {
        queues: project.config.queues.keys().cloned().collect(),
        code: project.config.jobs.values().filter_map(|job| code(job)).collect(),
        architecture: index.is_some().then(|| Architecture::of_this_machine().name().into()),
        ..WorkerRecord::default()
    })
}

/// From the bundle, if this process was started from one; otherwise as a worker would.
pub async fn load_plugins(project: &Project) -> Result<HashMap<String, Entry>> {
    let Some((home, index)) = own_bundle(project)? else {
        return project.load_plugins(&Runtime::on_demand()?).await;
    };
    let (runtime, index, home) = (&Runtime::for_bundle()?, &index, &home);
    let load = |path: PathBuf| async move {
        let hash = index
            .iter()
            .find(|(named, _)| project.config.folder.join(named) == path)
            .context("it is not in the bundle")?
            .1;
        let file = home.join("plugins").join(hash);
        match Plugin::load_precompiled(runtime, &file.with_extension("cwasm"), hash.clone()).await {
            Err(error) => {
                tracing::warn!(
                    "compiling a plugin, since its precompiled code does not suit this machine: {error:#}"
                );
                Plugin::load(runtime, &file.with_extension("wasm")).await
            }
            loaded => loaded,
        }
    };
    project.entries(load).await
}
