//! The throttle, the digest, and each channel.

use hmac::{Hmac, KeyInit, Mac};

use crate::support::*;

on_every_backend!(
    many_failures_make_one_alert_for_each_type_and_then_a_digest,
    a_channel_that_is_down_gets_its_alert_later_and_no_other_hears_twice
);

fn types(names: &[&str]) -> String {
    names.iter().map(|name| format!("[jobs.{name}]\nplugin = \"@drill\"\n")).collect()
}

fn channel(kind: &str, path: &str) -> String {
    format!("[[notify.channels]]\nkind = '{kind}'\nurl = '@site{path}'\n")
}

async fn fail(world: &World, job: &str, count: usize, message: &str) {
    world
        .send_all((0..count).map(|_| {
            world.job(job, json!({ "do": "permanent", "message": message, "card": "4111-private" }))
        }))
        .await;
}

fn total(alerts: &[Value]) -> u64 {
    alerts.iter().map(|alert| alert["count"].as_u64().unwrap()).sum()
}

async fn many_failures_make_one_alert_for_each_type_and_then_a_digest(backend: Backend) {
    let world =
        World::new(backend, &format!("environment = 'staging'\n{}", types(&["a", "b", "c"]))).await;
    let other = world.another_engine().await;
    for count in [1, 19] {
        for job in ["a", "b", "c"] {
            fail(&world, job, count, "no stock").await;
        }
        while tokio::join!(world.step(&world.engine), world.step(&other)) != (false, false) {}
        let sent = tokio::join!(world.engine.alerts.send_due(), other.alerts.send_due());
        assert!(sent.0.is_ok() && sent.1.is_ok());
    }
    assert_eq!(world.failures().await.len(), 60);
    assert_eq!(world.site.events(), ["failed"; 3]);
    let text = world.site.posted("/alert")[0].to_string();
    ["staging", "no stock", "Attempts: 1", "jobwick failed list --job"]
        .iter()
        .for_each(|part| assert_has(&text, part));
    assert_lacks(&text, "4111");

    world.pass(9 * MINUTE, 1).await;
    assert_eq!(world.site.hits("/alert"), 3);
    world.pass(MINUTE, 1).await;
    assert_eq!(
        (&world.site.events()[3..], total(&world.site.posted("/alert"))),
        (&["digest"; 3].map(String::from)[..], 60)
    );

    // The digest opened a window. After a quiet one, the next failure is news again.
    fail(&world, "a", 1, "again").await;
    world.pass(21 * MINUTE, 2).await;
    fail(&world, "a", 1, "and again").await;
    world.drain().await;
    assert_eq!(world.site.alerts()[6..], ["digest a 1", "failed a 1"]);
}

async fn a_channel_that_is_down_gets_its_alert_later_and_no_other_hears_twice(backend: Backend) {
    let world = World::new(
        backend,
        &[types(&["a"]), channel("webhook", "/alert"), channel("webhook", "/flaky")].concat(),
    )
    .await;
    world.site.always("/flaky", Reply::status(500));
    fail(&world, "a", 2, "boom").await;
    world.pass(5 * MINUTE, 5).await;
    fail(&world, "a", 1, "boom").await;
    world.drain().await;
    let refused = world.site.hits("/flaky");
    world.site.always("/flaky", Reply::status(200));
    world.pass(2 * MINUTE, 2).await;
    let late = &world.site.posted("/flaky")[refused..];
    assert_eq!((late.len(), &late[0]["event"], total(late)), (1, &json!("failed"), 3));
    assert_eq!(world.site.alerts(), ["failed a 2"]);
}

#[tokio::test]
async fn an_alert_survives_a_crash_after_its_failure_was_stored() {
    let world = World::embedded(&types(&["a"])).await;
    fail(&world, "a", 1, "boom").await;
    while world.step(&world.engine).await {}
    world.another_engine().await.alerts.send_due().await.unwrap();
    assert_eq!(world.site.alerts(), ["failed a 1"]);
}

fn slack_accepts(message: &Value) -> bool {
    let fits = |block: &Value| {
        let text = block["text"]["text"].as_str().unwrap();
        (1..=if block["type"] == "header" { 150 } else { 3000 }).contains(&text.chars().count())
    };
    message["blocks"].as_array().is_some_and(|blocks| blocks.len() <= 50 && blocks.iter().all(fits))
}

#[tokio::test]
async fn slack_gets_a_long_error_as_short_plain_text_and_a_429_uses_up_nothing() {
    let smtp = Server::new("smtp").await;
    let mail = format!(
        "[mail]\ntransport = '{}'\nfrom = 'jobs@example.test'\n[[notify.channels]]\nkind = 'mail'\nto = ['ops@example.test']\n",
        smtp.url()
    );
    let world = World::embedded(&[types(&["a"]), channel("slack", "/slack"), mail].concat()).await;
    let mut busy = true;
    world.site.on("/slack", move |request| {
        match (std::mem::take(&mut busy), slack_accepts(&request.json())) {
            (true, _) => Reply::status(429).header("retry-after", "30"),
            (_, true) => Reply::new(200, "ok"),
            (_, false) => Reply::new(400, "invalid_blocks"),
        }
    });
    fail(&world, "a", 1, &"&<!channel>\r\nBcc: x@example.test".repeat(2000)).await;
    world.pass(25 * SECOND, 1).await;
    assert_eq!(world.site.hits("/slack"), 1);
    world.pass(HOUR, 60).await;

    let messages = world.site.posted("/slack");
    assert!(messages.len() == 2 && slack_accepts(&messages[1]));
    assert_has(&messages[1], "&amp;&lt;!channel&gt;");
    assert_lacks(&messages[1], "<!");
    let mails = smtp.mails();
    assert_eq!(
        (mails.len(), mails[0].subject(), mails[0].header("X-RcptTo").unwrap().as_text()),
        (1, Some("[local] 1 a job failed"), Some("ops@example.test"))
    );
}

#[tokio::test]
async fn fifty_types_that_fail_at_once_keep_to_slacks_rate() {
    let names: Vec<_> = (0..50).map(|n| format!("t{n}")).collect();
    let world = World::embedded(
        &(types(&names.iter().map(|name| &**name).collect::<Vec<_>>())
            + &channel("slack", "/slack")),
    )
    .await;
    world.clock.stop();
    for name in &names {
        fail(&world, name, 1, "boom").await;
    }
    for second in 1..=100 {
        world.drain().await;
        assert!(world.site.hits("/slack") <= second);
        world.clock.advance(SECOND);
    }
    assert_eq!(world.site.hits("/slack"), 50);
}

#[tokio::test]
async fn teams_gets_an_adaptive_card_and_its_url_reaches_no_log() {
    let folder =
        Folder::embedded(&(types(&["a"]) + &channel("teams", "/flow?sig=hush-hush"))).await;
    folder
        .site
        .on("/flow", |request| Reply::status(if request.body.len() < 28_000 { 202 } else { 413 }));
    let error = format!("[click](https://example.test) {}", "\u{1}".repeat(15_000));
    folder.ok(&format!("send a '{}'", json!({ "do": "permanent", "message": error }))).await;
    let worked = folder.run("work --until-empty").await;

    let message = &folder.site.requests("/flow")[0];
    let card = &message.json()["attachments"][0];
    assert!(
        message.body.len() < 28_000
            && card["contentType"] == "application/vnd.microsoft.card.adaptive"
    );
    assert!(
        card["content"]["body"]
            .as_array()
            .unwrap()
            .iter()
            .all(|block| block["type"] == "RichTextBlock")
    );
    assert_eq!(folder.ok("notify test").await, "teams: accepted");
    folder.site.close().await;
    let refused = folder.run("notify test --log-level debug").await;
    assert_eq!((refused.code, refused.out.starts_with("teams: FAILED")), (1, true));
    assert_lacks([worked.err, refused.out, refused.err].concat(), "hush");
}

#[tokio::test]
async fn a_webhook_can_be_signed() {
    let world = World::embedded(
        &[types(&["a"]), channel("webhook", "/alert"), "secret = '${KEY}'".into()].concat(),
    )
    .await;
    fail(&world, "a", 1, "boom").await;
    world.drain().await;
    let request = &world.site.requests("/alert")[0];
    let (time, signature) = request
        .header("jobwick-signature")
        .unwrap()
        .strip_prefix("t=")
        .unwrap()
        .split_once(",v1=")
        .unwrap();
    let mac = Hmac::<sha2::Sha256>::new_from_slice(World::SECRET.as_bytes()).unwrap();
    mac.chain_update(format!("{time}.{}", request.body))
        .verify_slice(&hex::decode(signature).unwrap())
        .unwrap();
}

#[tokio::test]
async fn mail_goes_through_ses() {
    let from = format!("{}@example.test", jobwick::job::new_id());
    let world = World::new(Backend::Aws, &format!("{}[mail]\ntransport = 'ses'\nfrom = '{from}'\n[[notify.channels]]\nkind = 'mail'\nto = ['ops@example.test']", types(&["a"]))).await;
    aws_sdk_ses::Client::new(world.project.aws.settings().await.unwrap())
        .verify_email_identity()
        .email_address(&from)
        .send()
        .await
        .unwrap();
    fail(&world, "a", 1, "out of tea").await;
    world.drain().await;
    let sent: Value = client()
        .get(format!("{}/_aws/ses?email={from}", localstack()))
        .send()
        .await
        .unwrap()
        .json()
        .await
        .unwrap();
    assert_eq!(sent["messages"].as_array().unwrap().len(), 1);
    assert_has(&sent["messages"][0]["RawData"], "out of tea");
}

#[tokio::test]
async fn a_job_can_be_a_channel_and_its_own_failure_makes_no_loop() {
    let config = "[jobs.post]\nplugin = \"@probe\"\nhttp = ['@site']\nvars = { sink = '@site/pager' }\nattempts = 1\n[[notify.channels]]\nkind = 'job'\njob = 'post'\n";
    let world =
        World::embedded(&[&types(&["a"]), config, &channel("webhook", "/alert")].concat()).await;
    world.site.always("/pager", Reply::status(500));
    fail(&world, "a", 1, "boom").await;
    world.pass(2 * HOUR, 10).await;
    assert_eq!(
        world.site.posted("/pager").iter().map(|alert| &alert["job"]).collect::<Vec<_>>(),
        ["a"]
    );
    assert_eq!(world.site.alerts(), ["failed a 1", "failed post 1"]);
}

#[tokio::test]
async fn a_job_type_chooses_its_channels_its_throttle_and_when_to_alert() {
    let settings = "channels = ['webhook']\nthrottle = '1m'\nalert_on = 'attempt'\nattempts = 3\nbackoff = '10s'\n";
    let world = World::embedded(
        &[&types(&["a"]), settings, &channel("webhook", "/alert"), &channel("slack", "/slack")]
            .concat(),
    )
    .await;
    world.send(world.job("a", json!({ "do": "fail" }))).await;
    world.pass(45 * SECOND, 3).await;
    assert_eq!(world.site.alerts(), ["attempt a 0"]);
    world.pass(20 * SECOND, 1).await;
    assert_eq!(
        (world.site.alerts(), world.site.hits("/slack")),
        (vec!["attempt a 0".into(), "digest a 1".into()], 0)
    );
}

#[tokio::test]
async fn a_queue_whose_oldest_job_passes_its_age_raises_an_alert() {
    let world = World::embedded(&(types(&["a"]) + "[queues.default]\nmax_age = '5m'")).await;
    world.send(world.job("a", json!({}))).await;
    for expected in [0, 1, 1] {
        world.clock.advance(3 * MINUTE);
        world.engine.tick(Default::default()).await.unwrap();
        world.engine.alerts.send_due().await.unwrap();
        assert_eq!(world.site.events(), vec!["stale"; expected]);
    }
}
