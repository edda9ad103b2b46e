//! A database's URL, in the spellings that providers and frameworks hand out.
//!
//! Each parameter is understood, known to be another driver's own, or refused. No error quotes a
//! value, since the URL is a secret.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::percent_decode_str;

use crate::job::did_you_mean;
use crate::limits;

const SHAPE: &str = "write `url` as postgres://user:password@host/name or mysql://…; put a \
    password that has special characters in a `${…}` of its own, or percent-encode it";

/// Settings of other drivers and their pools, which mean nothing here. Text always travels as
/// UTF-8, and the server converts it. Names are as [`plain`] spells them.
const IGNORED: &str = "allowpublickeyretrieval applicationintent autoreconnect characterencoding \
    charset clientencoding collation connectionlimit encoding fallbackapplicationname gssencmode \
    interpolateparams keepalives keepalivescount keepalivesidle keepalivesinterval \
    keepalivesretries loadbalancehosts loc maxconnectionlifetime maxidleconnectionlifetime \
    parsetime pool poolmode pooltimeout preparedstatements preparethreshold reconnect \
    servertimezone serverversion sockettimeout sslcompression sslnegotiation sslsni \
    statementcachesize supa tcpusertimeout uselibpqcompat useunicode";

/// The parameters to suggest for a misspelt one.
const USUAL: [&str; 10] = [
    "application_name",
    "connect_timeout",
    "host",
    "options",
    "pgbouncer",
    "port",
    "schema",
    "sslmode",
    "sslrootcert",
    "user",
];

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Protocol {
    #[default]
    Postgres,
    MySql,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TlsMode {
    Off,
    /// Encrypted, to whoever answers.
    Unverified,
    Verified,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Server {
    /// A name, an address, or from `/` the path of a socket.
    pub host: String,
    /// Where to connect, if the host only names the certificate.
    pub address: Option<IpAddr>,
    pub port: u16,
}

impl Server {
    pub fn is_socket(&self) -> bool {
        self.host.starts_with('/')
    }

    fn is_local(&self) -> bool {
        self.address.map_or(self.is_socket() || is_local_host(&self.host), |ip| ip.is_loopback())
    }
}

pub fn is_local_host(host: &str) -> bool {
    let host = host.trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

#[derive(Clone, Default, PartialEq)]
pub struct DatabaseUrl {
    pub protocol: Protocol,
    /// Tried in order.
    pub servers: Vec<Server>,
    pub user: Option<String>,
    pub password: Option<String>,
    pub database: Option<String>,
    /// Unset, it follows from where the server is.
    pub tls: Option<TlsMode>,
    pub ca: Option<PathBuf>,
    pub client_certificate: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
    pub connect_timeout: Option<Duration>,
    /// PostgreSQL: the `search_path`.
    pub schema: Option<String>,
    /// PostgreSQL: a pooler stands in front of the server.
    pub pooled: bool,
    /// PostgreSQL: the login must be bound to the TLS connection.
    pub channel_binding: bool,
    /// PostgreSQL: pass over a server that does not write (true) or that does (false).
    pub writable: Option<bool>,
    /// For PostgreSQL's start-up message, or for the MySQL driver.
    pub passed_on: Vec<(String, String)>,
}

/// The parts that parameters may replace, before they are paired up.
#[derive(Default)]
struct Places {
    hosts: Vec<String>,
    ports: Vec<Option<u16>>,
    addresses: Vec<IpAddr>,
}

/// `sslMode`, `ssl-mode` and `ssl_mode` are one name.
fn plain(name: &str) -> String {
    name.replace(['-', '_'], "").to_ascii_lowercase()
}

fn decoded(text: &str) -> Result<String, String> {
    percent_decode_str(text).decode_utf8().map(Into::into).map_err(|_| SHAPE.into())
}

fn given(text: String) -> Option<String> {
    Some(text).filter(|text| !text.is_empty())
}

pub(super) fn protocol(scheme: &str) -> Result<Protocol, String> {
    let scheme = scheme.to_ascii_lowercase();
    // SQLAlchemy names its driver after a plus.
    match scheme.trim_start_matches("jdbc:").split('+').next().unwrap_or_default() {
        "postgres" | "postgresql" | "pgsql" | "postgis" => Ok(Protocol::Postgres),
        "mysql" | "mysql2" | "mariadb" | "trilogy" => Ok(Protocol::MySql),
        "prisma" => Err("this URL is for Prisma Accelerate, which only Prisma can use; give the \
            database's direct postgres:// URL"
            .into()),
        _ => Err(SHAPE.into()),
    }
}

fn tls_mode(name: &str, value: &str) -> Result<Option<TlsMode>, String> {
    let value = plain(value).replace(' ', "");
    Ok(match &*value {
        "disable" | "disabled" | "false" | "0" => Some(TlsMode::Off),
        "allow" | "prefer" | "preferred" => None,
        "require" | "required" | "true" | "1" | "strict" | "verifyca" | "verifyfull"
        | "verifyidentity" => Some(TlsMode::Verified),
        "noverify" | "skipverify" | "acceptinvalidcerts" => Some(TlsMode::Unverified),
        // Node's drivers take their TLS options as JSON.
        r#"{"rejectunauthorized":false}"# => Some(TlsMode::Unverified),
        r#"{"rejectunauthorized":true}"# | "{}" => Some(TlsMode::Verified),
        _ => {
            return Err(format!(
                "the URL's `{name}` has an unknown value; write sslmode=verify-full, \
                 sslmode=no-verify or sslmode=disable, and name a private CA's file with `ca`"
            ));
        }
    })
}

impl std::str::FromStr for DatabaseUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (scheme, rest) = text.trim().split_once("://").ok_or(SHAPE)?;
        let mut url = Self { protocol: protocol(scheme)?, ..Self::default() };
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
        // Then a password has a slash in it, and its start would pass for a host and port.
        if database.contains('@') {
            return Err(SHAPE.into());
        }
        url.database = given(decoded(database.trim_end_matches('/'))?);
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        url.user = given(decoded(user)?);
        url.password = given(decoded(password)?);

        let mut places = Places::read(hosts)?;
        let mut in_query = Places::default();
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, value) = parameter.split_once('=').ok_or(SHAPE)?;
            url.take_parameter(&decoded(name)?, decoded(value)?, &mut in_query)?;
        }
        places.replace_with(in_query);
        url.servers = places.pair_up(url.protocol)?;
        // Prisma calls the CA's file `sslcert`. A client's certificate comes with its key.
        if url.client_key.is_none() {
            url.ca = url.ca.take().or(url.client_certificate.take());
        }
        url.check()?;
        Ok(url)
    }
}

impl DatabaseUrl {
    fn take_parameter(
        &mut self,
        name: &str,
        value: String,
        places: &mut Places,
    ) -> Result<(), String> {
        let invalid = |wanted: &str| format!("the URL's `{name}` must be {wanted}");
        let postgres = self.protocol == Protocol::Postgres;
        match &*plain(name) {
            "host" | "socket" | "unixsocket" | "socketpath" => {
                places.hosts.extend(value.trim_matches(['(', ')']).split(',').map(str::to_owned));
            }
            "hostaddr" => {
                for address in value.split(',') {
                    places.addresses.push(address.parse().map_err(|_| invalid("an IP address"))?);
                }
            }
            "port" => {
                for port in value.split(',') {
                    places.ports.push(Some(port.parse().map_err(|_| invalid("a port"))?));
                }
            }
            "user" | "username" => self.user = given(value),
            "password" => self.password = given(value),
            "dbname" | "database" => self.database = given(value),
            "sslmode" | "ssl" | "tls" | "usessl" | "requiressl" | "sslaccept" => {
                let mode = tls_mode(name, &value)?;
                // One parameter may turn TLS on, and another say how much it checks.
                if self.tls != Some(TlsMode::Unverified) || mode == Some(TlsMode::Off) {
                    self.tls = mode.or(self.tls);
                }
            }
            "sslverifycert" | "sslverifyidentity" if value.eq_ignore_ascii_case("true") => {
                self.tls = Some(TlsMode::Verified);
            }
            "sslrootcert" if value == "system" => self.tls = self.tls.or(Some(TlsMode::Verified)),
            "sslrootcert" | "sslca" => self.ca = given(value).map(Into::into),
            "sslcert" => self.client_certificate = given(value).map(Into::into),
            "sslkey" => self.client_key = given(value).map(Into::into),
            "sslidentity" | "sslpassword" => {
                return Err(format!(
                    "the URL's `{name}` is not supported; give the client's certificate and its \
                     key as unencrypted PEM files, with `sslcert` and `sslkey`"
                ));
            }
            "connecttimeout" => {
                let seconds: u16 = value.parse().map_err(|_| invalid("a number of seconds"))?;
                self.connect_timeout = (seconds > 0).then(|| Duration::from_secs(seconds.into()));
            }
            // It is the default, and setting it would tie each attempt to one of a pooler's servers.
            "schema" if value == "public" => {}
            // Prisma's is one name, in its exact letter case.
            "schema" if postgres => {
                self.schema = Some(format!("\"{}\"", value.replace('"', "\"\"")))
            }
            "currentschema" | "searchpath" if postgres => self.schema = given(value),
            "pgbouncer" => self.pooled = value == "true",
            "channelbinding" if postgres => self.channel_binding = value == "require",
            "targetsessionattrs" if postgres => {
                self.writable = match &*value {
                    "any" | "prefer-standby" => None,
                    "read-write" | "primary" => Some(true),
                    "read-only" | "standby" => Some(false),
                    _ => return Err(invalid("any, read-write or read-only")),
                };
            }
            "applicationname" if postgres => {
                self.passed_on.push(("application_name".into(), value))
            }
            "options" if postgres => {
                self.passed_on.push(("options".into(), value.replace('+', " ")))
            }
            known if IGNORED.split_whitespace().any(|ignored| ignored == known) => {}
            _ if !postgres && is_mysql_option(name, &value) => {
                self.passed_on.push((name.into(), value));
            }
            _ => return Err(unknown_parameter(name)),
        }
        Ok(())
    }

    fn check(&self) -> Result<(), String> {
        if self.protocol == Protocol::MySql && self.servers.len() > 1 {
            return Err("a MySQL URL takes one host".into());
        }
        if self.client_key.is_some() && self.client_certificate.is_none() {
            return Err("the URL's `sslkey` needs an `sslcert`".into());
        }
        Ok(())
    }

    /// The config's `ca` and `tls` win over what the URL says itself.
    pub(super) fn with_tls(mut self, ca: Option<&PathBuf>, tls: Option<bool>) -> Self {
        self.ca = ca.cloned().or(self.ca);
        self.tls = match (tls, self.tls) {
            (Some(false), _) => Some(TlsMode::Off),
            (Some(true), None | Some(TlsMode::Off)) => Some(TlsMode::Verified),
            (_, in_url) => in_url,
        };
        self
    }

    /// Unless the config or the URL says otherwise, only a server on this machine gets plain text.
    pub fn tls_for(&self, server: &Server) -> TlsMode {
        let wanted = self.ca.is_some() || self.client_key.is_some() || self.channel_binding;
        match self.tls {
            _ if server.is_socket() => TlsMode::Off,
            Some(mode) => mode,
            None if server.is_local() && !wanted => TlsMode::Off,
            None => TlsMode::Verified,
        }
    }

    /// The files that a connection reads.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.ca, &self.client_certificate, &self.client_key].into_iter().flatten()
    }

    /// Makes each relative path start at `folder`.
    pub fn with_files_in(mut self, folder: &Path) -> Self {
        for file in [&mut self.ca, &mut self.client_certificate, &mut self.client_key] {
            *file = file.take().map(|file| folder.join(file));
        }
        self
    }

    /// The MySQL driver's options, with those that the URL passes on to it.
    #[cfg(feature = "mysql")]
    pub fn mysql_options(&self) -> Option<mysql_async::Opts> {
        mysql_options(self.passed_on.iter().map(|(name, value)| (&**name, &**value)))
    }
}

#[cfg(feature = "mysql")]
fn mysql_options<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> Option<mysql_async::Opts> {
    let url = url::Url::parse_with_params("mysql://localhost", pairs).ok()?;
    mysql_async::Opts::from_url(url.as_str()).ok()
}

#[cfg(feature = "mysql")]
fn is_mysql_option(name: &str, value: &str) -> bool {
    mysql_options([(name, value)].into_iter()).is_some()
}

/// A program that has no MySQL driver cannot tell, and does not use the URL.
#[cfg(not(feature = "mysql"))]
fn is_mysql_option(_name: &str, _value: &str) -> bool {
    true
}

fn unknown_parameter(name: &str) -> String {
    // Anything else may be the rest of a password that has a question mark in it.
    let is_word = name.chars().all(|c| c.is_ascii_alphabetic() || "-_.".contains(c));
    if !is_word || name.len() > limits::NAME {
        return SHAPE.into();
    }
    let hint = given(did_you_mean(name, USUAL)).unwrap_or("; remove it".into());
    format!("the URL's parameter `{name}` is not supported{hint}")
}

impl Places {
    /// Reads `host`, `host:port` or `[::1]:port`, several of them apart by commas.
    fn read(hosts: &str) -> Result<Self, String> {
        let mut places = Self::default();
        for entry in hosts.split(',') {
            let (host, port) = match entry.rsplit_once(':').filter(|_| !entry.ends_with(']')) {
                Some((host, "")) => (host, None),
                Some((host, port)) => (host, Some(port.parse().map_err(|_| SHAPE)?)),
                None => (entry, None),
            };
            places.hosts.push(decoded(host.trim_matches(['[', ']']))?);
            places.ports.push(port);
        }
        Ok(places)
    }

    /// As in libpq, a parameter wins over what stands before the path.
    fn replace_with(&mut self, other: Self) {
        if !other.hosts.is_empty() {
            self.hosts = other.hosts;
        }
        if !other.ports.is_empty() {
            self.ports = other.ports;
        }
        self.addresses = other.addresses;
    }

    fn pair_up(self, protocol: Protocol) -> Result<Vec<Server>, String> {
        let count = self.hosts.len();
        if ![1, count].contains(&self.ports.len()) || ![0, count].contains(&self.addresses.len()) {
            return Err("the URL must have one port, or one for each host".into());
        }
        let (usual_host, usual_port) = match protocol {
            Protocol::Postgres => ("/var/run/postgresql", 5432),
            Protocol::MySql => ("localhost", 3306),
        };
        let server = |(place, host): (usize, String)| {
            let address = self.addresses.get(place).copied();
            let host = given(host).or(address.map(|ip| ip.to_string()));
            let host = host.unwrap_or(usual_host.into());
            let is_name = url::Host::parse(&host).is_ok() || host.parse::<IpAddr>().is_ok();
            if !is_name && !host.starts_with('/') {
                return Err(SHAPE.into());
            }
            let port = self.ports.get(place).unwrap_or(&self.ports[0]).unwrap_or(usual_port);
            Ok(Server { host, address, port })
        };
        self.hosts.iter().cloned().enumerate().map(server).collect()
    }
}
