//! Checks a server's certificate.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{DigitallySignedStruct, RootCertStore, SignatureScheme};

use super::errors::{has_no_alternative_names, webpki_error};

/// This is the object identifier of a subject's common name, 2.5.4.3, in DER.
const COMMON_NAME: [u8; 5] = [0x06, 0x03, 0x55, 0x04, 0x03];

#[derive(Debug)]
pub struct Verifier {
    /// With `None`, any certificate is accepted.
    pub roots: Option<RootCertStore>,
    /// With `None`, any name is accepted.
    pub names: Option<Vec<ServerName<'static>>>,
    pub algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    /// Where any certificate is accepted, proof that the server owns it adds nothing. So one that rustls cannot read,
    /// such as X.509 version 1, is accepted too.
    fn accepts_unread(&self, certificate: &CertificateDer<'_>) -> bool {
        self.roots.is_none() && ParsedCertificate::try_from(certificate).is_err()
    }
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
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(certificate)?;
        let own_subject = subject_as_root(certificate, roots);
        match verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, self.algorithms.all) {
            // `openssl req -x509` marks a self-signed certificate as an authority. Its dates are checked before that.
            Err(error)
                if own_subject.is_some() && matches!(webpki_error(&error), Some(webpki::Error::CaUsedAsEndEntity)) => {}
            outcome => outcome?,
        }
        let Some(names) = &self.names else { return Ok(ServerCertVerified::assertion()) };
        if names.iter().any(|name| verify_server_name(&parsed, name).is_ok()) {
            return Ok(ServerCertVerified::assertion());
        }
        match verify_server_name(&parsed, node) {
            Err(error)
                if has_no_alternative_names(&error)
                    && own_subject.is_some_and(|subject| has_common_name(subject, &node.to_str())) => {}
            outcome => outcome?,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if self.accepts_unread(certificate) {
            return Ok(HandshakeSignatureValid::assertion());
        }
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if self.accepts_unread(certificate) {
            return Ok(HandshakeSignatureValid::assertion());
        }
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// Returns the certificate's subject, if one of the roots has that subject and the same key.
fn subject_as_root<'a>(certificate: &CertificateDer<'_>, roots: &'a RootCertStore) -> Option<&'a [u8]> {
    let anchor = webpki::anchor_from_trusted_cert(certificate).ok()?.to_owned();
    roots.roots.iter().find(|root| **root == anchor).map(|root| root.subject.as_ref())
}

/// A search of the bytes is safe only for a trusted root's own subject, which nobody else has written.
fn has_common_name(subject: &[u8], host: &str) -> bool {
    memchr::memmem::find_iter(subject, &COMMON_NAME).any(|at| match &subject[at + COMMON_NAME.len()..] {
        [_string_type, length, rest @ ..] => {
            rest.get(..usize::from(*length)).is_some_and(|name| name.eq_ignore_ascii_case(host.as_bytes()))
        }
        _ => false,
    })
}
