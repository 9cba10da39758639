//! Decides which certificates TLS trusts. If a link names a certificate authority, no other one is trusted.

mod config;
mod errors;
mod mysql;
mod postgres;
mod relay;
mod takeover;
mod tunnel;
mod verifier;

pub use self::config::{client_config, inline_pem, named_roots, system_roots};
pub use self::errors::{authority_hint, is_unknown_issuer};
pub use self::mysql::{MySqlOffers, is_outdated_server, mysql_hint};
pub use self::postgres::postgres_hint;
pub use self::takeover::Encrypt;
pub use self::tunnel::{Address, Files, Socket, Tunnel};
