//! The rules for `[files.NAME]`, `[payloads]` and `[releases]`.

use std::path::PathBuf;

use url::Url;

use super::{At, Checked, unresolved};
use crate::config::{Config, Location, PAYLOAD_BUCKET, RELEASE_BUCKET, Root, real_path};
use crate::job::check_name;

pub(super) fn check(config: &Config) -> Checked {
    let has_payloads = |root: &Root| holds(config, config.payload_location(), PAYLOAD_BUCKET, root);
    let has_releases = |root: &Root| holds(config, config.release_location(), RELEASE_BUCKET, root);
    if let Some(root) = own_place(config, "payloads", &config.payloads)? {
        let why =
            "this overlaps the releases, and a producer that writes payloads must not reach them";
        At::new(&["payloads"]).rule("url", !has_releases(&root), why)?;
    }
    if let Some(root) = own_place(config, "releases", &config.releases)? {
        let why =
            "this overlaps the stored payloads, which producers write; give it a place of its own";
        At::new(&["releases"]).rule("url", !has_payloads(&root), why)?;
    }
    for (name, location) in &config.files {
        let at = At::new(&["files", name]);
        at.result("", check_name(name))?;
        let Some(root) = settings(config, &at, location)? else { continue };
        let overlapped = overlapped_path(config, &root)
            .or_else(|| has_payloads(&root).then(|| "the stored payloads".into()))
            .or_else(|| has_releases(&root).then(|| "the releases".into()));
        let why = |what| {
            format!(
                "this overlaps {what}, which no job may read or change; give it a folder or a prefix of its own"
            )
        };
        at.result("url", overlapped.map(why).map_or(Ok(()), Err))?;
    }
    Ok(())
}

/// Whether `root` overlaps `location`, or is in one of the module's buckets of this kind.
fn holds(config: &Config, location: Option<Location>, bucket_start: &str, root: &Root) -> bool {
    let own = location.and_then(|at| Location::at(at.url).root(&config.folder).ok());
    own.is_some_and(|own| own.overlaps(root))
        || matches!(root, Root::Bucket { bucket, .. } if bucket.starts_with(bucket_start))
}

/// Checks a table whose files only the runner uses.
fn own_place(
    config: &Config,
    table: &str,
    location: &Option<Location>,
) -> Result<Option<Root>, super::Mistake> {
    let (Some(location), at) = (location, At::new(&[table])) else { return Ok(None) };
    at.rule("read_only", !location.read_only, format!("[{table}] cannot be `read_only`"))?;
    at.rule(
        "public_url",
        location.public_url.is_none(),
        format!("[{table}] takes no `public_url`"),
    )?;
    settings(config, &at, location)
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
        ("the config".into(), config.source.path.clone()),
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
