//! The rules that no single value's type can hold.

mod locations;

use std::collections::HashSet;
use std::time::Duration;

use http::header::{HeaderName, HeaderValue};
use url::Url;

use super::{
    Backend, BackendKind, Channel, ChannelKind, Config, DEFAULT_QUEUE, DLQ, Grant, JobType, Route,
    Schedule,
};
use crate::job::{check_name, did_you_mean};
use crate::limits::{self, KIB, MIB};
use crate::time::{HOUR, SECOND, Time};

/// The keys that lead to the mistake, and what to do about it.
type Mistake = (Vec<String>, String);
type Checked = Result<(), Mistake>;

/// A table of the file.
struct At(Vec<String>);

impl At {
    fn new(keys: &[&str]) -> Self {
        Self(keys.iter().map(|key| key.to_string()).collect())
    }

    fn result<T>(&self, key: &str, result: Result<T, impl ToString>) -> Checked {
        let keys = || [&self.0[..], &[key.into()]].concat();
        result.map(drop).map_err(|message| (keys(), message.to_string()))
    }

    fn rule(&self, key: &str, holds: bool, message: impl ToString) -> Checked {
        self.result(key, if holds { Ok(()) } else { Err(message) })
    }

    fn known(&self, key: &str, what: &str, name: &str, known: Vec<&String>) -> Checked {
        let hint = did_you_mean(name, known.iter().map(|name| name.as_str()));
        self.rule(
            key,
            known.iter().any(|k| *k == name),
            format!("the config has no {what} `{name}`{hint}"),
        )
    }
}

/// Text that still holds a reference cannot be judged.
fn unresolved(text: &str) -> bool {
    text.contains("${")
}

pub(super) fn check(config: &Config) -> Checked {
    At::new(&[]).rule("max_depth", config.max_depth > 0, "`max_depth` must be at least 1")?;
    At::new(&[]).rule(
        "history_size",
        config.history_size() >= 64 * KIB,
        "`history_size` must be at least 64KiB; for no history, write history = false",
    )?;
    At::new(&["breaker"]).rule(
        "failures",
        (1..=100).contains(&config.breaker.failures),
        "`failures` must be 1 to 100",
    )?;
    At::new(&[]).rule(
        "event_expiry",
        config.event_expiry.0 >= SECOND,
        "`event_expiry` must be at least 1s",
    )?;
    backend(config)?;
    services(config)?;
    locations::check(config)?;
    config.jobs.values().try_for_each(|job| job_type(config, job))?;

    let mut names = HashSet::new();
    for (index, entry) in config.notify.channels.iter().enumerate() {
        let at = At::new(&["notify", "channels", &index.to_string()]);
        at.rule(
            "kind",
            index < limits::CHANNELS,
            format!("there may be at most {} channels", limits::CHANNELS),
        )?;
        at.rule("name", names.insert(&entry.name), "two channels have this name")?;
        channel(config, &at, entry)?;
    }
    let mut names = HashSet::new();
    for (index, entry) in config.schedules.iter().enumerate() {
        let at = At::new(&["schedules", &index.to_string()]);
        at.rule("name", names.insert(&entry.name), "two schedules have this name")?;
        schedule(config, &at, entry)?;
    }
    for (index, entry) in config.routes.iter().enumerate() {
        route(config, &At::new(&["routes", &index.to_string()]), entry)?;
    }
    Ok(())
}

fn backend(config: &Config) -> Checked {
    let (at, backend) = (At::new(&["backend"]), &config.backend);
    let visibility = backend.visibility.0;
    at.rule("visibility", (SECOND..=HOUR).contains(&visibility), "`visibility` must be 1s to 1h")?;
    let aws = backend.kind == BackendKind::Aws;
    let unnamed =
        "the aws backend needs a `name` for its queues and table, such as name = \"shop\"";
    at.rule("name", !aws || backend.name.is_some(), unnamed)?;
    server(&at, backend)?;

    for (name, queue) in &config.queues {
        let at = match config
            .jobs
            .values()
            .find(|job| job.queue == *name && check_name(name).is_err())
        {
            Some(job) => At::new(&["jobs", &job.name, "queue"]),
            None => At::new(&["queues", name]),
        };
        at.result("", check_name(name))?;
        at.rule(
            "",
            !name.starts_with(DLQ),
            "names that start with `dlq` are taken; choose another",
        )?;
        at.rule("weight", (1..=1000).contains(&queue.weight), "`weight` must be 1 to 1000")?;
        let fifo =
            "the default queue cannot be FIFO; add [queues.ordered] and set the job's `queue`";
        at.rule("fifo", !(queue.fifo && name == DEFAULT_QUEUE), fifo)?;
    }
    let mut seen = HashSet::new();
    for spec in config.topology().all().filter(|spec| aws && !unresolved(&spec.remote)) {
        let name = &spec.remote;
        let stem = if spec.fifo { name.trim_end_matches(".fifo") } else { name };
        let legal =
            name.len() <= 80 && stem.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        at.rule(
            "name",
            legal,
            format!(
                "SQS refuses the queue name {name:?}; use at most 80 letters, digits, `-` or `_`"
            ),
        )?;
        at.rule(
            "name",
            seen.insert(name.clone()),
            format!("two queues are named {name:?} on SQS"),
        )?;
    }
    Ok(())
}

/// The keys of `[backend]` that are for PostgreSQL and Redis.
fn server(at: &At, backend: &Backend) -> Checked {
    let kind = backend.kind;
    let (postgres, redis) = (kind == BackendKind::Postgres, kind == BackendKind::Redis);
    for (key, is_given, suits) in [
        ("url", backend.url.is_some(), postgres || redis),
        ("ca", backend.ca.is_some(), postgres || redis),
        ("tls", backend.tls.is_some(), postgres || redis),
        ("connections", backend.connections.is_some(), postgres),
        ("laravel", backend.laravel.is_some(), redis),
    ] {
        let message = format!("the {kind} backend takes no `{key}`; remove it, or change `kind`");
        at.rule(key, !is_given || suits, message)?;
    }
    if !postgres && !redis {
        return Ok(());
    }
    let Some(url) = &backend.url else {
        return at.rule(
            "kind",
            false,
            format!("the {kind} backend needs a `url`, such as \"{kind}://localhost\""),
        );
    };
    if !unresolved(url) {
        let parsed =
            if postgres { backend.postgres_url().map(drop) } else { backend.redis_url().map(drop) };
        at.result("url", parsed)?;
    }
    let name = backend.name();
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    at.rule(
        "name",
        unresolved(name) || is_plain && (1..=60).contains(&name.len()),
        "`name` must be 1 to 60 letters, digits, `-` or `_`",
    )?;
    at.rule(
        "name",
        !postgres || name != "public" && !name.starts_with("pg_"),
        "Jobwick needs a schema of its own; leave `name` out, or choose another",
    )?;
    at.rule(
        "connections",
        (1..=100).contains(&backend.connections()),
        "`connections` must be 1 to 100",
    )?;
    let has_queues = backend.laravel.as_ref().is_none_or(|laravel| !laravel.queues.is_empty());
    at.rule(
        "laravel",
        has_queues,
        "`queues` must name one of Laravel's queues, such as [\"jobwick\"]",
    )
}

fn services(config: &Config) -> Checked {
    for (name, database) in &config.databases {
        let at = At::new(&["databases", name]);
        at.result("", check_name(name))?;
        if !unresolved(&database.url) {
            at.result("url", database.parsed_url())?;
        }
        at.rule(
            "connections",
            (1..=1000).contains(&database.connections),
            "`connections` must be 1 to 1000",
        )?;
    }
    config.mail.from.iter().try_for_each(|from| address(&At::new(&["mail"]), "from", from))
}

fn address(at: &At, key: &str, text: &str) -> Checked {
    if unresolved(text) { Ok(()) } else { at.result(key, super::mailbox(text)) }
}

const NO_MAIL: &str = "add a [mail] table with `transport` and `from`";

fn job_type(config: &Config, job: &JobType) -> Checked {
    let at = At::new(&["jobs", &job.name]);
    at.result("", check_name(&job.name))?;
    at.rule(
        "plugin",
        !job.plugin.as_os_str().is_empty(),
        "this job needs `plugin = \"NAME.wasm\"`",
    )?;
    let timeouts = Duration::from_millis(1)..=limits::HIDING;
    at.rule("timeout", timeouts.contains(&job.timeout.0), "`timeout` must be 1ms to 11h")?;
    at.rule("fuel", job.fuel > 0, "`fuel` must be at least 1")?;
    at.rule(
        "memory",
        (64 * KIB..=4096 * MIB).contains(&job.memory.0),
        "`memory` must be 64KiB to 4GiB",
    )?;
    at.rule(
        "attempts",
        (1..=limits::ATTEMPTS).contains(&job.attempts),
        "`attempts` must be 1 to 10000",
    )?;
    at.rule(
        "backoff",
        !job.backoff.is_empty(),
        "`backoff` needs at least one step, such as [\"10s\"]",
    )?;
    let limit = job.concurrency.is_none_or(|n| (1..=1000).contains(&n));
    at.rule("concurrency", limit, "`concurrency` must be 1 to 1000; leave it out for no limit")?;
    at.rule("rate_key", job.rate_key.is_none() || job.rate.is_some(), "`rate_key` needs a `rate`")?;
    let keyed = job.concurrency_key.is_none() || job.concurrency.is_some();
    at.rule("concurrency_key", keyed, "`concurrency_key` needs a `concurrency`")?;
    for (key, field) in job.key_fields() {
        let names_a_field = field.as_ref().is_none_or(|field| !field.trim().is_empty());
        at.rule(
            key,
            names_a_field,
            format!("`{key}` names a field of the payload, such as \"customer\""),
        )?;
    }

    debounce(config, &at, job)?;
    for name in &job.sql {
        at.known("sql", "database", name, config.databases.keys().collect())?;
    }
    for name in &job.files {
        at.known("files", "[files] table named", name, config.files.keys().collect())?;
    }
    for name in job.channels.iter().flatten() {
        at.known(
            "channels",
            "channel",
            name,
            config.notify.channels.iter().map(|c| &c.name).collect(),
        )?;
    }
    job.cache.iter().try_for_each(|name| at.result("cache", check_name(name)))?;
    // Only on the embedded backend may mail land in a folder unasked.
    let local = config.backend.kind == BackendKind::Embedded;
    at.rule("mail", !job.mail || local || config.mail.transport.is_some(), NO_MAIL)?;

    for credential in job.credentials.iter().filter(|c| c.origin != Grant::Unresolved) {
        let rule = |holds, message: &str| at.rule("credentials", holds, message);
        let granted = credential.origin.exact_origin().and_then(|origin| origin.parse().ok());
        let granted = granted.is_some_and(|url| Grant::access(&job.http, &url).is_some());
        rule(granted, "a credential's `origin` must be one exact origin that `http` grants")?;
        rule(
            credential.header.is_some() != credential.query.is_some(),
            "a credential needs either `header` or `query`",
        )?;
        let legal = |name: &String| {
            name.parse::<HeaderName>().is_ok()
                && credential.value.trim().parse::<HeaderValue>().is_ok()
        };
        rule(
            credential.header.iter().all(legal),
            "this credential cannot be sent as an HTTP header",
        )?;
    }
    Ok(())
}

fn channel(config: &Config, at: &At, channel: &Channel) -> Checked {
    use ChannelKind::{Job, Mail, Slack, Teams, Webhook};
    let kind = channel.kind;
    at.result("name", check_name(&channel.name))?;
    for (key, given, wanted) in [
        ("url", channel.url.is_some(), matches!(kind, Webhook | Slack | Teams)),
        ("secret", channel.secret.is_some(), kind == Webhook && channel.secret.is_some()),
        ("to", !channel.to.is_empty(), kind == Mail),
        ("job", channel.job.is_some(), kind == Job),
    ] {
        let verb = if wanted { "needs" } else { "takes no" };
        at.rule(key, given == wanted, format!("a {kind} channel {verb} `{key}`"))?;
    }
    if let Some(url) = channel.url.as_ref().filter(|url| !unresolved(url)) {
        let web = url.trim().parse().is_ok_and(|url: Url| matches!(url.scheme(), "http" | "https"));
        at.rule("url", web, "`url` must be a full URL that starts with https:// or http://")?;
    }
    channel.to.iter().try_for_each(|to| address(at, "to", to))?;
    at.rule(
        "kind",
        kind != Mail || config.mail.transport.is_some() && config.mail.from.is_some(),
        NO_MAIL,
    )?;
    channel.job.iter().try_for_each(|job| at.result("job", config.job(job).map_err(|f| f.message)))
}

fn schedule(config: &Config, at: &At, schedule: &Schedule) -> Checked {
    at.result("job", config.job(&schedule.job).map_err(|fault| fault.message))?;
    at.result("name", check_name(&schedule.name))?;
    at.rule(
        "payload",
        schedule.payload.get().len() < limits::JOB,
        "a schedule's payload must be under 1,008 KiB; put the data in a file",
    )?;
    let timing =
        "a schedule needs either `cron`, such as \"0 3 * * *\", or `every`, such as \"10s\"";
    let key = if schedule.every.is_some() { "every" } else { "job" };
    at.rule(key, schedule.cron.is_some() != schedule.every.is_some(), timing)?;
    if let Some(every) = schedule.every {
        at.rule("every", every.0 >= SECOND, "`every` must be at least 1s")?;
        let no_zone = "an interval has no `timezone`; for a time of day, use `cron`";
        at.rule("timezone", schedule.zone_name() == "UTC", no_zone)?;
    }
    at.rule(
        "cron",
        schedule.next_after(Time::default()).is_some(),
        "this schedule never fires; check its day and month",
    )
}

fn route(config: &Config, at: &At, route: &Route) -> Checked {
    let key = if route.event.is_some() { "event" } else { "from" };
    at.rule(
        key,
        route.job.is_some() != route.event.is_some(),
        "a route needs either a `job` or an `event`",
    )?;
    at.rule("key", route.key.is_none() || route.event.is_some(), "`key` needs an `event`")?;
    route.event.iter().try_for_each(|name| at.result("event", check_name(name)))?;
    route.job.iter().try_for_each(|job| at.result("job", config.job(job).map_err(|f| f.message)))
}

fn debounce(config: &Config, at: &At, job: &JobType) -> Checked {
    let Some(quiet) = job.debounce else {
        at.rule("debounce_key", job.debounce_key.is_none(), "`debounce_key` needs a `debounce`")?;
        return at.rule(
            "debounce_max",
            job.debounce_max.is_none(),
            "`debounce_max` needs a `debounce`",
        );
    };
    at.rule("debounce", !quiet.0.is_zero(), "`debounce` must be above 0; leave it out for none")?;
    at.rule(
        "debounce_max",
        job.debounce_max.is_none_or(|most| most.0 >= quiet.0),
        "`debounce_max` must be at least as long as `debounce`",
    )?;
    at.rule(
        "debounce",
        !config.is_fifo(&job.queue),
        "a debounced job cannot keep its place in a FIFO group; move it to another queue, and set `concurrency_key` to run one at a time",
    )
}
