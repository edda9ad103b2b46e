//! Logs in to PostgreSQL: with no password, a plain one, MD5 or SCRAM.

use std::io;

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{
    ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256,
};
use postgres_protocol::message::backend::{AuthenticationSaslBody, Message};
use postgres_protocol::message::frontend;
use sha2::{Digest, Sha256, Sha384, Sha512};
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc5912 as algorithm;

use super::ConnectError;
use super::socket::Socket;
use super::wire::{self, Received, ServerError};
use crate::config::DatabaseUrl;

/// Names a session in a cancel request. A pooler makes up its own.
#[derive(Clone, Copy, Default)]
pub struct SessionKey {
    pub process: i32,
    pub secret: i32,
}

pub async fn log_in(socket: &mut Socket, url: &DatabaseUrl) -> Result<SessionKey, ConnectError> {
    // As in libpq, the user is by default the one who runs the process.
    let user = url.user.clone().or_else(|| whoami::username().ok()).unwrap_or_default();
    Login { socket, url, user }.run().await
}

struct Login<'a> {
    socket: &'a mut Socket,
    url: &'a DatabaseUrl,
    user: String,
}

const UNBOUND: ConnectError = ConnectError::Config(
    "the server offers no channel binding; remove `channel_binding` from the URL",
);

impl Login<'_> {
    async fn run(mut self) -> Result<SessionKey, ConnectError> {
        self.introduce().await?;
        self.authenticate().await?;
        let mut key = SessionKey::default();
        loop {
            match self.receive().await? {
                Message::BackendKeyData(body) => {
                    key = SessionKey { process: body.process_id(), secret: body.secret_key() };
                }
                Message::ReadyForQuery(_) => return Ok(key),
                _ => {}
            }
        }
    }

    /// It names only the settings that every pooler takes.
    async fn introduce(&mut self) -> io::Result<()> {
        let mut settings = vec![
            ("user", self.user.as_str()),
            ("client_encoding", "UTF8"),
            ("application_name", "jobwick"),
        ];
        settings.extend(self.url.database.as_deref().map(|name| ("database", name)));
        for (name, value) in &self.url.passed_on {
            settings.retain(|(usual, _)| usual != name);
            settings.push((name, value));
        }
        let mut message = BytesMut::new();
        frontend::startup_message(settings, &mut message)?;
        self.socket.wire.send(&message).await
    }

    async fn authenticate(&mut self) -> Result<(), ConnectError> {
        match self.receive().await? {
            Message::AuthenticationSasl(offer) => self.scram(&offer).await?,
            _ if self.url.channel_binding => return Err(UNBOUND),
            Message::AuthenticationOk => return Ok(()),
            Message::AuthenticationCleartextPassword => {
                let password = password(self.url)?;
                self.send(|out| frontend::password_message(password, out)).await?;
            }
            Message::AuthenticationMd5Password(challenge) => {
                let hash = md5_hash(self.user.as_bytes(), password(self.url)?, challenge.salt());
                self.send(|out| frontend::password_message(hash.as_bytes(), out)).await?;
            }
            _ => {
                return Err(ConnectError::Config(
                    "the server must take a password or a certificate",
                ));
            }
        }
        match self.receive().await? {
            Message::AuthenticationOk => Ok(()),
            _ => Err(wire::unexpected().into()),
        }
    }

    async fn scram(&mut self, offer: &AuthenticationSaslBody) -> Result<(), ConnectError> {
        let can_bind = offer.mechanisms().any(|name| Ok(name == SCRAM_SHA_256_PLUS))?;
        let hash = self.socket.certificate.as_deref().and_then(certificate_hash);
        let (mechanism, binding) = match hash {
            Some(hash) if can_bind => {
                (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash))
            }
            _ if self.url.channel_binding => return Err(UNBOUND),
            Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
            None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
        };
        let mut scram = ScramSha256::new(password(self.url)?, binding);

        self.send(|out| frontend::sasl_initial_response(mechanism, scram.message(), out)).await?;
        let Message::AuthenticationSaslContinue(challenge) = self.receive().await? else {
            return Err(wire::unexpected().into());
        };
        scram.update(challenge.data())?;

        self.send(|out| frontend::sasl_response(scram.message(), out)).await?;
        let Message::AuthenticationSaslFinal(proof) = self.receive().await? else {
            return Err(wire::unexpected().into());
        };
        Ok(scram.finish(proof.data())?)
    }

    async fn send(
        &mut self,
        write: impl FnOnce(&mut BytesMut) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut message = BytesMut::new();
        write(&mut message)?;
        self.socket.wire.send(&message).await
    }

    async fn receive(&mut self) -> Result<Message, ConnectError> {
        loop {
            match self.socket.wire.receive(0).await? {
                Received::Message(Message::NoticeResponse(_)) => {}
                Received::Message(Message::ErrorResponse(body)) => {
                    return Err(ConnectError::Refused(ServerError::read(&body)?));
                }
                Received::Message(message) => return Ok(message),
                Received::LargeRow => return Err(wire::unexpected().into()),
            }
        }
    }
}

fn password(url: &DatabaseUrl) -> Result<&[u8], ConnectError> {
    let missing = ConnectError::Config("the server asks for a password, and the URL has none");
    url.password.as_deref().map(str::as_bytes).ok_or(missing)
}

/// RFC 5929: by the hash that signed the certificate, and at least SHA-256.
fn certificate_hash(der: &[u8]) -> Option<Vec<u8>> {
    match x509_cert::Certificate::from_der(der).ok()?.signature_algorithm.oid {
        algorithm::SHA_1_WITH_RSA_ENCRYPTION
        | algorithm::SHA_256_WITH_RSA_ENCRYPTION
        | algorithm::ECDSA_WITH_SHA_256 => Some(Sha256::digest(der).to_vec()),
        algorithm::SHA_384_WITH_RSA_ENCRYPTION | algorithm::ECDSA_WITH_SHA_384 => {
            Some(Sha384::digest(der).to_vec())
        }
        algorithm::SHA_512_WITH_RSA_ENCRYPTION | algorithm::ECDSA_WITH_SHA_512 => {
            Some(Sha512::digest(der).to_vec())
        }
        _ => None,
    }
}
