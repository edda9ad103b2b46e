//! One attempt's calls on a folder or a bucket that its job type is granted.

use std::sync::Arc;

use super::contacts::Contacts;
use super::outage;
use crate::blobs::{self, Blobs, Cause, Key, Storage};
use crate::config::{Config, JobType};
use crate::job::{Fault, Kind};
use crate::limits;

#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Read,
    Write,
}

pub struct Place<'a> {
    name: &'a str,
    pub blobs: Arc<dyn Blobs>,
    contacts: Contacts,
}

impl<'a> Place<'a> {
    pub fn granted(
        name: &'a str,
        wanted: Use,
        job: &JobType,
        config: &Config,
        storage: &Storage,
        contacts: &Contacts,
    ) -> Result<Self, Fault> {
        let location =
            config.files.get(name).filter(|_| job.files.iter().any(|granted| granted == name));
        let Some(location) = location else {
            let name = limits::shorten(name, limits::NAME);
            return Err(job.denied(
                &format!("the files {name:?} are not granted"),
                &format!("files = [{name:?}]"),
            ));
        };
        if wanted == Use::Write && location.read_only {
            let message = format!(
                "the files {name:?} may only be read; to allow it, remove `read_only` under [files.{name}]"
            );
            return Err(Fault::new(Kind::Denied, message));
        }
        let blobs = storage.files[name].clone().map_err(|error| Fault::new(Kind::Error, error))?;
        Ok(Self { name, blobs, contacts: contacts.clone() })
    }

    pub fn key<'k>(&self, text: &'k str) -> Result<Key<'k>, Fault> {
        self.blobs.key(text).map_err(|error| Fault::new(Kind::Permanent, error))
    }

    /// Makes a call that nobody else can notice, and tells the breaker how it went.
    pub async fn call<T>(
        &self,
        key: &str,
        call: impl Future<Output = blobs::Result<T>>,
    ) -> Result<T, Fault> {
        let dependency = JobType::files_dependency(self.name);
        self.contacts.start(&dependency);
        let answer = call.await;
        self.contacts
            .end(&dependency, answer.as_ref().err().map(|error| outage::of_files(error.cause)));
        answer.map_err(|error| self.fault(key, &error))
    }

    /// For a call that may succeed without asking the server, which then says nothing of its health.
    pub async fn prepare<T>(
        &self,
        key: &str,
        call: impl Future<Output = blobs::Result<T>>,
    ) -> Result<T, Fault> {
        match call.await {
            Ok(answer) => Ok(answer),
            failed => self.call(key, async { failed }).await,
        }
    }

    fn fault(&self, key: &str, error: &blobs::Error) -> Fault {
        let kind = if error.cause == Cause::Invalid { Kind::Permanent } else { Kind::Error };
        let what = match key {
            "" => String::new(),
            key => format!("{:?} in ", limits::shorten(key, limits::KEY)),
        };
        Fault::new(kind, format!("{what}the files {}: {error}", self.name))
    }

    /// Makes a call that lets a file appear or go.
    pub async fn change(
        &self,
        key: &str,
        call: impl Future<Output = blobs::Result<()>>,
    ) -> Result<(), Fault> {
        self.contacts.effects().start_call();
        let answer = self.call(key, call).await;
        // To write or to delete one key again does no harm, so only a success counts.
        self.contacts.effects().end_call(answer.is_ok());
        answer
    }
}
