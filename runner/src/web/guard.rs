//! Who may ask. A page on another site must not be able to, even through the operator's browser.

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use clap::builder::NonEmptyStringValueParser as NotEmpty;
use subtle::ConstantTimeEq;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::limits;

const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

#[derive(Clone, Default, clap::Args)]
pub struct Access {
    /// What callers must give, as a bearer token or as the password. On the dashboard it may do
    /// all. On a worker it may send jobs and read /metrics
    #[arg(long, env = "JOBWICK_TOKEN", hide_env_values = true, value_parser = NotEmpty::new())]
    token: Option<String>,
    /// A token that may only send jobs
    #[arg(long, env = "JOBWICK_SEND_TOKEN", hide_env_values = true, value_parser = NotEmpty::new(), value_name = "TOKEN")]
    send_token: Option<String>,
    /// A token that may only read, payloads and results too
    #[arg(long, env = "JOBWICK_READ_TOKEN", hide_env_values = true, value_parser = NotEmpty::new(), value_name = "TOKEN")]
    read_token: Option<String>,
    /// A token that may do all
    #[arg(long, env = "JOBWICK_ADMIN_TOKEN", hide_env_values = true, value_parser = NotEmpty::new(), value_name = "TOKEN")]
    admin_token: Option<String>,
    /// A host name that it is reached by, beside localhost and IP addresses
    #[arg(long = "host", value_name = "NAME")]
    pub(super) hosts: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Right {
    /// To read the API's description.
    Describe,
    Metrics,
    Send,
    Read,
    Steer,
}

const ALL: &[Right] = &[Right::Describe, Right::Metrics, Right::Send, Right::Read, Right::Steer];

/// What the caller may do. A handler finds it among its request's extensions.
#[derive(Clone)]
pub(super) struct Rights(pub Vec<Right>);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Service {
    Dashboard,
    Worker,
}

fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn given_token(headers: &HeaderMap) -> Option<String> {
    let (scheme, rest) = text(headers, header::AUTHORIZATION)?.split_once(' ')?;
    match &*scheme.to_lowercase() {
        "bearer" => Some(rest.trim().to_owned()),
        "basic" => {
            let login = String::from_utf8(BASE64_STANDARD.decode(rest).ok()?).ok()?;
            Some(login.split_once(':')?.1.to_owned())
        }
        _ => None,
    }
}

fn needed(request: &Request) -> Right {
    match (request.uri().path(), request.method().is_safe()) {
        ("/api/openapi.json", _) => Right::Describe,
        ("/metrics", _) => Right::Metrics,
        ("/api/jobs" | "/api/events", false) => Right::Send,
        (path, _) if path.starts_with("/jobs/") => Right::Send,
        (_, true) => Right::Read,
        (_, false) => Right::Steer,
    }
}

impl Access {
    pub(super) fn has_token(&self) -> bool {
        [&self.token, &self.send_token, &self.read_token, &self.admin_token]
            .iter()
            .any(|token| token.is_some())
    }

    /// `None` if the token is wrong or missing. One that is given for several uses has them all.
    fn rights(&self, service: Service, headers: &HeaderMap) -> Option<Vec<Right>> {
        if !self.has_token() {
            return Some(if service == Service::Dashboard {
                ALL.into()
            } else {
                vec![Right::Metrics]
            });
        }
        let given = given_token(headers)?;
        // Producers hold a worker's plain token, so it must not read other jobs.
        let plain = if service == Service::Dashboard {
            ALL
        } else {
            &[Right::Describe, Right::Send, Right::Metrics]
        };
        let grants = [
            (&self.token, plain),
            (&self.send_token, &[Right::Describe, Right::Send]),
            (&self.read_token, &[Right::Describe, Right::Read, Right::Metrics]),
            (&self.admin_token, ALL),
        ];
        let is_given = |token: &String| given.as_bytes().ct_eq(token.as_bytes()).into();
        let held = grants.into_iter().filter(|(token, _)| token.as_ref().is_some_and(is_given));
        Some(held.flat_map(|(_, rights)| rights).copied().collect::<Vec<_>>())
            .filter(|rights| !rights.is_empty())
    }

    fn refusal_of(&self, right: Right) -> &'static str {
        match right {
            Right::Send if !self.has_token() => {
                "this worker takes jobs only if it was started with JOBWICK_TOKEN"
            }
            _ if !self.has_token() => {
                "this worker has an API only if it was started with a token, such as JOBWICK_ADMIN_TOKEN"
            }
            Right::Send => {
                "this token may not send jobs; use JOBWICK_SEND_TOKEN or JOBWICK_ADMIN_TOKEN"
            }
            Right::Steer => "this token may not change anything; use JOBWICK_ADMIN_TOKEN",
            Right::Describe | Right::Metrics | Right::Read => {
                "this token may not read; use JOBWICK_READ_TOKEN or JOBWICK_ADMIN_TOKEN"
            }
        }
    }

    fn is_named(&self, host: &str) -> bool {
        self.hosts.iter().any(|known| known.eq_ignore_ascii_case(host))
    }

    /// A name that someone else controls could be made to lead here.
    fn knows_host(&self, headers: &HeaderMap) -> bool {
        let Some(authority) =
            text(headers, header::HOST).and_then(|host| host.parse::<Authority>().ok())
        else {
            return false;
        };
        let host = authority.host();
        host.eq_ignore_ascii_case("localhost")
            || host.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok()
            || self.is_named(host)
    }

    fn is_same_site(&self, headers: &HeaderMap) -> bool {
        let ours = |origin: &str| {
            let authority =
                origin.split_once("://").and_then(|(_, rest)| rest.parse::<Authority>().ok());
            authority.is_some_and(|origin| {
                text(headers, header::HOST) == Some(origin.as_str()) || self.is_named(origin.host())
            })
        };
        text(headers, header::ORIGIN).is_none_or(ours)
            && text(headers, "sec-fetch-site")
                .is_none_or(|site| matches!(site, "same-origin" | "none"))
    }
}

/// A program gets JSON, and a person plain text.
fn refuse(request: &Request, status: StatusCode, why: &str) -> Response {
    let path = request.uri().path();
    let is_for_program = path.starts_with("/api/") || path.starts_with("/jobs/");
    let mut response = match is_for_program {
        true => super::api::refusal(status, why),
        false => (status, format!("{why}\n")).into_response(),
    };
    if status == StatusCode::UNAUTHORIZED {
        let challenge = HeaderValue::from_static("Basic realm=\"Jobwick\"");
        response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
    }
    response
}

fn admit(
    access: &Access,
    service: Service,
    request: &Request,
) -> Result<Rights, (StatusCode, &'static str)> {
    let headers = request.headers();
    // No browser sends a bearer token by itself, so it needs no other proof.
    let by_program = access.has_token()
        && text(headers, header::AUTHORIZATION).is_some_and(|value| value.starts_with("Bearer "));
    if !by_program && !access.knows_host(headers) {
        return Err((StatusCode::FORBIDDEN, "this host name is not allowed; name it with --host"));
    }
    let no_token =
        (StatusCode::UNAUTHORIZED, "give the token, as a bearer token or as the password");
    let rights = access.rights(service, headers).ok_or(no_token)?;
    if !request.method().is_safe() && !access.is_same_site(headers) {
        return Err((StatusCode::FORBIDDEN, "a page on another site may not change anything here"));
    }
    match needed(request) {
        right if rights.contains(&right) => Ok(Rights(rights)),
        right => Err((StatusCode::FORBIDDEN, access.refusal_of(right))),
    }
}

pub(super) async fn guard(
    State((access, service)): State<(Access, Service)>,
    mut request: Request,
    next: Next,
) -> Response {
    let mut response = match admit(&access, service, &request) {
        Ok(rights) => {
            request.extensions_mut().insert(rights);
            let _room = room_for_body(request.headers()).await;
            next.run(request).await
        }
        Err((status, why)) => refuse(&request, status, why),
    };
    response
        .headers_mut()
        .extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// Large bodies take turns, so that many at once do not use up the memory.
async fn room_for_body(headers: &HeaderMap) -> Option<SemaphorePermit<'static>> {
    static ROOM: Semaphore = Semaphore::const_new(limits::LARGE_BODIES);
    let length: usize = headers.get(header::CONTENT_LENGTH)?.to_str().ok()?.parse().ok()?;
    let length =
        Some(length.min(limits::WITH_PAYLOAD)).filter(|length| *length > limits::MESSAGE)?;
    ROOM.acquire_many(length as u32).await.ok()
}
