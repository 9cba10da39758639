//! How a link logs in: what the client's own files add to its URL, where its password comes from, and `ssh`.

mod client_file;
mod password_command;
mod process;
mod ssh;
mod url_parts;

use std::sync::Arc;

pub use self::client_file::{ClientFile, FileSetting, Line};
pub use self::password_command::PasswordCommand;
pub use self::ssh::{Ssh, SshStream};
pub use self::url_parts::{UrlParts, encode};
use super::{Connection, Connector, Driver, LinkConfig, Secret};
use crate::error::{Error, Kind, Result};

/// What a driver adds to the login that a link's URL and options describe.
#[derive(Debug)]
pub struct LoginRules {
    /// The reason why this kind of link cannot go through `ssh`, if it cannot.
    pub ssh_refusal: Option<&'static str>,
    /// Fills the URL's gaps from the client's files, when the link is declared. If they decide where the link points,
    /// it returns that place, as a URL without parameters.
    pub complete: fn(&mut LinkConfig) -> Result<Option<String>>,
    /// Returns another login to try after this error, or else the error. The new login must point to the same place.
    pub fall_back: fn(&LinkConfig, Error) -> Result<LinkConfig>,
}

impl LoginRules {
    pub const URL_ONLY: Self = Self { ssh_refusal: None, complete: |_| Ok(None), fall_back: |_, error| Err(error) };
}

/// A connector, and the settings that it was opened with.
#[derive(Clone)]
pub(super) struct Login {
    driver: &'static Driver,
    config: LinkConfig,
    pub connector: Arc<dyn Connector>,
    /// The connector has been given a password from the environment, a file or a prompt.
    pub has_password: bool,
    /// The server has accepted this login. From then on there is no fallback, so a run never changes its account.
    pub has_succeeded: bool,
}

impl Login {
    pub fn new(driver: &'static Driver, config: LinkConfig) -> Result<Self> {
        if config.ssh.is_some()
            && let Some(reason) = driver.logins.ssh_refusal
        {
            return Err(Error::usage("this kind of link cannot go through ssh").with_hint(reason));
        }
        let connector = (driver.open)(config.clone())?;
        Ok(Self { driver, config, connector, has_password: false, has_succeeded: false })
    }

    pub fn with_password(&self, password: Secret) -> Result<Self> {
        let mut config = self.config.clone();
        config.password = Some(password);
        config.password_origin = None;
        config.password_command = None;
        Ok(Self { has_password: true, has_succeeded: self.has_succeeded, ..Self::new(self.driver, config)? })
    }

    /// Afterwards `self` is the login that succeeded.
    pub async fn connect(&mut self) -> Result<Box<dyn Connection>> {
        let connection = match self.try_once().await {
            Err(error) if !self.has_succeeded => {
                let config = (self.driver.logins.fall_back)(&self.config, error)?;
                *self = Self { has_password: self.has_password, ..Self::new(self.driver, config)? };
                self.try_once().await?
            }
            outcome => outcome?,
        };
        self.has_succeeded = true;
        Ok(connection)
    }

    async fn try_once(&self) -> Result<Box<dyn Connection>> {
        self.connector.connect().await.map_err(|error| self.explain(error))
    }

    /// Adds what the URL does not show.
    fn explain(&self, error: Error) -> Error {
        match (error.kind(), &self.config.password_origin, &self.config.ssh) {
            (Kind::Login, Some(origin), _) => error.with_hint(format_args!("the password comes from {origin}")),
            (Kind::Disconnected, _, Some(ssh)) => error.context(format_args!("through ssh {ssh}")),
            _ => error,
        }
    }
}
