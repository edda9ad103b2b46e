//! The frame around every page, errors too, and the notice that an action leaves for the next one.
//!
//! A notice travels in a cookie, so only the one who acted sees it.

use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};
use maud::{DOCTYPE, Markup, html};

use super::guard::{Right, Rights};
use super::layout::encoded;
use super::pages::Site;
use super::status_of;
use crate::admin;
use crate::limits::shorten;

const SECTIONS: [(&str, &str); 10] = [
    ("/", "Overview"),
    ("/jobs", "Jobs"),
    ("/failed", "Failures"),
    ("/batches", "Batches"),
    ("/scheduled", "Scheduled"),
    ("/types", "Job types"),
    ("/releases", "Releases"),
    ("/workers", "Workers"),
    ("/alerts", "Alerts"),
    ("/mail", "Mailbox"),
];
const COOKIE: &str = "jobwick-notice";
const COOKIE_RULES: &str = "Path=/; HttpOnly; SameSite=Strict";

/// How often a page reloads its content.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Refresh {
    Never,
    Slowly,
    Quickly,
}

/// What a handler answers with. [`frame`] makes the HTML of it.
#[derive(Clone)]
pub(super) struct Page {
    pub section: &'static str,
    pub title: String,
    pub refresh: Refresh,
    pub content: Markup,
    pub status: StatusCode,
}

pub(super) type Reply<T = Page> = Result<T, Page>;

impl Page {
    pub fn new(
        section: &'static str,
        title: impl Into<String>,
        refresh: Refresh,
        content: Markup,
    ) -> Self {
        Self { section, title: title.into(), refresh, content, status: StatusCode::OK }
    }

    pub fn error(status: StatusCode, why: impl std::fmt::Display) -> Self {
        let title = match status {
            StatusCode::NOT_FOUND => "Not found",
            StatusCode::SERVICE_UNAVAILABLE => "The backend does not answer",
            _ => "That did not work",
        };
        let content = html! {
            p.notice.bad role="alert" {
                @for (place, part) in sentence(why).split('`').enumerate() {
                    @if place % 2 == 1 { code { (part) } } @else { (part) }
                }
            }
        };
        Self { status, ..Self::new("", title, Refresh::Never, content) }
    }
}

/// Messages are written for a terminal, in lower case and with no full stop.
pub(super) fn sentence(message: impl std::fmt::Display) -> String {
    let mut text = message.to_string();
    let starts_with_url = text.split(' ').next().is_some_and(|word| word.contains("://"));
    if let Some(first) = text.get_mut(..1).filter(|_| !starts_with_url) {
        first.make_ascii_uppercase();
    }
    if text.ends_with(['.', '?']) { text } else { text + "." }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        (self.status, axum::Extension(self)).into_response()
    }
}

impl From<admin::Error> for Page {
    fn from(error: admin::Error) -> Self {
        Self::error(status_of(&error), error)
    }
}

impl From<anyhow::Error> for Page {
    fn from(error: anyhow::Error) -> Self {
        admin::Error::from(error).into()
    }
}

/// The page of ours that a form was sent from, with its filter.
pub(super) struct Back(Option<String>);

impl<S: Send + Sync> axum::extract::FromRequestParts<S> for Back {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Self::Rejection> {
        let referrer = parts
            .headers
            .get(header::REFERER)
            .and_then(|value| value.to_str().ok()?.parse::<Uri>().ok());
        let place = referrer.and_then(|uri| Some(uri.path_and_query()?.to_string()));
        // A browser would take such a start for another site.
        Ok(Self(place.filter(|place| !place.starts_with("//") && !place.contains('\\'))))
    }
}

impl Back {
    pub fn or(self, usual: &str) -> String {
        self.0.unwrap_or_else(|| usual.into())
    }
}

/// Ends an action. The page at `then` says what it did.
pub(super) fn done(notice: impl std::fmt::Display, then: &str) -> Response {
    let notice = shorten(&sentence(notice), 600);
    let cookie = format!("{COOKIE}={}; Max-Age=30; {COOKIE_RULES}", encoded(&notice));
    ([(header::SET_COOKIE, cookie)], Redirect::to(then)).into_response()
}

/// A page that refreshes itself leaves the notice for the one that is on its way.
fn notice(headers: &HeaderMap) -> Option<String> {
    let cookies = headers.get(header::COOKIE).filter(|_| !headers.contains_key("x-refresh"))?;
    let value = cookies
        .to_str()
        .ok()?
        .split("; ")
        .find_map(|cookie| cookie.strip_prefix(COOKIE)?.strip_prefix('='))?;
    Some(percent_encoding::percent_decode_str(value).decode_utf8_lossy().into())
}

pub(super) async fn frame(State(site): State<Site>, request: Request, next: Next) -> Response {
    let notice = notice(request.headers());
    let may_steer =
        request.extensions().get().is_some_and(|Rights(rights)| rights.contains(&Right::Steer));
    let (mut head, body) = next.run(request).await.into_parts();
    let page = match head.extensions.remove::<Page>() {
        Some(page) => page,
        // Axum's own refusals are plain text.
        None if head.status.is_client_error() => {
            let text = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
            let why = Some(String::from_utf8_lossy(&text)).filter(|why| !why.is_empty());
            Page::error(
                head.status,
                why.unwrap_or(head.status.canonical_reason().unwrap_or_default().into()),
            )
        }
        None => return Response::from_parts(head, body),
    };
    head.headers.remove(header::CONTENT_LENGTH);
    head.headers.remove(header::CONTENT_TYPE);
    if notice.is_some() {
        let clear = HeaderValue::try_from(format!("{COOKIE}=; Max-Age=0; {COOKIE_RULES}"));
        head.headers.insert(header::SET_COOKIE, clear.expect("it is ASCII"));
    }
    (head, Html(render(&site, page, notice, may_steer).into_string())).into_response()
}

fn render(site: &Site, page: Page, notice: Option<String>, may_steer: bool) -> Markup {
    let config = site.admin.engine.config();
    let interval = match page.refresh {
        Refresh::Never => None,
        Refresh::Slowly => Some(5000),
        Refresh::Quickly => Some(1000),
    };
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (page.title) " · Jobwick" }
                link rel="icon" href="/assets/icon.svg";
                link rel="stylesheet" href="/assets/style.css";
                script src="/assets/refresh.js" defer {}
            }
            body.read-only[!may_steer] {
                a.skip href="#content" { "Skip to the content" }
                header {
                    p.brand {
                        img src="/assets/icon.svg" alt="" width="22" height="22";
                        strong { "Jobwick" }
                        span.tag { (config.environment()) }
                        @if !may_steer { span.tag { "read only" } }
                    }
                    form.find role="search" aria-label="All jobs" action="/search" {
                        input type="search" name="q" aria-label="Find a job" placeholder="Find an id, any text, or field=value" required;
                    }
                    nav aria-label="Sections" {
                        @for (path, name) in SECTIONS.into_iter().filter(|(path, _)| site.mailbox || *path != "/mail") {
                            a href=(path) aria-current=[(path == page.section).then_some("page")] { (name) }
                        }
                    }
                }
                main {
                    p #offline .notice.bad role="status" hidden { "The dashboard does not answer. What you see may be out of date." }
                    @if let Some(notice) = notice { p #notice .notice.plain role="status" { (notice) } }
                    div #content data-live=[interval] { h1 { (page.title) } (page.content) }
                }
            }
        }
    }
}
