//! Builds the configuration of rustls from PEM files.

use std::path::Path;
use std::sync::Arc;

use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, InconsistentKeys, RootCertStore};

use super::verifier::Verifier;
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
    let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
    let builder = builder.map_err(Error::failed)?.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let Some((certificate, key_file)) = identity else {
        return Ok(Arc::new(builder.with_no_client_auth()));
    };
    let key = read_pem::<PrivateKeyDer>(key_file, "private key")?.swap_remove(0);
    let bad_key = |error: rustls::Error| Error::usage(format_args!("{}: {error}", describe(key_file)));
    let key = provider.key_provider.load_private_key(key).map_err(bad_key)?;
    let identity = CertifiedKey::new(read_pem(certificate, "certificate")?, key);
    // Any other error means that rustls cannot read the certificate, as with X.509 version 1. The server can.
    if let Err(error @ rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) = identity.keys_match() {
        return Err(bad_key(error));
    }
    Ok(Arc::new(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))))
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
