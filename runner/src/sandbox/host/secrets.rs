//! Secrets that a plugin must hold itself, such as a password in a SOAP body.

use std::sync::Arc;

use serde_json::json;

use super::{Answer, Attempt, wit};
use crate::limits;

impl wit::secrets::Host for Attempt {
    async fn read(&mut self, name: String) -> Answer<String> {
        let request = Arc::new(json!({ "name": name }));
        let read = async {
            self.job.secrets.get(&name).cloned().ok_or_else(|| {
                let name = limits::shorten(&name, limits::NAME);
                let line = format!(
                    "secrets = {{ {name} = \"${{{}}}\" }}",
                    name.to_uppercase().replace('-', "_")
                );
                self.job.denied(&format!("secret {name:?} is not granted"), &line)
            })
        };
        Ok(self.tape.call("secret", request, read).await?.map_err(Into::into))
    }
}
