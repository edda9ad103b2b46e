//! An HTTP server on loopback that remembers its requests, and answers as a test tells it to.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, HeaderName, StatusCode, Uri};
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

#[derive(Debug, Clone)]
pub struct Request {
    /// With its query.
    pub path: String,
    pub headers: HeaderMap,
    pub body: String,
}

impl Request {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }
}

#[derive(Clone)]
pub struct Reply {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: Vec<u8>,
    held: Option<CancellationToken>,
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into(), held: None }
    }

    pub fn status(status: u16) -> Self {
        Self::new(status, "")
    }

    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    /// It is given only once `release` is cancelled.
    pub fn held(self, release: &CancellationToken) -> Self {
        Self { held: Some(release.clone()), ..self }
    }

    pub fn never() -> Self {
        Self::status(200).held(&CancellationToken::new())
    }
}

type Rule = (String, Box<dyn FnMut(&Request) -> Reply + Send>);

#[derive(Default)]
struct State {
    seen: Vec<Request>,
    rules: Vec<Rule>,
}

pub struct Site {
    pub origin: String,
    state: Arc<Mutex<State>>,
    stop: CancellationToken,
}

impl Site {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let site = Self {
            origin: format!("http://{}", listener.local_addr().unwrap()),
            state: Arc::default(),
            stop: CancellationToken::new(),
        };
        let state = site.state.clone();
        let answer = move |uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let request = Request {
                path: uri.path_and_query().unwrap().to_string(),
                headers,
                body: String::from_utf8_lossy(&body).into(),
            };
            let reply = {
                let State { seen, rules } = &mut *state.lock();
                let rule =
                    rules.iter_mut().rev().find(|(prefix, _)| request.path.starts_with(prefix));
                let reply = rule.map_or(Reply::new(200, "ok"), |(_, answer)| answer(&request));
                seen.push(request);
                reply
            };
            if let Some(release) = &reply.held {
                release.cancelled().await;
            }
            let headers: HeaderMap = reply
                .headers
                .iter()
                .map(|(name, value)| (HeaderName::from_static(name), value.parse().unwrap()))
                .collect();
            (StatusCode::from_u16(reply.status).unwrap(), headers, reply.body)
        };
        let serve = axum::serve(
            listener,
            axum::Router::new().fallback(answer).layer(DefaultBodyLimit::disable()),
        );
        tokio::spawn(
            serve.with_graceful_shutdown(site.stop.clone().cancelled_owned()).into_future(),
        );
        site
    }

    /// Switches the server off.
    pub async fn close(&self) {
        self.stop.cancel();
        super::eventually("the server is off", async || {
            tokio::net::TcpStream::connect(&self.origin["http://".len()..]).await.is_err()
        })
        .await;
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }

    /// A later rule wins.
    pub fn on(&self, prefix: &str, answer: impl FnMut(&Request) -> Reply + Send + 'static) {
        self.state.lock().rules.push((prefix.into(), Box::new(answer)));
    }

    pub fn always(&self, prefix: &str, reply: Reply) {
        self.on(prefix, move |_| reply.clone());
    }

    /// Gives `reply` this many times, and 200 afterwards.
    pub fn at_first(&self, prefix: &str, mut times: u32, reply: Reply) {
        self.on(prefix, move |_| {
            times
                .checked_sub(1)
                .map(|left| times = left)
                .map_or(Reply::status(200), |()| reply.clone())
        });
    }

    pub fn requests(&self, prefix: &str) -> Vec<Request> {
        self.state
            .lock()
            .seen
            .iter()
            .filter(|request| request.path.starts_with(prefix))
            .cloned()
            .collect()
    }

    pub fn paths(&self, prefix: &str) -> Vec<String> {
        self.requests(prefix).into_iter().map(|request| request.path).collect()
    }

    pub fn hits(&self, prefix: &str) -> usize {
        self.state.lock().seen.iter().filter(|request| request.path.starts_with(prefix)).count()
    }

    pub fn posted(&self, prefix: &str) -> Vec<Value> {
        self.requests(prefix).iter().map(Request::json).collect()
    }

    /// Each as "event job count".
    pub fn alerts(&self) -> Vec<String> {
        self.posted("/alert")
            .iter()
            .map(|alert| {
                format!(
                    "{} {} {}",
                    alert["event"].as_str().unwrap(),
                    alert["job"].as_str().unwrap(),
                    alert["count"]
                )
            })
            .collect()
    }

    pub fn events(&self) -> Vec<String> {
        self.posted("/alert").iter().map(|alert| alert["event"].as_str().unwrap().into()).collect()
    }
}
