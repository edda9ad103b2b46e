//! The one path for a plugin's HTTP. Every hop is checked against the grant, and a wildcard
//! connects only to the public addresses that were checked.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, ClientBuilder, Method, StatusCode, redirect};
use url::{Host, Url};

use super::root_cause;
use crate::config::{Access, Grant, JobType, is_public};
use crate::job::{Fault, Health, Kind};
use crate::limits;

/// These describe the connection or the framing, which are the host's to choose.
const HOSTS_OWN: [&str; 8] = [
    "host",
    "connection",
    "content-length",
    "keep-alive",
    "proxy-authorization",
    "te",
    "transfer-encoding",
    "upgrade",
];
/// All that follows a redirect to another origin. Any other header could be a credential.
const PORTABLE: [&str; 5] = ["accept", "accept-language", "content-type", "range", "user-agent"];

/// How much of an unwanted body is read, so that the connection can serve again.
const DRAINED: usize = 256 * limits::KIB;

pub fn client_builder() -> ClientBuilder {
    super::choose_crypto();
    Client::builder()
        .user_agent(concat!("jobwick/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .connect_timeout(Duration::from_secs(10))
}

/// A URL with no user, query or fragment: those may hold credentials.
pub fn printable(url: &Url) -> String {
    // Secrets are redacted later, and half of one would not be recognised.
    let path = url.path();
    let shown = path.get(..1000).map_or(path, |start| start.rsplit_once('/').unwrap_or_default().0);
    format!(
        "{}{shown}{}",
        url.origin().ascii_serialization(),
        if shown == path { "" } else { "/…" }
    )
}

pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(header::RETRY_AFTER)?.to_str().ok()?.trim();
    text.parse().ok().map(Duration::from_secs).or_else(|| {
        let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
        time.duration_since(jiff::Timestamp::now()).try_into().ok()
    })
}

pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub follow_redirects: bool,
    pub discard_body: bool,
}

impl Request {
    pub fn new(
        method: &str,
        url: &str,
        headers: &[(String, String)],
        body: Bytes,
    ) -> Result<Self, Fault> {
        let bad = |what: String| Fault::new(Kind::Permanent, what);
        let method = method.parse().map_err(|_| bad("the HTTP method is not valid".into()))?;
        let url = url.parse().map_err(|error| bad(format!("the URL is malformed: {error}")))?;
        let mut map = HeaderMap::new();
        for (name, value) in headers {
            let shown = || limits::shorten(name, limits::NAME);
            let parsed =
                name.parse::<HeaderName>().ok().zip(HeaderValue::from_bytes(value.as_bytes()).ok());
            let (name, value) =
                parsed.ok_or_else(|| bad(format!("the header {:?} is not valid", shown())))?;
            if HOSTS_OWN.contains(&name.as_str()) {
                return Err(Fault::new(
                    Kind::Denied,
                    format!("a plugin may not set the `{name}` header"),
                ));
            }
            map.try_append(name, value)
                .map_err(|_| bad("the request has too many headers".into()))?;
        }
        Ok(Self { method, url, headers: map, body, follow_redirects: true, discard_body: false })
    }

    fn redirect(&mut self, status: StatusCode, to: Url) {
        let posted = self.method == Method::POST && matches!(status.as_u16(), 301 | 302);
        if posted || status == StatusCode::SEE_OTHER && self.method != Method::HEAD {
            (self.method, self.body) = (Method::GET, Bytes::new());
            self.headers.remove(header::CONTENT_TYPE);
        }
        if to.origin() != self.url.origin() {
            let kept = self.headers.iter().filter(|(name, _)| PORTABLE.contains(&name.as_str()));
            self.headers = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
        }
        self.url = to;
    }
}

pub struct Response {
    pub status: u16,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// Why a redirect was not followed.
    pub note: Option<String>,
}

/// Hears of each hop to an exact origin: `None` as it starts, then how it went.
pub type Observer<'a> = dyn FnMut(String, Option<Health>) + Send + 'a;

#[derive(Default)]
pub struct Http {
    /// By access, and by whether TLS is needed: loading certificates takes milliseconds.
    clients: [[OnceLock<Result<Client, String>>; 2]; 2],
}

impl Http {
    pub async fn send(
        &self,
        job: &JobType,
        mut request: Request,
        observe: &mut Observer<'_>,
    ) -> Result<Response, Fault> {
        let mut response = self.hop(job, &request, observe).await?;
        for _ in 0..limits::REDIRECTS {
            let Some(next) = location(&response).filter(|_| request.follow_redirects) else {
                return Ok(response);
            };
            request.redirect(StatusCode::from_u16(response.status).unwrap_or_default(), next);
            response = match self.hop(job, &request, observe).await {
                Err(refusal) if refusal.kind == Kind::Denied => {
                    let note = Some(format!("a redirect was not followed: {}", refusal.message));
                    return Ok(Response { note, ..response });
                }
                next => next?,
            };
        }
        if location(&response).is_some() {
            response.note = Some(format!("stopped after {} redirects", limits::REDIRECTS));
        }
        Ok(response)
    }

    async fn hop(
        &self,
        job: &JobType,
        request: &Request,
        observe: &mut Observer<'_>,
    ) -> Result<Response, Fault> {
        let url = &request.url;
        let access =
            Grant::access(&job.http, url).ok_or_else(|| denied(job, url, "is not granted"))?;
        let not_public = || denied(job, url, "is not a public address, so no wildcard covers it");
        let literal = match url.host() {
            Some(Host::Ipv4(address)) => Some(address.into()),
            Some(Host::Ipv6(address)) => Some(address.into()),
            _ => None,
        };
        if access == Access::Public && literal.is_some_and(|address| !is_public(address)) {
            return Err(not_public());
        }
        let client = self.client(access, url.scheme() == "https")?;
        let mut report = |health| {
            if access == Access::Anywhere {
                observe(url.origin().ascii_serialization(), health);
            }
        };

        report(None);
        let answer = async {
            let mut response = with_credentials(client, job, request).send().await?;
            let most = if request.discard_body { DRAINED } else { job.max_response.0 };
            let (mut body, mut read) = (BytesMut::new(), 0);
            // Counted after decompression, so a small reply cannot inflate without bound.
            while read <= most
                && let Some(chunk) = response.chunk().await?
            {
                read += chunk.len();
                if !request.discard_body {
                    body.extend_from_slice(&chunk);
                }
            }
            reqwest::Result::Ok((response.status(), std::mem::take(response.headers_mut()), body))
        };
        let (status, headers, body) = answer.await.map_err(|error| {
            let error = error.without_url();
            let cause = root_cause(&error);
            if cause.is::<NotPublic>() {
                return not_public();
            }
            report(Some(if error.is_decode() { Health::Up } else { Health::DOWN }));
            Fault::new(Kind::Error, format!("{} {}: {cause}", request.method, printable(url)))
        })?;
        report(Some(match status.as_u16() {
            429 | 502..=504 => Health::Down { retry_after: retry_after(&headers) },
            _ => Health::Up,
        }));
        if body.len() > job.max_response.0 {
            return Err(job.too_large(&format!("the response from {}", printable(url))));
        }
        let mut url = url.clone();
        let _ = (url.set_username(""), url.set_password(None));
        Ok(Response { status: status.as_u16(), url, headers, body: body.freeze(), note: None })
    }

    fn client(&self, access: Access, tls: bool) -> Result<&Client, Fault> {
        let client = self.clients[access as usize][usize::from(tls)].get_or_init(|| {
            let mut builder =
                client_builder().no_proxy().pool_idle_timeout(Duration::from_secs(30));
            if access == Access::Public {
                builder = builder.dns_resolver(Arc::new(PublicOnly));
            }
            if !tls {
                builder = builder.tls_certs_only([]);
            }
            builder.build().map_err(|error| root_cause(&error).to_string())
        });
        client
            .as_ref()
            .map_err(|why| Fault::new(Kind::Error, format!("HTTP is unavailable: {why}")))
    }
}

/// Added hop by hop, so that a credential never follows a redirect elsewhere.
fn with_credentials(client: &Client, job: &JobType, request: &Request) -> reqwest::RequestBuilder {
    let (mut url, mut headers) = (request.url.clone(), request.headers.clone());
    let origin = Grant::Exact(url.origin());
    for credential in job.credentials.iter().filter(|credential| credential.origin == origin) {
        let value = credential.value.trim();
        if let Some(name) = &credential.query {
            url.query_pairs_mut().append_pair(name, value);
        }
        let name = credential.header.as_ref().and_then(|name| name.parse::<HeaderName>().ok());
        headers.extend(name.zip(value.parse().ok()));
    }
    let builder = client.request(request.method.clone(), url).headers(headers);
    let bodiless = request.body.is_empty() && request.method.is_safe();
    if bodiless {
        builder
    } else {
        builder.header(header::CONTENT_LENGTH, request.body.len()).body(request.body.clone())
    }
}

fn location(response: &Response) -> Option<Url> {
    let target = response.headers.get(header::LOCATION);
    let target = target.filter(|_| matches!(response.status, 301..=303 | 307 | 308))?;
    response.url.join(&String::from_utf8_lossy(target.as_bytes())).ok()
}

fn denied(job: &JobType, url: &Url, why: &str) -> Fault {
    if !matches!(url.scheme(), "http" | "https") {
        return Fault::new(Kind::Denied, "a plugin may only request http:// and https:// URLs");
    }
    let origin = url.origin().ascii_serialization();
    job.denied(&format!("{origin} {why}"), &format!("http = [\"{origin}\"]"))
}

#[derive(Debug)]
struct NotPublic;

impl std::fmt::Display for NotPublic {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the name has no public address")
    }
}

impl std::error::Error for NotPublic {}

struct PublicOnly;

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let public: Vec<_> = found.filter(|address| is_public(address.ip())).collect();
            if public.is_empty() {
                return Err(NotPublic.into());
            }
            Ok(Box::new(public.into_iter()) as Addrs)
        })
    }
}
