//! A database's URL as the MySQL driver's options.

use mysql_async::{ClientIdentity, OptsBuilder, SslOpts};

use crate::config::{DatabaseUrl, TlsMode};
use crate::outbound::CallError;
use crate::outbound::outage::Blame;
use crate::{limits, tls};

pub(super) fn of(url: &DatabaseUrl) -> Result<OptsBuilder, CallError> {
    let server = &url.servers[0];
    let tls = match url.tls_for(server) {
        TlsMode::Off => None,
        TlsMode::Unverified => Some(
            tls_options(url)
                .with_danger_accept_invalid_certs(true)
                .with_danger_skip_domain_validation(true),
        ),
        TlsMode::Verified => {
            let roots = tls::roots(url.ca.as_deref());
            let roots = roots.map_err(|error| CallError::retry(Blame::Local, error))?;
            let roots = roots.iter().map(|root| root.to_vec().into()).collect();
            Some(tls_options(url).with_root_certs(roots).with_disable_built_in_roots(true))
        }
    };
    let options = OptsBuilder::from_opts(url.mysql_options().unwrap_or_default())
        .user(url.user.clone())
        .pass(url.password.clone())
        .db_name(url.database.clone())
        .ssl_opts(tls)
        .prefer_socket(false)
        .setup(vec!["SET NAMES utf8mb4, time_zone = '+00:00'"]);
    if server.is_socket() {
        return Ok(options.socket(Some(&server.host)));
    }
    Ok(options
        .ip_or_hostname(&server.host)
        .resolved_ips(server.address.map(|address| vec![address]))
        .tcp_port(server.port)
        .tcp_keepalive(Some(limits::KEEPALIVE)))
}

fn tls_options(url: &DatabaseUrl) -> SslOpts {
    tls::choose_crypto();
    let files = url.client_certificate.clone().zip(url.client_key.clone());
    let identity = files.map(|(chain, key)| ClientIdentity::new(chain.into(), key.into()));
    SslOpts::default().with_client_identity(identity)
}
