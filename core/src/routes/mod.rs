//! Makes jobs and events of the messages that other producers put on a queue, by the config's routes.

mod event;
mod php;

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::IndexMap;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::config::{Config, Origin, Route};
use crate::job::{Envelope, Finished, Json, json, parse_json};
use crate::limits;
use crate::time::Time;

/// One way to read a message.
struct Reading {
    origin: Origin,
    /// What a route's `match` is tried on. The first is the one to suggest.
    names: Vec<String>,
    payload: Result<Json, String>,
    traceparent: Option<String>,
}

/// The top level of a JSON object.
struct Fields<'a>(HashMap<String, &'a RawValue>);

impl<'a> Fields<'a> {
    fn of(json: &'a str) -> Self {
        Self(serde_json::from_str(json).unwrap_or_default())
    }

    fn raw(&self, name: &str) -> Option<&'a str> {
        self.0.get(name).map(|value| value.get())
    }

    fn text(&self, name: &str) -> Option<String> {
        serde_json::from_str(self.raw(name)?).ok()
    }
}

/// JSON as it is, and anything else as a string.
fn content(text: &str) -> Json {
    parse_json(text).unwrap_or_else(|_| json(&text))
}

/// The job that a body stands for. An error says why there is none, and what would make one.
pub fn read_message(
    config: &Config,
    body: &str,
    message_id: &str,
    sent: Time,
) -> Result<Envelope, String> {
    if Envelope::is_ours(body)
        && let Ok(envelope) = Envelope::decode(body, message_id, sent)
    {
        return Ok(envelope);
    }
    let outer = Fields::of(body);
    let notified =
        outer.text("Message").filter(|_| outer.text("Type").as_deref() == Some("Notification"));
    let topic = notified.as_ref().and(outer.text("TopicArn"));
    let inner = notified.as_deref().filter(|_| topic.is_some()).unwrap_or(body);
    let fields = Fields::of(inner);
    let blank = |job: &str, payload| Envelope::with_id(message_id.into(), job, payload, sent);

    // S3 sends this once, when a notification is set up.
    if fields.text("Event").as_deref() == Some("s3:TestEvent") {
        let mut nothing_to_do = blank("", json(&()));
        nothing_to_do.state.finished = Some(Finished { result: json(&()) });
        return Ok(nothing_to_do);
    }
    let known = laravel(&fields)
        .or_else(|| s3(&fields))
        .or_else(|| event_bridge(&fields, inner))
        .or_else(|| cloud_event(&fields));
    let decoded = known.is_none().then(|| match event::is_meant(&fields) {
        true => event::decode(inner, message_id, sent),
        false => Envelope::decode(inner, message_id, sent),
    });
    let by_topic = topic.map(|arn| {
        let names = vec![arn.rsplit(':').next().unwrap_or_default().to_owned(), arn];
        Reading { origin: Origin::Sns, names, payload: Ok(content(inner)), traceparent: None }
    });
    let raw = Reading {
        origin: Origin::Raw,
        names: vec![body.into()],
        payload: Ok(content(body)),
        traceparent: None,
    };
    let readings: Vec<_> = [known, by_topic, Some(raw)].into_iter().flatten().collect();

    let route = |reading: &Reading| {
        config.routes.iter().find(|route| route.takes(reading.origin, &reading.names))
    };
    let routed = readings.iter().find_map(|reading| Some((reading, route(reading)?)));
    match (decoded, routed) {
        (Some(Ok(envelope)), routed)
            if routed.is_none()
                || config.jobs.contains_key(&envelope.job)
                || envelope.is_signal() && fields.raw("v").is_some() =>
        {
            Ok(envelope)
        }
        (_, Some((reading, route))) => {
            let traceparent = reading.traceparent.clone().filter(|trace| {
                trace.len() <= limits::ID && trace.bytes().all(|byte| byte.is_ascii_graphic())
            });
            let payload = with_defaults(reading.payload.clone()?, route);
            match &route.job {
                Some(job) => Ok(Envelope { traceparent, ..blank(job, payload) }),
                None => event::routed(route, payload, message_id, sent),
            }
        }
        (decoded, None) => Err(match (&readings[0], decoded) {
            (Reading { origin: Origin::Raw, .. }, Some(Err(why))) => {
                pointer(&fields, inner).map_or(why, str::to_owned)
            }
            (Reading { payload: Err(why), .. }, _) => why.clone(),
            (Reading { origin, names, .. }, _) => {
                let name = limits::shorten(&names[0], limits::ID);
                format!(
                    "no route takes this {origin} message; add [[routes]] with from = \"{origin}\", match = '{name}' and a job"
                )
            }
        }),
    }
}

/// A payload that is no object stays as it is.
fn with_defaults(payload: Json, route: &Route) -> Json {
    let wanted = Some(payload.get()).filter(|_| !route.defaults.is_empty());
    let fields = wanted.and_then(|text| serde_json::from_str::<IndexMap<String, Json>>(text).ok());
    let Some(mut fields) = fields else { return payload };
    for (name, value) in &route.defaults {
        fields.entry(name.clone()).or_insert_with(|| value.clone());
    }
    json(&fields)
}

fn pointer(fields: &Fields, body: &str) -> Option<&'static str> {
    if fields.raw("@pointer").is_some() {
        return Some(
            "the body points into Laravel's cache, which Jobwick cannot read; send a smaller job",
        );
    }
    let offloaded =
        body.starts_with('[') && body[..body.floor_char_boundary(100)].contains("S3Pointer");
    offloaded.then_some("the body points to an S3 object, which Jobwick does not fetch; route it with from = \"raw\", and fetch it in the job")
}

fn laravel(fields: &Fields) -> Option<Reading> {
    let (handler, shown, data) =
        (fields.text("job")?, fields.text("displayName")?, fields.raw("data")?);
    let object = Fields::of(data);
    let (names, payload) = match (object.text("commandName"), object.text("command")) {
        (Some(class), Some(command)) if command.starts_with("O:") => {
            (vec![class, shown], php::job_properties(&command).map(|properties| json(&properties)))
        }
        (Some(class), Some(_)) => (
            vec![class, shown],
            Err("the Laravel job is encrypted; remove ShouldBeEncrypted from its class".into()),
        ),
        _ => (vec![shown, handler], Ok(content(data))),
    };
    Some(Reading {
        origin: Origin::Laravel,
        names,
        payload,
        traceparent: fields.text("traceparent"),
    })
}

fn s3(fields: &Fields) -> Option<Reading> {
    let records: Vec<Value> = serde_json::from_str(fields.raw("Records")?).ok()?;
    let simple = |record: &Value| {
        let (bucket, object) = (record["s3"]["bucket"]["name"].as_str()?, &record["s3"]["object"]);
        // The key is form-encoded: `+` is a space.
        let key = object["key"].as_str()?.replace('+', " ");
        let key = percent_encoding::percent_decode_str(&key).decode_utf8_lossy();
        let record = json!({
            "bucket": bucket, "key": key, "size": object["size"], "etag": object["eTag"],
            "version_id": object["versionId"], "event": record["eventName"], "time": record["eventTime"],
        });
        Some(([bucket.to_owned(), format!("{bucket}/{key}")], record))
    };
    let from_s3 =
        records.iter().map(|record| simple(record).filter(|_| record["eventSource"] == "aws:s3"));
    let (names, records): (Vec<_>, Vec<_>) = from_s3.collect::<Option<_>>()?;
    Some(Reading {
        origin: Origin::S3,
        names: names.into_iter().next()?.into(),
        payload: Ok(json(&json!({ "records": records }))),
        traceparent: None,
    })
}

fn event_bridge(fields: &Fields, body: &str) -> Option<Reading> {
    let (source, kind, _) =
        (fields.text("source")?, fields.text("detail-type")?, fields.raw("detail")?);
    Some(Reading {
        origin: Origin::EventBridge,
        names: vec![format!("{source}/{kind}"), source, kind],
        payload: Ok(content(body)),
        traceparent: None,
    })
}

fn cloud_event(fields: &Fields) -> Option<Reading> {
    let (_, kind, source) =
        (fields.text("specversion")?, fields.text("type")?, fields.text("source")?);
    let payload = match fields.text("data_base64") {
        Some(encoded) => {
            let bytes = BASE64_STANDARD
                .decode(&encoded)
                .map_err(|_| "the event's `data_base64` is not base64".to_owned());
            bytes.map(|bytes| {
                str::from_utf8(&bytes).map_or_else(|_| json(&json!({ "base64": encoded })), content)
            })
        }
        None => Ok(content(fields.raw("data").unwrap_or("{}"))),
    };
    Some(Reading {
        origin: Origin::CloudEvents,
        names: vec![kind.clone(), format!("{source}/{kind}")],
        payload,
        traceparent: fields.text("traceparent"),
    })
}
