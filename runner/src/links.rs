//! Signed links to files in a folder. A plugin makes one, and a worker or the dashboard serves it.

use hmac::{Hmac, KeyInit, Mac};
use serde::Deserialize;
use sha2::Sha256;
use url::Url;

use crate::time::Time;

/// A link's query.
#[derive(Deserialize)]
pub struct Signature {
    /// In seconds since 1970.
    expires: i64,
    signature: String,
}

pub struct Link<'a> {
    /// As in `[files.NAME]`.
    pub name: &'a str,
    pub key: &'a str,
}

impl Link<'_> {
    fn mac(&self, secret: &str, expires: i64) -> Hmac<Sha256> {
        let mut mac = Hmac::new_from_slice(secret.as_bytes()).expect("any length will do");
        // Neither a name nor a key has a line break.
        mac.update(format!("{}\n{}\n{expires}", self.name, self.key).as_bytes());
        mac
    }

    pub fn sign(&self, public_url: &str, secret: &str, until: Time) -> String {
        let mut url: Url = public_url.trim().parse().expect("the config's check has parsed it");
        url.path_segments_mut()
            .expect("it is a web address")
            .pop_if_empty()
            .extend(["files", self.name])
            .extend(self.key.split('/'));
        let expires = (until.millis() + 999) / 1000;
        let signature = hex::encode(self.mac(secret, expires).finalize().into_bytes());
        url.set_query(Some(&format!("expires={expires}&signature={signature}")));
        url.into()
    }

    /// The error is for whoever has followed the link.
    pub fn check(&self, query: &Signature, secret: &str, now: Time) -> Result<(), &'static str> {
        let signature = hex::decode(&query.signature).unwrap_or_default();
        match self.mac(secret, query.expires).verify_slice(&signature) {
            Err(_) => Err("This link is not valid. Check that all of it was copied."),
            Ok(()) if now.millis() / 1000 >= query.expires => Err("This link has expired."),
            Ok(()) => Ok(()),
        }
    }
}
