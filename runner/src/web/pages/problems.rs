//! What is wrong, or worth knowing, at the top of the overview. Each notice says what to do next.

use std::time::Duration;

use maud::{Markup, html};

use super::switches::toggle;
use crate::admin::{ActionView, Overview};
use crate::config::Config;
use crate::engine::{Pausable, QueueStatus};
use crate::time::{MINUTE, Time};
use crate::web::layout::{action, counted, encoded, number, span};

/// A job that has waited this long is shown as a problem, unless the queue has its own `max_age`.
const LATE: Duration = MINUTE.saturating_mul(5);

fn lateness(config: &Config, queue: &QueueStatus) -> Option<Duration> {
    let most =
        config.queues.get(&queue.name).and_then(|queue| queue.max_age).map_or(LATE, |most| most.0);
    queue.oldest_seconds.map(Duration::from_secs).filter(|age| *age > most)
}

fn of_queues(config: &Config, Overview { status, unserved, .. }: &Overview) -> Markup {
    let is_paused =
        |queue: &QueueStatus| status.paused.contains(&Pausable::Queue(queue.name.clone()));
    let has_no_worker = unserved.len() == config.queues.len();
    let is_used = |queue: &QueueStatus| {
        queue.ready > 0 || config.jobs.values().any(|job| job.queue == queue.name)
    };
    html! {
        @if has_no_worker {
            @let due: u64 = status.queues.iter().map(|queue| queue.ready).sum();
            p.notice.bad[due > 0].warn[due == 0] {
                strong { "No worker is running" } @if due > 0 { ", with " (counted(due, "job")) " due" }
                ". Start one with " code { "jobwick work" } "."
            }
        }
        @for queue in status.queues.iter().filter(|queue| !is_paused(queue)) {
            @if !has_no_worker && unserved.contains(&queue.name) && is_used(queue) {
                p.notice.bad[queue.ready > 0].warn[queue.ready == 0] {
                    strong { "No worker serves the queue " (queue.name) } @if queue.ready > 0 { ", with " (counted(queue.ready, "job")) " due" }
                    ". Start one with " code { "jobwick work --queue " (queue.name) } "."
                }
            }
            @if let Some(age) = lateness(config, queue) {
                p.notice.warn {
                    strong { "A job has waited " (span(age)) } " on the queue " (queue.name) ". "
                    a href="/jobs?state=waiting" { "See what waits, and why" } "."
                }
            }
        }
        @for (queue, count) in &status.retired_queues {
            p.notice.warn { strong { "The queue " (queue) " is not in the config" } ". Jobs on it: " (number(*count)) ". The next worker that starts moves them." }
        }
    }
}

fn of_dependencies(Overview { status, .. }: &Overview, now: Time) -> Markup {
    html! {
        @for breaker in &status.breakers {
            div.notice.bad.row.apart {
                div {
                    p { strong { (breaker.dependency) " has been down for " (span(now - breaker.since)) } ". Jobs waiting for it: " (number(breaker.parked.values().sum::<i64>())) ". They keep their attempts, and run when it is back." }
                    @if let Some(error) = &breaker.error { p.soft { (error.message) } }
                }
                (action(&format!("/switch?dependency={}", encoded(&breaker.dependency)), "Release the jobs", Some("They will run now, and pay their attempts if they fail. Release them?")))
            }
        }
        @for (dependency, until) in &status.released {
            p.notice.warn { strong { "The breaker of " (dependency) " is held closed" } " for another " (span(*until - now)) ". It may still be down, and jobs that fail on it pay their attempts." }
        }
    }
}

fn of_jobs(Overview { status, states, .. }: &Overview) -> Markup {
    html! {
        @if status.failed > 0 {
            div.notice.bad.row.apart {
                p {
                    strong { (number(status.failed)) @if status.failed == 1 { " job has failed" } @else { " jobs have failed" } } ": "
                    @for (place, (job, count)) in status.failed_by_job.iter().take(5).enumerate() {
                        @if place > 0 { ", " } a href={ "/failed?job=" (encoded(job)) } { (number(count)) " " (job) }
                    }
                    @if status.failed_by_job.len() > 5 { " and others" } "."
                }
                a.button href="/failed" { "See the causes" }
            }
        }
        @if states.retrying > 0 {
            p.notice.warn { strong { (counted(states.retrying, "job")) " will be tried again" } " after a failed attempt. " a href="/jobs?state=retrying" { "See the errors" } "." }
        }
        @for waiting in &status.waiting {
            p.notice.plain {
                a href={ "/jobs?job=" (encoded(&waiting.job)) "&state=" (if waiting.reason == "retry-after" { "retrying" } else { "waiting" }) } { strong { (waiting.job) ": " (number(waiting.count)) " in line" } }
                " for " (waiting.cause())
                @if let Some(seconds) = waiting.oldest_seconds { ", the oldest for " (span(Duration::from_secs(seconds))) } "."
            }
        }
        @for paused in &status.paused {
            div.notice.warn.row.apart { p { strong { "The " (paused) " is paused" } "." } (toggle(paused, true)) }
        }
    }
}

pub fn problems(
    config: &Config,
    overview: &Overview,
    actions: &[ActionView],
    has_run: bool,
    now: Time,
) -> Markup {
    if config.jobs.is_empty() {
        return html! { p.notice.warn { strong { "This project has no job types." } " Add one with " code { "jobwick new NAME" } "." } (of_jobs(overview)) };
    }
    let notices = html! { (of_dependencies(overview, now)) (of_queues(config, overview)) (super::releases::problems(&overview.code)) (of_jobs(overview)) };
    let states = overview.states;
    let is_unused = !has_run && states.scheduled + states.waiting + states.running == 0;
    html! {
        (notices)
        @for action in actions.iter().filter(|action| action.ended.is_none()) {
            p.notice.plain { strong { "A bulk " (action.action) " is under way" } ". " a href={ "/action?id=" (action.id) } { "Follow it" } "." }
        }
        @if is_unused {
            p.notice.plain { strong { "No job has run in this period." } " Send one with " code { "jobwick send " (config.jobs.keys().next().map_or("", String::as_str)) } "." }
        } @else if notices.0.is_empty() {
            p.notice { strong { "All is well." } " Workers are running, no job has failed, and nothing is paused or late." }
        }
    }
}
