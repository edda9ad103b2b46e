//! Writes an object: in one request if it is small, and otherwise in parts that overlap.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use object_store::aws::AmazonS3;
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{Attribute, Attributes, ObjectStore, PutPayload};
use tokio::task::JoinSet;

use crate::blobs::{Cause, Error, OpenUpload, Result, UploadNotes, WriteOptions, Writer};
use crate::limits::FILE_PART;
use crate::time::{Clock, SystemClock};

const MOST_AT_ONCE: usize = 3;

pub(super) struct Upload {
    store: AmazonS3,
    path: Path,
    attributes: Attributes,
    notes: Option<Arc<dyn UploadNotes>>,
    at_once: usize,

    /// What has gathered for the next part.
    pieces: Vec<Bytes>,
    gathered: usize,
    /// Set from the first part until the upload has ended.
    id: Option<String>,
    sending: JoinSet<Result<(usize, PartId)>>,
    sent: Vec<(usize, PartId)>,
}

impl Upload {
    pub fn new(store: AmazonS3, path: Path, content_type: String, options: WriteOptions) -> Self {
        Self {
            store,
            path,
            attributes: [(Attribute::ContentType, content_type)].into_iter().collect(),
            notes: options.notes,
            at_once: (options.room / FILE_PART).saturating_sub(1).clamp(1, MOST_AT_ONCE),
            pieces: Vec::new(),
            gathered: 0,
            id: None,
            sending: JoinSet::new(),
            sent: Vec::new(),
        }
    }

    /// It is noted before it exists, so that no crash leaves an upload that nobody knows of.
    pub async fn begin(&mut self) -> Result<String> {
        let mut open =
            OpenUpload { path: self.path.to_string(), id: None, began: SystemClock.now() };
        self.note(&open).await?;
        let id =
            self.store.create_multipart_opts(&self.path, self.attributes.clone().into()).await?;
        self.id = Some(id.clone());
        open.id = Some(id.clone());
        self.note(&open).await.map(|()| id)
    }

    async fn note(&mut self, open: &OpenUpload) -> Result<()> {
        let Some(notes) = &self.notes else { return Ok(()) };
        let store_down =
            |error| Error::new(Cause::Local, format!("the store is unavailable: {error:#}"));
        notes.note(open).await.map_err(store_down)
    }

    async fn close(&mut self) {
        self.id = None;
        if let Some(notes) = &self.notes {
            notes.forget().await;
        }
    }

    fn take_gathered(&mut self) -> PutPayload {
        self.gathered = 0;
        self.pieces.drain(..).collect()
    }

    async fn send_part(&mut self) -> Result<()> {
        let id = match self.id.clone() {
            Some(id) => id,
            None => self.begin().await?,
        };
        self.wait_for_parts(self.at_once - 1).await?;
        let number = self.sent.len() + self.sending.len();
        let (store, path, part) = (self.store.clone(), self.path.clone(), self.take_gathered());
        self.sending
            .spawn(async move { Ok((number, store.put_part(&path, &id, number, part).await?)) });
        Ok(())
    }

    /// Until no more than `most` are on their way.
    async fn wait_for_parts(&mut self, most: usize) -> Result<()> {
        while self.sending.len() > most
            && let Some(sent) = self.sending.join_next().await
        {
            self.sent.push(sent.map_err(|error| Error::new(Cause::Local, error))??);
        }
        Ok(())
    }
}

#[async_trait]
impl Writer for Upload {
    async fn write(&mut self, mut piece: Bytes) -> Result<()> {
        // Some servers want all parts but the last to have one size.
        while !piece.is_empty() {
            if self.gathered == FILE_PART {
                self.send_part().await?;
            }
            let fitting = piece.split_to(piece.len().min(FILE_PART - self.gathered));
            self.gathered += fitting.len();
            self.pieces.push(fitting);
        }
        Ok(())
    }

    async fn finish(&mut self) -> Result<()> {
        let Some(id) = self.id.clone() else {
            let content = self.take_gathered();
            self.store.put_opts(&self.path, content, self.attributes.clone().into()).await?;
            return Ok(());
        };
        self.send_part().await?;
        self.wait_for_parts(0).await?;
        self.sent.sort_by_key(|(number, _)| *number);
        let parts = self.sent.drain(..).map(|(_, part)| part).collect();
        self.store.complete_multipart(&self.path, &id, parts).await?;
        self.close().await;
        Ok(())
    }

    async fn abort(&mut self) {
        self.sending.shutdown().await;
        if let Some(id) = self.id.clone()
            && self.store.abort_multipart(&self.path, &id).await.is_ok()
        {
            self.close().await;
        }
    }

    fn held(&self) -> usize {
        self.gathered + self.pieces.len() * size_of::<Bytes>() + self.sending.len() * FILE_PART
    }
}
