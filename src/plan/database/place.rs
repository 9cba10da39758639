//! One database of one link.

use std::fmt;
use std::sync::Arc;

use crate::connector::{Link, Links, TablePath};
use crate::error::{Error, Result};
use crate::syntax::DatabaseName;

#[derive(Clone)]
pub struct Place {
    pub link: Arc<Link>,
    pub database: String,
}

impl Place {
    pub async fn find(name: &DatabaseName, links: &Links) -> Result<Self> {
        let link = links.get(&name.link)?;
        Self::new(link, name.database.as_ref().map(|name| link.dialect().resolve(name))).await
    }

    /// Without a database, it is the link's current one.
    pub async fn new(link: &Arc<Link>, database: Option<String>) -> Result<Self> {
        if link.in_transaction() {
            let error =
                Error::failed("this statement uses connections of its own, which cannot see the open transaction");
            return Err(link.with_link_name(error.with_hint("COMMIT or ROLLBACK first")));
        }
        let database = match database {
            Some(database) => database,
            None => link.main().await?.current_database().await?.ok_or_else(|| {
                link.with_link_name(Error::failed("no database is in use").with_hint("write link.database"))
            })?,
        };
        Ok(Self { link: link.clone(), database })
    }

    pub fn path(&self, table: &str) -> TablePath {
        TablePath::of(&self.database, table)
    }

    /// The same database, on a connection of its own.
    pub fn fork(&self) -> Self {
        Self { link: self.link.fork(), database: self.database.clone() }
    }

    pub fn has_driver_of(&self, other: &Self) -> bool {
        std::ptr::eq(self.link.driver(), other.link.driver())
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.link.name, self.database)
    }
}
