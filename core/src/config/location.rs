//! `[files.NAME]`, `[payloads]` and `[releases]`: a folder, or a prefix in a bucket.

use std::fmt;
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;

/// Starts the name of the bucket that the Terraform module makes for large payloads.
pub const PAYLOAD_BUCKET: &str = "jobwick-payloads-";
/// The same, for released plugins.
pub const RELEASE_BUCKET: &str = "jobwick-releases-";

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Location {
    pub url: String,
    #[serde(default)]
    pub read_only: bool,
    /// Where people reach it, for links.
    pub public_url: Option<String>,

    /// That of a server other than AWS's.
    pub endpoint: Option<String>,
    pub region: Option<String>,
    pub access_key: Option<String>,
    pub secret_key: Option<String>,
}

/// What a location's `url` stands for.
#[derive(Debug, Clone, PartialEq)]
pub enum Root {
    /// Absolute, and with no symbolic link in the part that exists.
    Folder(PathBuf),
    /// The prefix is empty, or ends with a slash.
    Bucket { bucket: String, prefix: String },
}

impl Location {
    pub fn at(url: impl Into<String>) -> Self {
        Self { url: url.into(), ..Self::default() }
    }

    /// A relative path starts at `folder`.
    pub fn root(&self, folder: &Path) -> Result<Root, String> {
        let url = self.url.trim();
        let texts = [&self.endpoint, &self.region, &self.access_key, &self.secret_key];
        let mut texts = texts.into_iter().flatten().map(String::as_str).chain([url]);
        if let Some(reference) = texts.find_map(super::reference::first_in) {
            return Err(format!("{reference} has no value; set the environment variable"));
        }
        let lower = url.to_ascii_lowercase();
        let is_meant_as_bucket = lower.starts_with("s3:") || lower.starts_with("arn:");
        match url.split_once("://") {
            _ if url.starts_with('~') => Err("`~` is not expanded; write the whole path".into()),
            None if url.is_empty() || is_meant_as_bucket => Err(SHAPE.into()),
            None => Ok(Root::Folder(real_path(&folder.join(url)))),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("s3") => bucket_root(rest),
            Some(("file", _)) => {
                let path = url::Url::parse(url).ok().and_then(|url| url.to_file_path().ok());
                path.map(|path| Root::Folder(real_path(&path))).ok_or_else(|| SHAPE.into())
            }
            Some(_) => Err(format!("{SHAPE}; a server's own address goes in `endpoint`")),
        }
    }

    /// Whether the process's own AWS credentials open it.
    pub fn uses_aws_credentials(&self) -> bool {
        self.access_key.is_none()
    }
}

const SHAPE: &str = "`url` must be a folder's path, or like \"s3://bucket/prefix\"";

fn bucket_root(address: &str) -> Result<Root, String> {
    let (bucket, prefix) = address.split_once('/').unwrap_or((address, ""));
    let is_legal = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    if !bucket.starts_with(|c: char| c.is_ascii_alphanumeric()) || !bucket.chars().all(is_legal) {
        return Err(format!(
            "{bucket:?} is no bucket's name; write it like \"s3://bucket/prefix\""
        ));
    }
    let prefix = prefix.trim_end_matches('/');
    if prefix.is_empty() {
        return Ok(Root::Bucket { bucket: bucket.into(), prefix: String::new() });
    }
    // In an IAM policy they would be wildcards.
    if prefix.contains(['*', '?']) {
        return Err("a prefix takes no `*` or `?`; it covers every key under it".into());
    }
    crate::blobs::Key::new(prefix).map_err(|error| error.message)?;
    Ok(Root::Bucket { bucket: bucket.into(), prefix: format!("{prefix}/") })
}

/// Where a path leads, whether or not its end exists yet.
pub fn real_path(path: &Path) -> PathBuf {
    let mut real = PathBuf::new();
    let absolute = std::path::absolute(Path::new(".").join(path)).unwrap_or_else(|_| path.into());
    for part in absolute.components() {
        match part {
            Component::ParentDir => drop(real.pop()),
            part => real.push(part),
        }
        real = real.canonicalize().unwrap_or(real);
    }
    real
}

impl Root {
    /// Whether a key of one could name a file of the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Folder(a), Self::Folder(b)) => a.starts_with(b) || b.starts_with(a),
            (Self::Bucket { bucket, prefix: a }, Self::Bucket { bucket: other, prefix: b }) => {
                bucket == other && (a.starts_with(b) || b.starts_with(a))
            }
            _ => false,
        }
    }
}

impl fmt::Display for Root {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => path.display().fmt(f),
            Self::Bucket { bucket, prefix } => write!(f, "s3://{bucket}/{prefix}"),
        }
    }
}
