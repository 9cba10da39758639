//! Names that fit the destination, and differ from each other there.

use std::collections::HashSet;

use super::{Design, TableModel};
use crate::journal::digest;

/// A shortened name ends in this many digits of its digest, so that it does not depend on any other name.
const DIGEST_DIGITS: usize = 8;

/// How long the name of a table, a column or an index may be.
#[derive(Clone, Copy, Debug)]
pub enum NameLimit {
    None,
    Bytes(usize),
    Characters(usize),
}

impl NameLimit {
    /// Users' tables have these names, and later statements find them by this function, so it must never change.
    pub fn fit(self, name: &str) -> String {
        let room = |limit: usize| limit - DIGEST_DIGITS - 1;
        let start = match self {
            Self::Bytes(limit) if name.len() > limit => name[..name.floor_char_boundary(room(limit))].to_owned(),
            Self::Characters(limit) if name.chars().count() > limit => name.chars().take(room(limit)).collect(),
            _ => return name.to_owned(),
        };
        format!("{start}_{}", &digest(name)[..DIGEST_DIGITS])
    }
}

/// The names that are taken in one scope. Names that differ only in letter case count as one.
#[derive(Clone)]
pub struct Namespace {
    limit: NameLimit,
    taken: HashSet<String>,
}

impl Namespace {
    pub fn new<S: AsRef<str>>(limit: NameLimit, taken: impl IntoIterator<Item = S>) -> Self {
        Self { limit, taken: taken.into_iter().map(|name| name.as_ref().to_lowercase()).collect() }
    }

    /// Takes `wanted` if it is free, and otherwise `wanted` with a number.
    pub fn claim(&mut self, wanted: &str) -> String {
        let mut name = self.limit.fit(wanted);
        let mut number = 1;
        while !self.taken.insert(name.to_lowercase()) {
            number += 1;
            name = self.limit.fit(&format!("{wanted}_{number}"));
        }
        name
    }

    /// Takes the name that the source gave to a part of `table`. If that is taken, the table's name goes before it.
    pub fn claim_for(&mut self, table: &TableModel, kind: &str, wanted: &str, design: &mut Design) -> String {
        let is_taken = self.taken.contains(&self.limit.fit(wanted).to_lowercase());
        let name = if is_taken { self.claim(&format!("{}_{wanted}", table.name())) } else { self.claim(wanted) };
        if name != wanted {
            let cause = if is_taken { "its name is taken in the destination" } else { "its name is too long" };
            design.changed(table, kind, wanted, format!("renamed to {name}, because {cause}"));
        }
        name
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_is_cut_between_characters_and_keeps_its_own_ending() {
        let long = "é".repeat(32);
        assert_eq!(NameLimit::Characters(64).fit(&long), long);
        let [first, second] = ["a", "b"].map(|end| NameLimit::Bytes(63).fit(&format!("{long}{end}")));
        assert_ne!(first, second);
        assert!(first.len() == 63 && first.starts_with(&"é".repeat(27)));
        assert_eq!(NameLimit::Bytes(12).fit("abcdefghijklm"), "abc_ff10304f");
    }

    #[test]
    fn a_taken_name_gets_a_number() {
        let mut names = Namespace::new(NameLimit::None, ["Key"]);
        assert_eq!([names.claim("key"), names.claim("key"), names.claim("other")], ["key_2", "key_3", "other"]);
    }
}
