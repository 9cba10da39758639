//! TLS under PostgreSQL's URL parameters. The driver knows a node only by its IP address, so a certificate may name
//! either that address or one of the URL's hosts.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use super::address::Host;
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
pub enum SslMode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Debug, Default)]
pub struct TlsOptions {
    pub mode: Option<SslMode>,
    pub root_certificates: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl FromStr for SslMode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.to_ascii_lowercase().as_str() {
            "disable" => Ok(Self::Disable),
            "prefer" => Ok(Self::Prefer),
            "require" => Ok(Self::Require),
            "verify-ca" => Ok(Self::VerifyCa),
            "verify-full" => Ok(Self::VerifyFull),
            _ => Err(Error::usage("sslmode must be disable, prefer, require, verify-ca or verify-full")),
        }
    }
}

impl TlsOptions {
    pub fn check(&self) -> Result<()> {
        if self.certificate.is_some() != self.key.is_some() {
            return Err(Error::usage("sslcert and sslkey must be given together"));
        }
        Ok(())
    }

    /// Naming a certificate asks for TLS.
    pub fn mode(&self) -> SslMode {
        let has_files = self.root_certificates.is_some() || self.certificate.is_some();
        self.mode.unwrap_or(if has_files { SslMode::VerifyFull } else { SslMode::Disable })
    }

    pub fn client_config(&self, hosts: &[Host]) -> Result<Option<Arc<ClientConfig>>> {
        if self.mode() == SslMode::Disable {
            return Ok(None);
        }
        let provider = Arc::new(aws_lc_rs::default_provider());
        let names = hosts.iter().filter_map(|host| ServerName::try_from(host.name.clone()).ok());
        let verifier = Verifier {
            roots: self.roots()?,
            names: (self.mode() == SslMode::VerifyFull).then(|| names.collect()),
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = builder.map_err(Error::failed)?.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        let Some((certificate, key_file)) = self.certificate.as_ref().zip(self.key.as_ref()) else {
            return Ok(Some(Arc::new(builder.with_no_client_auth())));
        };
        let bad_key = |error: &dyn std::error::Error| Error::usage(format!("sslkey {}: {error}", key_file.display()));
        let key = PrivateKeyDer::from_pem_file(key_file).map_err(|error| bad_key(&error))?;
        let config = builder.with_client_auth_cert(certificates("sslcert", certificate)?, key);
        Ok(Some(Arc::new(config.map_err(|error| bad_key(&error))?)))
    }

    /// As in libpq, `require` checks the issuer too once a root certificate is given.
    fn roots(&self) -> Result<Option<RootCertStore>> {
        let trusted = match &self.root_certificates {
            Some(path) if path != Path::new("system") => certificates("sslrootcert", path)?,
            None if self.mode() < SslMode::VerifyCa => return Ok(None),
            _ => rustls_native_certs::load_native_certs().certs,
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted);
        Ok(Some(roots))
    }
}

fn certificates(parameter: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if !found.is_empty() => Ok(found),
        Ok(_) => Err(Error::usage(format_args!("{parameter} {}: it holds no PEM certificate", path.display()))),
        Err(error) => Err(Error::usage(format_args!("{parameter} {}: {error}", path.display()))),
    }
}

#[derive(Debug)]
struct Verifier {
    /// `None` accepts any issuer.
    roots: Option<RootCertStore>,
    /// `None` accepts any name.
    names: Option<Vec<ServerName<'static>>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        node: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let parsed = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, self.algorithms.all)?;
            if self.names.as_ref().is_some_and(|all| all.iter().all(|name| verify_server_name(&parsed, name).is_err()))
            {
                verify_server_name(&parsed, node)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
