//! The certificates that every TLS client in the process trusts.

use std::io;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use parking_lot::Mutex;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{ClientConfig, WantsClientCert};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{ConfigBuilder, DigitallySignedStruct, RootCertStore, SignatureScheme};

use crate::config::TlsMode;
use crate::resources;

pub type Roots = Arc<[CertificateDer<'static>]>;

/// Makes ring the one crypto provider of every TLS client in the process.
pub fn choose_crypto() {
    let _ = crypto().install_default();
}

#[expect(
    deprecated,
    reason = "it lacks post-quantum key exchange, but builds for every target with no CMake"
)]
fn crypto() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// The system's certificates. Reading them takes milliseconds, so a whole reading is kept. One
/// that found nothing, or that a shortage cut short, is not.
pub fn system_roots() -> io::Result<Roots> {
    static KEPT: Mutex<Option<Roots>> = Mutex::new(None);
    let mut kept = KEPT.lock();
    if let Some(roots) = &*kept {
        return Ok(roots.clone());
    }
    let mut found = rustls_native_certs::load_native_certs();
    for error in found.errors {
        if let rustls_native_certs::ErrorKind::Io { inner, .. } = error.kind
            && resources::is_shortage(&inner)
        {
            return Err(inner);
        }
    }
    // Some clients refuse the whole list for one certificate that they cannot read.
    found.certs.retain(|root| RootCertStore::empty().add(root.clone()).is_ok());
    let roots = Roots::from(found.certs);
    *kept = (!roots.is_empty()).then(|| roots.clone());
    Ok(roots)
}

/// A client that trusts `roots`. With none, it encrypts and takes any server.
pub fn client(roots: Option<&Roots>) -> ConfigBuilder<ClientConfig, WantsClientCert> {
    let builder = ClientConfig::builder_with_provider(crypto().into())
        .with_safe_default_protocol_versions()
        .expect("ring has the default versions");
    let Some(roots) = roots else {
        return builder.dangerous().with_custom_certificate_verifier(Arc::new(AnyServer(crypto())));
    };
    let mut trusted = RootCertStore::empty();
    trusted.add_parsable_certificates(roots.iter().cloned());
    builder.with_root_certificates(trusted)
}

/// The certificates that may have signed a database's: those in `ca`, or else the system's.
pub fn roots(ca: Option<&Path>) -> Result<Roots> {
    let roots = match ca {
        Some(file) => certificates(file)?.into(),
        None => system_roots()?,
    };
    ensure!(
        !roots.is_empty(),
        "found no certificate to trust; name a PEM file with the database's `ca`"
    );
    Ok(roots)
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_file_iter(file).and_then(Iterator::collect);
    all.map_err(|error| unreadable(file, error))
}

fn unreadable(file: &Path, error: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("cannot read {}: {error}", file.display())
}

/// How to talk to a database, or `None` for plain text. `identity` is the files of the client's
/// own certificate and key.
pub fn database_client(
    mode: TlsMode,
    ca: Option<&Path>,
    identity: Option<(&Path, &Path)>,
) -> Result<Option<ClientConfig>> {
    let builder = match mode {
        TlsMode::Off => return Ok(None),
        TlsMode::Unverified => client(None),
        TlsMode::Verified => client(Some(&roots(ca)?)),
    };
    let Some((chain, key_file)) = identity else { return Ok(Some(builder.with_no_client_auth())) };
    let key =
        PrivateKeyDer::from_pem_file(key_file).map_err(|error| unreadable(key_file, error))?;
    let config = builder.with_client_auth_cert(certificates(chain)?, key);
    config.map(Some).map_err(|error| unreadable(key_file, error))
}

/// Checks that the server holds its certificate's key, and not who it is.
#[derive(Debug)]
struct AnyServer(CryptoProvider);

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.0.signature_verification_algorithms;
        verify_tls12_signature(message, certificate, signed, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.0.signature_verification_algorithms;
        verify_tls13_signature(message, certificate, signed, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.signature_verification_algorithms.supported_schemes()
    }
}
