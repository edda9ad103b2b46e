//! Tries each folder and bucket of the config, with this process's own credentials.

use super::{Cause, Storage};
use crate::backend::Examination;
use crate::config::Config;

impl Examination {
    pub async fn blobs(&mut self, config: &Config, storage: &Storage) {
        // A function's jobs run under other credentials than these.
        let is_stand_in = self.has_functions;
        let files = storage.files.iter();
        let files = files
            .map(|(name, blobs)| (format!("[files.{name}]"), blobs, !config.files[name].read_only));
        let payloads = storage.payloads.iter().map(|blobs| ("[payloads]".to_owned(), blobs, true));
        for (table, blobs, writes) in files.chain(payloads).collect::<Vec<_>>() {
            let probed = match blobs {
                Ok(blobs) => blobs.probe(writes && !is_stand_in).await,
                Err(error) => Err(error.clone()),
            };
            let is_default = table == "[payloads]" && config.payloads.is_none();
            let Err(error) = probed else {
                self.checked.push(table);
                continue;
            };
            let problem = config.secrets.text(&error.message);
            let fix = match error.cause {
                Cause::Missing if is_default => {
                    self.notes.push("No bucket takes payloads or results over 1 MiB. The Terraform module makes one, or [payloads] can name one.".into());
                    continue;
                }
                Cause::Denied if !is_stand_in => {
                    "check the keys, and let this process list, read and, unless it is `read_only`, write there"
                }
                Cause::Denied | Cause::Local => {
                    self.unchecked.push(format!("{table}: {problem}"));
                    continue;
                }
                Cause::Missing => "create it, or correct `url`",
                _ => "check `url`, `endpoint` and `region`",
            };
            self.checked.push(table);
            self.require(false, problem, fix);
        }
    }
}
