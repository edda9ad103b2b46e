//! `jobwick failed`

mod edit;
mod export;
mod list;
mod remove;
mod replay;
mod retry;
mod show;

use anyhow::{Result, ensure};

use super::{Context, moment, usage};
use crate::admin::Admin;
use crate::engine::{Failed, Failures, Filter, Kept};
use crate::job::{FieldTest, Kind};
use crate::time::Time;

/// Understand, mend and retry failed jobs
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  jobwick failed list --group\n  jobwick failed retry --all")]
pub enum Command {
    List(list::Args),
    /// Show a failed job: its payload, each attempt, and its recorded calls
    #[command(after_help = "Example:\n  jobwick failed show 019b76da3e0a7c1e8f3b5a0c9d2e4f61")]
    Show {
        id: String,
    },
    Edit(edit::Args),
    Retry(retry::Args),
    /// Remove failed jobs for good
    #[command(
        after_help = "Example:\n  jobwick failed forget 019b76da3e0a7c1e8f3b5a0c9d2e4f61\n  jobwick failed forget --kind expired"
    )]
    Forget(remove::Args),
    /// Remove all failed jobs for good, or all that match
    #[command(after_help = "Example:\n  jobwick failed flush --until 30d --yes")]
    Flush(remove::Args),
    Export(export::Args),
    Replay(replay::Args),
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Filters")]
pub struct Filters {
    /// Only this job type
    #[arg(long, visible_alias = "type")]
    job: Option<String>,
    /// Only this kind of error, such as timeout or panic
    #[arg(long)]
    kind: Option<Kind>,
    /// Only those that failed since then: a time, or an age such as 2h
    #[arg(long, value_parser = moment, value_name = "WHEN")]
    since: Option<Time>,
    /// Only those that failed before then
    #[arg(long, visible_alias = "before", value_parser = moment, value_name = "WHEN")]
    until: Option<Time>,
    /// Only those whose error or payload holds this
    // An empty text, as from a variable that is not set, must not match every failure.
    #[arg(long, visible_alias = "search", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    text: Option<String>,
    /// Only those whose payload has this field and value
    #[arg(long = "where", value_name = "FIELD=VALUE")]
    fields: Vec<FieldTest>,
    /// Only this cause, from `failed list --group`
    #[arg(long)]
    cause: Option<String>,
    /// Only members of this batch
    #[arg(long, value_name = "NAME")]
    batch: Option<String>,
}

impl From<Filters> for Filter {
    fn from(Filters { job, kind, since, until, text, fields, cause, batch }: Filters) -> Self {
        Self { job, kind, since, until, text, fields, cause, batch }
    }
}

/// The failures that a command acts on.
#[derive(clap::Args, Clone)]
pub struct Choice {
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Every failed job, or every one that the filters match
    #[arg(long, conflicts_with = "ids")]
    all: bool,
    #[command(flatten)]
    filters: Filters,
}

pub enum Chosen {
    Named(Vec<Kept<Failed>>),
    Matching(Box<Failures>),
}

impl Choice {
    async fn open(&self, admin: &Admin) -> Result<Chosen> {
        let engine = &admin.engine;
        let mut filter = Filter::from(self.filters.clone());
        if self.ids.is_empty() {
            ensure!(
                self.all || filter != Filter::default(),
                usage("name a job's id, give a filter, or pass --all")
            );
            // A job that fails again meanwhile must not be taken a second time.
            filter.until = filter.until.or(Some(engine.now()));
            return Ok(Chosen::Matching(engine.failed.search(filter, None).into()));
        }
        let mut named = Vec::new();
        for id in self.ids.iter().collect::<indexmap::IndexSet<_>>() {
            named.extend(
                Some(admin.failure(id, None).await?).filter(|failed| filter.matches(failed)),
            );
        }
        Ok(Chosen::Named(named))
    }
}

impl Chosen {
    /// `None` at the end.
    async fn page(&mut self) -> Result<Option<Vec<Kept<Failed>>>> {
        let page = match self {
            Self::Named(named) => std::mem::take(named),
            Self::Matching(failures) => failures.page().await?,
        };
        Ok(Some(page).filter(|page| !page.is_empty()))
    }
}

pub async fn run(cx: &Context, command: Command) -> Result<()> {
    match command {
        Command::List(args) => list::run(cx, args).await,
        Command::Show { id } => show::run(cx, &id).await,
        Command::Edit(args) => edit::run(cx, args).await,
        Command::Retry(args) => retry::run(cx, args).await,
        Command::Forget(args) => remove::run(cx, args, false).await,
        Command::Flush(args) => remove::run(cx, args, true).await,
        Command::Export(args) => export::run(cx, args).await,
        Command::Replay(args) => replay::run(cx, args).await,
    }
}
