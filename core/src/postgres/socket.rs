//! Opens a socket to a PostgreSQL server, and starts TLS on it.

use std::io;
use std::sync::Arc;

use bytes::BytesMut;
use postgres_protocol::message::frontend;
use rustls::pki_types::{CertificateDer, ServerName};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_rustls::TlsConnector;

use super::ConnectError;
use super::wire::Wire;
use crate::config::{DatabaseUrl, Server};
use crate::{net, tls};

/// One server, and how to reach it. A cancel request comes the same way as the connection did.
pub struct Endpoint {
    server: Server,
    tls: Option<TlsConnector>,
}

pub struct Socket {
    pub wire: Wire,
    /// The server's, if the socket has TLS.
    pub certificate: Option<CertificateDer<'static>>,
}

impl Endpoint {
    pub fn new(url: &DatabaseUrl, server: &Server) -> Result<Self, ConnectError> {
        let identity = url.client_certificate.as_deref().zip(url.client_key.as_deref());
        let config = tls::database_client(url.tls_for(server), url.ca.as_deref(), identity);
        let tls = config.map_err(ConnectError::Local)?.map(|mut config| {
            config.alpn_protocols = vec![b"postgresql".into()];
            TlsConnector::from(Arc::new(config))
        });
        Ok(Self { server: server.clone(), tls })
    }

    pub async fn connect(&self) -> Result<Socket, ConnectError> {
        self.try_connect().await?.ok_or(ConnectError::Config(net::NO_TLS))
    }

    /// `None` if the server has no TLS to offer.
    async fn try_connect(&self) -> io::Result<Option<Socket>> {
        let Server { host, address, port } = &self.server;
        #[cfg(unix)]
        if self.server.is_socket() {
            let stream = tokio::net::UnixStream::connect(format!("{host}/.s.PGSQL.{port}")).await?;
            return Ok(Some(Socket { wire: Wire::new(Box::new(stream)), certificate: None }));
        }
        let mut tcp = match address {
            Some(address) => net::connect((*address, *port)).await?,
            None => net::connect((host.as_str(), *port)).await?,
        };
        let Some(tls) = &self.tls else {
            return Ok(Some(Socket { wire: Wire::new(Box::new(tcp)), certificate: None }));
        };

        let mut request = BytesMut::new();
        frontend::ssl_request(&mut request);
        tcp.write_all(&request).await?;
        // One byte and no more, so that nothing sent in the clear can pass for encrypted.
        if tcp.read_u8().await? != b'S' {
            return Ok(None);
        }
        let name = ServerName::try_from(host.clone()).map_err(io::Error::other)?;
        let stream = tls.connect(name, tcp).await?;
        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first).cloned();
        Ok(Some(Socket { wire: Wire::new(Box::new(stream)), certificate }))
    }
}
