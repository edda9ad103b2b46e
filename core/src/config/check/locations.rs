//! The rules for `[files.NAME]` and `[payloads]`.

use std::path::PathBuf;

use url::Url;

use super::{At, Checked, unresolved};
use crate::config::{Config, Location, PAYLOAD_BUCKET, Root, real_path};
use crate::job::check_name;

pub(super) fn check(config: &Config) -> Checked {
    if let Some(location) = &config.payloads {
        let at = At::new(&["payloads"]);
        at.rule("read_only", !location.read_only, "[payloads] cannot be `read_only`")?;
        at.rule("public_url", location.public_url.is_none(), "[payloads] takes no `public_url`")?;
        settings(config, &at, location)?;
    }
    let payloads = config.payload_location().and_then(|at| at.root(&config.folder).ok());
    for (name, location) in &config.files {
        let at = At::new(&["files", name]);
        at.result("", check_name(name))?;
        let Some(root) = settings(config, &at, location)? else { continue };
        let has_payloads = payloads.as_ref().is_some_and(|payloads| payloads.overlaps(&root))
            || matches!(&root, Root::Bucket { bucket, .. } if bucket.starts_with(PAYLOAD_BUCKET));
        let overlapped = overlapped_path(config, &root)
            .or_else(|| has_payloads.then(|| "the stored payloads".into()));
        let why = |what| {
            format!(
                "this overlaps {what}, which no job may read or change; give it a folder or a prefix of its own"
            )
        };
        at.result("url", overlapped.map(why).map_or(Ok(()), Err))?;
    }
    Ok(())
}

/// Returns the root, unless a reference in the table has no value.
fn settings(config: &Config, at: &At, location: &Location) -> Result<Option<Root>, super::Mistake> {
    let of_bucket = [
        ("endpoint", &location.endpoint),
        ("region", &location.region),
        ("access_key", &location.access_key),
        ("secret_key", &location.secret_key),
    ];
    at.rule(
        if location.access_key.is_some() { "access_key" } else { "secret_key" },
        location.access_key.is_some() == location.secret_key.is_some(),
        "give both `access_key` and `secret_key`, or neither for the usual AWS credentials",
    )?;
    for (key, address) in [("endpoint", &location.endpoint), ("public_url", &location.public_url)] {
        let is_plain = |url: Url| {
            matches!(url.scheme(), "http" | "https")
                && url.query().is_none()
                && url.username().is_empty()
        };
        let is_valid = |text: &String| unresolved(text) || text.trim().parse().is_ok_and(is_plain);
        let message = format!("`{key}` must be an address such as \"https://files.example.com\"");
        at.rule(key, address.iter().all(is_valid), message)?;
    }
    if unresolved(&location.url) {
        return Ok(None);
    }
    let root = Location::at(&location.url).root(&config.folder);
    at.result("url", root.as_ref())?;
    for (key, value) in of_bucket {
        let suits = value.is_none() || matches!(root, Ok(Root::Bucket { .. }));
        at.rule(key, suits, format!("`{key}` is for a `url` that starts with s3://"))?;
    }
    Ok(root.ok())
}

/// A job that could read these would have the secrets, and one that could write them could run
/// code of its own.
fn overlapped_path(config: &Config, root: &Root) -> Option<String> {
    let beside_config = |name: &str| config.folder.join(name);
    let mut private: Vec<(String, PathBuf)> = vec![
        ("the config".into(), config.file.clone()),
        ("the config's folder".into(), beside_config(".env")),
        ("the state in .jobwick".into(), config.state_folder()),
    ];
    private.extend(compile_cache().map(|path| ("the compile cache".into(), path)));
    for job in config.jobs.values() {
        private.push((format!("the plugin of {}", job.name), config.folder.join(&job.plugin)));
    }
    let is_overlapped = |path: &PathBuf| root.overlaps(&Root::Folder(real_path(path)));
    private.into_iter().find(|(_, path)| is_overlapped(path)).map(|(what, _)| what)
}

/// Where wasmtime keeps it.
fn compile_cache() -> Option<PathBuf> {
    let folders = directories_next::ProjectDirs::from("", "BytecodeAlliance", "wasmtime")?;
    Some(folders.cache_dir().into())
}
