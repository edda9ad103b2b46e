//! The JSON API's tokens and status codes. `tests/e2e` checks it against its OpenAPI document.

use reqwest::Method;

use crate::support::*;

const JOBS: &str = "[jobs.drill]\nplugin = \"@drill\"\n[jobs.typed]\nplugin = \"@probe\"";

/// `request` is a method and a path below `/api`. A null body is not sent.
async fn call(origin: &str, token: &str, request: &str, body: Value) -> (u16, Value) {
    let (method, path) = request.split_once(' ').unwrap();
    let method: Method = method.parse().unwrap();
    let mut request = client().request(method, format!("{origin}/api{path}")).bearer_auth(token);
    if !body.is_null() {
        request = request.header("content-type", "application/json").body(body.to_string());
    }
    let response = request.send().await.unwrap();
    let status = response.status().as_u16();
    (status, serde_json::from_str(&response.text().await.unwrap()).unwrap_or_default())
}

async fn with_tokens() -> Folder {
    let mut folder = Folder::embedded(JOBS).await;
    folder.env.extend([
        ("JOBWICK_TOKEN", "old".into()),
        ("JOBWICK_SEND_TOKEN", "sender".into()),
        ("JOBWICK_READ_TOKEN", "reader".into()),
        ("JOBWICK_ADMIN_TOKEN", "admin".into()),
    ]);
    folder
}

#[tokio::test]
async fn each_token_does_only_its_part() {
    let folder = with_tokens().await;
    let worker = folder.start("work --listen 127.0.0.1:0");
    let origin = worker.origin().await;
    for (token, expected) in [
        ("wrong", [401, 401, 401]),
        // A worker's first token could only send, and gains nothing.
        ("old", [202, 403, 403]),
        ("sender", [202, 403, 403]),
        ("reader", [403, 200, 403]),
        ("admin", [202, 200, 200]),
    ] {
        let statuses = [
            call(&origin, token, "POST /jobs", json!({ "job": "drill" })).await.0,
            call(&origin, token, "GET /jobs", Value::Null).await.0,
            call(&origin, token, "POST /job-types/typed/pause", Value::Null).await.0,
        ];
        assert_eq!(statuses, expected, "{token}");
    }
}

#[tokio::test]
async fn a_job_is_sent_awaited_and_steered_with_the_right_statuses() {
    let folder = with_tokens().await;
    let worker = folder.start("work --listen 127.0.0.1:0");
    let origin = worker.origin().await;
    let admin = async |request: &str, body| call(&origin, "admin", request, body).await;

    admin("POST /jobs", json!({ "job": "drill", "id": "a", "payload": { "n": 1 }, "delay": "1h" }))
        .await;
    assert_eq!(admin("GET /jobs/a?wait=1s", Value::Null).await.1["state"], "scheduled");
    let ((_, ended), _) = tokio::join!(
        admin("GET /jobs/a?wait=60s", Value::Null),
        admin("POST /jobs/a/run-now", Value::Null)
    );
    assert_eq!(ended["result"], json!({ "n": 1 }));
    for (request, body, expected) in [
        ("POST /jobs/a/cancel", Value::Null, 409),
        ("POST /jobs/b/cancel", Value::Null, 404),
        ("GET /jobs/b", Value::Null, 404),
        ("GET /jobs?state=asleep", Value::Null, 400),
        ("GET /jobs?limit=0", Value::Null, 400),
        ("POST /jobs", json!({ "job": "typed" }), 422),
        // A test that is passed over would make it cancel everything.
        ("POST /bulk/cancel", json!({ "jbo": "drill" }), 400),
        ("POST /bulk/cancel", json!({ "batch": null }), 422),
        ("POST /bulk/forget", json!({ "job": "drill", "text": "" }), 422),
    ] {
        let (status, answer) = admin(request, body).await;
        assert_eq!(status, expected, "{request}: {answer}");
        assert!(answer["error"].is_string(), "{request}: {answer}");
    }

    for _ in 0..3 {
        admin("POST /jobs", json!({ "job": "drill", "delay": "1h" })).await;
    }
    let (status, action) = admin("POST /bulk/cancel", json!({ "job": "drill" })).await;
    assert_eq!(status, 202);
    let follow = format!("GET /actions/{}", action["id"].as_str().unwrap());
    eventually("it ends", async || admin(&follow, Value::Null).await.1["ended"].is_string()).await;
    assert_eq!(admin(&follow, Value::Null).await.1["done"], 3);
}
