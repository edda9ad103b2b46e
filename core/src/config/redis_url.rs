//! A Redis server's URL, in the spellings that providers and frameworks hand out. No error quotes
//! a value, since the URL is a secret.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use url::Url;

use super::TlsMode;

const SHAPE: &str = "write `url` as redis://user:password@host:6379/0, or with rediss:// for TLS; \
    put a password that has special characters in a `${…}` of its own, or percent-encode it";

#[derive(Clone, PartialEq)]
pub struct RedisUrl {
    /// A name, an address, or from `/` the path of a socket.
    pub host: String,
    pub port: u16,
    pub user: Option<String>,
    pub password: Option<String>,
    pub database: i64,
    pub tls: TlsMode,
    pub ca: Option<PathBuf>,
    pub client_certificate: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
}

fn decoded(text: &str) -> Option<String> {
    Some(percent_decode_str(text).decode_utf8_lossy().into_owned()).filter(|text| !text.is_empty())
}

impl std::str::FromStr for RedisUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = Url::parse(text.trim()).map_err(|_| SHAPE)?;
        let host = url.host_str().map(|host| host.trim_matches(['[', ']']).to_owned());
        let (host, database, tls) = match url.scheme() {
            "redis" | "valkey" | "tcp" => (host, url.path(), TlsMode::Off),
            "rediss" | "valkeys" | "tls" => (host, url.path(), TlsMode::Verified),
            "unix" | "redis+unix" => (decoded(url.path()), "", TlsMode::Off),
            _ => return Err(SHAPE.into()),
        };
        let database = Some(database.trim_matches('/')).filter(|number| !number.is_empty());
        let mut read = Self {
            host: host.filter(|host| !host.is_empty()).ok_or(SHAPE)?,
            port: url.port().unwrap_or(6379),
            user: decoded(url.username()),
            password: url.password().and_then(decoded),
            database: database.map_or(Ok(0), str::parse).map_err(|_| SHAPE)?,
            tls,
            ca: None,
            client_certificate: None,
            client_key: None,
        };
        for (name, value) in url.query_pairs() {
            read.take_parameter(&name.to_lowercase(), &value)?;
        }
        match url.fragment() {
            Some("insecure") => read.take_parameter("sslmode", "no-verify")?,
            Some(_) => return Err(SHAPE.into()),
            None => {}
        }
        // Some clients take a lone word before the `@` for the password.
        if read.password.is_none() && !text.contains(":@") {
            read.password = read.user.take();
        }
        Ok(read)
    }
}

impl RedisUrl {
    fn take_parameter(&mut self, name: &str, value: &str) -> Result<(), String> {
        match (name, &*value.to_lowercase()) {
            ("db" | "database", _) => self.database = value.parse().map_err(|_| SHAPE)?,
            ("user" | "username", _) => self.user = Some(value.into()),
            ("pass" | "password", _) => self.password = Some(value.into()),
            ("sslmode", "no-verify") | ("ssl_cert_reqs", "none" | "cert_none") => {
                self.tls = TlsMode::Unverified;
            }
            ("sslmode", "require" | "verify-full")
            | ("ssl_cert_reqs", "required" | "cert_required") => {
                self.tls = TlsMode::Verified;
            }
            ("sslrootcert" | "ssl_ca_certs", _) => self.ca = Some(value.into()),
            ("sslcert" | "ssl_certfile", _) => self.client_certificate = Some(value.into()),
            ("sslkey" | "ssl_keyfile", _) => self.client_key = Some(value.into()),
            // These are other clients' own.
            ("family" | "protocol" | "timeout" | "socket_timeout" | "health_check_interval", _) => {
            }
            _ => {
                return Err(
                    "the URL has a parameter that is not supported; those that are: db, user, \
                    password, sslmode=no-verify, sslrootcert, sslcert and sslkey"
                        .into(),
                );
            }
        }
        Ok(())
    }

    /// Makes each relative path start at `folder`.
    pub fn with_files_in(mut self, folder: &Path) -> Self {
        for file in [&mut self.ca, &mut self.client_certificate, &mut self.client_key] {
            *file = file.take().map(|file| folder.join(file));
        }
        self
    }
}
