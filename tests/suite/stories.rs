//! Real work from end to end, with the plugins under `plugins/`.

use crate::support::*;

on_every_backend!(
    a_csv_of_urls_is_checked_mended_and_reconciled,
    a_supplier_that_is_down_for_hours_costs_two_alerts_and_no_pile,
    a_database_that_is_away_for_twenty_minutes_costs_no_job_and_no_second_mail,
    nightly_totals_are_right_to_the_cent_with_every_job_delivered_twice,
    a_reminder_goes_five_days_later_to_those_who_have_not_subscribed,
    a_trial_is_one_handler_that_an_event_ends_early,
    an_order_that_cannot_be_shipped_is_refunded,
);

async fn a_csv_of_urls_is_checked_mended_and_reconciled(backend: Backend) {
    let settings = "http = ['@site']\nvars = { base_url = '@site' }\nrate = '200/s'\ntimeout = '5s'\nbackoff = '100ms'";
    let folder =
        Folder::new(backend, &format!("[jobs.check-url]\nplugin = \"@url-check\"\n{settings}"))
            .await;
    folder.site.always("/dead", Reply::status(404));
    folder.site.at_first("/slow", 1, Reply::never());
    let url = |id| match id {
        7 | 77 => format!("htp://example.test/page/{id}"),
        50 => "https://example.test/slow".into(),
        _ => format!("https://example.test/{}/{id}", if id % 20 == 0 { "dead" } else { "page" }),
    };
    folder.write(
        "urls.csv",
        (1..=120).fold("id,url\n".to_owned(), |text, id| format!("{text}{id:03},{}\n", url(id))),
    );
    folder.ok("send check-url --from urls.csv --batch redirects").await;
    let mut watch = folder.start("batch show redirects --watch");
    folder.ok("work --until-empty").await;
    assert_eq!(watch.ended().await, Some(0));
    assert!(
        folder
            .ok("batch show redirects")
            .await
            .ends_with("120 rows in = 118 succeeded + 2 failed + 0 cancelled + 0 pending")
    );

    folder.ok("failed export --out bad.csv").await;
    folder.write("bad.csv", folder.read("bad.csv").replace(",htp://", ",https://"));
    folder.ok("failed retry --from bad.csv").await;
    folder.ok("work --until-empty").await;
    let dead = folder.run("batch results redirects --where status!=200").await;
    let ids: Vec<_> = csv::Reader::from_reader(dead.out.as_bytes())
        .records()
        .map(|row| row.unwrap()[2].to_owned())
        .collect();
    assert_eq!(ids, ["020", "040", "060", "080", "100", "120"]);
    assert_eq!(dead.err, "120 rows in = 120 succeeded + 0 failed + 0 cancelled + 0 pending\n");
    assert_eq!(
        folder.json("batch results redirects").await[6]["payload"],
        json!({ "id": "007", "url": "https://example.test/page/7" })
    );
}

async fn a_supplier_that_is_down_for_hours_costs_two_alerts_and_no_pile(backend: Backend) {
    let smtp = Server::new("smtp").await;
    let poll = |name: &str| {
        format!(
            "[jobs.{name}]\nplugin = \"@supplier-poll\"\nhttp = ['@site']\ncache = ['supplier']\nsecrets = {{ password = '${{SOAP_PASSWORD}}' }}
            vars = {{ url = '@site/soap', user = 'shop', operation = '{name}' }}\n[[schedules]]\njob = '{name}'\ncron = '* * * * *'\n"
        )
    };
    let channels = ["slack", "teams"]
        .map(|kind| format!("[[notify.channels]]\nkind = '{kind}'\nurl = '@site/{kind}'\n"))
        .concat();
    let mail = format!(
        "[[notify.channels]]\nkind = 'mail'\nto = ['ops@example.test']\n[mail]\ntransport = '{}'\nfrom = 'jobs@example.test'",
        smtp.url()
    );
    let world = World::new(
        backend,
        &[["prices", "stock", "orders"].map(poll).concat(), channels, mail].concat(),
    )
    .await;
    let up = Reply::new(200, "<s:Envelope><s:Body><Result>7</Result></s:Body></s:Envelope>");
    world.clock.set("2030-01-01T00:00:30Z");
    world.site.always("/soap", up.clone());
    world.pass(2 * MINUTE, 2).await;
    assert_eq!(world.site.hits("/soap"), 6);
    assert_has(&world.site.requests("/soap")[0].body, World::SECRET);

    world.site.always("/soap", Reply::status(503));
    world.pass(10 * MINUTE, 10).await;
    world.pass(3 * HOUR, 9).await;
    let during = world.site.hits("/soap");
    world.site.always("/soap", up);
    world.pass(2 * MINUTE, 6).await;
    assert!(
        (6..=9).contains(&(world.site.hits("/soap") - during)),
        "one poll of each type was waiting, and two more fell due"
    );

    assert_eq!(
        (
            world.site.hits("/slack"),
            world.site.hits("/teams"),
            smtp.mails().len(),
            world.failures().await.len()
        ),
        (2, 2, 2, 0)
    );
    let slack = world.site.posted("/slack");
    ["is down", "orders, prices, stock"].iter().for_each(|part| assert_has(&slack[0], part));
    assert_has(&slack[1], "has recovered");
}

/// A config with both servers, and these job types granted everything that they need.
fn app(postgres: &Server, smtp: &Server, plugin: &str, jobs: &[&str]) -> String {
    let job = |name| {
        let mail = matches!(name, &"newsletter" | &"report" | &"remind");
        format!(
            "[jobs.{name}]\nplugin = \"@{plugin}\"\nsql = ['app']\nmail = {mail}\nonce = true\ncache = ['newsletter']\nvars = {{ to = 'boss@example.test', page_size = 25 }}\ntimeout = '5m'\n"
        )
    };
    format!(
        "{}[databases.app]\nurl = '{}'\n[mail]\ntransport = '{}'\nfrom = 'shop@example.test'\n",
        jobs.iter().map(job).collect::<String>(),
        postgres.url(),
        smtp.url()
    )
}

const USERS: &str = "CREATE TABLE users AS SELECT n::bigint AS id, 'User ' || n AS name, 'u' || lpad(n::text, 3, '0') || '@example.test' AS email, false AS subscribed
    FROM generate_series(1, 200) n; CREATE TABLE issue AS SELECT 'News' AS subject, 'Dear {name}' AS body";

fn addresses(ids: impl IntoIterator<Item = u32>) -> Vec<String> {
    ids.into_iter().map(|id| format!("u{id:03}@example.test")).collect()
}

async fn a_database_that_is_away_for_twenty_minutes_costs_no_job_and_no_second_mail(
    backend: Backend,
) {
    let (mut postgres, smtp) = tokio::join!(Server::new("postgres"), Server::new("smtp"));
    // The 60th user's row cannot be read yet, so the database goes down in the middle of a job.
    postgres.sql(&format!("{USERS}; ALTER TABLE users RENAME TO everyone; CREATE TABLE gate AS SELECT true AS shut;
        CREATE VIEW users AS SELECT id, name || CASE WHEN id = 60 AND shut THEN pg_sleep(600)::text ELSE '' END AS name, email FROM everyone, gate;
        CREATE INDEX ON everyone (id); ALTER DATABASE postgres SET enable_seqscan = off")).await;
    let world =
        World::new(backend, &app(&postgres, &smtp, "newsletter", &["newsletter", "edit-issue"]))
            .await;
    let chunk = |ids: std::ops::RangeInclusive<u32>| {
        world.job("newsletter", ids.map(|id| json!({ "id": id.to_string() })).collect())
    };
    world.send(chunk(1..=100)).await;
    let interrupt = async {
        eventually("59 are mailed", async || {
            !postgres
                .sql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
                .await
                .is_empty()
        })
        .await;
        postgres.sql("UPDATE gate SET shut = false").await;
        postgres.stop().await;
    };
    tokio::join!(world.drain(), interrupt);
    assert_eq!(smtp.recipients(), addresses(1..=59));
    world.send_all((0..8).map(|n| chunk(101 + 10 * n..=110 + 10 * n))).await;
    world.pass(20 * MINUTE, 20).await;
    postgres.start().await;
    world.pass(3 * MINUTE, 6).await;
    assert_eq!(
        (smtp.recipients(), world.failures().await.len(), world.is_empty().await),
        (addresses(1..=180), 0, true)
    );
    assert_eq!(world.site.events(), ["down", "recovered"]);

    // A job deletes the cached issue, and then Jobwick's own store is the part that is away.
    world.send(world.job("edit-issue", json!({ "subject": "Later news", "body": "Hello" }))).await;
    world.drain().await;
    world.send_all([chunk(181..=190), chunk(191..=200)]).await;
    world.spy.set_down("store", true);
    world.pass(20 * MINUTE, 20).await;
    world.spy.set_down("store", false);
    world.pass(30 * MINUTE, 6).await;
    assert_eq!(
        (smtp.recipients(), world.failures().await.len(), world.is_empty().await),
        (addresses(1..=200), 0, true)
    );
    assert_eq!(smtp.mails().iter().filter(|mail| mail.subject() == Some("Later news")).count(), 20);
}

async fn nightly_totals_are_right_to_the_cent_with_every_job_delivered_twice(backend: Backend) {
    let (postgres, smtp) = tokio::join!(Server::new("postgres"), Server::new("smtp"));
    postgres.sql("CREATE TABLE customers AS SELECT n::bigint AS id, 0::numeric(14, 2) AS total FROM generate_series(1, 75) n;
        CREATE TABLE orders AS SELECT (n % 70 + 1)::bigint AS customer, (n * 7919 % 100000 / 100.0)::numeric(10, 2) AS amount FROM generate_series(1, 3000) n").await;
    let config = app(&postgres, &smtp, "nightly-totals", &["nightly", "customer-total", "report"]);
    let world = World::new(
        backend,
        &(config.replace("[jobs.report]\n", "[jobs.report]\nconcurrency = 1\n")
            + "[[schedules]]\njob = 'nightly'\ncron = '0 3 * * *'"),
    )
    .await;
    world.clock.set("2030-01-01T02:59:00Z");
    world.spy.deliver_twice();
    world.pass(4 * MINUTE, 4).await;

    let sum = postgres.sql("SELECT sum(amount) FROM orders").await.remove(0);
    assert_eq!(postgres.sql("SELECT sum(total) FROM customers").await, std::slice::from_ref(&sum));
    let mails = smtp.mails();
    assert_eq!((mails.len(), mails[0].subject()), (1, Some(&*format!("Nightly total: {sum}"))));
    assert_has(mails[0].body_text(0).unwrap(), "75 customers");
}

async fn a_reminder_goes_five_days_later_to_those_who_have_not_subscribed(backend: Backend) {
    let (postgres, smtp) = tokio::join!(Server::new("postgres"), Server::new("smtp"));
    postgres.sql(&format!("{USERS}; UPDATE users SET email = 'broken' WHERE id = 4")).await;
    let world =
        World::new(backend, &app(&postgres, &smtp, "reminder", &["sign-up", "remind"])).await;
    world.send_all([1, 1, 2, 3, 4].map(|user| world.job("sign-up", json!({ "user": user })))).await;
    world.pass(4 * DAY, 2).await;
    let waiting = world.jobs_in(State::Scheduled).await;
    assert_eq!((waiting.len(), smtp.mails().len()), (4, 0));

    postgres.sql("UPDATE users SET subscribed = true WHERE id = 2").await;
    world
        .admin()
        .cancel_scheduled(
            &waiting.iter().find(|job| job.payload.get() == r#"{"user":3}"#).unwrap().id,
        )
        .await
        .unwrap();
    world.pass(DAY + MINUTE, 2).await;
    assert_eq!(
        (smtp.recipients(), world.failure_kinds().await),
        (addresses([1]), vec![Kind::Permanent])
    );
    postgres.sql("UPDATE users SET email = 'u004@example.test' WHERE id = 4").await;
    world.engine.failed.retry(&world.failures().await).await.unwrap();
    world.drain().await;
    assert_eq!(smtp.recipients(), addresses([1, 4]));
}

async fn a_trial_is_one_handler_that_an_event_ends_early(backend: Backend) {
    let smtp = Server::new("smtp").await;
    let config = format!(
        "[jobs.trial]\nplugin = \"@trial\"\nonce = true\nmail = true\n[mail]\ntransport = '{}'\nfrom = 'jobs@example.test'",
        smtp.url()
    );
    let world = World::new(backend, &config).await;
    let mut ids = Vec::new();
    for (user, email) in (1..).zip(addresses([1, 2, 3])) {
        ids.push(world.send(world.job("trial", json!({ "user": user, "email": email }))).await);
    }
    world.pass(4 * DAY, 2).await;
    assert_eq!((world.jobs_in(State::Sleeping).await.len(), smtp.mails().len()), (3, 3));

    world.event("subscribed", "2", json!({ "plan": "pro" })).await;
    world.steer(jobwick::admin::Order::Cancel, &ids[2]).await;
    world.drain().await;
    assert_eq!(world.result_of(&ids[1]).await, "subscribed to pro");
    world.pass(DAY + MINUTE, 2).await;
    assert_eq!(world.result_of(&ids[0]).await, "reminded");
    assert_eq!(smtp.recipients(), addresses([1, 1, 2, 3]));
}

async fn an_order_that_cannot_be_shipped_is_refunded(backend: Backend) {
    let job = |name| {
        format!(
            "[jobs.{name}]\nplugin = \"@checkout\"\nonce = true\nattempts = 2\nhttp = ['@site']\nvars = {{ api = '@site/api' }}\n"
        )
    };
    let world = World::new(backend, &(job("checkout") + &job("ship"))).await;
    world.site.on("/api", |request| match (&*request.path, request.json()["order"].as_u64()) {
        ("/api/parcels", Some(2)) => Reply::status(409),
        (path, order) => {
            Reply::new(200, json!({ "id": format!("{path}/{}", order.unwrap_or(0)) }).to_string())
        }
    });
    let order = |order| world.job("checkout", json!({ "order": order, "cents": 1999 }));
    let ids = [world.send(order(1)).await, world.send(order(2)).await];
    world.pass(5 * MINUTE, 3).await;
    assert_eq!(world.result_of(&ids[0]).await, json!({ "parcel": "/api/parcels/1" }));
    assert_has(&world.result_of(&ids[1]).await["why"], "409");
    assert_eq!(world.steps(&ids[1]).await, ["charge done", "ship failed", "refund done"]);
    assert_eq!(world.site.hits("/api/charges"), 2);
    assert_eq!(world.site.posted("/api/refunds"), [json!({ "charge": "/api/charges/2" })]);
}
