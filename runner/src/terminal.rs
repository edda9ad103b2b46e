//! Logs, and text that is safe to show on a terminal.

use std::borrow::Cow;
use std::io::IsTerminal;

use tracing_subscriber::EnvFilter;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::format::{Writer, debug_fn};

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// Spells out whatever could move the cursor, change colours or reorder a line.
pub fn plain(text: &str) -> Cow<'_, str> {
    let acts =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(acts) {
        return text.into();
    }
    text.chars()
        .flat_map(|c| if acts(c) { c.escape_default().collect() } else { vec![c] })
        .collect()
}

/// Like [`plain`], but line breaks stay.
pub fn plain_lines(text: &str) -> String {
    text.lines().map(plain).collect::<Vec<_>>().join("\n")
}

fn utc_time(writer: &mut Writer) -> std::fmt::Result {
    write!(writer, "{:.3}", jiff::Timestamp::now())
}

/// Only our own lines and the plugins' are shown: a library's debug output can hold credentials.
pub fn start_logging(format: LogFormat, level: tracing::Level) {
    let filter = EnvFilter::new(format!("jobwick={level},plugin={level}"));
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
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
