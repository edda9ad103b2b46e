//! What a plugin's requests may reach, and what they cannot leak.

use std::io::Write;

use crate::support::*;

fn fetch(grants: &str) -> String {
    format!("[jobs.fetch]\nplugin = \"@probe\"\nhttp = [{grants}]\n")
}

#[tokio::test]
async fn a_refusal_prints_the_line_that_would_allow_the_call() {
    for grants in ["", "'*'", "'https://example.test'"] {
        let world = World::embedded(&fetch(grants)).await;
        let by_name = world.site.origin.replace("127.0.0.1", "localhost");
        for origin in [&world.site.origin, &by_name] {
            let error = world.error("fetch", json!({ "url": format!("{origin}/x?token=1") })).await;
            assert_eq!(error.kind, Kind::Denied);
            assert_has(error, &format!("add under [jobs.fetch]: http = [\"{origin}\"]"));
        }
        assert_eq!(world.site.hits("/"), 0);
    }
}

#[tokio::test]
async fn each_redirect_is_checked_and_no_credential_follows_it() {
    let (granted, other) = (Site::start().await, Site::start().await);
    let credentials = "credentials = [{ origin = '@site', header = 'authorization', value = 'Bearer ${KEY}' }, { origin = '@site', query = 'k', value = '${KEY}' }]";
    let world =
        World::embedded(&(fetch(&format!("'@site', '{}'", granted.origin)) + credentials)).await;
    world.site.always("/on", Reply::status(302).header("location", granted.url("/landed")));
    world.site.always("/off", Reply::status(302).header("location", other.url("/landed")));
    world.site.always("/loop", Reply::status(302).header("location", "/loop"));
    let get = async |path| {
        world
            .result(
                "fetch",
                json!({ "url": world.site.url(path), "headers": [["x-token", "mine"]] }),
            )
            .await["status"]
            .clone()
    };
    assert_eq!([get("/on").await, get("/off").await, get("/loop").await], [200, 302, 302]);

    let (first, landed) = (&world.site.requests("/on")[0], &granted.requests("/")[0]);
    assert_eq!(
        (first.header("authorization"), &*first.path),
        (Some(&*format!("Bearer {}", World::SECRET)), "/on?k=s3cret%2FKey%2B42")
    );
    assert_eq!(
        (landed.header("authorization"), landed.header("x-token"), &*landed.path),
        (None, None, "/landed")
    );
    assert_eq!((other.hits("/"), world.site.hits("/loop")), (0, 21));
    assert_eq!(
        world
            .error(
                "fetch",
                json!({ "url": world.site.origin, "headers": [["Host", "example.test"]] })
            )
            .await
            .kind,
        Kind::Denied
    );
}

#[tokio::test]
async fn a_response_is_bounded_in_size_and_time() {
    let world =
        World::embedded(&(fetch("'@site'") + "max_response = '1MiB'\ntimeout = '3s'")).await;
    let mut bomb = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    (0..200).for_each(|_| bomb.write_all(&vec![0; 1 << 20]).unwrap());
    world.site.always(
        "/bomb",
        Reply::new(200, bomb.finish().unwrap()).header("content-encoding", "gzip"),
    );
    world.site.always("/slow", Reply::never());
    assert_eq!(
        world.error("fetch", json!({ "url": world.site.url("/bomb") })).await.kind,
        Kind::ResponseSize
    );
    assert_eq!(
        world.error("fetch", json!({ "url": world.site.url("/slow") })).await.kind,
        Kind::Timeout
    );
}

#[tokio::test]
async fn a_secret_reaches_no_error_log_recording_or_alert() {
    let world = World::embedded(&(fetch("'@site'") + "vars = { key = '${API_KEY}' }")).await;
    world.site.on("/api", |request| {
        let echo = json!({ "path": request.path, "session": request.header("authorization"), "access_token": "issued-by-server" });
        Reply::new(400, echo.to_string()).header("set-cookie", "sid=cookie-from-server")
    });
    let id = world.send(world.job("fetch", json!({ "url": world.site.url("/api?key=KEY"), "headers": [["authorization", "Bearer made-by-plugin"]] }))).await;
    world.drain().await;
    let failed = world.failure(&id).await;
    let (history, recording) = (
        world.engine.failed.history(&failed).await.unwrap(),
        world.engine.failed.recording(&failed).await.unwrap().unwrap(),
    );
    for text in [
        failed.failure().error.to_string(),
        json!(history).to_string(),
        recording.to_string(),
        world.site.posted("/alert")[0].to_string(),
    ] {
        assert_has(&text, "${API_KEY}");
        ["s3cret", "issued-by-server", "cookie-from-server", "made-by-plugin"]
            .iter()
            .for_each(|secret| assert_lacks(&text, secret));
    }
}

#[tokio::test]
async fn url_check_reports_any_status_and_retries_only_passing_faults() {
    let world = World::embedded(
        "[jobs.check]\nplugin = \"@url-check\"\nhttp = ['@site']\nvars = { base_url = '@site' }",
    )
    .await;
    world.site.on("/", |request| {
        Reply::status(request.path[1..4].parse().unwrap()).header("location", "/200")
    });
    for (url, status) in [("/404", 404), ("https://example.test/301?a=1", 200), (" /500 ", 500)] {
        assert_eq!(
            world.result("check", json!({ "ID": "007", "Url": url })).await,
            json!({ "id": "007", "url": url, "status": status })
        );
    }
    for (url, outcome) in
        [("/429", "retry"), ("/503", "retry"), ("htp:/x", "permanent"), ("", "permanent")]
    {
        assert_eq!(
            world.attempt("check", json!({ "id": 1, "url": url })).await.outcome.name(),
            outcome,
            "{url}"
        );
    }
}

#[tokio::test]
async fn url_check_reports_a_page_of_any_size() {
    let config = "[jobs.check]\nplugin = \"@url-check\"\nhttp = ['@site']\nmax_response = '64KiB'";
    let world = World::embedded(config).await;
    world.site.always("/large", Reply::new(200, "x".repeat(5_000_000)));
    let checked = world.result("check", json!({ "url": world.site.url("/large") })).await;
    assert_eq!(checked["status"], 200);
}
