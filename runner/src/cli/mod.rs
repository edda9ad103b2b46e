//! The command line: a file for each command, arguments in and text out.
//!
//! Results go to standard output, and logs and progress to standard error. Exit 1 is a failed
//! operation or job, and 2 is wrong usage or config.

mod author;
mod batch;
mod config;
mod dashboard;
mod deploy;
mod dev;
mod event;
mod failed;
mod jobs;
mod migrate;
mod notify;
mod output;
mod paths;
mod pause;
mod release;
mod run;
mod scheduled;
mod send;
mod send_file;
mod status;
mod work;
mod workers;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::admin::{self, Admin};
use crate::app::{Project, Secrets};
use crate::config::{ConfigError, ENVIRONMENT_VARIABLE, Variables};
use crate::engine::Engine;
use crate::logging::{self, LogFormat};
use crate::time::{Clock, SystemClock, Time};
use output::Reported;

/// Runs background jobs as sandboxed WebAssembly plugins, on an embedded queue, PostgreSQL, Redis or SQS
#[derive(Parser)]
#[command(
    name = "jobwick",
    version,
    after_help = "Example:\n  jobwick init shop && cd shop && jobwick build\n  jobwick send hello && jobwick work --until-empty"
)]
struct Cli {
    #[command(flatten)]
    context: Context,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Options for every command")]
struct Context {
    /// The config file
    #[arg(
        long,
        short,
        global = true,
        env = "JOBWICK_CONFIG",
        default_value = "jobwick.toml",
        value_name = "FILE"
    )]
    config: PathBuf,
    /// Lay the config's [env.NAME] over the rest of it
    #[arg(long, global = true, env = ENVIRONMENT_VARIABLE, value_name = "NAME")]
    env: Option<String>,
    /// Print one JSON object a line
    #[arg(long, global = true)]
    json: bool,
    /// How logs are written [default: text, or json with --json]
    #[arg(long, global = true, env = "JOBWICK_LOG_FORMAT", value_name = "FORMAT")]
    log_format: Option<LogFormat>,
    /// The least that is logged: error, warn, info or debug
    #[arg(long, global = true, env = "JOBWICK_LOG", default_value = "info", value_name = "LEVEL")]
    log_level: tracing::Level,
}

#[derive(Subcommand)]
enum Command {
    Init(author::Init),
    New(author::New),
    Build(author::Build),
    Upgrade(author::Upgrade),
    Dev(dev::Args),
    Inspect(author::Inspect),
    Config(config::Args),
    Run(run::Args),
    Send(Box<send::Args>),
    Event(event::Args),
    Work(work::Args),
    Dashboard(dashboard::Args),
    /// Show the queues, failures, pauses, open breakers and schedules
    #[command(after_help = "Example:\n  jobwick status --json")]
    Status,
    /// Show the workers that are alive, and what each runs
    #[command(after_help = "Example:\n  jobwick workers --json")]
    Workers,
    #[command(subcommand)]
    Jobs(Box<jobs::Command>),
    #[command(subcommand)]
    Failed(Box<failed::Command>),
    #[command(subcommand)]
    Batch(batch::Command),
    #[command(subcommand)]
    Scheduled(scheduled::Command),
    /// Stop a job type, a queue or a schedule from starting jobs, at no cost in attempts
    #[command(after_help = "Example:\n  jobwick pause send-mail\n  jobwick pause --queue default")]
    Pause(pause::Target),
    Resume(pause::Resume),
    #[command(subcommand)]
    Notify(notify::Command),
    #[command(subcommand)]
    Release(release::Command),
    Provision(deploy::Provision),
    Migrate(migrate::Args),
    Bundle(deploy::Bundle),
    /// Check the backend, and a deployment on AWS, against the config
    #[command(after_help = "Example:\n  jobwick doctor")]
    Doctor,
    /// Serve as an AWS Lambda function, as the binary does when it is named `bootstrap`
    #[command(after_help = "Example:\n  jobwick lambda --config /var/task/jobwick.toml")]
    Lambda,
    /// Print a shell's completion script
    #[command(
        after_help = "Example:\n  jobwick completions bash > ~/.local/share/bash-completion/completions/jobwick"
    )]
    Completions {
        shell: clap_complete::Shell,
    },
}

impl Context {
    async fn project(&self, secrets: Secrets) -> Result<Project> {
        Project::read(&self.config, secrets, Default::default()).await
    }

    /// For a command that runs no job.
    async fn engine(&self) -> Result<Arc<Engine>> {
        self.project(Secrets::Optional).await?.engine(Default::default()).await
    }

    async fn admin(&self) -> Result<Admin> {
        self.engine().await.map(Admin::new)
    }
}

/// Reads a time, or an age such as `2h`.
fn moment(text: &str) -> Result<Time, String> {
    Time::parse_moment(text, SystemClock.now())
}

fn usage(message: impl std::fmt::Display) -> anyhow::Error {
    ConfigError(message.to_string()).into()
}

async fn dispatch(Cli { context: cx, command }: Cli) -> Result<()> {
    match command {
        Command::Init(args) => author::init(&cx, args),
        Command::New(args) => author::new(&cx, args),
        Command::Build(args) => author::build(&cx, args).await,
        Command::Upgrade(_) => author::upgrade(&cx).await,
        Command::Dev(args) => dev::run(&cx, args).await,
        Command::Inspect(args) => author::inspect(&cx, args).await,
        Command::Config(args) => config::run(&cx, args).await,
        Command::Release(command) => Box::pin(release::run(&cx, command)).await,
        Command::Dashboard(args) => dashboard::run(&cx, args).await,
        Command::Run(args) => run::run(&cx, args).await,
        Command::Send(args) => send::run(&cx, *args).await,
        Command::Event(args) => event::run(&cx, args).await,
        Command::Work(args) => work::run(&cx, args).await,
        Command::Status => status::run(&cx).await,
        Command::Workers => workers::run(&cx).await,
        Command::Jobs(command) => jobs::run(&cx, *command).await,
        Command::Failed(command) => failed::run(&cx, *command).await,
        Command::Batch(command) => batch::run(&cx, command).await,
        Command::Scheduled(command) => scheduled::run(&cx, command).await,
        Command::Pause(target) => pause::pause(&cx, target).await,
        Command::Resume(args) => pause::resume(&cx, args).await,
        Command::Notify(command) => notify::run(&cx, command).await,
        Command::Provision(args) => deploy::provision(&cx, args).await,
        Command::Migrate(args) => migrate::run(&cx, args).await,
        Command::Bundle(args) => deploy::bundle(&cx, args).await,
        Command::Doctor => deploy::doctor(&cx).await,
        Command::Lambda => crate::lambda::serve(cx.project(Secrets::Needed).await?).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "jobwick", &mut script);
            output::print(String::from_utf8(script)?.trim_end())
        }
    }
}

fn arguments() -> Cli {
    let arguments: Vec<_> = std::env::args_os().collect();
    match &arguments[..] {
        [program] if std::path::Path::new(program).ends_with("bootstrap") => {
            let mut cli = Cli::parse_from([program, &"lambda".into()]);
            let home = std::env::var_os("LAMBDA_TASK_ROOT")
                .map_or_else(|| PathBuf::from(program).with_file_name(""), PathBuf::from);
            cli.context.config = home.join(&cli.context.config);
            cli
        }
        _ => Cli::parse_from(arguments),
    }
}

/// Sets the variables that options and libraries read from the process: the chosen environment,
/// and their own from `.env`. References read `.env` themselves, so that a reload sees a change.
#[allow(unsafe_code)]
fn export_variables(cx: &Context) -> Result<(), String> {
    // SAFETY: the process has started no other thread yet.
    let set = |name: &str, value: &str| unsafe { std::env::set_var(name, value) };
    cx.env.iter().for_each(|name| set(ENVIRONMENT_VARIABLE, name));
    let variables = Variables::beside(&cx.config);
    // A login is taken whole from one place, and the process's own comes first.
    let login = ["AWS_PROFILE", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
    let has_login = login.iter().any(|name| std::env::var_os(name).is_some());
    let is_exported = |name: &&str| {
        ["JOBWICK_", "AWS_", "OTEL_"].iter().any(|start| name.starts_with(start))
            && *name != "JOBWICK_CONFIG"
            && !(has_login && login.contains(name))
    };
    for name in variables.names_in_files().filter(is_exported) {
        // A framework's `.env` often lists AWS's keys with no value.
        let value = variables.get(name)?.filter(|value| !value.is_empty() && !value.contains('\0'));
        value.iter().for_each(|value| set(name, value));
    }
    Ok(())
}

pub fn main() -> ExitCode {
    if let Err(error) = export_variables(&arguments().context) {
        output::note(format_args!("error: {error}"));
        return ExitCode::from(2);
    }
    let cli = arguments();
    let usual = if cli.context.json { LogFormat::Json } else { LogFormat::Text };
    let (format, level) = (cli.context.log_format.unwrap_or(usual), cli.context.log_level);
    let runtime = tokio::runtime::Runtime::new().expect("the system can start threads");
    let mut log = None;
    if matches!(cli.command, Command::Work(_) | Command::Dev(_) | Command::Dashboard(_)) {
        log = Some(logging::start_in_background(format, level));
        runtime.spawn(logging::report_dropped_lines());
    } else {
        logging::start(format, level);
    }
    crate::resources::raise_descriptor_limit();
    let result = runtime.block_on(Box::pin(dispatch(cli)));
    runtime.shutdown_background();
    log.into_iter().for_each(logging::Background::finish);

    let Err(error) = result else { return ExitCode::SUCCESS };
    if output::is_closed_pipe(&error) {
        return ExitCode::SUCCESS;
    }
    if !error.is::<Reported>() {
        output::note(format_args!("error: {error:#}"));
    }
    let is_misuse = matches!(
        error.downcast_ref(),
        Some(admin::Error::Invalid(_) | admin::Error::UnknownName(_))
    );
    ExitCode::from(if is_misuse || error.is::<ConfigError>() { 2 } else { 1 })
}
