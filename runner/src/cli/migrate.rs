//! `jobwick migrate`

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use indicatif::ProgressBar;
use jobwick_core::migration::{Migration, Moved};

use super::output::count;
use super::{Context, usage};
use crate::app::{Project, Secrets};
use crate::backend::Parts;
use crate::backend::sqlite::Sqlite;
use crate::blobs::{self, Key, ReleaseFiles, Storage};
use crate::config::{BackendKind, Config, Location, Root, real_path};
use crate::engine::Engine;
use crate::time::SystemClock;

/// Move every job and record from the embedded backend to the one that the config now names
#[derive(clap::Args)]
#[command(after_help = "Example:\n  jobwick provision && jobwick migrate")]
pub struct Args {
    /// The embedded backend's file [default: .jobwick/jobwick.db, beside the config]
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
}

pub const LEFTOVERS: &str = ".jobwick/jobwick.db holds jobs or records of the embedded backend; `jobwick migrate` moves them.";
pub const UNFINISHED: &str =
    "a move from the embedded backend has not finished; run `jobwick migrate` again";

fn summary(moved: Moved) -> String {
    format!("moved {} and {}", count(moved.messages, "message"), count(moved.records, "record"))
}

pub async fn run(cx: &Context, args: Args) -> Result<()> {
    let project = cx.project(Secrets::Optional).await?;
    let config = &project.config;
    ensure!(
        config.backend.kind != BackendKind::Embedded,
        usage(
            "the config's backend is still the embedded one; give [backend] the `kind` to move to"
        )
    );
    let file = args.from.unwrap_or_else(|| config.embedded_file());
    ensure!(
        file.is_file(),
        usage(format!(
            "{} does not exist; name the embedded backend's file with --from",
            file.display()
        ))
    );
    let from = Arc::new(Sqlite::open(&file, config.topology(), Arc::new(SystemClock))?);
    let old = Parts { queue: from.clone(), store: from.clone(), clock: Arc::new(SystemClock) };
    let to = project.backend(None).await?;
    check_stopped(&project, &old, "the embedded backend").await?;
    check_stopped(&project, &to, &format!("the {} backend", config.backend.kind)).await?;

    move_payloads(&project, &file).await?;
    copy_releases(&project, &file).await?;
    let progress = ProgressBar::new_spinner();
    let migration = Migration { from: &from, to: &to, config };
    let moved = migration.run(|so_far| progress.set_message(summary(so_far))).await;
    progress.finish_and_clear();
    let moved =
        moved.map_err(|error| error.context("the move has stopped; run it again to go on"))?;
    cx.answer(&moved, summary(moved))
}

/// Each is removed only once the new place has it, and before any job that refers to it has moved.
async fn move_payloads(Project { config, aws, .. }: &Project, database: &Path) -> Result<()> {
    let folder = real_path(&database.with_file_name("payloads"));
    let target = config.payloads.as_ref().and_then(|location| location.root(&config.folder).ok());
    if target == Some(Root::Folder(folder.clone())) {
        return Ok(());
    }
    let from = blobs::open(config, &Location::at(folder.to_string_lossy()), aws)?;
    let to = Storage::new(config, aws).payloads.transpose()?;
    while let files @ [_, ..] = &from.list("", None).await?.files[..] {
        let to = to.as_ref().ok_or_else(|| {
            usage(format!("{} holds large payloads or results; add a [payloads] table that says where they are to go", folder.display()))
        })?;
        for file in files {
            let key = Key::new(&file.key)?;
            if let Some(content) = from.get(key).await? {
                to.put(key, content.into()).await.context("cannot write to [payloads]")?;
            }
            from.delete(key).await?;
        }
    }
    Ok(())
}

async fn copy_releases(project: &Project, database: &Path) -> Result<()> {
    let folder = Location::at(real_path(&database.with_file_name("releases")).to_string_lossy());
    let from = ReleaseFiles(blobs::open(&project.config, &folder, &project.aws)?);
    let engine = project.engine(Default::default()).await?;
    engine.releases.import(Arc::new(from)).await.context("cannot move the releases")
}

/// Also fails if the backend has not been provisioned.
async fn check_stopped(project: &Project, parts: &Parts, backend: &str) -> Result<()> {
    let setup = project.setup(Default::default(), parts.clock.clone());
    let engine = Engine::new(setup, parts.queue.clone(), parts.store.clone(), parts.clock.clone());
    engine.ping().await?;
    let mut alive: Vec<_> = engine.workers.alive().await?.into_iter().map(|(id, _)| id).collect();
    // A function runs only when it is given a message, and its heartbeat says nothing of that.
    alive.retain(|id| id != crate::engine::LAMBDA);
    ensure!(
        alive.is_empty(),
        "stop the workers on {backend} first: {}. One that was killed is forgotten within a minute",
        alive.join(", ")
    );
    Ok(())
}

/// Whether the embedded backend's file holds what the config's backend should have.
pub async fn has_leftovers(config: &Config) -> Result<bool> {
    let file = config.embedded_file();
    if config.backend.kind == BackendKind::Embedded || !file.is_file() {
        return Ok(false);
    }
    let embedded = Sqlite::open(&file, config.topology(), Arc::new(SystemClock))?;
    Ok(!embedded.first_messages(1).await?.is_empty()
        || !embedded.first_records(1).await?.is_empty())
}
