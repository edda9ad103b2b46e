//! The process's log, on standard error.

use std::io::{BufWriter, IsTerminal};
use std::sync::OnceLock;
use std::sync::mpsc::channel;
use std::time::Duration;

use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::fmt::writer::BoxMakeWriter;

use crate::limits;
use crate::terminal::plain;

static DROPPED: OnceLock<ErrorCounter> = OnceLock::new();

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// Each line is written before its caller goes on. That suits a command, and Lambda, which may
/// freeze the process at any time.
pub fn start(format: LogFormat, level: tracing::Level) {
    subscribe(format, level, BoxMakeWriter::new(std::io::stderr));
}

/// A thread writes the lines, so work goes on while their reader stalls. Those that find no room
/// are dropped and counted.
pub fn start_in_background(format: LogFormat, level: tracing::Level) -> Background {
    // Lines that have gathered share a write, which stays small enough for a pipe to keep it whole.
    let lines = BufWriter::with_capacity(4 * limits::KIB, std::io::stderr());
    let (writer, guard) =
        NonBlockingBuilder::default().buffered_lines_limit(limits::LOG_BACKLOG).finish(lines);
    DROPPED.get_or_init(|| writer.error_counter());
    subscribe(format, level, BoxMakeWriter::new(writer));
    Background(guard)
}

pub struct Background(WorkerGuard);

impl Background {
    /// Gives the last lines a moment to be read.
    pub fn finish(self) {
        let (done, wait) = channel();
        // On a thread, since the guard itself prints if it cannot finish.
        std::thread::spawn(move || {
            drop(self.0);
            let _ = done.send(());
        });
        let _ = wait.recv_timeout(Duration::from_secs(2));
    }
}

pub fn dropped_lines() -> usize {
    DROPPED.get().map_or(0, ErrorCounter::dropped_lines)
}

/// Says in the log how many lines it lacks, for as long as the process runs.
pub async fn report_dropped_lines() {
    let mut reported = 0;
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let dropped = dropped_lines();
        if dropped > reported {
            tracing::warn!(
                "{dropped} log lines have been dropped so far, since their reader did not keep up"
            );
            // If this line was dropped too, the count has moved on, and it is written again.
            reported = dropped;
        }
    }
}

fn utc_time(writer: &mut Writer) -> std::fmt::Result {
    write!(writer, "{:.3}", jiff::Timestamp::now())
}

/// Only our own lines and the plugins' are shown: a library's debug output can hold credentials.
fn subscribe(format: LogFormat, level: tracing::Level, writer: BoxMakeWriter) {
    let filter = EnvFilter::new(format!("jobwick={level},plugin={level}"));
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(writer)
        .log_internal_errors(false);
    if format == LogFormat::Json {
        return logs.json().flatten_event(true).init();
    }
    let fields = debug_fn(|writer, field, value| {
        let text = format!("{value:?}");
        if field.name() == "message" {
            write!(writer, "{}", plain(&text))
        } else {
            write!(writer, "{field}={}", plain(text.trim_matches('"')))
        }
    });
    let coloured = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let timer: fn(&mut Writer) -> std::fmt::Result = utc_time;
    logs.with_target(false)
        .with_ansi(coloured)
        .with_timer(timer)
        .fmt_fields(fields.delimited(" "))
        .init();
}
