//! An ordinary account, with only the privileges that a test grants it.

use url::Url;

use super::{Client, Db};

/// Dropped from the server with this, which has to be before its database is.
pub struct Account {
    /// As `GRANT` and `CREATE POLICY` spell it.
    pub name: String,
    url: String,
    owners_url: String,
}

impl Db {
    /// Each grant is such as `SELECT, DELETE ON t`. On MySQL, `SELECT ON *` is for the whole database.
    pub fn account(&self, grants: &[&str]) -> Account {
        let user = format!("xdb_{:08x}", fastrand::u32(..));
        let name = if self.engine.is_mysql() { format!("{user}@'127.0.0.1'") } else { user.clone() };
        let login = if self.engine.is_mysql() { "IDENTIFIED BY" } else { "PASSWORD" };
        self.exec(&format!("CREATE USER {name} {login} 'ordinary'"));
        grants.iter().for_each(|grant| self.exec(&format!("GRANT {grant} TO {name}")));
        Account { name, url: with_login(self.url(), &user), owners_url: self.url().to_owned() }
    }
}

fn with_login(url: &str, user: &str) -> String {
    let mut url = Url::parse(url).unwrap();
    url.set_username(user).and(url.set_password(Some("ordinary"))).unwrap();
    url.into()
}

impl Account {
    /// The same login at another address, such as a proxy's.
    pub fn through(&self, url: impl AsRef<str>) -> String {
        with_login(url.as_ref(), Url::parse(&self.url).unwrap().username())
    }
}

impl AsRef<str> for Account {
    fn as_ref(&self) -> &str {
        &self.url
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        let name = &self.name;
        let owned =
            if self.url.starts_with("postgres") { format!("DROP OWNED BY {name} CASCADE;") } else { String::new() };
        let dropped = Client::try_connect(&self.owners_url)
            .and_then(|owner| owner.try_exec(&format!("{owned} DROP USER {name}")));
        if let Err(error) = dropped {
            eprintln!("the account {name} is left: {error}");
        }
    }
}
