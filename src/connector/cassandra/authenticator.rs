//! Runs a link's `password_command` for each socket that the driver opens, also when it reconnects by itself.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use scylla::authentication::{AuthError, AuthenticatorProvider, AuthenticatorSession, PlainTextAuthenticator};
use scylla::client::session_builder::SessionBuilder;

use crate::connector::LinkConfig;
use crate::connector::login::{LoginRules, PasswordCommand};

pub const LOGIN_RULES: LoginRules = LoginRules {
    ssh_refusal: Some("xdb connects to every node; forward a port to each with ssh -L, and list them in address_map"),
    ..LoginRules::URL_ONLY
};

/// The command, if the link has one, takes the place of the builder's password.
pub fn with_password_command(builder: SessionBuilder, user: &str, config: &LinkConfig) -> SessionBuilder {
    let Some(command) = config.password_command.clone() else { return builder };
    let authenticator =
        CommandAuthenticator { user: user.to_owned(), command, connect_timeout: config.connect_timeout };
    builder.authenticator_provider(Arc::new(authenticator))
}

struct CommandAuthenticator {
    user: String,
    command: PasswordCommand,
    connect_timeout: Duration,
}

#[async_trait]
impl AuthenticatorProvider for CommandAuthenticator {
    async fn start_authentication_session(
        &self,
        authenticator_name: &str,
    ) -> Result<(Option<Vec<u8>>, Box<dyn AuthenticatorSession>), AuthError> {
        let password = self.command.ask(self.connect_timeout).await.map_err(|error| error.message().to_owned())?;
        let plain = PlainTextAuthenticator::new(self.user.clone(), password.expose().to_owned());
        plain.start_authentication_session(authenticator_name).await
    }
}
