//! How a link encrypts its connections, where the driver's own TLS does not get as far as the `mysql` client would.

use std::sync::{Mutex, OnceLock};

use crate::sync::lock;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encryption {
    /// The driver's own TLS, as `ssl-mode` says.
    Driver,
    /// xdb's own TLS, for a named authority or for a certificate that the driver cannot read.
    Tunnel,
    /// The server's TLS is too old, and `ssl-mode` allows going without.
    Off,
}

/// What the first connection has found out. Later ones do not repeat its failed handshake, which the server logs.
#[derive(Default)]
pub struct Negotiated {
    fallback: OnceLock<Encryption>,
    notices: Mutex<Vec<String>>,
}

impl Negotiated {
    pub fn fallback(&self) -> Option<Encryption> {
        self.fallback.get().copied()
    }

    pub fn remember(&self, fallback: Encryption) {
        if self.fallback.set(fallback).is_ok() && fallback == Encryption::Off {
            lock(&self.notices).push(
                "the connection is not encrypted, because the server does not offer TLS 1.2 or later with ECDHE; \
                 ssl-mode=required refuses such a server, and ssl-mode=disabled hides this notice"
                    .to_owned(),
            );
        }
    }

    pub fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.notices))
    }
}
