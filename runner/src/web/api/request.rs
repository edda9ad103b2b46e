//! The parts of a request. What is wrong with one is refused as JSON, like all else.

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::admin::{Error, Paging};
use crate::limits;
use crate::web::query::Pairs;

pub fn header_text(headers: &HeaderMap, name: &str) -> Option<String> {
    let text =
        headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
    text.filter(|text| !text.is_empty())
}

/// The one variable part of the path.
pub struct Name(pub String);

impl<S: Send + Sync> FromRequestParts<S> for Name {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Error> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|Path(name)| Self(name))
            .map_err(|_| Error::NotFound("the path is not UTF-8".into()))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoFilter {}

/// The query of a list.
pub struct Listed<F>(pub F, pub Paging);

impl<S: Send + Sync, F: DeserializeOwned> FromRequestParts<S> for Listed<F> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Error> {
        let mut pairs = Pairs::of(parts.uri.query());
        let paging = Paging { limit: pairs.take_parsed("limit")?, cursor: pairs.take("cursor")? };
        Ok(Self(pairs.read()?, paging))
    }
}

/// A query that may have `name`, and nothing else.
pub fn only<T: std::str::FromStr<Err: std::fmt::Display>>(
    query: Option<String>,
    name: &str,
) -> Result<Option<T>, Error> {
    let mut pairs = Pairs::of(query.as_deref());
    let value = pairs.take_parsed(name)?;
    pairs.read().map(|NoFilter {}| value)
}

pub fn invalid_body(error: impl std::fmt::Display) -> Error {
    let why = format!("the body is not valid: {error}");
    Error::Invalid(limits::shorten(&why, limits::ERROR_MESSAGE))
}

/// A JSON object, whatever its content type is said to be.
pub struct Body<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self, Error> {
        let bytes =
            Bytes::from_request(request, state).await.map_err(|error| match error.status() {
                StatusCode::PAYLOAD_TOO_LARGE => Error::TooLarge(format!(
                    "a payload may have at most {}",
                    limits::bytes(limits::PAYLOAD)
                )),
                _ => Error::Invalid("the body did not arrive whole".into()),
            })?;
        // Serde would also read a list as the fields in their order.
        if !bytes.trim_ascii_start().starts_with(b"{") {
            return Err(Error::Invalid("the body must be a JSON object".into()));
        }
        let mut reader = serde_json::Deserializer::from_slice(&bytes);
        let value = serde_path_to_error::deserialize(&mut reader).map_err(invalid_body)?;
        reader.end().map(|()| Self(value)).map_err(invalid_body)
    }
}
