//! Lists a bucket's objects, and its open uploads.
//!
//! `object_store` knows no list of uploads. Its list of objects cannot tell a folder's marker from
//! an empty file, and fails whole at a key with two slashes in a row.

use http::Method;
use object_store::path::Path;
use object_store::signer::{SignedUrlOptions, Signer};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::connect::Connection;
use super::error;
use crate::blobs::{Cause, Error, Result};
use crate::time::{MINUTE, Time};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Objects {
    #[serde(default)]
    pub contents: Vec<Object>,
    #[serde(default)]
    pub is_truncated: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Object {
    pub key: String,
    pub size: u64,
    pub last_modified: jiff::Timestamp,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Uploads {
    #[serde(default)]
    upload: Vec<Upload>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Upload {
    key: String,
    upload_id: String,
    initiated: Option<jiff::Timestamp>,
}

impl Connection {
    pub async fn objects(&self, prefix: &str, after: Option<&str>, most: usize) -> Result<Objects> {
        let most = most.to_string();
        let mut query = vec![("list-type", "2"), ("prefix", prefix), ("max-keys", &most)];
        query.extend(after.map(|after| ("start-after", after)));
        self.ask(query).await
    }

    /// The ids of the uploads to `path` that began by `time`.
    pub async fn uploads(&self, path: &str, time: Time) -> Result<Vec<String>> {
        let Uploads { mut upload } = self.ask(vec![("uploads", ""), ("prefix", path)]).await?;
        upload.retain(|upload| {
            upload.key == path && upload.initiated.is_some_and(|began| Time::from(began) <= time)
        });
        Ok(upload.into_iter().map(|upload| upload.upload_id).collect())
    }

    async fn ask<T: DeserializeOwned>(&self, query: Vec<(&str, &str)>) -> Result<T> {
        let options = SignedUrlOptions::new().with_query(query);
        let url =
            self.store.signed_url_opts(Method::GET, &Path::ROOT, 15 * MINUTE, &options).await?;
        let lost = |error: reqwest::Error| error::of_connection(&error.without_url());
        let response = self.http.get(url).send().await.map_err(lost)?;
        let status = response.status();
        let body = response.text().await.map_err(lost)?;
        if !status.is_success() {
            return Err(error::of_answer(status, &body));
        }
        quick_xml::de::from_str(&body)
            .map_err(|why| Error::new(Cause::Refused, format!("the answer is not S3's: {why}")))
    }
}
