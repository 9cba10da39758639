//! A digest of a value that may be secret. Its salt is its own, so no table of known digests gives the value away.

use serde::{Deserialize, Serialize};

use super::digest;

/// `salt:digest`. The first release wrote the digest alone, without a salt.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SaltedDigest(pub String);

impl SaltedDigest {
    pub fn of(value: &str) -> Self {
        let salt = random_name();
        Self(format!("{salt}:{}", digest(&format!("{salt}:{value}"))))
    }

    pub fn matches(&self, value: &str) -> bool {
        match self.0.split_once(':') {
            Some((salt, expected)) => digest(&format!("{salt}:{value}")) == expected,
            None => digest(value) == self.0,
        }
    }
}

/// It differs from every other, in any process. It is not a key.
pub fn random_name() -> String {
    digest(&format!("{} {} {}", fastrand::u128(..), std::process::id(), jiff::Timestamp::now()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn salted_and_released_digests_both_compare() {
        assert_ne!(SaltedDigest::of("abc").0, SaltedDigest::of("abc").0);
        for stored in [SaltedDigest::of("abc"), SaltedDigest("ba7816bf8f01cfea414140de5dae2223".to_owned())] {
            assert!(stored.matches("abc") && !stored.matches("abd"));
        }
    }
}
