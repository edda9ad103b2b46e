//! The harness's files. They are in memory, and last from one run to the next.

use std::collections::{BTreeMap, BTreeSet};

use super::Harness;

#[derive(Default)]
pub(super) struct Files {
    /// By name and key.
    stored: BTreeMap<(String, String), File>,
    down: BTreeSet<String>,
    open: Vec<Option<Open>>,
}

struct File {
    content: Vec<u8>,
    content_type: Option<String>,
}

/// A read with what is left of it, or a write with what has come so far.
struct Open {
    name: String,
    key: String,
    file: File,
    /// How far a read has come, of its length.
    position: u64,
    length: u64,
}

/// As in a folder, the whole address of an object stands for its key.
fn own_key(key: &str) -> &str {
    key.strip_prefix("s3://").and_then(|rest| rest.split_once('/')).map_or(key, |(_, key)| key)
}

fn place(name: &str, key: &str) -> (String, String) {
    (name.into(), own_key(key).into())
}

impl Harness {
    /// Puts a file under `[files.NAME]`.
    pub fn file(&mut self, name: &str, key: &str, content: impl AsRef<[u8]>) -> &mut Self {
        let file = File { content: content.as_ref().into(), content_type: None };
        self.files.stored.insert(place(name, key), file);
        self
    }

    /// A file's content, if its write has finished.
    pub fn stored(&self, name: &str, key: &str) -> Option<&[u8]> {
        self.files.stored.get(&place(name, key)).map(|file| &file.content[..])
    }

    /// Makes every call on `[files.NAME]` fail as in an outage, or ends that.
    pub fn files_down(&mut self, name: &str, is_down: bool) -> &mut Self {
        match is_down {
            true => self.files.down.insert(name.into()),
            false => self.files.down.remove(name),
        };
        self
    }
}

pub mod host {
    use serde_json::{Value, json};

    use super::{File, Harness, Open};
    use crate::testing::host::types::Failure;
    use crate::testing::host::{Answer, answer, if_running, parsed, with};
    use crate::testing::recording::Body;

    const PIECE: usize = 1024 * 1024;
    const MODIFIED: &str = "2027-01-15T08:00:00Z";

    fn failure(kind: &str, message: String) -> Failure {
        Failure { kind: kind.into(), message }
    }

    fn reach(harness: &Harness, name: &str) -> Answer<()> {
        match harness.files.down.contains(name) {
            true => Err(failure("error", format!("the files {name}: cannot reach the server"))),
            false => Ok(()),
        }
    }

    /// A call on one key, which must follow the runner's rules.
    fn call<T: serde::de::DeserializeOwned>(
        call: &str,
        request: Value,
        act: impl FnOnce(&mut Harness, (String, String)) -> Value,
    ) -> Answer<T> {
        let [name, key] =
            ["name", "key"].map(|field| request[field].as_str().unwrap_or_default().to_owned());
        let key = super::own_key(&key).to_owned();
        answer(call, request, |harness| {
            let has_bad_part = key.split('/').any(|part| ["", ".", ".."].contains(&part));
            if has_bad_part || key.len() > 1024 || key.contains(|c: char| c.is_ascii_control()) {
                return Err(failure("permanent", format!("{key:?} is not a valid key")));
            }
            reach(harness, &name)?;
            Ok(act(harness, (name, key)))
        })
    }

    fn request(name: &str, key: &str) -> Value {
        json!({ "name": name, "key": key })
    }

    fn info(key: &str, file: &File) -> Value {
        json!({ "key": key, "size": file.content.len(), "modified": MODIFIED })
    }

    fn start(name: &str, key: &str, file: File, length: u64) -> u32 {
        let open = Open { name: name.into(), key: key.into(), file, position: 0, length };
        with(|harness, _| {
            harness.files.open.push(Some(open));
            harness.files.open.len() as u32 - 1
        })
    }

    fn take(handle: u32) -> Answer<Open> {
        let open = with(|harness, _| harness.files.open[handle as usize].take());
        open.ok_or_else(|| failure("permanent", "the file has been closed".into()))
    }

    fn give_back(handle: u32, open: Open) {
        with(|harness, _| harness.files.open[handle as usize] = Some(open));
    }

    pub fn stat(name: &str, key: &str) -> Answer<Option<String>> {
        call("files.stat", request(name, key), |harness, place| {
            json!(harness.files.stored.get(&place).map(|file| {
                let mut info = info(key, file);
                info["content_type"] = json!(file.content_type);
                info.to_string()
            }))
        })
    }

    pub fn page(name: &str, prefix: &str, after: Option<&str>) -> Answer<String> {
        answer("files.list", json!({ "name": name, "prefix": prefix, "after": after }), |harness| {
            reach(harness, name)?;
            let files = harness
                .files
                .stored
                .iter()
                .filter(|((of, key), _)| of == name && key.starts_with(prefix));
            let files: Vec<_> = files.map(|((_, key), file)| info(key, file)).collect();
            Ok(json!({ "files": files }).to_string().into())
        })
    }

    pub fn delete(name: &str, key: &str) -> Answer<()> {
        call("files.delete", request(name, key), |harness, place| {
            harness.files.stored.remove(&place);
            Value::Null
        })
    }

    pub fn link(name: &str, key: &str, _: &str) -> Answer<String> {
        call("files.url", request(name, key), |_, _| {
            format!("https://files.test/{name}/{key}").into()
        })
    }

    pub fn open(name: &str, key: &str, options: &str) -> Answer<Option<(u32, u64)>> {
        let offset = parsed(options)["offset"].as_u64().unwrap_or(0);
        let mut content = Vec::new();
        let request = json!({ "name": name, "key": key, "offset": offset });
        let length: Option<u64> = call("files.open", request, |harness, place| {
            json!(harness.files.stored.get(&place).map(|file| {
                content = file.content.get(offset as usize..).unwrap_or_default().into();
                content.len()
            }))
        })?;
        let file = File { content, content_type: None };
        Ok(length.map(|length| (start(name, key, file, length), length)))
    }

    pub fn read(handle: u32) -> Answer<Option<Vec<u8>>> {
        let mut open = take(handle)?;
        let Open { name, key, file, position, length } = &open;
        if position >= length {
            return Ok(None);
        }
        let request = json!({ "name": name, "key": key, "position": position });
        let recorded: Option<Body> = call("files.read", request, |_, _| Value::Null)?;
        let stored = || file.content[*position as usize..].iter().take(PIECE).copied().collect();
        let piece = recorded.map_or_else(stored, Body::into_bytes);
        open.position += PIECE as u64;
        give_back(handle, open);
        Ok(Some(piece))
    }

    pub fn create(name: &str, key: &str, options: &str) -> Answer<u32> {
        call::<()>("files.create", request(name, key), |_, _| Value::Null)?;
        let content_type = parsed(options)["content_type"].as_str().map(str::to_owned);
        Ok(start(name, key, File { content: Vec::new(), content_type }, 0))
    }

    pub fn write(handle: u32, piece: &[u8]) -> Answer<()> {
        let mut open = take(handle)?;
        with(|harness, _| match &mut harness.recording {
            Some(recording) => recording.refusal("files.write", &request(&open.name, &open.key)),
            None => Ok(()),
        })?;
        open.file.content.extend(piece);
        give_back(handle, open);
        Ok(())
    }

    pub fn finish(handle: u32) -> Answer<()> {
        let Open { name, key, file, .. } = take(handle)?;
        call::<()>("files.finish", request(&name, &key), |_, _| Value::Null)?;
        with(|harness, _| harness.files.stored.insert(super::place(&name, &key), file));
        Ok(())
    }

    pub fn close(handle: u32) {
        if_running(|harness| harness.files.open[handle as usize] = None);
    }
}
