//! What a failed request to S3 means. An error's body may echo a token, so little of it is passed on.

use http::StatusCode;
use object_store::RetryError;
use serde::Deserialize;

use crate::blobs::{Cause, Error};
use crate::limits;
use crate::net::{causes, is_bad_certificate, root_cause};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Body {
    code: String,
    message: String,
}

pub(super) fn of_answer(status: StatusCode, body: &str) -> Error {
    let Body { code, message } = quick_xml::de::from_str(body).unwrap_or_default();
    let cause = match (status.as_u16(), &*code) {
        (_, "NoSuchBucket") => return Error::new(Cause::Missing, "the bucket does not exist"),
        (_, "KeyTooLongError" | "EntityTooLarge" | "XMinioInvalidObjectName") => Cause::Invalid,
        (401 | 403, _) => Cause::Denied,
        (429 | 500..=599, _) => Cause::Outage,
        _ => Cause::Refused,
    };
    let message = limits::shorten(&message, limits::KEY);
    let said = format!("the server answered {} {code} {message}", status.as_u16());
    Error::new(cause, said.trim_end())
}

pub(super) fn of_connection(error: &(dyn std::error::Error + 'static)) -> Error {
    let is_short =
        causes(error).filter_map(|cause| cause.downcast_ref()).any(crate::resources::is_shortage);
    let cause = match () {
        () if is_short => Cause::Local,
        () if is_bad_certificate(error) => Cause::Refused,
        () => Cause::Outage,
    };
    Error::new(cause, format!("cannot reach the server: {}", root_cause(error)))
}

/// The status and the body with which the server has refused.
pub(super) fn answer(error: &object_store::Error) -> Option<(StatusCode, &str)> {
    let request = causes(error).find_map(|cause| cause.downcast_ref::<RetryError>())?;
    Some((request.status()?, request.body().unwrap_or_default()))
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        let is_of_connection =
            causes(&error).any(|cause| cause.is::<object_store::client::HttpError>());
        match (answer(&error), &error) {
            (Some((status, body)), _) => of_answer(status, body),
            _ if is_of_connection => of_connection(&error),
            (_, object_store::Error::Unauthenticated { source, .. }) => {
                Self::new(Cause::Local, source)
            }
            _ => Self::new(Cause::Refused, root_cause(&error)),
        }
    }
}
