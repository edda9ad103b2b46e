//! `jobwick provision`, `bundle` and `doctor`

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::json;

use super::Context;
use super::output::{Reported, count, note};
use crate::app::Secrets;
use crate::backend::aws::{doctor::examine, provision};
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

pub async fn provision(cx: &Context) -> Result<()> {
    let project = cx.project(Secrets::Optional).await?;
    if project.config.backend.kind == BackendKind::Embedded {
        project.engine(Default::default())?;
        note("The embedded backend needs no set-up.");
        return Ok(());
    }
    for made in
        provision::provision(&project.aws, &project.sqs(Arc::new(SystemClock))?, &project.config)
            .await?
    {
        cx.answer(&json!({ "ready": made }), format_args!("{made} is ready"))?;
    }
    Ok(())
}

pub async fn doctor(cx: &Context) -> Result<()> {
    let project = cx.project(Secrets::Optional).await?;
    let examined =
        examine(&project.aws, &project.sqs(Arc::new(SystemClock))?, &project.config).await?;
    for finding in &examined.findings {
        cx.answer(
            finding,
            format_args!("{}: {}\n  Fix: {}", finding.subject, finding.problem, finding.fix),
        )?;
    }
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
