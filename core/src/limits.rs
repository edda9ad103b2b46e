//! Every fixed limit of size, count and time. `docs/limits.md` explains them to users.

use std::time::Duration;

use crate::time::{DAY, HOUR};

pub const KIB: usize = 1024;
pub const MIB: usize = 1024 * KIB;

/// SQS's largest message, and the largest sum of one batch.
pub const MESSAGE: usize = MIB;
/// What `send` leaves free for the fields that a retry or a dead letter adds.
pub const SPARE: usize = 16 * KIB;
pub const JOB: usize = MESSAGE - SPARE;
/// A job from an inbox that has no room in a message is kept in the store, up to this size.
pub const STORED_JOB: usize = 3 * MIB;
/// A payload or a result. One that has no room in a message is stored as a blob.
pub const PAYLOAD: usize = 64 * MIB;
/// A request or a row that holds a payload, with what else describes the job.
pub const WITH_PAYLOAD: usize = PAYLOAD + MESSAGE;
/// A step's result, or an entry of the cache.
pub const ENTRY: usize = JOB;
pub const NAME: usize = 64;
pub const ID: usize = 128;
pub const KEY: usize = 512;
pub const CHANNELS: usize = 20;
pub const COLUMNS: usize = 2000;
/// A workbook's parts, once they are unpacked.
pub const WORKBOOK: usize = 2048 * MIB;
pub const NESTING: usize = 64;
pub const CONCURRENCY: usize = 10_000;
pub const ATTEMPTS: u32 = 10_000;
pub const TURNS: usize = 8;
pub const CHAIN: usize = 1000;
/// One job's steps, those of them that wait, and the size of their results.
pub const STEPS: usize = 100_000;
pub const WAITS: usize = 10_000;
pub const JOURNAL: usize = 64 * MIB;
/// The results of one call's children.
pub const CALL_RESULTS: usize = WITH_PAYLOAD;
pub const ERROR_MESSAGE: usize = 2 * KIB;
pub const DELAY: Duration = DAY.saturating_mul(3660);

/// SQS's longest delay.
pub const QUEUE_DELAY: Duration = Duration::from_mins(15);
/// SQS refuses to hide a message past 12 hours from its receive; this leaves a margin.
pub const HIDING: Duration = HOUR.saturating_mul(11);
/// SQS delivers nothing while about this many of a queue's messages are hidden.
pub const IN_FLIGHT: u64 = 120_000;
pub const RETENTION: Duration = DAY.saturating_mul(13);
pub const DLQ_RETENTION: Duration = DAY.saturating_mul(14);
/// How far the queue's own redrive sits above the largest `attempts`.
pub const SPARE_RECEIVES: u32 = 20;
pub const MOST_RECEIVES: u32 = 1000;

/// What a Lambda function needs beyond its jobs' own limits.
pub const OVERHEAD_MEMORY: usize = 96 * MIB;
pub const OVERHEAD_TIME: Duration = Duration::from_secs(5);

pub const PLUGIN_FILE: usize = 256 * MIB;
/// A released plugin, once it is compressed, and how many of a job type's releases are kept.
pub const STORED_RELEASE: usize = 60 * MIB;
pub const RELEASES_KEPT: usize = 20;
pub const CONFIG_FILE: usize = 4 * MIB;
pub const WASM_STACK: usize = 512 * KIB;
pub const MEMORIES: u32 = 4;
pub const TABLES: u32 = 8;
pub const TABLE_ELEMENTS: usize = 100_000;
/// An attempt keeps this much of the start of its log, and as much of the end.
pub const LOG_KEPT: usize = 16 * KIB;
pub const LOG_LINE: usize = 8 * KIB;
/// Past this much output an attempt fails.
pub const LOG_FLOOD: usize = 64 * MIB;
pub const RANDOM: usize = MIB;
pub const FOLLOW_UP_BYTES: usize = WITH_PAYLOAD;
pub const HOST_CALL: usize = PAYLOAD + 16 * MIB;
/// A message from PostgreSQL, other than a row of a job's query.
pub const POSTGRES_MESSAGE: usize = 64 * MIB;
/// A file is read in pieces of this size, and uploaded in parts of which S3 takes 10,000.
pub const FILE_PIECE: usize = MIB;
pub const FILE_PART: usize = 8 * MIB;
pub const FILE: u64 = 10_000 * FILE_PART as u64;
/// As on S3.
pub const FILE_KEY: usize = KIB;
pub const LINK: Duration = DAY.saturating_mul(7);
/// What one attempt may have open.
pub const OPEN_FILES: usize = 64;
pub const ROW_STREAMS: usize = 16;
/// Rows stream in pages of about this size.
pub const ROW_PAGE: usize = 256 * KIB;
/// The rows of a stream that wait on disk while other statements run.
pub const ROW_SPOOL: u64 = 8192 * MIB as u64;
/// A streamed body is unpacked, and a small one kept ready, in pieces of this size.
pub const PIECE: usize = 64 * KIB;
/// The requests that one attempt may have open, and how many of them may have a connection.
pub const TRANSFERS: usize = 10_000;
pub const TRANSFERS_AT_ONCE: usize = 100;
/// In a plugin's tree.
pub const FILES: usize = 50_000;
pub const PATH: usize = KIB;
/// Of PBKDF2 or scrypt, over all their blocks.
pub const KEY_ROUNDS: u64 = 10_000_000;
/// As in browsers.
pub const REDIRECTS: usize = 20;
pub const RESPONSE_HEADERS: usize = 2000;
pub const RESPONSE_HEAD: usize = 400 * KIB;
/// A mail's text and attachments.
pub const MAIL: usize = 25 * MIB;
/// SES's API takes a mail of this size, once it is encoded.
pub const SES_MAIL: usize = 10 * MIB;
pub const RECORDING: usize = MIB;

/// For a connection to any service to be made.
pub const CONNECTING: Duration = Duration::from_secs(10);
/// For PostgreSQL or Redis to answer one call of the backend.
pub const BACKEND_CALL: Duration = Duration::from_secs(15);
/// A quiet connection is probed after this long, so that a NAT keeps it and a dead one is noticed.
pub const KEEPALIVE: Duration = Duration::from_secs(15);
/// A connection that no job has used for this long is closed.
pub const IDLE: Duration = Duration::from_secs(30);
pub const IDLE_CONNECTIONS: usize = 16_384;
/// Connections to the dashboard, or to a worker's endpoint.
pub const CLIENTS: usize = 1024;
/// The bytes of large requests that they may be sending at once.
pub const LARGE_BODIES: usize = 2 * WITH_PAYLOAD;
/// Log lines that wait for a slow reader.
pub const LOG_BACKLOG: usize = 16_384;

/// History keeps this much of a payload, and a worker's heartbeat less.
pub const HISTORY_PAYLOAD: usize = 16 * KIB;
pub const RUNNING_PAYLOAD: usize = 2 * KIB;
/// History keeps a run's last attempts, and this much of their logs.
pub const HISTORY_ATTEMPTS: usize = 25;
pub const HISTORY_LOGS: usize = 64 * KIB;
/// A job's record names this many of the jobs that it enqueued.
pub const HISTORY_CHILDREN: usize = 100;
/// How many of the jobs that are next in a chain, and of the others that share an id, are shown.
pub const CHAIN_SHOWN: usize = 20;
pub const NAMESAKES: usize = 20;
/// A timeline shows a job's last steps, and this much of each result.
pub const STEPS_SHOWN: usize = 1000;
pub const STEP_RESULT_SHOWN: usize = KIB;
pub const CANCEL_ORDERS: usize = 10_000;
/// Jobs in one page of a list, and ids in one command.
pub const PAGE: usize = 1000;
pub const LONG_POLL: Duration = Duration::from_secs(60);
pub const LONG_POLLS: usize = 512;
/// A filter as JSON, which a standing order keeps.
pub const FILTER: usize = 16 * KIB;

pub const ACTIONS_KEPT: Duration = DAY.saturating_mul(7);
pub const RECORDINGS_KEPT: Duration = DAY.saturating_mul(14);
/// Unless the job has been suspended and has not ended.
pub const STEPS_KEPT: Duration = DAY.saturating_mul(30);
/// From a batch's completion.
pub const BATCHES_KEPT: Duration = DAY.saturating_mul(30);

/// Cuts `text` to at most `most` bytes, and marks the cut.
pub fn shorten(text: &str, most: usize) -> String {
    if text.len() <= most {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(most.saturating_sub('…'.len_utf8()))])
}

pub fn bytes(count: usize) -> impl std::fmt::Display {
    bytesize::ByteSize(count as u64)
}
