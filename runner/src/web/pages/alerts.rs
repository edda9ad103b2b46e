//! The alerts that channels have accepted.

use axum::extract::{Query, State};
use maud::html;

use super::{Cursor, Site};
use crate::admin::Paging;
use crate::engine::Event;
use crate::limits::shorten;
use crate::web::frame::{Page, Refresh, Reply};
use crate::web::layout::{empty, more, table, when};

pub async fn page(
    State(Site { admin, .. }): State<Site>,
    Query(Cursor { cursor }): Query<Cursor>,
) -> Reply {
    let (alerts, now) = (admin.alerts(&Paging::after(cursor)).await?, admin.engine.now());
    let rows = html! {
        @for alert in &alerts.items {
            @let recovered = alert.event == Event::Recovered.to_string();
            tr {
                td { (when(alert.at, now)) } td { span.tag.good[recovered].bad[!recovered] { (alert.event) } }
                td.text { (alert.title) @if let Some(detail) = &alert.detail { br; span.soft { (shorten(detail, 200)) } } }
                td { (alert.channel) }
            }
        }
    };
    let content = html! {
        @if alerts.items.is_empty() { (empty("No alerts in the last 30 days", html! { "Try the channels with " code { "jobwick notify test" } "." })) }
        @else { (table("Alerts", &["Sent", "Event", "Alert", "Channel"], rows)) }
        (more("/alerts", "", alerts.next.as_deref(), "Older"))
    };
    Ok(Page::new("/alerts", "Alerts", Refresh::Slowly, content))
}
