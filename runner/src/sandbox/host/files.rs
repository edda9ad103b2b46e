//! The folders and buckets that a job type is granted. What a plugin writes is never recorded.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use encoding_rs::mem;
use futures::TryStreamExt;
use serde::Deserialize;
use serde_json::{Value, json};

use super::handles::{Reading, Writing};
use super::{Answer, Attempt, Live, live, misuse, options, or_answer, store_down, wit};
use crate::blobs::{Key, Span, WriteOptions};
use crate::config::JobType;
use crate::job::{self, Fault};
use crate::limits;
use crate::links::Link;
use crate::outbound::files::{Place, Use};
use crate::sandbox::recording::Body;
use crate::sandbox::tape::Noted;
use crate::time::{HOUR, SECOND};

impl Noted for Option<u64> {
    fn weight(&self) -> usize {
        0
    }
}

impl Noted for Body {
    fn weight(&self) -> usize {
        self.0.len()
    }
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct LinkOptions {
    expires_ms: Option<u64>,
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct CreateOptions {
    content_type: Option<String>,
}

fn place<'a>(
    attempt: &mut Option<Live>,
    job: &JobType,
    name: &'a str,
    wanted: Use,
) -> Result<Place<'a>, Fault> {
    let Live { outside, contacts, .. } = live(attempt);
    Place::granted(name, wanted, job, &outside.config, &outside.storage, contacts)
}

fn request(name: &str, key: &str) -> Arc<Value> {
    Arc::new(json!({ "name": name, "key": key }))
}

fn closed() -> Fault {
    misuse("the file has been closed")
}

impl Attempt {
    async fn write_piece(&mut self, handle: u32, piece: Bytes) -> Answer<()> {
        tokio::task::coop::consume_budget().await;
        let file = or_answer!(self.handles.writing.get_mut(&handle).ok_or_else(closed));
        let Writing { name, key, size, writer, held } = file;
        let Some(writer) = writer else {
            let refusal = self.tape.recorded_refusal("files.write", &request(name, key));
            return Ok(refusal.map_or(Ok(()), |fault| Err(fault.into())));
        };
        *size += piece.len() as u64;
        let write = async {
            if *size > limits::FILE {
                let limit = limits::bytes(limits::FILE as usize);
                return Err(misuse(format!("a file may have at most {limit}; split it")));
            }
            held.grow(piece.len())?;
            place(&mut self.live, &self.job, name, Use::Write)?
                .prepare(key, writer.write(piece))
                .await?;
            held.resize(writer.held())
        };
        let Err(fault) = write.await else { return Ok(Ok(())) };
        let request = request(name, key);
        wit::files::Host::close(self, handle).await?;
        Ok(self
            .tape
            .call::<()>("files.write", request, async { Err(fault) })
            .await?
            .map_err(Into::into))
    }
}

impl wit::files::Host for Attempt {
    async fn stat(&mut self, name: String, key: String) -> Answer<Option<String>> {
        let stat = async {
            let place = place(&mut self.live, &self.job, &name, Use::Read)?;
            let info = place.call(&key, place.blobs.stat(place.key(&key)?)).await?;
            Ok(info.map(|info| job::json(&info).to_string()))
        };
        Ok(self.tape.call("files.stat", request(&name, &key), stat).await?.map_err(Into::into))
    }

    async fn page(
        &mut self,
        name: String,
        prefix: String,
        after: Option<String>,
    ) -> Answer<String> {
        let request = Arc::new(json!({ "name": name, "prefix": prefix, "after": after }));
        let list = async {
            let place = place(&mut self.live, &self.job, &name, Use::Read)?;
            if prefix.len().max(after.as_ref().map_or(0, String::len)) > limits::FILE_KEY {
                return Err(misuse(format!(
                    "a prefix may have at most {} bytes",
                    limits::FILE_KEY
                )));
            }
            if Key::new(&format!("{prefix}x")).is_err() && prefix.len() < limits::FILE_KEY {
                return Err(misuse(format!("no key starts with {prefix:?}")));
            }
            let page = place.call(&prefix, place.blobs.list(&prefix, after.as_deref())).await?;
            Ok(job::json(&page).to_string())
        };
        Ok(self.tape.call("files.list", request, list).await?.map_err(Into::into))
    }

    async fn delete(&mut self, name: String, key: String) -> Answer<()> {
        let delete = async {
            let place = place(&mut self.live, &self.job, &name, Use::Write)?;
            place.change(&key, place.blobs.delete(place.key(&key)?)).await
        };
        Ok(self.tape.call("files.delete", request(&name, &key), delete).await?.map_err(Into::into))
    }

    async fn link(&mut self, name: String, key: String, how: String) -> Answer<String> {
        let lasts =
            or_answer!(options::<LinkOptions>(&how)).expires_ms.map_or(HOUR, Duration::from_millis);
        let now = self.tape.watch.peek();
        let sign = async {
            let place = place(&mut self.live, &self.job, &name, Use::Read)?;
            if !(SECOND..=limits::LINK).contains(&lasts) {
                return Err(misuse("a link may last from 1 second to 7 days"));
            }
            let key = place.key(&key)?;
            let own = place.prepare(key.as_str(), place.blobs.link(key, lasts)).await?;
            let public_url = self.config.files[&name].public_url.as_ref();
            let Some(public_url) = public_url.filter(|_| place.blobs.address().is_none()) else {
                return Ok(own);
            };
            let secret = live(&mut self.live).shared.link_secret().await.map_err(store_down)?;
            Ok(Link { name: &name, key: key.as_str() }.sign(public_url, &secret, now + lasts))
        };
        Ok(self.tape.call("files.url", request(&name, &key), sign).await?.map_err(Into::into))
    }

    async fn open(&mut self, name: String, key: String, how: String) -> Answer<Option<(u32, u64)>> {
        let span: Span = or_answer!(options(&how));
        let handle = or_answer!(self.handles.for_file());
        let request =
            json!({ "name": name, "key": key, "offset": span.offset, "length": span.length });
        let mut reader = None;
        let open = async {
            let place = place(&mut self.live, &self.job, &name, Use::Read)?;
            reader = place.call(&key, place.blobs.open(place.key(&key)?, span)).await?;
            Ok(reader.as_ref().map(|reader| reader.length))
        };
        let Some(length) = or_answer!(self.tape.call("files.open", Arc::new(request), open).await?)
        else {
            return Ok(Ok(None));
        };
        self.handles.reading.insert(handle, Reading { name, key, position: 0, length, reader });
        Ok(Ok(Some((handle, length))))
    }

    async fn read(&mut self, handle: u32) -> Answer<Option<Vec<u8>>> {
        let mut file = or_answer!(self.handles.reading.remove(&handle).ok_or_else(closed));
        let Reading { name, key, position, length, reader } = &mut file;
        if position >= length {
            return Ok(Ok(None));
        }
        let request = Arc::new(json!({ "name": name, "key": key, "position": position }));
        let read = async {
            let place = place(&mut self.live, &self.job, name, Use::Read)?;
            let reader = reader.as_mut().expect("a live read has a reader");
            let piece = place.call(key, reader.pieces.try_next()).await?;
            Ok(Body(piece.unwrap_or_default().into()))
        };
        let Body(piece) = or_answer!(self.tape.call("files.read", request, read).await?);
        file.position += limits::FILE_PIECE as u64;
        self.handles.reading.insert(handle, file);
        Ok(Ok(Some(piece.into())))
    }

    async fn create(&mut self, name: String, key: String, how: String) -> Answer<u32> {
        let CreateOptions { content_type } = or_answer!(options(&how));
        let handle = or_answer!(self.handles.for_file());
        let mut writer = None;
        let create = async {
            let place = place(&mut self.live, &self.job, &name, Use::Write)?;
            let is_header = |text: &String| {
                text.len() <= limits::KEY && text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
            };
            if !content_type.iter().all(is_header) {
                return Err(misuse("the content type must be like \"text/csv; charset=utf-8\""));
            }
            let notes = Some(live(&mut self.live).shared.upload_notes(&name, self.job.timeout.0));
            let options = WriteOptions { content_type, room: self.job.memory.0 / 4, notes };
            writer =
                Some(place.prepare(&key, place.blobs.create(place.key(&key)?, options)).await?);
            Ok(())
        };
        or_answer!(self.tape.call("files.create", request(&name, &key), create).await?);
        let held = self.budget.hold_nothing();
        self.handles.writing.insert(handle, Writing { name, key, size: 0, writer, held });
        Ok(Ok(handle))
    }

    async fn write(&mut self, handle: u32, piece: Vec<u8>) -> Answer<()> {
        self.write_piece(handle, piece.into()).await
    }

    async fn write_text(&mut self, handle: u32, piece: String) -> Answer<()> {
        self.write_piece(handle, piece.into()).await
    }

    async fn write_latin1(&mut self, handle: u32, piece: String) -> Answer<()> {
        wasmtime::ensure!(mem::is_str_latin1(&piece), "a piece of a file is not Latin-1");
        self.write_piece(handle, mem::encode_latin1_lossy(&piece).into_owned().into()).await
    }

    async fn finish(&mut self, handle: u32) -> Answer<()> {
        // It stays in the table meanwhile, to be aborted if the attempt's time runs out.
        let Writing { name, key, writer, .. } =
            or_answer!(self.handles.writing.get_mut(&handle).ok_or_else(closed));
        let request = request(name, key);
        let finish = async {
            let writer = writer.as_mut().expect("a live write has a writer");
            place(&mut self.live, &self.job, name, Use::Write)?.change(key, writer.finish()).await
        };
        let finished = self.tape.call("files.finish", request, finish).await?;
        wit::files::Host::close(self, handle).await?;
        Ok(finished.map_err(Into::into))
    }

    async fn close(&mut self, handle: u32) -> wasmtime::Result<()> {
        tokio::task::coop::consume_budget().await;
        self.handles.reading.remove(&handle);
        if let Some(file) = self.handles.writing.remove(&handle) {
            file.abort().await;
        }
        Ok(())
    }
}
