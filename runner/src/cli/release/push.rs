//! `jobwick release push`

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use bytes::Bytes;
use clap::ValueEnum;
use serde::Serialize;

use super::{admin_for, rollout};
use crate::admin::Vetting;
use crate::cli::output::{count, indented, json_line, note, say};
use crate::cli::{Context, usage};
use crate::config::JobType;
use crate::engine::{Engine, NewRelease, ReleaseState, ReleaseView};
use crate::job::short_hash;
use crate::sandbox::{Architecture, Plugin, Runtime};

/// Check a plugin, store it, and have every worker run it
///
/// First it replays the job type's latest failures against the plugin, and checks the jobs that
/// wait against its payload schema. A job that does not fit stops the push.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  jobwick release push send-mail\n  jobwick release push send-mail fixed.wasm --canary 10%"
)]
pub struct Args {
    /// The job type
    job: String,
    /// The plugin [default: the job type's `plugin`]
    file: Option<PathBuf>,
    /// Start with this share of jobs. It grows while the plugin does well, and a bad one is rolled back
    #[arg(long, value_name = "SHARE", num_args = 0..=1, default_missing_value = "10%", value_parser = share)]
    canary: Option<f64>,
    /// Also release it for the other job types that name the same `plugin`
    #[arg(long)]
    whole_plugin: bool,
    /// Push even if jobs that wait do not fit
    #[arg(long)]
    force: bool,
    /// Make the checks, and push nothing
    #[arg(long)]
    dry_run: bool,
}

fn share(text: &str) -> Result<f64, String> {
    let number = text.trim().trim_end_matches('%').trim().parse::<f64>();
    match number {
        // Some would mean a fraction by it.
        Ok(percent) if percent > 0.0 && percent <= 1.0 && !text.contains('%') => Err(format!(
            "write it with its sign, as {percent}% or {}%",
            (percent * 1e4).round() / 1e2
        )),
        Ok(percent) if (0.1..=100.0).contains(&percent) => Ok(percent),
        _ => Err("give a share from 0.1% to 100%, such as 10%".into()),
    }
}

#[derive(Serialize)]
struct Line<'a> {
    job: &'a str,
    hash: &'a str,
    /// Null if it was not pushed.
    state: Option<&'static str>,
    share: Option<f64>,
    #[serde(flatten)]
    vetting: &'a Vetting,
}

pub async fn run(cx: &Context, args: Args) -> Result<()> {
    let admin = admin_for(cx, &args.job).await?;
    let (engine, config) = (&admin.engine, admin.engine.config());
    let plugin_path = &config.jobs[&args.job].plugin;
    let in_full = |path| std::path::absolute(config.folder.join(path)).ok();
    let sharing = config.jobs.values().filter(|job| in_full(&job.plugin) == in_full(plugin_path));
    let (jobs, left): (Vec<&Arc<JobType>>, Vec<_>) =
        sharing.partition(|job| args.whole_plugin || job.name == args.job);

    let path = args.file.unwrap_or_else(|| config.folder.join(plugin_path));
    let unfit =
        |error: anyhow::Error| usage(format!("cannot release {}: {error:#}", path.display()));
    let wasm = Bytes::from(Plugin::read(&path).map_err(unfit)?);
    let plugin = Plugin::compile(&Runtime::on_demand()?, wasm.clone()).await.map_err(unfit)?;
    let (mut schemas, mut vettings) = (Vec::new(), Vec::new());
    for job in &jobs {
        let entry = plugin.entry(job).map_err(unfit)?;
        let vetting = admin.vet(job, &entry).await?;
        if !cx.json {
            report(&job.name, &entry.handler, &vetting)?;
        }
        schemas.push((job.name.clone(), entry.published_schema().cloned()));
        vettings.push(vetting);
    }

    let is_stopped = !args.force && vettings.iter().any(|vetting| vetting.waiting.misfits > 0);
    let is_pushed = !is_stopped && !args.dry_run;
    if is_pushed {
        let precompiled = precompile(engine, wasm.clone()).await?;
        let (share, before) = (args.canary, engine.releases.list(None).await?);
        engine.releases.push(NewRelease { wasm, jobs: schemas, share, precompiled }).await?;
        let is_ended = |earlier: &&ReleaseView| {
            earlier.state == ReleaseState::Canary
                && earlier.hash != *plugin.hash
                && jobs.iter().any(|job| job.name == earlier.job)
        };
        for ReleaseView { job, hash, .. } in before.iter().filter(is_ended) {
            note(format_args!("{job}: this ends the trial of {}.", short_hash(hash)));
        }
    }
    let (hash, names) = (plugin.hash.to_string(), jobs.iter().map(|job| &*job.name));
    for (job, vetting) in names.clone().zip(&vettings) {
        let state = is_pushed.then_some(if args.canary.is_some() { "canary" } else { "current" });
        let short = short_hash(&hash);
        match args.canary {
            _ if cx.json => {
                json_line(&Line { job, hash: &hash, state, share: args.canary, vetting })?
            }
            _ if !is_pushed => {}
            Some(share) => {
                say(format_args!("{job}: {short} is the canary, with {share}% of jobs"))?
            }
            None => say(format_args!("{job}: {short} is the current release"))?,
        }
    }
    if is_stopped {
        bail!(
            "nothing was pushed, since jobs that wait do not fit the new schema; let them run or cancel them, or pass --force"
        );
    }
    if !is_pushed {
        note("Nothing was pushed.");
        return Ok(());
    }
    if !left.is_empty() {
        let left: Vec<_> = left.iter().map(|job| &*job.name).collect();
        note(format_args!("Not changed: {}. For those too, pass --whole-plugin.", left.join(", ")));
    }
    rollout::follow(engine, &names.collect::<Vec<_>>()).await?;
    // Under load, a bad canary may not last as long as that wait.
    let releases = engine.releases.list(Some(&args.job)).await?;
    match releases.into_iter().find(|release| release.hash == hash).and_then(|ours| ours.reason) {
        Some(why) => bail!("{} has been rolled back already: {why}", short_hash(&hash)),
        None => Ok(()),
    }
}

async fn precompile(engine: &Engine, wasm: Bytes) -> Result<Option<(String, Bytes)>> {
    let wanted = engine.releases.wanted_architecture().await?;
    let Some(architecture) = wanted.and_then(|name| Architecture::from_str(&name, false).ok())
    else {
        return Ok(None);
    };
    let code =
        tokio::task::spawn_blocking(move || Runtime::precompile(&wasm, architecture)).await??;
    Ok(Some((architecture.name().into(), code.into())))
}

fn report(job: &str, handler: &str, Vetting { replayed, waiting }: &Vetting) -> Result<()> {
    say(format_args!("{job}: the plugin loads, and has the handler `{handler}`"))?;
    match replayed.passes + replayed.fails + replayed.diverged {
        0 => say("  No failures to replay")?,
        all => say(format_args!(
            "  Replayed {}: {} now pass, {} still fail, {} diverged",
            count(all, "recent failure"),
            replayed.passes,
            replayed.fails,
            replayed.diverged
        ))?,
    }
    if let Some(example) = &replayed.example {
        say(format_args!("    {}  {}", example.id, indented(&example.why)))?;
    }
    let checked = count(waiting.checked, "waiting job");
    match waiting.misfits {
        _ if !waiting.has_schema => say("  It publishes no schema to check waiting jobs against")?,
        0 => say(format_args!("  Checked {checked} against its schema: all fit"))?,
        misfits => {
            say(format_args!("  Checked {checked} against its schema: {misfits} would not fit"))?
        }
    }
    for example in &waiting.examples {
        say(format_args!("    {}  {}", example.id, indented(&example.why)))?;
    }
    if waiting.unseen > 0 {
        let unseen = count(waiting.unseen, "message");
        say(format_args!(
            "  Not checked: {unseen} on SQS, which shows a message only to a worker"
        ))?;
    }
    Ok(())
}
