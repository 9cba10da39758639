//! Builds the configuration of rustls from PEM files.

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use crate::error::{Error, Result};

/// Without `roots` any issuer is accepted, and without `names` any name. The name that is dialled is always among the
/// names. `identity` is the client's certificate and key.
pub fn client_config(
    roots: Option<RootCertStore>,
    names: Option<Vec<ServerName<'static>>>,
    identity: Option<(&Path, &Path)>,
) -> Result<Arc<ClientConfig>> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let verifier = Verifier { roots, names, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(Error::failed)?.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let Some((certificate, key_file)) = identity else {
        return Ok(Arc::new(builder.with_no_client_auth()));
    };
    let key = read_pem::<PrivateKeyDer>(key_file, "private key")?.swap_remove(0);
    let config = builder.with_client_auth_cert(read_pem(certificate, "certificate")?, key);
    config.map(Arc::new).map_err(|error| Error::usage(format_args!("{}: {error}", describe(key_file))))
}

pub fn named_roots(file: &Path) -> Result<RootCertStore> {
    read_pem(file, "certificate").map(root_store)
}

pub fn system_roots() -> RootCertStore {
    root_store(rustls_native_certs::load_native_certs().certs)
}

fn root_store(certificates: Vec<CertificateDer<'static>>) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    roots
}

/// A variable such as `PGSSLROOTCERT` may hold the PEM text itself, in place of a file's name.
pub fn inline_pem(file: &Path) -> Option<&str> {
    file.to_str().map(str::trim).filter(|text| text.starts_with("-----BEGIN"))
}

pub fn describe(file: &Path) -> String {
    if inline_pem(file).is_some() { "the given PEM text".to_owned() } else { file.display().to_string() }
}

/// Returns at least one item.
fn read_pem<T: PemObject>(file: &Path, what: &str) -> Result<Vec<T>> {
    let items: Result<Vec<T>, pem::Error> = match inline_pem(file) {
        Some(text) => T::pem_slice_iter(text.as_bytes()).collect(),
        None => T::pem_file_iter(file).and_then(Iterator::collect),
    };
    match items {
        Ok(items) if !items.is_empty() => Ok(items),
        Ok(_) => Err(Error::usage(format_args!("{} holds no PEM {what}", describe(file)))),
        Err(error) => Err(Error::usage(format_args!("cannot read a {what} from {}: {error}", describe(file)))),
    }
}

#[derive(Debug)]
struct Verifier {
    /// With `None`, any issuer is accepted.
    roots: Option<RootCertStore>,
    /// With `None`, any name is accepted.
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
