//! Reports the status that a URL answers with. With the `base_url` var, it asks that origin
//! instead, so that a list of production URLs can be checked against staging.

use jobwick_sdk::{Context, Error};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::{ParseError, Url};

#[derive(Deserialize)]
struct Link {
    #[serde(default)]
    id: Value,
    url: String,
}

#[derive(Serialize)]
struct Checked {
    id: Value,
    url: String,
    status: u16,
}

fn check_url(cx: &Context, link: Link) -> Result<Checked, Error> {
    let base = cx.var("base_url").map(Url::parse).transpose();
    let base = base.map_err(|error| Error::permanent(error).context("base_url is malformed"))?;
    let target = target(link.url.trim(), base)
        .map_err(|why| Error::permanent(format!("the URL is malformed: {why}")))?;

    let response = cx.http().get(&target).discard_body().send()?;
    let status = response.status();
    if matches!(status, 429 | 502..=504) {
        response.error_for_status()?;
    }
    if status >= 400 {
        cx.log(format_args!("{} answered {status}", target.path()));
    }
    Ok(Checked { id: link.id, url: link.url, status })
}

fn target(text: &str, base: Option<Url>) -> Result<Url, String> {
    let url = match (Url::parse(text), &base) {
        (Err(ParseError::RelativeUrlWithoutBase), Some(base)) if text.starts_with('/') => {
            base.join(text)
        }
        (Err(ParseError::RelativeUrlWithoutBase), Some(_)) => {
            return Err("it must start with http://, https:// or /".into());
        }
        (parsed, _) => parsed,
    };
    let url = url.map_err(|error| error.to_string())?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("it must start with http:// or https://".into());
    }
    let Some(mut base) = base else { return Ok(url) };
    base.set_path(url.path());
    base.set_query(url.query());
    Ok(base)
}

jobwick_sdk::export!(check_url);
