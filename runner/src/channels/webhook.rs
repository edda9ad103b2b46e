//! A JSON POST, signed if the channel has a secret.

use hmac::{Hmac, KeyInit, Mac};
use reqwest::RequestBuilder;
use sha2::Sha256;

use crate::engine::Alert;

pub(super) fn fill(request: RequestBuilder, alert: &Alert, secret: Option<&str>) -> RequestBuilder {
    let (body, mut request) =
        (alert.to_json().to_string(), request.header("content-type", "application/json"));
    if let Some(secret) = secret {
        // The time is signed too, so that a receiver can refuse an old request that is sent again.
        let time = jiff::Timestamp::now().as_second();
        let mut signature =
            Hmac::<Sha256>::new_from_slice(secret.as_bytes()).expect("any length is a valid key");
        signature.update(format!("{time}.{body}").as_bytes());
        request = request.header(
            "jobwick-signature",
            format!("t={time},v1={}", hex::encode(signature.finalize().into_bytes())),
        );
    }
    request.body(body)
}
