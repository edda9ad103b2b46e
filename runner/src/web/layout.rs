//! The small parts that pages share. Maud escapes all text.

use std::time::Duration;

use maud::{Markup, html};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::engine::AttemptRecord;
use crate::job::{Progress, State};
use crate::limits;
use crate::time::{DAY, HOUR, MINUTE, Time};

/// For a path segment or a query value.
pub(super) fn encoded(text: &str) -> impl std::fmt::Display {
    const UNSAFE: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    utf8_percent_encode(text, UNSAFE)
}

pub(super) fn number(count: impl std::fmt::Display) -> String {
    let digits = count.to_string();
    digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect::<Vec<_>>().join(",")
}

pub(super) fn span(duration: Duration) -> String {
    let units = [(DAY, "d"), (HOUR, "h"), (MINUTE, "min")];
    let fits = units.into_iter().find(|(unit, _)| duration >= 2 * *unit);
    fits.map_or_else(
        || format!("{} s", duration.as_secs()),
        |(unit, name)| format!("{:.0} {name}", duration.div_duration_f64(unit)),
    )
}

pub(super) fn millis(millis: f64) -> String {
    match millis {
        ..1.0 => format!("{millis:.2} ms"),
        ..10.0 => format!("{millis:.1} ms"),
        ..1000.0 => format!("{millis:.0} ms"),
        _ => format!("{:.1} s", millis / 1000.0),
    }
}

pub(super) fn when(time: Time, now: Time) -> Markup {
    html! { time datetime=(time) title=(time) { @if time > now { "in " (span(time - now)) } @else { (span(now - time)) " ago" } } }
}

/// The script rewrites it in the browser's zone.
pub(super) fn exactly(time: Time) -> Markup {
    html! { time.exact datetime=(time) { (time) } }
}

pub(super) fn when_exactly(time: Time, now: Time) -> Markup {
    html! { (when(time, now)) span.soft { " (" (exactly(time)) ")" } }
}

pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

pub(super) fn job_path(id: &str) -> String {
    format!("/job?id={}", encoded(id))
}

pub(super) fn job_link(id: &str) -> Markup {
    html! { a href=(job_path(id)) { code { (id) } } }
}

pub(super) fn state_tag(state: State) -> Markup {
    html! {
        span.tag.good[state == State::Succeeded].bad[state == State::Failed].warn[state == State::Retrying].busy[state == State::Running] { (state) }
    }
}

pub(super) fn progress_bar(progress: Progress) -> Markup {
    html! { progress aria-label="Progress" value=(progress.done) max=(if progress.total > 0.0 { progress.total } else { 1.0 }) {} (progress) }
}

/// What an attempt used, logged and failed of.
pub(super) fn attempt_details(attempt: &AttemptRecord) -> Markup {
    html! {
        p.soft { (millis(attempt.millis)) " · " (number(attempt.fuel)) " fuel · " (limits::bytes(attempt.memory)) " · plugin " code { (attempt.plugin.get(..8).unwrap_or_default()) } }
        @if attempt.error.is_some() || !attempt.logs.is_empty() {
            pre {
                @for line in &attempt.logs { span.soft { (line.level) ": " (line.message) "\n" } }
                @if let Some(error) = &attempt.error { (error) }
            }
        }
    }
}

/// The link to the next page, if there is one. `query` is the list's filter.
pub(super) fn more(path: &str, query: &str, next: Option<&str>, label: &str) -> Markup {
    let and = if query.is_empty() { "" } else { "&" };
    html! { @if let Some(next) = next { p { a.button href={ (path) "?" (query) (and) "cursor=" (next) } { (label) } } } }
}

/// A heading that starts with `#` is over numbers. A wide table scrolls by itself.
pub(super) fn table(name: &str, headings: &[&str], rows: Markup) -> Markup {
    html! {
        div.scroll role="region" aria-label=(name) tabindex="0" {
            table {
                thead { tr { @for heading in headings { th.n[heading.starts_with('#')] scope="col" { (heading.trim_start_matches('#')) } } } }
                tbody { (rows) }
            }
        }
    }
}

pub(super) fn empty(what: &str, hint: Markup) -> Markup {
    html! { div.empty { p { strong { (what) } } p { (hint) } } }
}

/// A button that posts. With `question`, the browser asks first.
pub(super) fn action(path: &str, label: &str, question: Option<&str>) -> Markup {
    html! { form method="post" action=(path) data-confirm=[question] { button.danger[question.is_some()] { (label) } } }
}
