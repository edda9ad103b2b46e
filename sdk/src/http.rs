//! Buffered HTTP requests, made by the host within the job type's `http` grant.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::millis;
use crate::{Error, host};

/// Starts requests. See [`Context::http`](crate::Context::http).
pub struct Http(pub(crate) ());

impl Http {
    /// A request with any method.
    pub fn request(&self, method: &str, url: impl AsRef<str>) -> Request {
        Request {
            method: method.into(),
            url: url.as_ref().into(),
            headers: Vec::new(),
            body: Ok(Vec::new()),
            options: Options::default(),
        }
    }

    /// A GET request.
    pub fn get(&self, url: impl AsRef<str>) -> Request {
        self.request("GET", url)
    }

    /// A POST request.
    pub fn post(&self, url: impl AsRef<str>) -> Request {
        self.request("POST", url)
    }

    /// A PUT request.
    pub fn put(&self, url: impl AsRef<str>) -> Request {
        self.request("PUT", url)
    }

    /// A PATCH request.
    pub fn patch(&self, url: impl AsRef<str>) -> Request {
        self.request("PATCH", url)
    }

    /// A DELETE request.
    pub fn delete(&self, url: impl AsRef<str>) -> Request {
        self.request("DELETE", url)
    }
}

/// A request that is not sent yet.
#[must_use = "call `send` to make the request"]
pub struct Request {
    method: String,
    url: String,
    headers: Vec<(String, String)>,
    body: Result<Vec<u8>, Error>,
    options: Options,
}

#[derive(Default, Serialize)]
struct Options {
    timeout_ms: Option<u64>,
    follow_redirects: Option<bool>,
    discard_body: Option<bool>,
}

impl Request {
    /// Adds a header.
    pub fn header(mut self, name: &str, value: impl AsRef<str>) -> Self {
        self.headers.push((name.into(), value.as_ref().into()));
        self
    }

    /// Sets the body.
    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = Ok(body.into());
        self
    }

    /// Sets the body to `value` as JSON, with its content type.
    pub fn json(mut self, value: &impl Serialize) -> Self {
        self.body = serde_json::to_vec(value).map_err(Error::permanent);
        self.header("content-type", "application/json")
    }

    /// Gives up after `timeout`. Without it, only the job's own timeout applies.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options.timeout_ms = Some(millis(timeout));
        self
    }

    /// Returns a redirect as the response. By default the host follows up to 10, as far as the
    /// grant allows.
    pub fn no_redirects(mut self) -> Self {
        self.options.follow_redirects = Some(false);
        self
    }

    /// Asks only for the status and the headers. The body arrives empty, however large it was.
    pub fn discard_body(mut self) -> Self {
        self.options.discard_body = Some(true);
        self
    }

    /// Makes the request. Any status is a response; a network fault is an error that retries.
    pub fn send(self) -> Result<Response, Error> {
        let options = serde_json::to_string(&self.options)?;
        host::http::send(&self.method, &self.url, &self.headers, &self.body?, &options)
            .map(Response)
            .map_err(Error::from_host)
    }
}

/// A whole response.
#[derive(Debug)]
pub struct Response(host::http::Response);

impl Response {
    /// The status code.
    pub fn status(&self) -> u16 {
        self.0.status
    }

    /// Whether the status is 2xx.
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status())
    }

    /// The URL that answered, after redirects.
    pub fn url(&self) -> &str {
        &self.0.url
    }

    /// The first header of this name, in any letter case.
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.0.headers.iter();
        headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| &**value)
    }

    /// The body.
    pub fn bytes(&self) -> &[u8] {
        &self.0.body
    }

    /// The body as UTF-8 text.
    pub fn text(&self) -> Result<&str, Error> {
        Ok(str::from_utf8(self.bytes())?)
    }

    /// The body as JSON. An error names the field that did not fit.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Error> {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(self.bytes()))
            .map_err(|error| Error::retry(error).context("the response is not the expected JSON"))
    }

    /// Turns any status but 2xx into an error that retries, after `Retry-After` seconds if the
    /// response has that header.
    pub fn error_for_status(self) -> Result<Self, Error> {
        if self.is_success() {
            return Ok(self);
        }
        // A query may hold a credential.
        let address = self.url().split(['?', '#']).next().unwrap_or_default();
        let message = format!("{address} answered {}", self.status());
        match self.header("retry-after").and_then(|value| value.trim().parse().ok()) {
            Some(seconds @ 1..) => Err(Error::retry_after(Duration::from_secs(seconds), message)),
            _ => Err(Error::retry(message)),
        }
    }
}
