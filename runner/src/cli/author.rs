//! `jobwick init`, `new`, `build`, `upgrade` and `inspect`

use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use serde_json::json;

use super::output::note;
use super::{Context, usage};
use crate::app::Secrets;
use crate::author::build::recipes;
use crate::author::{Language, scaffold, upgrade};
use crate::sandbox::{Plugin, Runtime};

/// Make a project, with a job `hello`
#[derive(clap::Args)]
#[command(after_help = "Example:\n  jobwick init shop")]
pub struct Init {
    /// [default: the current folder]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
    /// The language of the first job
    #[arg(long, default_value = "rust")]
    lang: Language,
}

/// Add a job type, with a plugin to start from
#[derive(clap::Args)]
#[command(after_help = "Example:\n  jobwick new send-receipt --lang python")]
pub struct New {
    name: String,
    #[arg(long, default_value = "rust")]
    lang: Language,
}

/// Build the plugins whose source is in the project
#[derive(clap::Args)]
#[command(after_help = "Example:\n  jobwick build hello")]
pub struct Build {
    /// Only this job type's plugin
    job: Option<String>,
}

/// Replace each plugin's copy of the SDK with this release's
///
/// Any change that you made to that copy is lost. Your own files stay as they are.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  jobwick upgrade && jobwick build")]
pub struct Upgrade {}

/// Show a plugin's handlers and imports
#[derive(clap::Args)]
#[command(after_help = "Example:\n  jobwick inspect plugins/hello/plugin.wasm")]
pub struct Inspect {
    /// A .wasm file, or a job type
    plugin: PathBuf,
}

pub fn init(cx: &Context, args: Init) -> Result<()> {
    let config = scaffold::project(&args.folder.clone().unwrap_or_default(), args.lang)?;
    let enter =
        args.folder.map(|folder| format!("  cd {}\n", folder.display())).unwrap_or_default();
    let text = format!(
        "wrote {} and the job hello. Next:\n{enter}  jobwick build\n  jobwick send hello\n  jobwick work --until-empty",
        config.display()
    );
    cx.answer(&json!({ "config": config }), text)
}

pub fn new(cx: &Context, New { name, lang }: New) -> Result<()> {
    let folder = scaffold::plugin(&cx.config, &name, lang)?;
    cx.answer(
        &json!({ "job": name, "folder": folder }),
        format_args!(
            "wrote {}, and added [jobs.{name}]. Next:\n  jobwick build\n  jobwick run {name}",
            folder.display()
        ),
    )
}

pub async fn build(cx: &Context, args: Build) -> Result<()> {
    let project = cx.project(Secrets::Optional).await?;
    let mut recipes = recipes(&project.config);
    if let Some(name) = &args.job {
        let plugin = std::path::absolute(
            project
                .plugin_path(project.config.job(name).map_err(|unknown| usage(unknown.message))?),
        )?;
        recipes.retain(|recipe| {
            std::path::absolute(&recipe.folder).is_ok_and(|folder| plugin.parent() == Some(&folder))
        });
        ensure!(
            !recipes.is_empty(),
            usage(format!(
                "the source of {name} is not beside its plugin, so build it with its own tools"
            ))
        );
    }
    if recipes.is_empty() {
        note(
            "Nothing to build: no job's `plugin` is a plugin.wasm in a source folder. `jobwick new NAME` makes one.",
        );
    }
    let runtime = Runtime::on_demand()?;
    for recipe in recipes {
        recipe.build(&project.config, &runtime).await?;
        cx.answer(
            &json!({ "built": recipe.name().to_string() }),
            format_args!("built {}", recipe.name()),
        )?;
    }
    Ok(())
}

pub async fn upgrade(cx: &Context) -> Result<()> {
    let project = cx.project(Secrets::Optional).await?;
    if project.config.folder.join(scaffold::CONFIG_SCHEMA).exists() {
        scaffold::write_config_schema(&project.config.folder)?;
    }
    let mut upgraded = false;
    for recipe in recipes(&project.config) {
        let name = recipe.name().to_string();
        if upgrade::upgrade(&recipe).with_context(|| format!("cannot upgrade {name}"))? {
            upgraded = true;
            cx.answer(&json!({ "upgraded": name }), format_args!("upgraded {name}"))?;
        }
    }
    note(match upgraded {
        true => "Next:\n  jobwick build",
        false => "Nothing to upgrade: no plugin here holds a copy of the SDK.",
    });
    Ok(())
}

pub async fn inspect(cx: &Context, Inspect { plugin: mut path }: Inspect) -> Result<()> {
    if !path.is_file() && path.extension().is_none_or(|end| end != "wasm") {
        let project = cx.project(Secrets::Optional).await?;
        path = project.plugin_path(
            project
                .config
                .job(&path.to_string_lossy())
                .map_err(|unknown| usage(unknown.message))?,
        );
    }
    let plugin = Plugin::load(&Runtime::on_demand()?, &path).await?;
    let mut text = format!("SHA-256: {}\nHandlers:", plugin.hash);
    for handler in &plugin.handlers {
        text += &format!("\n  {}", handler.name);
        text.extend(handler.schema.iter().map(|schema| format!("\n    schema: {schema}")));
    }
    text += &format!("\nImports:\n  {}", plugin.imports.join("\n  "));
    cx.answer(
        &json!({ "hash": &*plugin.hash, "handlers": plugin.handlers, "imports": plugin.imports }),
        text,
    )
}
