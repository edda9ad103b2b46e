//! `jobwick provision`, `bundle` and `doctor`

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use jobwick_core::migration::is_unfinished;
use serde_json::json;

use super::output::{Reported, count, note, print};
use super::{Context, migrate, usage};
use crate::app::{Project, Secrets};
use crate::backend::aws::{doctor::examine, provision};
use crate::backend::postgres::Schema;
use crate::backend::{self, Examination};
use crate::blobs::Storage;
use crate::config::BackendKind;
use crate::sandbox::Architecture;
use crate::time::SystemClock;

/// Pack the runner, the config and the plugins for AWS Lambda
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  jobwick bundle --arch arm64 --binary target/lambda/jobwick/bootstrap"
)]
pub struct Bundle {
    /// The function's architecture
    #[arg(long, default_value = "x86_64")]
    arch: Architecture,
    /// The Jobwick binary to run there, of the same version [default: this one]
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// The zip to write. Its manifest goes beside it [default: dist/jobwick.zip, beside the config]
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
}

pub async fn bundle(cx: &Context, args: Bundle) -> Result<()> {
    let project = cx.project(Secrets::Optional).await?;
    let (binary, zip) = (
        args.binary.map_or_else(std::env::current_exe, Ok)?,
        args.out.unwrap_or_else(|| project.config.folder.join("dist/jobwick.zip")),
    );
    let manifest = crate::bundle::write(&project, &binary, args.arch, &zip).await?;
    let kept = project.config.source.references()?;
    let fixed = project.source.references()?.into_keys().filter(|used| !kept.contains_key(used));
    for reference in fixed {
        note(format_args!(
            "The bundle holds the value that {reference} has here, since it is a setting."
        ));
    }
    let (size, baseline) = (zip.metadata()?.len(), args.arch.baseline());
    let text = format!(
        "wrote {} ({}, precompiled for {baseline}) and {}",
        zip.display(),
        crate::limits::bytes(size as usize),
        manifest.display()
    );
    cx.answer(
        &json!({ "zip": zip, "manifest": manifest, "bytes": size, "baseline": baseline }),
        text,
    )
}

/// Create or update what the backend needs: a schema on PostgreSQL, or queues and a table for LocalStack or a trial
#[derive(clap::Args)]
#[command(after_help = "Example:\n  jobwick provision\n  jobwick provision --sql > jobwick.sql")]
pub struct Provision {
    /// Print the SQL that makes PostgreSQL's schema, and connect to nothing
    #[arg(long, visible_alias = "print")]
    sql: bool,
}

pub async fn provision(cx: &Context, args: Provision) -> Result<()> {
    let project = cx.project(Secrets::Optional).await?;
    let backend = &project.config.backend;
    let made = match backend.kind {
        BackendKind::Postgres if args.sql => {
            backend::check_resolved(&project.source, "name", backend.name())?;
            return print(Schema::named(backend.name()).sql().trim_end());
        }
        _ if args.sql => return Err(usage("--sql is for [backend] with kind = \"postgres\"")),
        BackendKind::Embedded => {
            project.backend(None).await?;
            note("The embedded backend needs no set-up.");
            return Ok(());
        }
        BackendKind::Aws => {
            let sqs = project.sqs(Arc::new(SystemClock))?;
            let mut made = provision::provision(&project.aws, &sqs, &project.config).await?;
            made.extend(provision_release_bucket(&project).await);
            made
        }
        BackendKind::Postgres | BackendKind::Redis => vec![project.server()?.provision().await?],
    };
    for made in made {
        cx.answer(&json!({ "ready": made }), format_args!("{made} is ready"))?;
    }
    Ok(())
}

/// Jobs run without it, so a failure is only a warning.
async fn provision_release_bucket(Project { config, aws, .. }: &Project) -> Option<String> {
    let files = Storage::new(config, aws).releases.filter(|_| config.releases.is_none())?.ok()?;
    if let Err(error) = files.0.provision().await {
        note(format_args!("warning: cannot make the bucket that `release push` needs: {error}"));
        return None;
    }
    Some(format!("bucket {}", files.0.address()?))
}

pub async fn doctor(cx: &Context) -> Result<()> {
    let project = cx.project(Secrets::Optional).await?;
    let config = &project.config;
    let mut examined = match config.backend.kind {
        BackendKind::Postgres | BackendKind::Redis => project.server()?.examine().await?,
        BackendKind::Aws => {
            examine(&project.aws, &project.sqs(Arc::new(SystemClock))?, &project.config).await?
        }
        BackendKind::Embedded if config.files.is_empty() && config.payloads.is_none() => {
            return Err(usage(
                "the embedded backend has nothing to check; this command is for postgres, redis, aws and [files]",
            ));
        }
        BackendKind::Embedded => Examination::default(),
    };
    examined.blobs(config, &Storage::new(config, &project.aws)).await;
    if migrate::has_leftovers(&project.config).await? {
        examined.notes.push(migrate::LEFTOVERS.into());
    }
    // A store that cannot be read has its finding already.
    if is_unfinished(&*project.backend(None).await?.store).await.unwrap_or(false) {
        examined.checked.push("the last move".into());
        examined.report_unfit(&anyhow!(migrate::UNFINISHED));
    }
    for finding in &examined.findings {
        cx.answer(
            finding,
            format_args!("{}: {}\n  Fix: {}", finding.subject, finding.problem, finding.fix),
        )?;
    }
    examined.notes.iter().for_each(note);
    if !examined.unmapped.is_empty() {
        note(format_args!(
            "warning: no Lambda function serves {}; run `terraform apply`, or keep `jobwick work` running",
            examined.unmapped.join(", ")
        ));
    }
    examined
        .unchecked
        .iter()
        .for_each(|what| note(format_args!("warning: could not check {what}")));
    note(format_args!(
        "Checked {}: {}.",
        examined.checked.join(", "),
        count(examined.findings.len() as u64, "finding")
    ));
    ensure!(examined.findings.is_empty(), Reported);
    Ok(())
}
