//! Files under a prefix in a bucket, on S3 or on a server that speaks its protocol.

mod connect;
mod error;
mod list;
mod upload;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use http::{Method, StatusCode};
use object_store::multipart::MultipartStore;
use object_store::path::Path;
use object_store::signer::Signer;
use object_store::{Attribute, GetOptions, GetRange, GetResult, ObjectStore, ObjectStoreExt};
use tokio::sync::OnceCell;

use super::{
    Blobs, Cause, Error, Info, Key, OpenUpload, Page, Reader, Result, Span, WriteOptions, Writer,
};
use crate::backend::Aws;
use crate::backend::aws::Sqs;
use crate::config::{BackendKind, Config, Location};
use crate::limits;
use crate::time::{MINUTE, SystemClock, Time};
use connect::{Connection, Name};
use upload::Upload;

pub(super) struct Bucket {
    name: Name,
    /// Empty, or ends with a slash.
    prefix: String,
    location: Location,
    aws: Aws,
    connection: OnceCell<Connection>,
}

impl Bucket {
    pub fn new(bucket: String, prefix: String, location: &Location, aws: &Aws) -> Self {
        Self::named(Name::Given(bucket), prefix, location.clone(), aws)
    }

    /// One of those that the Terraform module makes, by the start of its name.
    pub fn of_module(start: &'static str, config: &Config, aws: &Aws) -> Option<Self> {
        (config.backend.kind == BackendKind::Aws).then(|| {
            let queues = Sqs::new(aws.clone(), config.topology(), Arc::new(SystemClock)).into();
            let name = Name::OfModule { start, deployment: config.backend.name().into(), queues };
            Self::named(name, String::new(), Location::default(), aws)
        })
    }

    fn named(name: Name, prefix: String, location: Location, aws: &Aws) -> Self {
        Self { name, prefix, location, aws: aws.clone(), connection: OnceCell::new() }
    }

    async fn connection(&self) -> Result<&Connection> {
        let connect = || Box::pin(Connection::new(&self.name, &self.location, &self.aws));
        let connection = self.connection.get_or_try_init(connect).await;
        connection.map_err(|error| Error::new(Cause::Local, format!("{error:#}")))
    }

    fn path(&self, key: Key) -> Result<Path> {
        parse(&format!("{}{key}", self.prefix))
    }

    async fn fetch(&self, key: Key<'_>, options: GetOptions) -> Result<Option<GetResult>> {
        let (connection, path) = (self.connection().await?, self.path(key)?);
        let error = match connection.store.get_opts(&path, options).await {
            Ok(found) => return Ok(Some(found)),
            Err(error) => error,
        };
        match error::answer(&error) {
            Some((StatusCode::NOT_FOUND, body)) if body.contains("NoSuchKey") => Ok(None),
            // With no body, a 404 may be about the bucket. And AWS answers 403 for a missing object,
            // where one may list only a prefix.
            Some((status @ (StatusCode::NOT_FOUND | StatusCode::FORBIDDEN), _)) => {
                let listed = connection.objects(path.as_ref(), None, 1).await?.contents;
                let exists = listed.iter().any(|object| object.key == path.as_ref());
                if exists && status == StatusCode::FORBIDDEN { Err(error.into()) } else { Ok(None) }
            }
            _ => Err(error.into()),
        }
    }

    async fn upload(&self, key: Key<'_>, mut options: WriteOptions) -> Result<Upload> {
        let content_type = options.content_type.take().unwrap_or_else(|| key.content_type().into());
        let store = self.connection().await?.store.clone();
        Ok(Upload::new(store, self.path(key)?, content_type, options))
    }
}

fn parse(path: &str) -> Result<Path> {
    Path::parse(path).map_err(|error| Error::new(Cause::Invalid, error))
}

/// Gathers the chunks in which a body arrives into whole pieces.
fn pieces(
    chunks: BoxStream<'static, object_store::Result<Bytes>>,
    length: u64,
) -> BoxStream<'static, Result<Vec<u8>>> {
    let next = async |(mut chunks, mut chunk, left): (
        BoxStream<'static, object_store::Result<Bytes>>,
        Bytes,
        u64,
    )| {
        let wanted = left.min(limits::FILE_PIECE as u64) as usize;
        let mut piece = Vec::with_capacity(wanted);
        while piece.len() < wanted {
            if chunk.is_empty() {
                let cut = || Error::new(Cause::Outage, "the server's answer was cut short");
                chunk = chunks.try_next().await?.ok_or_else(cut)?;
            }
            piece.extend_from_slice(&chunk.split_to(chunk.len().min(wanted - piece.len())));
        }
        Ok((wanted > 0).then(|| (piece, (chunks, chunk, left - wanted as u64))))
    };
    stream::try_unfold((chunks, Bytes::new(), length), next).boxed()
}

#[async_trait]
impl Blobs for Bucket {
    fn address(&self) -> Option<String> {
        let bucket = match &self.name {
            Name::Given(bucket) => bucket,
            Name::OfModule { .. } => &self.connection.get()?.bucket,
        };
        Some(format!("s3://{bucket}/{}", self.prefix))
    }

    async fn stat(&self, key: Key<'_>) -> Result<Option<Info>> {
        let found = self.fetch(key, GetOptions { head: true, ..GetOptions::default() }).await?;
        Ok(found.map(|GetResult { meta, attributes, .. }| {
            let stated = attributes.get(&Attribute::ContentType).map(|kind| kind.as_ref());
            Info {
                key: key.to_string(),
                size: meta.size,
                modified: Time::from_millis(meta.last_modified.timestamp_millis()),
                content_type: Some(stated.unwrap_or_else(|| key.content_type()).into()),
            }
        }))
    }

    async fn list(&self, prefix: &str, after: Option<&str>) -> Result<Page> {
        let full = |text: &str| format!("{}{text}", self.prefix);
        let (prefix, after) = (full(prefix), after.map(full));
        let listed = self.connection().await?.objects(&prefix, after.as_deref(), 1000).await?;
        let mut page = Page::default();
        for object in listed.contents {
            let Some(key) = object.key.strip_prefix(&self.prefix) else { continue };
            page.next = listed.is_truncated.then(|| key.into());
            // A console marks a folder with an empty object.
            if !key.is_empty() && !key.ends_with('/') {
                let (size, modified) = (object.size, object.last_modified.into());
                page.files.push(Info { key: key.into(), size, modified, content_type: None });
            }
        }
        Ok(page)
    }

    async fn open(&self, key: Key<'_>, span: Span) -> Result<Option<Reader>> {
        let mut options = GetOptions::default();
        if span.offset > 0 || span.length.is_some() {
            // S3 refuses a range that is empty.
            let Some(Info { size, .. }) = self.stat(key).await? else { return Ok(None) };
            options.range = match span.length_in(size) {
                0 => return Ok(Some(Reader { length: 0, pieces: stream::empty().boxed() })),
                length => Some(GetRange::Bounded(span.offset..span.offset + length)),
            };
        }
        Ok(self.fetch(key, options).await?.map(|found| {
            let length = found.range.end - found.range.start;
            Reader { length, pieces: pieces(found.into_stream(), length) }
        }))
    }

    async fn create(&self, key: Key<'_>, options: WriteOptions) -> Result<Box<dyn Writer>> {
        Ok(Box::new(self.upload(key, options).await?))
    }

    async fn put(&self, key: Key<'_>, content: Bytes) -> Result<()> {
        self.connection().await?.store.put(&self.path(key)?, content.into()).await?;
        Ok(())
    }

    async fn delete(&self, key: Key<'_>) -> Result<()> {
        match self.connection().await?.store.delete(&self.path(key)?).await {
            Err(error) if error::answer(&error).is_some_and(is_gone) => Ok(()),
            deleted => Ok(deleted?),
        }
    }

    async fn link(&self, key: Key<'_>, lasts: Duration) -> Result<String> {
        let public = &self.connection().await?.public;
        Ok(public.signed_url(Method::GET, &self.path(key)?, lasts).await?.into())
    }

    async fn probe(&self, writes: bool) -> Result<()> {
        self.connection().await?.objects(&self.prefix, None, 1).await?;
        if writes {
            // An object would start the jobs that the bucket's events are routed to.
            let mut upload = self.upload(Key::new("probe")?, WriteOptions::default()).await?;
            upload.begin().await?;
            upload.abort().await;
        }
        Ok(())
    }

    async fn provision(&self) -> Result<()> {
        match self.probe(false).await {
            Err(error) if error.cause == Cause::Missing => self.connection().await?.create().await,
            probed => probed,
        }
    }

    async fn abort(&self, upload: &OpenUpload) -> Result<()> {
        let (connection, path) = (self.connection().await?, parse(&upload.path)?);
        let ids = match &upload.id {
            Some(id) => vec![id.clone()],
            None => connection.uploads(&upload.path, upload.began + MINUTE).await?,
        };
        for id in ids {
            match connection.store.abort_multipart(&path, &id).await {
                Err(error) if error::answer(&error).is_some_and(is_gone) => {}
                aborted => aborted?,
            }
        }
        Ok(())
    }
}

/// Whether the server knows the bucket, and not the object or the upload.
fn is_gone((status, body): (StatusCode, &str)) -> bool {
    status == StatusCode::NOT_FOUND && !body.contains("NoSuchBucket")
}
