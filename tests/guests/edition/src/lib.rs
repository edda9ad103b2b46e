//! One plugin of which tests make many versions, by changing the text of `EDITION` in its file.

use std::hint::black_box;
use std::time::Duration;

use jobwick_sdk::{Context, Error};

/// The result of each job. One that starts with `flaky` fails every fifth job, and `broken` all.
static EDITION: &str = "edition=file....";

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Work {
    /// A test renames this field to make an edition with another schema.
    serial_number: u32,
    /// A URL, in which `{edition}` stands for the edition.
    get: Option<String>,
    post: Option<String>,
    /// Every edition fails such a job.
    doomed: Option<bool>,
    /// Seconds to sleep, after a step that posts.
    nap: Option<u64>,
}

pub fn work(cx: &Context, work: Work) -> Result<String, Error> {
    let edition = black_box(EDITION)["edition=".len()..].trim_end_matches('.');
    let post = || {
        let mut urls = work.post.iter();
        urls.try_for_each(|url| cx.http().post(url).body(edition).send().map(drop))
    };
    match work.nap {
        Some(seconds) => {
            cx.once("post", post)?;
            cx.sleep("nap", Duration::from_secs(seconds))?;
        }
        None => post()?,
    }
    if let Some(url) = &work.get {
        cx.http().get(url.replace("{edition}", edition)).send()?.error_for_status()?;
    }
    let is_unlucky = edition.starts_with("flaky") && work.serial_number.is_multiple_of(5);
    if is_unlucky || edition.starts_with("broken") || work.doomed == Some(true) {
        return Err(Error::permanent(format!("{edition} has failed")));
    }
    Ok(edition.into())
}

jobwick_sdk::export!(
    #[schema]
    work
);
