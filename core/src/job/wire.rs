//! An envelope as it is read. Serde cannot flatten a struct that holds raw JSON, so this lists the
//! fields of both halves.

use serde::Deserialize;

use super::{
    Caller, Envelope, Failure, Finished, Firing, Json, Membership, RunnerState, Signal, Step, Turn,
    empty_payload,
};
use crate::time::{Period, Time};

#[derive(Deserialize)]
pub(super) struct Flat {
    #[serde(default)]
    v: u32,
    #[serde(default)]
    id: String,
    job: String,
    #[serde(default = "empty_payload")]
    payload: Json,
    #[serde(default)]
    since: Time,
    #[serde(default, alias = "at")]
    not_before: Option<Time>,
    delay: Option<Period>,
    expire: Option<Period>,
    group: Option<String>,
    unique: Option<String>,
    unique_for: Option<Period>,
    #[serde(default)]
    chain: Vec<Step>,
    traceparent: Option<String>,

    #[serde(default)]
    run: u32,
    #[serde(default)]
    attempts: u32,
    #[serde(default)]
    renewed: u32,
    #[serde(default)]
    lost: u32,
    #[serde(default)]
    unsure: bool,
    #[serde(default)]
    first: bool,
    #[serde(default)]
    listed: bool,
    #[serde(default)]
    retry_listed: bool,
    #[serde(default)]
    sending: i64,
    accepted: Option<Time>,
    parent: Option<String>,
    schedule: Option<String>,
    #[serde(default)]
    claimed: bool,
    stored: Option<String>,
    finished: Option<Finished>,
    #[serde(default)]
    alert: bool,
    queued: Option<Time>,
    #[serde(default)]
    turns: Vec<Turn>,
    #[serde(default)]
    cancelled: bool,
    #[serde(default)]
    met_outage: bool,
    #[serde(default)]
    off_canary: bool,
    parked: Option<Time>,
    #[serde(default)]
    depth: u32,
    #[serde(default)]
    depth_from: u32,
    previous: Option<Json>,
    member: Option<Membership>,
    after_batch: Option<String>,
    firing: Option<Firing>,
    steps_of: Option<String>,
    journal: Option<String>,
    #[serde(default)]
    resumed: u32,
    caller: Option<Box<Caller>>,
    signal: Option<Box<Signal>>,
    #[serde(default)]
    serial: u64,
    #[serde(default)]
    debounced: bool,
    failure: Option<Box<Failure>>,
}

impl From<Flat> for Envelope {
    fn from(flat: Flat) -> Self {
        let state = RunnerState {
            run: flat.run,
            attempts: flat.attempts,
            renewed: flat.renewed,
            lost: flat.lost,
            unsure: flat.unsure,
            first: flat.first,
            listed: flat.listed,
            retry_listed: flat.retry_listed,
            sending: flat.sending,
            accepted: flat.accepted,
            parent: flat.parent,
            schedule: flat.schedule,
            claimed: flat.claimed,
            stored: flat.stored,
            finished: flat.finished,
            alert: flat.alert,
            queued: flat.queued,
            turns: flat.turns,
            cancelled: flat.cancelled,
            met_outage: flat.met_outage,
            off_canary: flat.off_canary,
            parked: flat.parked,
            depth: flat.depth,
            depth_from: flat.depth_from,
            previous: flat.previous,
            member: flat.member,
            after_batch: flat.after_batch,
            firing: flat.firing,
            steps_of: flat.steps_of,
            journal: flat.journal,
            resumed: flat.resumed,
            caller: flat.caller,
            signal: flat.signal,
            serial: flat.serial,
            debounced: flat.debounced,
            failure: flat.failure,
        };
        Self {
            v: flat.v,
            id: flat.id,
            job: flat.job,
            payload: flat.payload,
            since: flat.since,
            not_before: flat.not_before,
            delay: flat.delay,
            expire: flat.expire,
            group: flat.group,
            unique: flat.unique,
            unique_for: flat.unique_for,
            chain: flat.chain,
            traceparent: flat.traceparent,
            state,
        }
    }
}
