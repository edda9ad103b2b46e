//! Who may ask. A page on another site must not be able to, even through the operator's browser.

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use subtle::ConstantTimeEq;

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
    /// What callers must give, as a bearer token or as the password
    #[arg(long, env = "JOBWICK_TOKEN", hide_env_values = true, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    token: Option<String>,
    /// A host name that it is reached by, beside localhost and IP addresses
    #[arg(long = "host", value_name = "NAME")]
    pub(super) hosts: Vec<String>,
}

fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

impl Access {
    pub(super) fn has_token(&self) -> bool {
        self.token.is_some()
    }

    fn is_authorised(&self, headers: &HeaderMap) -> bool {
        let Some(token) = &self.token else { return true };
        let given = text(headers, header::AUTHORIZATION)
            .and_then(|value| value.split_once(' '))
            .and_then(|(scheme, rest)| match &*scheme.to_lowercase() {
                "bearer" => Some(rest.trim().to_owned()),
                "basic" => Some(
                    String::from_utf8(BASE64_STANDARD.decode(rest).ok()?)
                        .ok()?
                        .split_once(':')?
                        .1
                        .to_owned(),
                ),
                _ => None,
            });
        given.is_some_and(|given| given.as_bytes().ct_eq(token.as_bytes()).into())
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

pub(super) async fn guard(State(access): State<Access>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    // No browser sends a bearer token by itself, so it needs no other proof.
    let by_program = access.has_token()
        && text(headers, header::AUTHORIZATION).is_some_and(|value| value.starts_with("Bearer "));
    let mut response = if !by_program && !access.knows_host(headers) {
        (StatusCode::FORBIDDEN, "This host name is not allowed. Name it with --host.\n")
            .into_response()
    } else if !access.is_authorised(headers) {
        (
            StatusCode::UNAUTHORIZED,
            [(header::WWW_AUTHENTICATE, "Basic realm=\"Jobwick\"")],
            "Give the token, as a bearer token or as the password.\n",
        )
            .into_response()
    } else if !request.method().is_safe() && !access.is_same_site(headers) {
        (StatusCode::FORBIDDEN, "A page on another site may not change anything here.\n")
            .into_response()
    } else {
        next.run(request).await
    };
    response
        .headers_mut()
        .extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
