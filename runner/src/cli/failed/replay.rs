//! `jobwick failed replay`

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use serde::Serialize;

use super::Choice;
use crate::app::Secrets;
use crate::cli::output::{Reported, note};
use crate::cli::{Context, usage};
use crate::config::Config;
use crate::job::Envelope;
use crate::sandbox::{Plugin, Portable, Recording, Replayed, Runtime, Verdict};
use crate::{files, limits};

/// Run failed jobs against their recordings, with no network and no side effect
///
/// It exits with 0 only if every job now passes.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  jobwick failed replay --all --plugin fixed.wasm\n  jobwick failed replay --from bug.json --plugin check.wasm"
)]
pub struct Args {
    /// Try this plugin in place of the configured one
    #[arg(long, value_name = "FILE")]
    plugin: Option<PathBuf>,
    /// Replay a file from `failed export --recording`. With --plugin it needs no config
    #[arg(long, conflicts_with_all = ["ids", "all"], value_name = "FILE")]
    from: Option<PathBuf>,
    #[command(flatten)]
    choice: Choice,
}

struct Player<'a> {
    cx: &'a Context,
    config: Arc<Config>,
    runtime: Runtime,
    chosen: Option<PathBuf>,
    plugins: HashMap<PathBuf, Arc<Plugin>>,
    /// One job alone shows its logs.
    verbose: bool,
    /// Passes, fails, diverged.
    counts: [u64; 3],
}

impl Player<'_> {
    async fn replay(&mut self, job: &Envelope, recording: &Recording) -> Result<Replayed> {
        let settings = self.config.jobs.get(&job.job);
        let path = self.chosen.clone().or_else(|| Some(self.config.folder.join(&settings?.plugin)));
        let Some(path) = path else {
            return Ok(Replayed::diverged(
                "the config has no such job type; name a plugin with --plugin",
            ));
        };
        if !self.plugins.contains_key(&path) {
            self.plugins.insert(
                path.clone(),
                Plugin::load(&self.runtime, &path)
                    .await
                    .map_err(|error| usage(format!("{error:#}")))?,
            );
        }
        let plugin = &self.plugins[&path];
        let as_recorded = crate::config::JobType {
            handler: Some(recording.handler.clone()),
            ..Default::default()
        };
        let by_config = || {
            plugin
                .entry(settings.map_or(&recording.settings.job_type(&job.job), |settings| settings))
        };
        Ok(match plugin.entry(&as_recorded).or_else(|_| by_config()) {
            Ok(entry) => {
                entry
                    .replay(recording, job, settings.map(|settings| &**settings), &self.config)
                    .await
            }
            Err(error) => Replayed::diverged(format!("{error:#}")),
        })
    }

    fn report(&mut self, job: &Envelope, replayed: &Replayed) -> Result<()> {
        #[derive(Serialize)]
        struct Line<'a> {
            id: &'a str,
            job: &'a str,
            #[serde(flatten)]
            replayed: &'a Replayed,
        }
        self.counts[replayed.verdict as usize] += 1;
        if self.verbose && !self.cx.json {
            replayed
                .logs
                .iter()
                .for_each(|line| note(format_args!("{}: {}", line.level, line.message)));
        }
        let words = match (replayed.verdict, &replayed.error) {
            (Verdict::Fails, Some(error)) => format!("still fails: {error}"),
            (Verdict::Diverged, Some(error)) => format!("diverged: {}", error.message),
            _ => "now passes".into(),
        };
        let words = if self.verbose { words } else { crate::terminal::plain(&words).into() };
        self.cx.answer(
            &Line { id: &job.id, job: &job.job, replayed },
            format_args!("{}  {words}", job.id),
        )
    }
}

pub async fn run(cx: &Context, Args { plugin, from, choice }: Args) -> Result<()> {
    let standalone = from.is_some() && plugin.is_some() && !cx.config.exists();
    let config =
        if standalone { Arc::default() } else { cx.project(Secrets::Optional).await?.config };
    let verbose = from.is_some() || choice.ids.len() == 1;
    let mut player = Player {
        cx,
        config,
        runtime: Runtime::on_demand()?,
        chosen: plugin,
        plugins: HashMap::new(),
        verbose,
        counts: [0; 3],
    };

    if let Some(path) = from {
        let most = 16 * limits::RECORDING + 2 * limits::PAYLOAD;
        let file = cx.open(&path).await;
        let read = file.and_then(|file| Portable::read(&files::read_text(file, most)?));
        let Portable { job, recording } =
            read.with_context(|| format!("cannot read {} as a recording", path.display()))?;
        let replayed = player.replay(&job, &recording).await?;
        player.report(&job, &replayed)?;
    } else {
        let admin = cx.admin().await?;
        let mut chosen = choice.open(&admin).await?;
        while let Some(page) = chosen.page().await? {
            for failed in page {
                let replayed = match admin.portable(&failed).await? {
                    Ok(Portable { job, recording }) => player.replay(&job, &recording).await?,
                    Err(error) => Replayed::diverged(format!("{error:#}")),
                };
                player.report(&failed.job, &replayed)?;
            }
        }
    }
    let [passes, fails, diverged] = player.counts;
    if !verbose {
        note(format_args!("{passes} now pass, {fails} still fail, {diverged} diverged"));
    }
    ensure!(fails + diverged == 0, Reported);
    Ok(())
}
