//! TLS under PostgreSQL's URL parameters. The driver knows a node only by its IP address, so a certificate may name
//! either that address or one of the URL's hosts.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};

use crate::connector::tls;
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

    pub fn client_config(&self, host_names: &[&str]) -> Result<Option<Arc<ClientConfig>>> {
        if self.mode() == SslMode::Disable {
            return Ok(None);
        }
        let names = host_names.iter().filter_map(|name| ServerName::try_from((*name).to_owned()).ok());
        let names = (self.mode() == SslMode::VerifyFull).then(|| names.collect());
        let identity = self.certificate.as_deref().zip(self.key.as_deref());
        tls::client_config(self.roots()?, names, identity).map(Some)
    }

    /// As in libpq, `require` checks the issuer too once a root certificate is given.
    fn roots(&self) -> Result<Option<RootCertStore>> {
        match &self.root_certificates {
            Some(path) if path != Path::new("system") => tls::named_roots(path).map(Some),
            None if self.mode() < SslMode::VerifyCa => Ok(None),
            _ => Ok(Some(tls::system_roots())),
        }
    }
}
