//! The failures of TLS, as the I/O errors that sqlx passes on.

use std::fmt;
use std::io::{self, ErrorKind};

use rustls::CertificateError;

/// The server's certificate failed the check against the authority that the link names.
#[derive(Debug)]
struct RejectedCertificate {
    cause: rustls::Error,
    authority: String,
}

impl fmt::Display for RejectedCertificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; this link trusts only the certificate authority in {}", self.cause, self.authority)
    }
}

impl std::error::Error for RejectedCertificate {}

/// The connectors do not retry after this kind of error.
pub fn permanent_error(cause: impl fmt::Display) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause.to_string())
}

pub fn tls_not_offered() -> io::Error {
    permanent_error("the server does not support TLS")
}

/// Adds the name of the trusted authority to an error about the server's certificate.
pub fn with_authority(error: io::Error, authority: String) -> io::Error {
    match rustls_error(&error) {
        Some(cause @ rustls::Error::InvalidCertificate(_)) => {
            io::Error::new(ErrorKind::InvalidData, RejectedCertificate { cause: cause.clone(), authority })
        }
        _ => error,
    }
}

/// Whether no trusted authority has signed the server's certificate.
pub fn is_unknown_issuer(error: &io::Error) -> bool {
    rustls_error(error).is_some_and(|error| {
        // A self-signed certificate is refused for being an authority, before its issuer is looked for.
        matches!(error, rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer))
            || matches!(webpki_error(error), Some(webpki::Error::CaUsedAsEndEntity))
    })
}

/// Whether the certificate has no `subjectAltName`, and so names its host only in its subject.
pub fn has_no_alternative_names(error: &rustls::Error) -> bool {
    matches!(
        error,
        rustls::Error::InvalidCertificate(CertificateError::NotValidForNameContext { presented, .. })
            if presented.is_empty()
    )
}

/// Returns the reason for refusing a certificate, where rustls has no name of its own for it.
pub fn webpki_error(error: &rustls::Error) -> Option<&webpki::Error> {
    match error {
        rustls::Error::InvalidCertificate(CertificateError::Other(other)) => other.0.downcast_ref(),
        _ => None,
    }
}

/// Returns the hint for an unknown issuer. `parameter` is the URL parameter that names the authority.
pub fn authority_hint(parameter: &str) -> String {
    format!("set the URL parameter {parameter} to the PEM file of the authority that signed the server's certificate")
}

pub fn rustls_error(error: &io::Error) -> Option<&rustls::Error> {
    let cause = error.get_ref()?;
    match cause.downcast_ref::<RejectedCertificate>() {
        Some(rejected) => Some(&rejected.cause),
        None => cause.downcast_ref(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn certificate_error(cause: CertificateError) -> io::Error {
        io::Error::new(ErrorKind::InvalidData, rustls::Error::InvalidCertificate(cause))
    }

    #[test]
    fn an_unknown_issuer_is_recognized_with_and_without_a_named_authority() {
        let error = certificate_error(CertificateError::UnknownIssuer);
        assert!(is_unknown_issuer(&error));
        let named = with_authority(error, "ca.pem".to_owned());
        assert!(is_unknown_issuer(&named));
        assert!(named.to_string().ends_with("ca.pem"));
        assert!(!is_unknown_issuer(&certificate_error(CertificateError::Expired)));
    }
}
