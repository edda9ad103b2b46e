//! One HTTP request at a time, with its whole body.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::Deserialize;

use super::{Answer, Attempt, live, options, wit};
use crate::job::{Fault, Kind, Level};
use crate::outbound::http::{Content, Request, printable};
use crate::sandbox::recording::Body;
use crate::sandbox::transfers::{Answered, Asked, Head, Headers};
use crate::sdk::charset;
use crate::time::Period;

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct Options {
    timeout_ms: Option<u64>,
    follow_redirects: Option<bool>,
    discard_body: Option<bool>,
}

impl wit::http::Host for Attempt {
    async fn send(
        &mut self,
        method: String,
        url: String,
        headers: Headers,
        body: Vec<u8>,
        how: String,
    ) -> Answer<wit::http::Response> {
        let how: Options = match options(&how) {
            Ok(how) => how,
            Err(fault) => return Ok(Err(fault.into())),
        };
        let body = Bytes::from(body);
        let asked = Arc::new(Asked {
            method,
            url,
            headers,
            body: Some(Body(body.clone())),
            follow_redirects: how.follow_redirects.unwrap_or(true),
            discard_body: how.discard_body.unwrap_or(false),
        });
        let send = async {
            let content = Content::Whole(body);
            let mut request = Request::new(&asked.method, &asked.url, &asked.headers, content)?;
            request.follow_redirects = asked.follow_redirects;
            request.discard_body = asked.discard_body;
            let target = request.url.clone();
            let live = live(&mut self.live);
            let open = live.contacts.request();
            let outside = &live.outside;
            let exchange = async {
                let mut response = outside.http.send(&self.job, request, &open).await?;
                let body = response.body.collect(self.job.max_response.0).await?;
                let body = body.ok_or_else(|| {
                    self.job.too_large(&format!("the response from {}", printable(&response.url)))
                })?;
                Ok::<_, Fault>((Head::of(&response), body, response.unfollowed))
            };
            let limit = how.timeout_ms.map_or(self.job.timeout.0 * 2, Duration::from_millis);
            let Ok(answer) = tokio::time::timeout(limit, exchange).await else {
                open.give_up();
                let request = format!("{} {}", asked.method, printable(&target));
                let message = format!("{request}: no answer in {}", Period(limit));
                return Err(Fault::new(Kind::Error, message));
            };
            let (head, body, unfollowed) = answer?;
            if let Some(why) = unfollowed {
                self.log.lock().line(Level::Warn, &why.message, &self.config.secrets)?;
            }
            Ok(Answered { head, body: Body(body), broken: None, encoding: None })
        };
        let Answered { head, body, .. } = match self.tape.call("http", asked.clone(), send).await? {
            Ok(answered) => answered,
            Err(fault) => return Ok(Err(fault.into())),
        };
        self.tape.transfers.note_answer(head.status);
        let Head { status, url, headers } = head;
        // In a replay, the recorded call may have kept it.
        let body = if asked.discard_body { Vec::new() } else { body.0.into() };
        Ok(Ok(wit::http::Response { status, url, headers, body }))
    }

    async fn decode(&mut self, content_type: String, body: Vec<u8>) -> Answer<String> {
        let text = charset::decode(&content_type, &body);
        Ok(text.map_err(|why| Fault::new(Kind::Error, why).into()))
    }
}
