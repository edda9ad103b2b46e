//! Messages from other producers, by their documented shapes. `tests/e2e` has real ones.

use jobwick::config::{Config, Source};
use jobwick::routes::read_message;
use jobwick::time::Time;

use crate::support::*;

pub fn routed() -> Config {
    let routes = [
        ("s3", "uploads/*.json"),
        ("sns", "orders"),
        ("eventbridge", "shop/*"),
        ("cloudevents", "com.shop.*"),
        ("laravel", r"App\Jobs\*"),
        ("raw", "PING *"),
    ];
    let text = routes.map(|(from, pattern)| format!("[jobs.{from}]\nplugin = 'a.wasm'\n[[routes]]\nfrom = '{from}'\nmatch = '{pattern}'\njob = '{from}'\n")).concat();
    Source::new("jobwick.toml", text).parse(&Default::default()).unwrap()
}

fn read(body: impl ToString) -> Result<(String, Value), String> {
    read_message(&routed(), &body.to_string(), "message-1", Time::default())
        .map(|job| (job.job, serde_json::from_str(job.payload.get()).unwrap()))
}

fn sns(topic: &str, message: impl ToString) -> Value {
    json!({ "Type": "Notification", "TopicArn": format!("arn:aws:sns:eu-west-1:1:{topic}"), "Message": message.to_string(), "UnsubscribeURL": "https://sns.test/hush" })
}

pub fn laravel(command: &str) -> Value {
    json!({ "displayName": "Welcome", "job": r"Illuminate\Queue\CallQueuedHandler@call", "data": { "commandName": r"App\Jobs\Welcome", "command": command } })
}

pub const PHP: &str = "O:16:\"App\\Jobs\\Welcome\":4:{s:7:\"\0*\0name\";s:4:\"Zo\u{eb}\";s:4:\"tags\";a:2:{i:0;d:1.5;i:1;b:1;}s:3:\"map\";a:1:{i:5;N;}s:5:\"queue\";N;}";

#[test]
fn an_s3_key_is_decoded_whether_it_comes_directly_or_inside_sns() {
    let event = json!({ "Records": [{ "eventSource": "aws:s3", "s3": { "bucket": { "name": "uploads" }, "object": { "key": "year%3D2025/a+b%2Bc.json" } } }] });
    for body in [event.clone(), sns("any", event)] {
        let (job, payload) = read(body).unwrap();
        assert_eq!((&*job, &payload["records"][0]["key"]), ("s3", &json!("year=2025/a b+c.json")));
    }
}

#[tokio::test]
async fn s3s_test_event_is_dropped_with_no_alert() {
    let world = World::embedded("").await;
    let event = json!({ "Service": "Amazon S3", "Event": "s3:TestEvent", "Bucket": "uploads" });
    world.send_raw(&event).await;
    world.send_raw(sns("any", event)).await;
    world.drain().await;
    assert_eq!(
        (world.is_empty().await, world.failures().await.len(), world.site.hits("/alert")),
        (true, 0, 0)
    );
}

#[test]
fn each_producers_message_goes_to_its_routes_job() {
    let bridged =
        json!({ "source": "shop", "detail-type": "Paid", "detail": { "order": i64::MAX } });
    for (body, job, payload) in [
        (sns("orders", json!({ "order": 7 })).to_string(), "sns", json!({ "order": 7 })),
        (sns("orders", "plain text").to_string(), "sns", json!("plain text")),
        (sns("other", json!({ "job": "raw", "payload": 1 })).to_string(), "raw", json!(1)),
        (bridged.to_string(), "eventbridge", bridged.clone()),
        (json!({ "specversion": "1.0", "type": "com.shop.paid", "source": "/shop", "data_base64": "eyJhIjoxfQ==" }).to_string(), "cloudevents", json!({ "a": 1 })),
        (laravel(PHP).to_string(), "laravel", json!({ "name": "Zoë", "tags": [1.5, true], "map": { "5": null } })),
        ("PING 7".into(), "raw", json!("PING 7")),
    ] {
        assert_eq!(read(&body), Ok((job.into(), payload)), "{body}");
    }
}

#[test]
fn what_cannot_be_read_says_why() {
    let deep = format!("O:1:\"A\":1:{{s:1:\"a\";{}", "a:1:{i:0;".repeat(100_000));
    let bodies = [
        sns("other", "text"),
        laravel("eyJpdiI6"),
        laravel(&PHP[..40]),
        laravel(&deep),
        json!({ "@pointer": "laravel:sqs-payloads:1" }),
        json!(["software.amazon.payloadoffloading.PayloadS3Pointer", {}]),
    ];
    insta::assert_snapshot!(bodies.map(|body| read(body).unwrap_err()).join("\n"));
}

#[test]
fn a_message_that_only_looks_like_an_envelope_is_routed() {
    let text = "[jobs.all]\nplugin = 'a.wasm'\n[[routes]]\nfrom = 'raw'\nmatch = '*'\njob = 'all'";
    let config = Source::new("jobwick.toml", text).parse(&Default::default()).unwrap();
    let body = r#"{"v":1,"id":"event-1","type":"paid","payload":{}}"#;
    assert_eq!(read_message(&config, body, "message-1", Time::default()).unwrap().job, "all");
}

#[test]
fn a_route_gives_the_defaults_that_laravel_leaves_out() {
    let text = "[jobs.a]\nplugin = 'a.wasm'\n[[routes]]\nfrom = 'laravel'\njob = 'a'\ndefaults = { notify = true, tries = 3 }";
    let config = Source::new("jobwick.toml", text).parse(&Default::default()).unwrap();
    let body = laravel(r#"O:1:"W":1:{s:5:"tries";N;}"#).to_string();
    let job = read_message(&config, &body, "message-1", Time::default()).unwrap();
    assert_eq!(job.payload.get(), r#"{"tries":null,"notify":true}"#);
}

#[test]
fn laravels_deduplicator_is_passed_over_and_any_other_closure_is_refused() {
    let closure = r#"O:47:"Laravel\SerializableClosure\SerializableClosure":1:{s:12:"serializable";a:2:{s:4:"this";r:1;s:3:"use";C:1:"X":2:{};}}}"#;
    let with = |name: &str| {
        read(laravel(&format!(r#"O:1:"W":2:{{s:{}:"{name}";{closure}s:2:"id";i:7;}}"#, name.len())))
    };
    assert_eq!(with("deduplicator").unwrap().1, json!({ "id": 7 }));
    assert_has(with("callback").unwrap_err(), "closure");
}
