//! The buttons that pause, resume and release.

use axum::extract::{Query, State};
use axum::response::Response;
use maud::Markup;
use serde::Deserialize;

use super::Site;
use crate::engine::Pausable;
use crate::web::frame::{Back, Reply, done};
use crate::web::layout::{action, encoded};

#[derive(Deserialize)]
pub struct Switch {
    job: Option<String>,
    queue: Option<String>,
    schedule: Option<String>,
    dependency: Option<String>,
    #[serde(default)]
    pause: bool,
}

pub fn toggle(what: &Pausable, paused: bool) -> Markup {
    let (kind, name) = match what {
        Pausable::Job(name) => ("job", name),
        Pausable::Queue(name) => ("queue", name),
        Pausable::Schedule(name) => ("schedule", name),
    };
    let path = format!("/switch?{kind}={}&pause={}", encoded(name), !paused);
    action(&path, if paused { "Resume" } else { "Pause" }, None)
}

pub async fn switch(
    State(Site { admin, .. }): State<Site>,
    back: Back,
    Query(switch): Query<Switch>,
) -> Reply<Response> {
    let what = switch.job.map(Pausable::Job);
    let what =
        what.or(switch.queue.map(Pausable::Queue)).or(switch.schedule.map(Pausable::Schedule));
    let notice = match what {
        None => admin
            .release(&switch.dependency.unwrap_or_default())
            .await
            .map(|()| "the parked jobs are released".into()),
        Some(what) if switch.pause => {
            admin.pause(&what).await.map(|_| format!("the {what} is paused"))
        }
        Some(what) => admin.resume(&what).await.map(|_| format!("the {what} is resumed")),
    };
    Ok(done(notice?, &back.or("/")))
}
