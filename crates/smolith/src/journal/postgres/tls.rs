//! TLS by libpq's options.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{Error, Result};

pub(super) const OPTIONS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];

pub(super) fn connector(option: impl Fn(&str) -> Option<String>) -> Result<(SslMode, MakeRustlsConnect)> {
    let root = option("sslrootcert");
    let uses_system = root.as_deref() == Some("system");
    let mode = option("sslmode").unwrap_or_else(|| if uses_system { "verify-full" } else { "prefer" }.into());
    let negotiation = match mode.as_str() {
        // Anybody can get a certificate from those authorities, for a name of their own.
        _ if uses_system && mode != "verify-full" => {
            return Err(Error::config(
                "sslrootcert=system proves nothing without sslmode=verify-full: use that",
            ));
        }
        "disable" => SslMode::Disable,
        "allow" | "prefer" => SslMode::Prefer,
        "require" | "verify-ca" | "verify-full" => SslMode::Require,
        _ => {
            let modes = "disable, allow, prefer, require, verify-ca or verify-full";
            return Err(Error::config(format!("the journal's sslmode is unknown: use {modes}")));
        }
    };
    let usual_root = || Some(dirs::home_dir()?.join(".postgresql/root.crt")).filter(|path| path.exists());
    let trusted = match root.map(PathBuf::from).or_else(usual_root) {
        _ if negotiation == SslMode::Disable => None,
        _ if uses_system => Some(rustls_native_certs::load_native_certs().certs),
        Some(path) => Some(certificates(&path)?),
        None if mode.starts_with("verify") => {
            let remedy = "add sslrootcert=FILE, or sslrootcert=system for a public one";
            return Err(Error::config(format!("sslmode={mode} needs the server's authority: {remedy}")));
        }
        None => None,
    };

    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds without cmake")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::config(format!("TLS is unavailable: {error}")))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier {
            trusted,
            checks_name: mode == "verify-full",
            algorithms,
        }));
    let mut config = match (option("sslcert"), option("sslkey")) {
        (None, None) => builder.with_no_client_auth(),
        (Some(chain), Some(path)) => {
            let key =
                PrivateKeyDer::from_pem_file(&path).map_err(|error| unreadable(path.as_ref(), &error))?;
            let config = builder.with_client_auth_cert(certificates(chain.as_ref())?, key);
            config.map_err(|error| unreadable(path.as_ref(), &error))?
        }
        _ => return Err(Error::config("sslcert and sslkey go together: give both")),
    };
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok((negotiation, MakeRustlsConnect::new(config)))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(unreadable(path, &"it holds no certificate")),
        found => found.map_err(|error| unreadable(path, &error)),
    }
}

fn unreadable(path: &Path, why: &dyn std::fmt::Display) -> Error {
    Error::config(format!("cannot use {} for the journal's TLS ({why}): name a PEM file", path.display()))
}

#[derive(Debug)]
struct Verifier {
    /// Without any, the connection is encrypted but the server is taken at its word.
    trusted: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(trusted) = &self.trusted else { return Ok(ServerCertVerified::assertion()) };
        let (parsed, mut roots) = (ParsedCertificate::try_from(certificate)?, RootCertStore::empty());
        roots.add_parsable_certificates(trusted.iter().cloned());
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &roots,
            intermediates,
            now,
            self.algorithms.all,
        ) {
            // A self-signed certificate is its own authority, which libpq allows and the web does not.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                if trusted.contains(certificate) => {}
            signed => signed?,
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
