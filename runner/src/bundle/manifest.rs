//! What Terraform needs to know of a bundle, so that no number is typed twice.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::app::Project;
use crate::config::{
    Config, DLQ, FIFO_DLQ, Location, Reference, Root, Source, Transport, has_password, mailbox,
};
use crate::limits::MIB;
use crate::limits::{OVERHEAD_MEMORY, OVERHEAD_TIME};
use crate::sandbox::Architecture;
use crate::time::{MINUTE, Period, SystemClock};

const VERSION: u32 = 1;

pub(super) fn describe(project: &Project, architecture: Architecture) -> Result<Value> {
    let (config, source, topology) =
        (&project.config, &project.config.source, project.config.topology());
    project.sqs(std::sync::Arc::new(SystemClock))?;
    refuse_typed_secrets(source)?;
    let folder = source.error(
        &["mail", "transport"],
        "Lambda has no folder to keep mail in; use \"ses\" or an SMTP server",
    );
    ensure!(config.mail.transport != Some(Transport::Folder), folder);

    let mut jobs = BTreeMap::new();
    for (name, job) in &config.jobs {
        let longest = Period(15 * MINUTE - OVERHEAD_TIME);
        ensure!(job.timeout <= longest, source.error(&["jobs", name, "timeout"], &format!("on Lambda a job may run for at most {longest}; split the work, or use `jobwick work`")));
        let (seconds, mebibytes) =
            (job.timeout.0.as_millis().div_ceil(1000) as u64, job.memory.0.div_ceil(MIB));
        jobs.insert(
            name,
            json!({ "queue": job.queue, "timeout_seconds": seconds, "memory_mib": mebibytes }),
        );
    }
    let queue = |spec: &crate::config::QueueSpec| {
        (
            spec.name.clone(),
            json!({ "name": spec.remote, "fifo": spec.fifo, "max_receive_count": spec.max_receives }),
        )
    };
    let [mut environment, mut parameters, mut secrets] = [const { BTreeSet::new() }; 3];
    for (reference, used) in source.references()? {
        match reference {
            // The default is meant, here and on Lambda.
            Reference::Secret(name) | Reference::Public(name)
                if !used.is_required && source.variables.get(&name) == Ok(None) =>
            {
                false
            }
            Reference::Secret(name) | Reference::Public(name) => environment.insert(name),
            Reference::Parameter(name) => parameters.insert(name),
            Reference::Managed { id, .. } => secrets.insert(id),
        };
    }
    Ok(json!({
        "v": VERSION,
        "name": config.backend.name(),
        "architecture": architecture,
        "table": config.backend.table(),
        "dlq": topology.get(DLQ)?.remote,
        "fifo_dlq": topology.get(FIFO_DLQ).ok().map(|spec| &spec.remote),
        "queues": topology.job_queues().map(queue).collect::<BTreeMap<_, _>>(),
        "jobs": jobs,
        "overhead": { "seconds": OVERHEAD_TIME.as_secs(), "memory_mib": OVERHEAD_MEMORY / MIB },
        "environment": environment,
        "ssm_parameters": parameters,
        "secrets": secrets,
        "files": files(project)?,
        "payloads": own_place(project, "payloads", &config.payloads)?,
        "releases": own_place(project, "releases", &config.releases)?,
        "ses_senders": Vec::from_iter(ses_sender(project)?),
    }))
}

/// The bucket and the prefix that `keys` lead to, or `None` if it needs nothing of the function's role.
fn prefix(
    Project { config, source, .. }: &Project,
    keys: &[&str],
    location: &Location,
) -> Result<Option<(String, String)>> {
    let refusal = |why: &str| source.error(&[keys, &["url"]].concat(), why);
    let root = Location::at(&location.url).root(&config.folder);
    match root.map_err(|why| {
        refusal(&format!("Terraform needs this for the function's role, and {why}"))
    })? {
        Root::Folder(_) => {
            Err(refusal("Lambda has no folder that lasts; use an s3:// address").into())
        }
        Root::Bucket { bucket, prefix } => {
            Ok(location.uses_aws_credentials().then_some((bucket, prefix)))
        }
    }
}

fn files(project: &Project) -> Result<Vec<Value>> {
    let mut files = Vec::new();
    for (name, location) in project.config.granted_files() {
        if let Some((bucket, prefix)) = prefix(project, &["files", name], location)? {
            let read_only = location.read_only;
            files.push(
                json!({ "name": name, "bucket": bucket, "prefix": prefix, "read_only": read_only }),
            );
        }
    }
    Ok(files)
}

fn own_place(project: &Project, table: &str, location: &Option<Location>) -> Result<Value> {
    let Some(location) = location else { return Ok("module".into()) };
    let own = prefix(project, &[table], location)?;
    Ok(own.map_or(
        "elsewhere".into(),
        |(bucket, prefix)| json!({ "bucket": bucket, "prefix": prefix }),
    ))
}

fn ses_sender(Project { config, source, .. }: &Project) -> Result<Option<String>> {
    let Some(from) =
        config.mail.from.as_ref().filter(|_| config.mail.transport == Some(Transport::Ses))
    else {
        return Ok(None);
    };
    let unknown = |_| {
        source.error(&["mail", "from"], "Terraform needs this address for the function's role; write it out, or set its variable")
    };
    Ok(Some(mailbox(from).map_err(unknown)?.email.to_string()))
}

/// The config goes into the bundle as it is written.
fn refuse_typed_secrets(source: &Source) -> Result<()> {
    let written: Config = source.parse(&BTreeMap::new())?;
    let typed = |text: &str| !text.contains("${");
    let mut places: Vec<Vec<String>> = Vec::new();
    let mut note = |found: bool, keys: &[&str]| {
        places.extend(found.then(|| keys.iter().map(|key| key.to_string()).collect()))
    };
    for (name, job) in &written.jobs {
        note(job.secrets.values().any(|value| typed(value)), &["jobs", name, "secrets"]);
        note(
            job.credentials.iter().any(|credential| typed(&credential.value)),
            &["jobs", name, "credentials"],
        );
    }
    for (name, database) in &written.databases {
        note(has_password(&database.url), &["databases", name, "url"]);
    }
    let has_typed_key = |location: &Location| location.secret_key.as_deref().is_some_and(typed);
    for (name, location) in &written.files {
        note(has_typed_key(location), &["files", name, "secret_key"]);
    }
    note(written.payloads.iter().any(has_typed_key), &["payloads", "secret_key"]);
    note(written.releases.iter().any(has_typed_key), &["releases", "secret_key"]);
    for (index, channel) in written.notify.channels.iter().enumerate() {
        // Slack's and Teams's URLs are their credentials.
        let secret_url = |url: &str| {
            has_password(url)
                || typed(url)
                    && url.starts_with("https")
                    && channel.kind != crate::config::ChannelKind::Webhook
        };
        note(
            channel.url.as_deref().is_some_and(secret_url),
            &["notify", "channels", &index.to_string(), "url"],
        );
        note(
            channel.secret.as_deref().is_some_and(typed),
            &["notify", "channels", &index.to_string(), "secret"],
        );
    }
    note(
        matches!(&written.mail.transport, Some(Transport::Smtp(url)) if has_password(url)),
        &["mail", "transport"],
    );
    let advice = "this secret would go into the bundle; write it as ${NAME}, ${ssm:/path} or ${secretsmanager:id}";
    places.first().map_or(Ok(()), |keys| Err(source.error(keys, advice).into()))
}
