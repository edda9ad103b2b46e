//! From the config to the places that it names. None is touched before its first call.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::folder::Folder;
use super::{Blobs, Cause, Error, ReleaseFiles, Result};
use crate::backend::Aws;
use crate::config::{Config, Location, PAYLOAD_BUCKET, RELEASE_BUCKET, Root};

/// An error where a table has a reference with no value.
type Opened = Result<Arc<dyn Blobs>>;

#[derive(Default)]
pub struct Storage {
    pub payloads: Option<Opened>,
    pub releases: Option<Result<Arc<ReleaseFiles>>>,
    pub files: BTreeMap<String, Opened>,
}

impl Storage {
    pub fn new(config: &Config, aws: &Aws) -> Self {
        let payloads = own_place(config, config.payload_location(), PAYLOAD_BUCKET, aws);
        let releases = own_place(config, config.release_location(), RELEASE_BUCKET, aws);
        let releases = releases.map(|opened| opened.map(|blobs| Arc::new(ReleaseFiles(blobs))));
        let files = config.files.iter();
        let files = files.map(|(name, location)| (name.clone(), open(config, location, aws)));
        Self { payloads, releases, files: files.collect() }
    }

    /// Those that a worker may write to.
    pub fn all(&self) -> impl Iterator<Item = &Arc<dyn Blobs>> {
        self.payloads.iter().chain(self.files.values()).flatten()
    }
}

/// On AWS, a place that the config does not name is the module's bucket whose name has this start.
fn own_place(
    config: &Config,
    location: Option<Location>,
    #[cfg_attr(not(feature = "aws"), expect(unused_variables))] bucket_start: &'static str,
    aws: &Aws,
) -> Option<Opened> {
    let named = location.map(|location| open(config, &location, aws));
    #[cfg(feature = "aws")]
    let named = named.or_else(|| {
        let bucket = super::bucket::Bucket::of_module(bucket_start, config, aws)?;
        Some(Ok(Arc::new(bucket)))
    });
    named
}

pub fn open(
    config: &Config,
    location: &Location,
    #[cfg_attr(not(feature = "aws"), expect(unused_variables))] aws: &Aws,
) -> Opened {
    match location.root(&config.folder).map_err(|why| Error::new(Cause::Local, why))? {
        Root::Folder(root) => Ok(Arc::new(Folder::new(root, location.read_only))),
        #[cfg(feature = "aws")]
        Root::Bucket { bucket, prefix } => {
            Ok(Arc::new(super::bucket::Bucket::new(bucket, prefix, location, aws)))
        }
        #[cfg(not(feature = "aws"))]
        Root::Bucket { .. } => {
            Err(Error::new(Cause::Local, "for s3://, turn on jobwick-client's feature `aws`"))
        }
    }
}
