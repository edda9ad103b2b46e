//! Takes up a changed config or plugin with no restart. Running jobs finish on the old code.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail, ensure};

use crate::app::{Project, Secrets};
use crate::config::Config;
use crate::engine::Engine;
use crate::sandbox::Runtime;
use crate::time::{MINUTE, SECOND, SystemClock, doubled};

const GLANCE: Duration = Duration::from_millis(200);

/// What says that files have changed.
#[derive(Clone, PartialEq)]
pub struct Stamps(Vec<(PathBuf, Option<(SystemTime, u64)>)>);

impl Stamps {
    pub fn of(files: impl IntoIterator<Item = PathBuf>) -> Self {
        let stamp = |path: &PathBuf| {
            path.metadata().ok().and_then(|file| Some((file.modified().ok()?, file.len())))
        };
        Self(files.into_iter().map(|path| (path.clone(), stamp(&path))).collect())
    }

    pub fn of_project(project: &Project) -> Self {
        Self::of(
            project
                .config
                .jobs
                .values()
                .map(|job| project.plugin_path(job))
                .chain(project.source.variables.files.clone())
                .chain([project.source.path.clone()]),
        )
    }
}

/// Waits until `look` gives something new, and then the same twice, so that a file is whole.
pub async fn changed(from: &Stamps, look: impl Fn() -> Stamps) -> Stamps {
    loop {
        tokio::time::sleep(GLANCE).await;
        let seen = look();
        if seen != *from {
            tokio::time::sleep(GLANCE / 4).await;
            if look() == seen {
                return seen;
            }
        }
    }
}

/// `stamps` are from before the plugins were loaded. With no `runtime`, the process runs no jobs.
pub async fn watch(
    engine: Arc<Engine>,
    runtime: Option<Runtime>,
    mut project: Project,
    mut stamps: Stamps,
) {
    // A change may be refused for a reason that passes, such as a secret that could not be fetched.
    let mut refusal: Option<String> = None;
    let mut refusals = 0;
    loop {
        let retry = tokio::time::sleep(doubled(2 * SECOND, refusals, 5 * MINUTE));
        tokio::select! {
            seen = changed(&stamps, || Stamps::of_project(&project)) => {
                stamps = seen;
                refusal = None;
                refusals = 0;
            }
            () = retry, if refusal.is_some() => refusals += 1,
        }
        let reload = async {
            let before = Stamps::of([project.source.path.clone()]);
            let secrets = if runtime.is_some() { Secrets::Needed } else { Secrets::Optional };
            let read = Project::read(&project.source.path, secrets, project.aws.clone()).await?;
            same_backend(&engine.config(), &read.config)?;
            if runtime.is_some() {
                whole(&project, &read)?;
            }
            // Even if a plugin is refused, its file is now one to watch.
            (stamps, project) = (Stamps::of_project(&read), read);
            // The config may have been saved again while its secrets were fetched.
            stamps.0.splice(stamps.0.len() - 1.., before.0);
            let entries = match &runtime {
                Some(runtime) => project.load_plugins(runtime).await?,
                None => Default::default(),
            };
            engine.reload(project.setup(entries, Arc::new(SystemClock)));
            anyhow::Ok(())
        };
        let error = reload.await.err().map(|error| format!("{error:#}").replace('\n', " "));
        match &error {
            None => tracing::info!("reloaded the config and the plugins"),
            Some(_) if error == refusal => {}
            Some(error) => {
                tracing::error!("the change is refused, and the old code keeps running: {error}")
            }
        }
        refusal = error;
    }
}

/// A config that is cut off between two tables is valid, and would fail the jobs that it lacks.
fn whole(old: &Project, new: &Project) -> Result<()> {
    let is_cut = new.config.jobs.is_empty() || old.source.text.starts_with(&new.source.text);
    let lost = old.config.jobs.keys().find(|job| is_cut && !new.config.jobs.contains_key(*job));
    match lost {
        Some(job) => {
            bail!("the config ends before [jobs.{job}]; if that is meant, restart the worker")
        }
        None => Ok(()),
    }
}

fn same_backend(old: &Config, new: &Config) -> Result<()> {
    let queues = |config: &Config| {
        config
            .topology()
            .all()
            .map(|spec| (spec.remote.clone(), spec.fifo, spec.weight))
            .collect::<Vec<_>>()
    };
    ensure!(
        old.backend == new.backend && queues(old) == queues(new),
        "a change to [backend] or to the queues needs a restart"
    );
    Ok(())
}
