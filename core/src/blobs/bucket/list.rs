//! The requests on a bucket as a whole: to list its objects and its open uploads, and to make it.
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

    pub async fn create(&self) -> Result<()> {
        // S3 refuses to be told its first region.
        let settings = match &*self.region {
            "us-east-1" => String::new(),
            region => format!(
                "<CreateBucketConfiguration><LocationConstraint>{region}</LocationConstraint></CreateBucketConfiguration>"
            ),
        };
        self.request(Method::PUT, Vec::new(), settings).await.map(drop)
    }

    async fn ask<T: DeserializeOwned>(&self, query: Vec<(&str, &str)>) -> Result<T> {
        quick_xml::de::from_str(&self.request(Method::GET, query, String::new()).await?)
            .map_err(|why| Error::new(Cause::Refused, format!("the answer is not S3's: {why}")))
    }

    async fn request(
        &self,
        method: Method,
        query: Vec<(&str, &str)>,
        body: String,
    ) -> Result<String> {
        let options = SignedUrlOptions::new().with_query(query);
        let url =
            self.store.signed_url_opts(method.clone(), &Path::ROOT, 15 * MINUTE, &options).await?;
        let lost = |error: reqwest::Error| error::of_connection(&error.without_url());
        let response = self.http.request(method, url).body(body).send().await.map_err(lost)?;
        let status = response.status();
        let body = response.text().await.map_err(lost)?;
        if !status.is_success() {
            return Err(error::of_answer(status, &body));
        }
        Ok(body)
    }
}
