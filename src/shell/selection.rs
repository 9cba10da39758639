//! Works out which link, databases and names a command's pattern stands for.

use std::sync::Arc;

use super::pattern::{self, NamePattern};
use crate::connector::{Link, TableKind};
use crate::error::{Error, Result};
use crate::session::Session;

pub struct Selection {
    pub link: Arc<Link>,
    /// `None` is the link's current database.
    pub databases: Vec<Option<String>>,
    /// The pattern can match several databases, so a listing has to name them.
    pub spans_databases: bool,
    /// `None` matches every name.
    name: Option<NamePattern>,
}

impl Selection {
    /// Reads `[[link.]database.]name`, `link[.database]` or `database`.
    pub async fn of(session: &Session, pattern: &str) -> Result<Self> {
        let link_named = |name: &NamePattern| session.links.find(&name.text);
        match pattern::parse(pattern)?.as_slice() {
            [] => Self::new(session, link_in_use(session)?, None, None).await,
            [only] => {
                if let Some(link) = link_named(only) {
                    return Self::new(session, link, None, None).await;
                }
                let link = link_in_use(session).map_err(|error| suggesting_link(session, only, error))?;
                if has_database(session, link, only).await? {
                    Self::new(session, link, Some(only), None).await
                } else {
                    Self::new(session, link, None, Some(only)).await
                }
            }
            [first, second] => {
                if let Some(link) = link_named(first)
                    && is_link_and_database(session, link, first, second).await?
                {
                    return Self::new(session, link, Some(second), None).await;
                }
                let link = link_in_use(session).map_err(|error| suggesting_link(session, first, error))?;
                Self::new(session, link, Some(first), Some(second)).await
            }
            [link, database, name] => {
                Self::new(session, session.links.named(&link.text)?, Some(database), Some(name)).await
            }
            _ => Err(Error::usage("the pattern has more than three parts").with_hint("write link.database.table")),
        }
    }

    async fn new(
        session: &Session,
        link: &Arc<Link>,
        database: Option<&NamePattern>,
        name: Option<&NamePattern>,
    ) -> Result<Self> {
        session.log_in(link).await?;
        let mut databases = vec![None];
        if let Some(database) = database {
            databases = matching_databases(link, Some(database)).await?.into_iter().map(Some).collect();
            if databases.is_empty() && !database.has_wildcard {
                // The driver either says that the database does not exist, or knows it by a name such as `temp`.
                databases.push(Some(database.text.clone()));
            }
        }
        let spans_databases = databases.len() > 1 || database.is_some_and(|database| database.has_wildcard);
        Ok(Self { link: link.clone(), databases, spans_databases, name: name.cloned() })
    }

    pub fn matches(&self, name: &str) -> bool {
        self.name.as_ref().is_none_or(|pattern| pattern.matches(name))
    }

    /// Lists the tables and views of one database that match.
    pub async fn tables(&self, database: Option<&str>) -> Result<Vec<(String, TableKind)>> {
        let mut tables = self.link.main().await?.tables(database).await?;
        tables.retain(|(name, _)| self.matches(name));
        Ok(tables)
    }
}

/// Lists the databases that `link`, `database` or `link.database` stands for.
pub async fn databases(session: &Session, pattern: &str) -> Result<Vec<String>> {
    let names = pattern::parse(pattern)?;
    let (link, database) = match names.as_slice() {
        [only] if let Some(link) = session.links.find(&only.text) => (link, None),
        [] | [_] => (link_in_use(session)?, names.first()),
        [link, database] => (session.links.named(&link.text)?, Some(database)),
        _ => return Err(Error::usage("the pattern has more than two parts").with_hint("write link.database")),
    };
    session.log_in(link).await?;
    matching_databases(link, database).await
}

pub fn link_in_use(session: &Session) -> Result<&Arc<Link>> {
    let none = || Error::usage("no link is in use").with_hint("\\c LINK chooses one, and \\l lists them");
    session.links.in_use().ok_or_else(none)
}

fn suggesting_link(session: &Session, typed: &NamePattern, error: Error) -> Error {
    error.suggesting(&typed.text, session.links.iter().map(|link| &link.name))
}

/// A link often has the name of its database. Then `shop.ord*` is `database.table`, and `shop.shop` is `link.database`.
async fn is_link_and_database(
    session: &Session,
    link: &Arc<Link>,
    first: &NamePattern,
    second: &NamePattern,
) -> Result<bool> {
    let Some(in_use) = session.links.in_use() else { return Ok(true) };
    Ok(has_database(session, link, second).await? || !has_database(session, in_use, first).await?)
}

async fn has_database(session: &Session, link: &Arc<Link>, name: &NamePattern) -> Result<bool> {
    if name.has_wildcard {
        return Ok(false);
    }
    session.log_in(link).await?;
    Ok(!matching_databases(link, Some(name)).await?.is_empty())
}

async fn matching_databases(link: &Arc<Link>, pattern: Option<&NamePattern>) -> Result<Vec<String>> {
    let mut databases = link.main().await?.databases().await?;
    databases.retain(|name| pattern.is_none_or(|pattern| pattern.matches(name)));
    Ok(databases)
}
