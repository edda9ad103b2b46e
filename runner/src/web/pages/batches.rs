//! Batches, their progress, and their results as CSV.

use std::io::{Seek, Write};

use axum::body::Body;
use axum::extract::{Query, State};
use axum::response::Response;
use maud::{Markup, html};
use tokio_util::io::ReaderStream;

use super::{Cursor, Named, Site, attachment};
use crate::admin::{BatchView, Error, Paging};
use crate::engine::Tally;
use crate::table::{Fidelity, Sheet, member_cells};
use crate::web::frame::{Page, Refresh, Reply, done};
use crate::web::layout::{
    action, counted, empty, encoded, more, number, table, when, when_exactly,
};

fn state(batch: &BatchView) -> Markup {
    let is_complete = batch.state == "complete";
    html! { span.tag.good[is_complete && batch.rows.failed == 0].warn[is_complete && batch.rows.failed > 0] { (batch.state) } }
}

fn progress(rows: &Tally, wide: bool) -> Markup {
    html! { progress.wide[wide] aria-label="Progress" value=(rows.total - rows.pending) max=(rows.total.max(1)) {} }
}

pub async fn list(
    State(Site { admin, .. }): State<Site>,
    Query(Cursor { cursor }): Query<Cursor>,
) -> Reply {
    let (batches, now) = (admin.batches(&Paging::after(cursor)).await?, admin.engine.now());
    let rows = html! {
        @for batch in &batches.items {
            @let rows = &batch.rows;
            tr {
                td { a href={ "/batch?name=" (encoded(&batch.name)) } { (batch.name) } }
                td { (state(batch)) } td { (progress(rows, false)) }
                @for count in [rows.total, rows.succeeded, rows.failed, rows.cancelled, rows.pending] { td.n { (number(count)) } }
                td { (when(batch.created, now)) }
            }
        }
    };
    let content = html! {
        @if batches.items.is_empty() {
            (empty("No batches", html! { "Start one with " code { "jobwick send JOB --from FILE --batch NAME" } "." }))
        } @else {
            (table("Batches", &["Batch", "State", "Progress", "#Rows", "#Succeeded", "#Failed", "#Cancelled", "#Pending", "Created"], rows))
        }
        (more("/batches", "", batches.next.as_deref(), "Older"))
    };
    Ok(Page::new("/batches", "Batches", Refresh::Slowly, content))
}

pub async fn page(
    State(Site { admin, .. }): State<Site>,
    Query(Named { name }): Query<Named>,
) -> Reply {
    let batch = admin.batch(&name).await?;
    let (rows, now, query) = (&batch.rows, admin.engine.now(), encoded(&name));
    let content = html! {
        div.card {
            (progress(rows, true))
            p { strong { (number(rows.total)) " rows in" } " = " (number(rows.succeeded)) " succeeded + " (number(rows.failed)) " failed + " (number(rows.cancelled)) " cancelled + " (number(rows.pending)) " pending" }
        }
        dl.card {
            dt { "State" } dd { (state(&batch)) }
            dt { "Jobs" } dd { a href={ "/jobs?batch=" (query) } { (number(batch.jobs.total)) } }
            dt { "Created" } dd { (when_exactly(batch.created, now)) }
            @if let Some(completed) = batch.completed { dt { "Ended" } dd { (when_exactly(completed, now)) } }
            @if let Some(then) = &batch.then { dt { "Then" } dd { (then) } }
        }
        div.row.actions {
            a.button href={ "/batch/results?name=" (query) } {
                @if batch.completed.is_some() { "Download the results as CSV" } @else { "Download the results so far as CSV" }
            }
            @if rows.failed > 0 { a.button href={ "/failed?batch=" (query) } { "See the failures" } }
            @if matches!(batch.state, "filling" | "running") {
                (action(&format!("/batch/cancel?name={query}"), "Cancel", Some(&format!("Cancel those of the {} that have not started?", counted(batch.jobs.pending, "pending job")))))
            }
        }
    };
    let refresh = if batch.completed.is_none() { Refresh::Slowly } else { Refresh::Never };
    Ok(Page::new("/batches", format!("Batch: {name}"), refresh, content))
}

pub async fn cancel(
    State(Site { admin, .. }): State<Site>,
    Query(Named { name }): Query<Named>,
) -> Reply<Response> {
    let notice = match admin.cancel_batch(&name).await {
        Err(Error::Conflict(why)) => why,
        cancelled => cancelled.map(|_| "the batch is cancelled".into())?,
    };
    Ok(done(notice, &format!("/batch?name={}", encoded(&name))))
}

pub async fn download(
    State(Site { admin, .. }): State<Site>,
    Query(Named { name }): Query<Named>,
) -> Reply<Response> {
    // Read first, so that a file is never called whole although it lacks rows.
    let unfinished = if admin.batch(&name).await?.completed.is_some() { "" } else { "-unfinished" };
    let spool = async {
        let (mut members, mut sheet) =
            (admin.engine.batches.results(&name), Sheet::new(&["id", "state"], Fidelity::ToRead)?);
        while let some @ [_, ..] = &members.next().await?[..] {
            some.iter().try_for_each(|member| sheet.add(member_cells(member)))?;
        }
        let write = move || {
            let mut file = tempfile::tempfile()?;
            file.write_all(crate::table::UTF8_MARK)?;
            sheet.write(&file)?;
            anyhow::Ok(file.rewind().map(|()| file)?)
        };
        tokio::task::spawn_blocking(write).await?
    };
    let body = Body::from_stream(ReaderStream::new(tokio::fs::File::from_std(spool.await?)));
    Ok(attachment("text/csv; charset=utf-8", &format!("{name}{unfinished}.csv"), body))
}
