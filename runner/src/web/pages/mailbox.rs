//! In development, the mail that has landed in the local folder. HTML is shown as its source.

use std::collections::BinaryHeap;

use axum::extract::State;
use axum::http::StatusCode;
use mail_parser::{MessageParser, MimeHeaders};
use maud::{Markup, html};

use super::{PAGE, Site};
use crate::limits::{KIB, shorten};
use crate::outbound::mail::Mailer;
use crate::time::Time;
use crate::web::frame::{Page, Refresh, Reply};
use crate::web::layout::{empty, exactly};

fn mail(bytes: &[u8]) -> Option<Markup> {
    let mail = MessageParser::default().parse(bytes)?;
    let to: Vec<_> =
        mail.to().into_iter().flat_map(|to| to.iter()).filter_map(|to| to.address()).collect();
    Some(html! {
        section.card {
            div.row.apart { strong { (mail.subject().unwrap_or("(no subject)")) } span.soft { "to " (to.join(", ")) @if let Some(date) = mail.date() { " · " (exactly(Time::from_millis(1000 * date.to_timestamp()))) } } }
            pre { (shorten(&mail.body_text(0).unwrap_or_default(), 16 * KIB)) }
            @for part in mail.html_bodies().filter(|part| part.is_text_html()) {
                details { summary { "HTML source" } pre { (shorten(part.text_contents().unwrap_or_default(), 16 * KIB)) } }
            }
            @for file in mail.attachments() { p { span.tag { (file.attachment_name().unwrap_or("attachment")) } } }
        }
    })
}

pub async fn page(State(site): State<Site>) -> Reply {
    if !site.mailbox {
        return Err(Page::error(StatusCode::NOT_FOUND, "The mailbox is part of `jobwick dev`."));
    }
    let folder = Mailer::folder(&site.admin.engine.config());
    // Names sort by time.
    let mut files: BinaryHeap<_> = std::fs::read_dir(&folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    let mails: Vec<_> = std::iter::from_fn(|| files.pop())
        .take(PAGE)
        .filter_map(|file| mail(&std::fs::read(file).ok()?))
        .collect();
    let content = html! {
        @if mails.is_empty() { (empty("No mail", html! { "While the config has no " code { "[mail]" } " server, what jobs send lands here." })) }
        @for mail in mails { (mail) }
        @if !files.is_empty() { p.soft { "These are the latest " (PAGE) ". The rest are in " code { (folder.display()) } "." } }
    };
    Ok(Page::new("/mail", "Mailbox", Refresh::Never, content))
}
