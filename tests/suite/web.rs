//! Who may use the dashboard and a worker's endpoints. `tests/e2e` has the browser's side.

use crate::support::*;

const JOBS: &str =
    "[jobs.drill]\nplugin = \"@drill\"\nattempts = 1\n[jobs.typed]\nplugin = \"@probe\"";

async fn status(request: reqwest::RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn the_dashboard_answers_only_to_its_own_host_and_origin_and_changes_nothing_on_get() {
    let folder = Folder::embedded(JOBS).await;
    let id = folder.ok(r#"send drill '{"do":"fail","message":"<script>x</script>"}'"#).await;
    folder.ok("work --until-empty").await;
    let dashboard = folder.start("dashboard --listen 127.0.0.1:0");
    let (origin, client) = (dashboard.origin().await, client());
    let (page, forget) =
        (format!("{origin}/failure?id={id}"), format!("{origin}/failure/forget?id={id}"));

    let shown = client.get(&page).send().await.unwrap();
    assert_has(shown.headers()["content-security-policy"].to_str().unwrap(), "default-src 'none'");
    let html = shown.text().await.unwrap();
    assert!(html.contains("&lt;script&gt;x") && !html.contains("<script>x"));
    assert_eq!(status(client.get(&page).header("host", "rebound.test")).await, 403);
    assert_eq!(status(client.get(&forget)).await, 405);
    for (name, value) in [
        ("origin", "https://other.test"),
        ("origin", "null"),
        ("origin", "http://127.0.0.1:1"),
        ("sec-fetch-site", "cross-site"),
    ] {
        assert_eq!(status(client.post(&forget).header(name, value)).await, 403, "{value}");
    }
    assert_eq!(status(client.post(&forget).header("origin", &origin)).await, 303);
    assert!(folder.json("failed list").await.is_empty());
}

#[tokio::test]
async fn with_a_token_every_page_needs_it() {
    let mut folder = Folder::embedded(JOBS).await;
    folder.env.push(("JOBWICK_TOKEN", "open-sesame".into()));
    let dashboard = folder.start("dashboard --listen 127.0.0.1:0");
    let (url, client) = (dashboard.origin().await + "/api/status", client());
    let get = || client.get(&url);
    assert_eq!([status(get()).await, status(get().bearer_auth("open")).await], [401, 401]);
    assert_eq!(
        [
            status(get().bearer_auth("open-sesame")).await,
            status(get().basic_auth("me", Some("open-sesame"))).await
        ],
        [200, 200]
    );
    assert_lacks(dashboard.log(), "sesame");
}

#[tokio::test]
async fn a_posted_job_is_durable_when_it_is_answered_and_is_taken_once() {
    let mut folder = Folder::embedded(JOBS).await;
    let open = folder.start("work --listen 127.0.0.1:0");
    assert_eq!(status(client().post(open.origin().await + "/jobs/drill")).await, 403);
    drop(open);

    folder.env.push(("JOBWICK_TOKEN", "open-sesame".into()));
    let mut worker = folder.start("work --listen 127.0.0.1:0");
    let (origin, client) = (worker.origin().await, client());
    let post = |path: &str, body: &str| {
        client
            .post(format!("{origin}/jobs/{path}"))
            .bearer_auth("open-sesame")
            .body(body.to_owned())
    };
    let large = format!("\"{}\"", "x".repeat(jobwick::limits::PAYLOAD));
    for (path, body, expected) in [
        ("nope", "{}", 404),
        ("drill", "{", 400),
        ("drill?dealy=1s", "{}", 400),
        ("drill", &large, 413),
        ("typed", "{}", 422),
    ] {
        assert_eq!(status(post(path, body)).await, expected, "{path}");
    }
    assert_eq!(
        [
            status(client.post(format!("{origin}/jobs/drill"))).await,
            status(client.get(format!("{origin}/health"))).await
        ],
        [401, 200]
    );
    let keyed = |body| post("drill?delay=1h", body).header("idempotency-key", "order 7");
    assert_eq!(
        [status(keyed("7")).await, status(keyed("7")).await, status(keyed("8")).await],
        [202, 200, 409]
    );
    worker.signal("KILL");
    worker.ended().await;
    assert_eq!(
        folder.json("scheduled list").await.iter().map(|job| &job["payload"]).collect::<Vec<_>>(),
        [7]
    );
}

#[tokio::test]
async fn an_unknown_job_name_makes_no_new_series() {
    let folder = Folder::embedded("[jobs.surprise]\nplugin = 'absent.wasm'").await;
    folder.ok("send surprise").await;
    folder.write("jobwick.toml", format!("[jobs.drill]\nplugin = {:?}", plugin("drill")));
    folder.ok("send drill").await;
    let worker = folder.start("work --listen 127.0.0.1:0");
    worker.logs("ALERT").await;
    worker.logs("succeeded").await;
    let metrics = client()
        .get(worker.origin().await + "/metrics")
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    assert_has(&metrics, r#"jobwick_attempts_total{job_type="drill",outcome="ok"} 1"#);
    assert_has(&metrics, r#"jobwick_failed_jobs{job_type="(unknown-job)"} 1"#);
    assert_lacks(&metrics, "surprise");
}
