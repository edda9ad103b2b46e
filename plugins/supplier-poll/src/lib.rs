//! Polls one operation of a SOAP service, and keeps the answer in the cache for other jobs.
//!
//! There is nothing here about outages. The breaker sees the failed calls, and parks the polls.

use std::time::Duration;

use jobwick_sdk::{Context, Error};
use quick_xml::escape::escape;
use serde::Deserialize;

#[derive(Deserialize)]
struct Envelope {
    #[serde(rename = "Body")]
    body: Body,
}

#[derive(Deserialize)]
struct Body {
    #[serde(rename = "Fault")]
    fault: Option<Fault>,
    #[serde(rename = "Result")]
    result: Option<String>,
}

#[derive(Deserialize)]
struct Fault {
    faultstring: String,
}

fn poll(cx: &Context, (): ()) -> Result<String, Error> {
    let (operation, user) = (cx.require_var("operation")?, escape(cx.require_var("user")?));
    let password = escape(cx.secret("password")?);
    let request = format!(
        "<soap:Envelope xmlns:soap=\"http://schemas.xmlsoap.org/soap/envelope/\"><soap:Body>\
         <{operation}><User>{user}</User><Password>{password}</Password></{operation}>\
         </soap:Body></soap:Envelope>"
    );
    let post = cx.http().post(cx.require_var("url")?).header("soapaction", operation);
    let mut response =
        post.header("content-type", "text/xml; charset=utf-8").body(request).send()?;
    // A SOAP fault comes with status 500.
    if response.status() != 500 {
        response = response.error_for_status()?;
    }
    let Envelope { body } = quick_xml::de::from_str(response.text()?)?;
    if let Some(fault) = body.fault {
        return Err(Error::retry(format!("{operation}: {}", fault.faultstring)));
    }
    let result = body.result.ok_or_else(|| Error::retry("the answer has no Result"))?;
    cx.cache("supplier").set(operation, &result, Duration::from_hours(1))?;
    Ok(result)
}

jobwick_sdk::export!(poll);

#[cfg(test)]
mod tests {
    use jobwick_sdk::testing::{Harness, Outcome};

    #[test]
    fn the_password_is_escaped_and_the_answer_is_cached() {
        let mut job = Harness::new();
        job.var("url", "https://soap.test")
            .var("user", "shop")
            .var("operation", "GetStock")
            .secret("password", "a<b");
        job.http(
            "POST",
            "https://soap.test",
            200,
            "<s:Envelope><s:Body><Result>12</Result></s:Body></s:Envelope>",
        );
        let run = job.run(super::poll, ());
        assert_eq!(run.outcome, Outcome::Ok("12".into()));
        assert!(
            str::from_utf8(&run.requests[0].body).unwrap().contains("<Password>a&lt;b</Password>")
        );
        assert_eq!(job.cached("supplier", "GetStock"), Some(serde_json::json!("12")));
    }
}
