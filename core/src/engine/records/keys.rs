//! Every key in the store. They are part of the stored format, so none may change.
//!
//! One DynamoDB partition takes only 1,000 write units a second, so busy records are sharded.

use crate::backend::{EXPENDABLE, Key};
use crate::job::{Envelope, JournalId, Reason, Topic, derived_id};
use crate::time::Time;

const SHARDS: u8 = 4;

fn shard_of(text: &str) -> u8 {
    text.bytes().fold(0, u8::wrapping_add) % SHARDS
}

// The records of one job.

pub fn job_partition(id: &str) -> String {
    format!("job/{id}")
}

pub fn of_job(id: &str, sort: impl Into<String>) -> Key {
    Key::new(job_partition(id), sort)
}

pub fn progress(job: &Envelope) -> Key {
    of_job(&job.id, format!("progress {}", job.run_key()))
}

pub fn attempts_prefix(run_key: &str) -> String {
    format!("attempt {run_key} ")
}

pub fn attempt(id: &str, run_key: &str, attempt: u32) -> Key {
    of_job(id, format!("{}{attempt:05}", attempts_prefix(run_key)))
}

pub fn recording(id: &str, run_key: &str) -> Key {
    of_job(id, format!("recording {run_key}"))
}

/// A failure's own copy of its attempts.
pub fn failure_history(id: &str, run_key: &str) -> Key {
    of_job(id, format!("history {run_key}"))
}

/// The payload before the first edit.
pub fn original_payload(id: &str) -> Key {
    of_job(id, "original")
}

/// The sort key of a job that has no room in its message.
pub fn large_job(token: &str) -> String {
    format!("stored-{token}")
}

/// Starts the notes of which follow-ups a job has sent.
pub fn sent_prefix(parent: &Envelope) -> String {
    format!("sent {} {} ", parent.state.run, parent.since.sortable())
}

/// Says that the arrival with this receipt, which is still in its inbox, has its unique key.
pub fn claimed_arrival(job: &Envelope, receipt: &[u8]) -> Key {
    of_job(&job.id, format!("claimed {}", derived_id(&[&hex::encode(receipt)])))
}

/// Starts the records of every journal under an id, and those of the next three functions.
pub const ALL_STEPS: &str = "step";

pub fn step_owner(id: &str) -> Key {
    of_job(id, "step-owner")
}

/// The first owner of steps under an id has no name in its keys.
pub fn steps_prefix(owner: Option<&str>) -> String {
    owner.map_or_else(|| "step ".into(), |owner| format!("step-{owner} "))
}

/// Starts the records of what an owner's steps have enqueued.
pub fn held_prefix(owner: &str) -> String {
    format!("held {owner} ")
}

// Steps. In a journal, the counts and the children's outcomes sort before the entries.

pub fn journal_prefix(journal: &JournalId) -> String {
    format!("steps {} ", journal.name)
}

pub const CALL_COUNT: &str = "count ";
pub const CHILD_OUTCOME: &str = "outcome ";
pub const JOURNAL_ENTRY: &str = "position ";

/// `rest` starts with one of those three.
pub fn in_journal(journal: &JournalId, rest: &str) -> Key {
    of_job(&journal.job, journal_prefix(journal) + rest)
}

pub fn journal_entry(journal: &JournalId, position: u32) -> Key {
    in_journal(journal, &format!("{JOURNAL_ENTRY}{position:010}"))
}

pub fn call_count(journal: &JournalId, call: &str) -> Key {
    in_journal(journal, &format!("{CALL_COUNT}{call}"))
}

pub fn child_outcome(journal: &JournalId, call: &str, index: u32, round: u32) -> Key {
    in_journal(journal, &format!("{CHILD_OUTCOME}{call} {index:010} {round:010}"))
}

/// Where the suspended jobs are.
pub fn sleeping_partitions() -> impl Iterator<Item = String> {
    (0..SHARDS).map(|shard| format!("sleeping/{shard}"))
}

pub fn sleeping_partition(id: &str) -> String {
    format!("sleeping/{}", shard_of(id))
}

pub fn sleeper(journal: &JournalId) -> Key {
    Key::new(sleeping_partition(&journal.job), format!("{} {}", journal.job, journal.name))
}

pub fn alarm_partitions() -> impl Iterator<Item = String> {
    (0..SHARDS).map(|shard| format!("alarms/{shard}"))
}

/// `name` tells the alarm from others of its time.
pub fn alarm(at: Time, name: &str) -> Key {
    Key::new(format!("alarms/{}", shard_of(name)), format!("{} {name}", at.sortable()))
}

/// A topic's events, and the jobs that wait for the next.
pub fn topic(topic: &Topic) -> String {
    format!("events/{}", derived_id(&[&topic.name, &topic.key]))
}

pub const EVENT: &str = "event ";
pub const WAITER: &str = "waiter ";

/// Where the topic's last event is.
pub fn topic_head(of: &Topic) -> Key {
    Key::new(topic(of), "head")
}

/// Says that the event with this id has been stored.
pub fn event_id(of: &Topic, id: &str) -> Key {
    Key::new(topic(of), format!("id {id}"))
}

pub fn waiter(of: &Topic, journal: &JournalId) -> Key {
    Key::new(topic(of), format!("{WAITER}{} {}", journal.job, journal.name))
}

// Sending.

pub const SCHEDULED: &str = "scheduled";

pub fn scheduled(job: &Envelope) -> Key {
    match job.state.sending {
        0 => Key::new(SCHEDULED, &job.id),
        sending => Key::new(SCHEDULED, format!("{} {sending}", job.id)),
    }
}

/// Where the jobs that wait for a retry, or for the end of a snooze, are listed.
pub fn retrying_partitions() -> impl Iterator<Item = String> {
    (0..SHARDS).map(|shard| format!("retrying/{shard}"))
}

pub fn retrying_partition(id: &str) -> String {
    format!("retrying/{}", shard_of(id))
}

pub fn retrying(job: &Envelope) -> Key {
    let sort = format!("{} {} {}", job.id, job.run_key(), job.state.sending);
    Key::new(retrying_partition(&job.id), sort)
}

pub fn timers(shard: u32) -> String {
    format!("timers/{shard}")
}

pub fn unique(job: &Envelope) -> Key {
    let hash = derived_id(&[&job.job, job.unique.as_deref().unwrap_or_default()]);
    Key::new(format!("unique/{hash}"), "holder")
}

/// The last job that was sent for this value of its type's `debounce_key`.
pub fn debounce(job: &str, value: &str) -> Key {
    Key::new(format!("debounce/{}", derived_id(&[job, value])), "latest")
}

pub fn upload(fingerprint: &str) -> Key {
    Key::new("uploads", fingerprint)
}

pub fn schedule_position(schedule: &str) -> Key {
    Key::new("schedules", format!("position {schedule}"))
}

pub fn schedule_running(schedule: &str) -> Key {
    Key::new("schedules", format!("running {schedule}"))
}

// Flow control.

/// Pauses, breakers and cancelled batches.
pub const SWITCHES: &str = "switches";

pub fn switch(kind: &str, name: &str) -> Key {
    Key::new(SWITCHES, format!("{kind} {name}"))
}

/// The standing orders to cancel jobs, by id.
pub const CANCEL_ORDERS: &str = "cancel-orders";
/// The orders that need another pass, and the bulk actions that have not ended, by id.
pub const CANCEL_RECHECKS: &str = "cancel-rechecks";
pub const OPEN_ACTIONS: &str = "actions-open";
pub const ACTIONS: &str = "actions";

/// Where a line's head is. A limit's own record shares the partition, so one read finds both.
pub fn line_state(job: &str, reason: &Reason) -> String {
    let kind = match reason {
        Reason::Rate(_) => "rate",
        Reason::Concurrency(_) => "slots",
        _ => reason.name(),
    };
    match reason.detail() {
        Some(detail) => format!("{kind}/{job} {detail}"),
        None => format!("{kind}/{job}"),
    }
}

pub const RATE_GATE: &str = "cursors";
pub const SLOT_HOLDERS: &str = "holders";
/// It sorts after both of those.
pub const LINE_HEAD: &str = "line";

/// Where a line's jobs are.
pub fn line_pages(job: &str, reason: &Reason) -> String {
    format!("line/{}", line_state(job, reason))
}

/// Every line, by the time of its next look.
pub const LINES: &str = "lines";

/// A line's head has one entry. Those who join it leave one more each minute, with a `shard`.
pub fn line_entry(job: &str, reason: &Reason, at: Time, shard: Option<u32>) -> Key {
    let shard = shard.map(|shard| format!(" #{shard}")).unwrap_or_default();
    Key::new(LINES, format!("{} {}{shard}", at.sortable(), line_state(job, reason)))
}

pub const LINE_COUNTS: &str = "line-counts";

/// The lines of all of a limit's keys share a count.
pub fn line_count(job: &str, reason: &Reason, shard: u32) -> Key {
    let dependency = reason.dependency_tag().unwrap_or_default();
    Key::new(LINE_COUNTS, format!("{job} {} {dependency} {shard}", reason.name()))
}

// Batches.

pub const BATCHES: &str = "batches";
/// Sealed and not complete. The tick rechecks these.
pub const UNFINISHED_BATCHES: &str = "batches-unfinished";
/// Complete, by the time at which they are removed.
pub const FINISHED_BATCHES: &str = "batches-finished";

pub fn batch(name: &str) -> Key {
    Key::new(BATCHES, name)
}

pub fn batch_removal(name: &str, at: Time) -> Key {
    Key::new(FINISHED_BATCHES, format!("{} {name}", at.sortable()))
}

pub fn batch_members(name: &str, shard: u8) -> String {
    format!("batch/{name}/{shard}")
}

pub fn batch_counts(name: &str, shard: u32) -> String {
    format!("batch-counts/{name}/{shard}")
}

// Failures and alerts.

pub const FAILED: &str = "failed";
pub const THROTTLES: &str = "alerts";
pub const ALERT_HISTORY: &str = "alert-history";

pub fn failed(job: &Envelope) -> Key {
    let run = format!("{} {}", job.id, job.run_key());
    match job.state.sending {
        // With one id and one payload, these are twins.
        ..=0 => Key::new(FAILED, run),
        // Its producer may give the id, and even the payload, to another job.
        sending => Key::new(FAILED, format!("{run} {sending}")),
    }
}

pub fn failure_counts() -> Key {
    Key::new("counts", "failed")
}

pub fn throttle(channel: &str, subject: &str) -> Key {
    Key::new(THROTTLES, format!("{channel} {subject}"))
}

pub fn channel_pace(channel: &str) -> Key {
    Key::new("channels", channel)
}

// History. A store that is short of room may drop any of the first four.

/// Small pages, by when they were written.
pub fn history_recent(shard: u32) -> String {
    format!("{EXPENDABLE}recent/{shard}")
}

/// An archived page has one sort key in each of the next three.
pub fn history_pages() -> String {
    format!("{EXPENDABLE}pages")
}

pub fn history_directory() -> String {
    format!("{EXPENDABLE}directory")
}

pub fn history_ids(bucket: u32) -> String {
    format!("{EXPENDABLE}ids/{bucket}")
}

/// How far the recent pages have been archived.
pub fn history_archived() -> Key {
    Key::new("cursors", "history")
}

pub fn history_bytes() -> Key {
    Key::new("counts", "history")
}

// Blobs.

/// What refers to a blob, and which of its jobs have ended.
pub fn blob(id: &str) -> String {
    format!("blob/{id}")
}

pub const HOLD: &str = "hold ";

pub fn blob_hold(id: &str, holder: &str) -> Key {
    Key::new(blob(id), format!("{HOLD}{holder}"))
}

pub fn blob_ended(id: &str, job: &str) -> Key {
    Key::new(blob(id), format!("ended {job}"))
}

/// The blobs and uploads that may have to be removed, by when to look at them.
pub const SWEEPS: &str = "sweeps";

pub fn sweep(at: Time, name: &str) -> Key {
    Key::new(SWEEPS, format!("{} {name}", at.sortable()))
}

/// What signs the links to files in a folder.
pub fn link_secret() -> Key {
    Key::new("secrets", "links")
}

// Releases. Nothing here can name code for a worker to run.

pub const RELEASE_NOTES: &str = "releases";
/// A counter for each stage of each canary's trial.
pub const TRIAL_STAGES: &str = "trials";

pub fn trial_stage(name: &str) -> Key {
    Key::new(TRIAL_STAGES, name)
}

/// The attempts that each process is making in each stage.
pub const TRIAL_RUNNING: &str = "trials-running";

pub fn trial_running(stage: &str, process: &str) -> Key {
    Key::new(TRIAL_RUNNING, format!("{stage} {process}"))
}

pub fn trial_error(trial: &str) -> Key {
    Key::new("trial-errors", trial)
}

/// Those of the job type's current release and canary, for producers.
pub fn released_schemas(job: &str) -> Key {
    Key::new("released-schemas", job)
}

// The rest.

pub const STATS_BY_MINUTE: &str = "stats/minutes";
pub const STATS_BY_HOUR: &str = "stats/hours";

/// The longest that a queue's jobs have lately waited.
pub fn queue_wait(queue: &str) -> Key {
    Key::new("waits", queue)
}

/// A partition for each entry, so that a busy namespace is no hot key.
pub fn cache(namespace: &str, key: &str) -> Key {
    Key::new(format!("cache/{namespace}/{}", derived_id(&[key])), "entry")
}

/// Where the rechecks of unfinished batches go on.
pub fn batch_recheck() -> Key {
    Key::new("cursors", "batches")
}

/// The live workers, by id.
pub const WORKERS: &str = "workers";
/// What each process is running, by its id.
pub const RUNNING: &str = "running";
/// The queues that workers have served, by the backend's names for them.
pub const QUEUES: &str = "queues";

pub const LEASES: &str = "leases";

pub fn lease(duty: &str) -> Key {
    Key::new(LEASES, duty)
}

/// Notes a step of a move from an embedded backend, which must not be made twice.
pub fn migrated(step: &str) -> Key {
    Key::new("migrated", step)
}

pub fn health_probe() -> Key {
    Key::new("health", "probe")
}
