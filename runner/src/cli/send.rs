//! `jobwick send`

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail, ensure};
use futures::future::join_all;

use super::jobs::print_job;
use super::output::{Reported, note};
use super::{Context, send_file, usage};
use crate::admin::{self, Admin, SendRequest};
use crate::app::Secrets;
use crate::backend::Missing;
use crate::config::Channel;
use crate::engine::{Alert, Engine, Event, NewJob, Which};
use crate::files;
use crate::input::Dialect;
use crate::job::{Envelope, Json, State, empty_payload, parse_json};
use crate::limits;
use crate::time::{Period, SECOND, SystemClock, Time};

/// Enqueue a job, or one for each row of a file
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  jobwick send welcome '{\"user\": 7}' --delay 5d\n  jobwick send check-url --from urls.csv --batch redirects"
)]
pub struct Args {
    /// The job type
    pub job: String,
    /// JSON, or - for standard input [default: {}]
    #[arg(conflicts_with = "from", allow_negative_numbers = true)]
    payload: Option<String>,
    /// Give it this id, by which to find it. Unlike --unique, that stops no second job
    #[arg(long, conflicts_with = "from")]
    id: Option<String>,
    /// Wait for its end and show it. Exit with 1 unless it has succeeded
    #[arg(long, conflicts_with_all = ["from", "dry_run"])]
    wait: bool,
    /// Stop waiting after this long, and show it as it is. The job goes on
    #[arg(long, requires = "wait", value_name = "DURATION")]
    timeout: Option<Period>,
    /// Run it no sooner than this from now, such as 90s or 5d
    #[arg(long, value_name = "DURATION")]
    delay: Option<Period>,
    /// Run it no sooner than this, such as "2030-01-31 09:00" (local) or 2030-01-31T09:00Z
    #[arg(long, conflicts_with = "delay", value_parser = Time::parse_local, value_name = "TIME")]
    at: Option<Time>,
    /// Fail it unrun if it has not finished this long after it was due
    #[arg(long, value_name = "DURATION")]
    expire: Option<Period>,
    /// Send nothing if a job of this type with this key is waiting or running
    #[arg(long, conflicts_with = "from", value_name = "KEY")]
    unique: Option<String>,
    /// Hold the unique key for this long instead
    #[arg(long, requires = "unique", value_name = "DURATION")]
    unique_for: Option<Period>,
    /// On a FIFO queue, jobs of one group run in order [default: the job type]
    #[arg(long)]
    group: Option<String>,
    /// Run these job types afterwards, each with the result of the one before
    #[arg(long, value_delimiter = ',', value_name = "JOB")]
    chain: Vec<String>,
    /// Continue this W3C trace
    #[arg(long, env = "TRACEPARENT", hide_env_values = true)]
    traceparent: Option<String>,
    /// Check everything, show the first payloads, and send nothing
    #[arg(long)]
    pub dry_run: bool,

    /// CSV, a workbook, JSON lines or a JSON array: a path, an s3:// address, or - for standard input
    #[arg(long, value_name = "FILE", help_heading = "From a file")]
    pub from: Option<PathBuf>,
    /// Pack this many rows into each job, as an array
    #[arg(long, requires = "from", value_parser = clap::value_parser!(u32).range(1..), value_name = "N", help_heading = "From a file")]
    pub chunk: Option<u32>,
    /// Count the jobs and keep their results, under this name
    #[arg(long, requires = "from", value_name = "NAME", help_heading = "From a file")]
    pub batch: Option<String>,
    /// Run this job type once when all the jobs have ended
    #[arg(long, requires = "from", value_name = "JOB", help_heading = "From a file")]
    pub then: Option<String>,
    #[command(flatten, next_help_heading = "From a file")]
    pub dialect: Dialect,
}

pub fn read_payload(argument: Option<&str>) -> Result<Json> {
    let text = match argument {
        None => return Ok(empty_payload()),
        Some("-") => files::read_text(std::io::stdin(), limits::WITH_PAYLOAD)
            .context("cannot read the payload")?,
        Some(text) => text.into(),
    };
    parse_json(text.trim()).map_err(|error| {
        usage(format!("the payload is not JSON: {error}; write it like '{{\"id\": 7}}', or give a file as `- <FILE`"))
    })
}

impl Args {
    /// A job with every option, and no payload yet.
    fn template(&self, now: Time) -> Envelope {
        let request = SendRequest {
            id: self.id.clone(),
            delay: self.delay,
            at: self.at,
            expire: self.expire,
            unique: self.unique.clone(),
            unique_for: self.unique_for,
            group: self.group.clone(),
            chain: self.chain.clone(),
            traceparent: self.traceparent.clone().filter(|trace| !trace.is_empty()),
            ..SendRequest::new(&self.job, empty_payload())
        };
        request.into_envelope(now)
    }
}

pub async fn run(cx: &Context, args: Args) -> Result<()> {
    let engine = cx.engine().await?;
    let template = args.template(engine.now());
    NewJob::check_options(&template, &engine.config(), engine.now()).map_err(usage)?;
    if args.from.is_some() {
        return send_file::run(cx, &engine, &args, template).await;
    }

    ensure!(
        !args.wait || engine.config().history_of(&args.job).is_some(),
        usage(format!("--wait reads the job's history, and {} has history = false", args.job))
    );
    let payload = read_payload(args.payload.as_deref())?;
    let job = engine.producer.check(Envelope { payload, ..template }).await?;
    if args.dry_run {
        return cx.answer(&job.payload, &job.payload);
    }
    let (admin, accepted) = (Admin::new(engine.clone()), job.accepted());
    let sent = match admin.send_checked(job).await {
        Err(admin::Error::Unavailable(error)) => {
            return Err(give_up(cx, &engine, &args.job, "the job was not sent".into(), error).await);
        }
        sent => sent?,
    };
    if sent.duplicate {
        note("not sent: this job holds the unique key");
    }
    if !args.wait {
        return cx.answer(&sent, &sent.id);
    }
    let which = if sent.duplicate { Which::Newest } else { Which::Sent(accepted) };
    wait(cx, &admin, &sent.id, which, args.timeout).await
}

async fn wait(
    cx: &Context,
    admin: &Admin,
    id: &str,
    which: Which,
    timeout: Option<Period>,
) -> Result<()> {
    // Each round looks at the job anew, which notices an end that has left no record.
    const ROUND: Duration = SECOND.saturating_mul(5);
    let began = Instant::now();
    let left =
        || timeout.map_or(Duration::MAX, |timeout| timeout.0.saturating_sub(began.elapsed()));
    let mut last_reason = None;
    loop {
        let detail = match admin.job_when_ended(id, which, ROUND.min(left())).await {
            Ok(detail) => Some(detail),
            Err(admin::Error::NotFound(_)) if !admin.engine.jobs.sees_queues() => None,
            Err(admin::Error::Unavailable(error)) if !left().is_zero() => {
                note(format_args!("cannot look at {id}, and will try again: {error:#}"));
                tokio::time::sleep(ROUND.min(left())).await;
                continue;
            }
            Err(error) => return Err(error.into()),
        };
        match detail {
            Some(detail) if detail.job.state.has_ended() || left().is_zero() => {
                print_job(cx, admin, &detail).await?;
                ensure!(detail.job.state == State::Succeeded, Reported);
                return Ok(());
            }
            None if left().is_zero() => bail!("no worker has received the job {id} yet"),
            Some(detail) if detail.job.reason != last_reason => {
                last_reason = detail.job.reason;
                last_reason.iter().for_each(|reason| {
                    note(format_args!("{id} is {}: {reason}", detail.job.state))
                });
            }
            _ => {}
        }
    }
}

/// Tells the channels directly, since the queue or the store cannot.
pub async fn give_up(
    cx: &Context,
    engine: &Arc<Engine>,
    job: &str,
    what: String,
    error: anyhow::Error,
) -> anyhow::Error {
    if !Missing::caused(&error) {
        let setup = cx.project(Secrets::Needed).await.map_or_else(
            |_| engine.setup(),
            |project| Arc::new(project.setup(Default::default(), Arc::new(SystemClock))),
        );
        let config = &setup.config;
        let text = config.secrets.shorten(&format!("{what}: {error:#}"), limits::ERROR_MESSAGE);
        let alert = Alert { job: job.into(), ..Alert::notice(config, Event::Unsent, "send", text) };
        let channels = config.notify.channels.iter();
        let remote = channels.filter(|channel| channel.url.is_some() || !channel.to.is_empty());
        let tell = async |channel: &Channel| {
            if let Err(refusal) = engine.alerts.deliver(&setup, channel, &alert).await {
                note(format_args!("warning: cannot alert {}: {}", channel.name, refusal.reason));
            }
        };
        join_all(remote.map(tell)).await;
    }
    error.context(what)
}
