//! The statements that change the session and no database: links, `USE`, `LET` and `SET xdb.*`.

use std::sync::Arc;

use super::Session;
use crate::connector::{Link, LinkSpec, Secret};
use crate::error::{Error, Kind, Result};
use crate::query::{self, Evaluated};
use crate::syntax::{Fragment, Name, Setting, Statement};
use crate::value::Value;

impl Session {
    /// Replaces a link of the same name.
    pub fn add_link(&mut self, name: &str, mut spec: LinkSpec) -> Result<()> {
        spec.config.run_time_zone = self.clock.time_zone().clone();
        spec.config.dry_run = self.is_dry_run();
        self.links.insert(Link::new(name, spec)?);
        Ok(())
    }

    /// Does the part of a statement that needs no connection.
    pub fn declare(&mut self, statement: &Statement) -> Result<()> {
        match statement {
            Statement::CreateLink { name, url, replace, options } => {
                match self.links.find(&name.text) {
                    Some(link) if *replace => refuse_open_transaction(link)?,
                    Some(_) => {
                        return Err(Error::usage(format_args!("there is already a link named {}", name.text))
                            .with_hint("CREATE OR REPLACE LINK replaces it")
                            .at(name.position.place()));
                    }
                    None => {}
                }
                self.create_link(name, url, options)
            }
            Statement::DropLink { name, if_exists: true } if self.links.find(&name.text).is_none() => Ok(()),
            Statement::DropLink { name, .. } => {
                refuse_open_transaction(self.links.get(name)?)?;
                self.links.remove(&name.text);
                Ok(())
            }
            Statement::Use { link, database } => {
                let (link, _) = self.target_of_use(link, database.as_ref())?;
                self.links.choose(&link);
                Ok(())
            }
            Statement::Set(setting) => self.options.set(setting),
            _ => Ok(()),
        }
    }

    fn create_link(&mut self, name: &Name, url: &str, options: &[Setting]) -> Result<()> {
        let mut spec = LinkSpec::new(url, self.clock.time_zone().clone()).map_err(|error| error.on_link(&name.text))?;
        for option in options {
            // DataX passes a job's passwords as `env:` variables, which win over the real environment.
            if option.name == "password_env"
                && let Some(password) = self.variables.given.get(&format!("env:{}", option.value))
            {
                spec.config.password = Some(Secret::new(password));
                continue;
            }
            spec.set(&option.name, &option.value).map_err(|error| error.at(option.position.place()))?;
        }
        self.links.check_declaration(&spec)?;
        self.add_link(&name.text, spec)
    }

    /// The link and the database that a `USE` chooses. A single name is a link's if there is such a link, and otherwise
    /// a database of the link in use.
    pub fn target_of_use<'a>(
        &self,
        name: &'a Name,
        database: Option<&'a Name>,
    ) -> Result<(Arc<Link>, Option<&'a Name>)> {
        match self.links.in_use() {
            Some(link) if database.is_none() && self.links.find(&name.text).is_none() => Ok((link.clone(), Some(name))),
            _ => Ok((self.links.get(name)?.clone(), database)),
        }
    }

    /// Connects, because the server's own quoting rules split the statements that follow.
    pub(super) async fn use_link(&mut self, name: &Name, database: Option<&Name>) -> Result<()> {
        let (link, database) = self.target_of_use(name, database)?;
        let mut connection = link.main().await?;
        if let Some(database) = database {
            let chosen = connection.use_database(&connection.dialect().resolve(database)).await;
            chosen.map_err(|error| self.with_link_hint(error, name))?;
            if connection.in_transaction() && link.capabilities().transactional_ddl {
                self.frontend.notice("this USE is inside a transaction, so a ROLLBACK may undo it");
            }
            drop(connection);
            link.remember_state().await?;
        }
        self.links.choose(&link);
        Ok(())
    }

    /// The name that a `USE` took for a database may be a misspelled link.
    fn with_link_hint(&self, error: Error, name: &Name) -> Error {
        if error.kind() != Kind::Failed || error.hint().is_some() || self.links.find(&name.text).is_some() {
            return error;
        }
        error
            .with_hint(format_args!("there is no link named {} either", name.text))
            .suggesting(&name.text, self.links.iter().map(|link| &link.name))
    }

    async fn evaluate(&self, expression: &Fragment) -> Result<Evaluated> {
        let expression = self.expression_in_servers_zones(expression).await?;
        let value = query::evaluate(&expression, &self.planner().engine_context(&self.options)).await;
        value.map_err(|error| self.secrets.mask_error(error))
    }

    /// NULL is not true.
    pub async fn is_true(&self, condition: &Fragment) -> Result<bool> {
        match text_of(&self.evaluate(condition).await?).as_deref() {
            Some("true" | "1") => Ok(true),
            Some("false" | "0") | None => Ok(false),
            Some(other) => {
                let other = self.secrets.mask(other);
                Err(Error::failed(format_args!("the condition gives {other}, which is neither true nor false")))
            }
        }
    }

    /// A variable that was given from outside keeps its value, and the expression is not evaluated.
    pub async fn assign(&mut self, name: &str, expression: &Fragment) -> Result<()> {
        if !self.variables.given.contains_key(name) {
            let value = self.evaluate(expression).await?;
            let time = self.time_of(expression, &value).await?;
            self.variables.assign_time(name, text_of(&value), time);
        }
        Ok(())
    }
}

/// `None` for NULL.
fn text_of(value: &Evaluated) -> Option<String> {
    Some(value.cell.get(0, 0)).filter(|value| !value.is_null()).map(Value::to_text)
}

fn refuse_open_transaction(link: &Link) -> Result<()> {
    if link.in_transaction() {
        return Err(link.with_link_name(Error::failed("a transaction is open").with_hint("COMMIT or ROLLBACK first")));
    }
    Ok(())
}
