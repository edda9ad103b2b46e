//! Is anything wrong, at a glance.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use axum::extract::{Query, State};
use maud::{Markup, html};
use serde::Deserialize;

use super::Site;
use super::jobs::state_links;
use super::problems::problems;
use super::switches::toggle;
use crate::admin::Paging;
use crate::engine::{Engine, Figures, Grain, Pausable};
use crate::time::{DAY, HOUR, Time};
use crate::web::chart::{Chart, Series};
use crate::web::frame::{Page, Refresh, Reply};
use crate::web::layout::{millis, number, span, table};

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Window {
    #[default]
    Hour,
    Day,
    Week,
}

#[derive(Deserialize)]
pub struct Shown {
    #[serde(default)]
    pub range: Window,
}

impl Window {
    fn shape(self) -> (Grain, Duration, &'static str) {
        match self {
            Self::Hour => (Grain::Minute, HOUR, "an hour ago"),
            Self::Day => (Grain::Hour, DAY, "a day ago"),
            Self::Week => (Grain::Hour, 7 * DAY, "a week ago"),
        }
    }

    fn start(self, now: Time) -> Time {
        let (grain, length, _) = self.shape();
        grain.start(now) + grain.length() - length
    }

    pub async fn figures(self, engine: &Engine) -> Result<BTreeMap<(Time, String), Figures>> {
        engine.stats.figures(self.shape().0, self.start(engine.now())).await
    }

    pub fn heading(self, title: &str) -> Markup {
        html! {
            div.row.apart.section {
                h2 { (title) }
                nav.ranges aria-label="Period" {
                    @for (range, name) in [(Self::Hour, "Hour"), (Self::Day, "Day"), (Self::Week, "Week")] {
                        a href={ "?range=" (name.to_lowercase()) } aria-current=[(range == self).then_some("true")] { (name) }
                    }
                }
            }
        }
    }
}

fn charts(range: Window, figures: &BTreeMap<(Time, String), Figures>, now: Time) -> Markup {
    let (grain, length, start) = range.shape();
    let (step, unit) = if range == Window::Week {
        (3 * HOUR, "3 hours")
    } else {
        (grain.length(), if grain == Grain::Hour { "hour" } else { "minute" })
    };
    let (mut periods, mut all) =
        (vec![Figures::default(); length.div_duration_f64(step) as usize], Figures::default());
    for ((time, _), figures) in figures {
        periods
            .get_mut((*time - range.start(now)).div_duration_f64(step) as usize)
            .into_iter()
            .for_each(|period| period.merge(figures));
        all.merge(figures);
    }
    let series = |name, colour, value: fn(&Figures) -> Option<f64>| Series {
        name,
        colour,
        values: periods.iter().map(value).collect(),
    };
    let time = |share| all.micros.quantile(share).map(|micros| millis(micros / 1000.0));
    let whole: fn(f64) -> String = |value| number(value as u64);
    html! {
        div.charts {
            (Chart { title: &format!("Throughput per {unit}"), headline: format!("{} succeeded", number(all.succeeded)), start, step, format: whole, series: vec![series("Succeeded", "c-good", |f| Some(f.succeeded as f64))] }.render())
            (Chart {
                title: "Failed attempts and jobs", headline: format!("{} attempts, {} for good", number(all.failed_attempts), number(all.dead)), start, step, format: whole,
                series: vec![series("Failed attempts", "c-warn", |f| Some(f.failed_attempts as f64)), series("Failed jobs", "c-bad", |f| Some(f.dead as f64))],
            }.render())
            (Chart {
                title: "Duration, median and p95", headline: time(0.5).zip(time(0.95)).map_or("No attempts".into(), |(median, p95)| format!("{median} and {p95}")), start, step, format: |micros| millis(micros / 1000.0),
                series: vec![series("p95", "c-pale", |f| f.micros.quantile(0.95)), series("Median", "c-main", |f| f.micros.quantile(0.5))],
            }.render())
        }
    }
}

pub async fn page(
    State(Site { admin, .. }): State<Site>,
    Query(Shown { range }): Query<Shown>,
) -> Reply {
    let (engine, first) = (&admin.engine, Paging::default());
    let (overview, actions) = tokio::try_join!(admin.overview(), admin.actions(&first))?;
    let figures = range.figures(engine).await?;
    let (config, now, status) = (engine.config(), engine.now(), &overview.status);
    let queues = html! {
        @for queue in &status.queues {
            tr {
                @let what = Pausable::Queue(queue.name.clone());
                td { (queue.name) @if status.paused.contains(&what) { " " span.tag.warn { "paused" } } }
                td.n { (number(queue.ready)) } td.n { (number(queue.waiting)) }
                td.n { (queue.oldest_seconds.map_or("–".into(), |seconds| span(Duration::from_secs(seconds)))) }
                td.n { @if config.queues.contains_key(&queue.name) { (toggle(&what, status.paused.contains(&what))) } }
            }
        }
    };
    let content = html! {
        (problems(&config, &overview, &actions.items, !figures.is_empty(), now))
        (state_links(&overview))
        (range.heading("Activity"))
        (charts(range, &figures, now))
        h2 { "Waiting, by queue" }
        (table("Queues", &["Queue", "#For a worker", "#In line", "#Oldest", "#Action"], queues))
    };
    Ok(Page::new("/", "Overview", Refresh::Slowly, content))
}
