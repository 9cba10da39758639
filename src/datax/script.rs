//! Writes a job as a script.
//!
//! The journal keeps a digest of each statement, so a change to this text stops an interrupted job from resuming.

use super::job::{Address, Job, Link, Read, Table, Target};
use super::setting::{ErrorLimit, clamp_channels};
use super::sql::{self, Sql};
use crate::error::Error;
use crate::syntax::Blocks;

pub const OPTION: &str = "datax";
pub const REJECT_FILE: &str = "reject_file";
/// Ends a statement that has semicolons of its own.
const DELIMITER: &str = ";;;";

#[derive(Default)]
pub struct Listing {
    pub text: String,
    lines: usize,
    /// The first line of each statement, and the part of the job that it comes from.
    origins: Vec<(usize, String)>,
    in_use: String,
}

impl Job {
    /// What `xdb datax` runs. With `dryRun`, that is only the checks. A run sets the option on its session, so that
    /// the digests of its statements stay as they are.
    pub fn script(&self) -> String {
        format!("SET xdb.{OPTION} = true;\n{}", self.listing(self.setting.dry_run).text)
    }

    /// With `only_checks`, each copy is planned and nothing is written.
    pub(super) fn listing(&self, only_checks: bool) -> Listing {
        let mut script = Listing::default();
        self.declare(&mut script, only_checks);
        for link in self.links() {
            script.prepare(link, &link.addresses[0]);
        }
        for table in self.tables() {
            let Some((variable, expression)) = &table.lookup else { continue };
            script.use_link(&self.writer.links[table.link].name, &self.writer.path);
            script.add(&format!("LET {variable} = {expression}"), &self.writer.path);
        }
        if !only_checks {
            self.add_table_sql(&mut script, |table| &table.before);
        }
        for (read, target) in self.reader.reads.iter().zip(self.writer.targets.iter().cycle()) {
            if let Some(link) = read.link {
                script.use_link(&self.reader.links[link].name, &self.reader.links[link].path);
            }
            let explain = if only_checks { "EXPLAIN " } else { "" };
            script.add(
                &format!("{explain}{}", self.copy(read, target, only_checks)),
                &format!("copying {}", read.query.path),
            );
            if !only_checks && matches!(self.setting.error_limit, ErrorLimit::Rows(1..)) {
                self.assert_error_limit(&mut script);
            }
        }
        if !only_checks {
            if !matches!(self.setting.error_limit, ErrorLimit::Rows(_)) {
                self.assert_error_limit(&mut script);
            }
            self.add_table_sql(&mut script, |table| &table.after);
        }
        script
    }

    fn tables(&self) -> impl Iterator<Item = &Table> {
        self.writer
            .targets
            .iter()
            .filter_map(|target| if let Target::Table(table) = target { Some(table) } else { None })
    }

    /// Adds the statements that must come before the first `USE`, while no link's quoting rules apply.
    fn declare(&self, script: &mut Listing, only_checks: bool) {
        for link in self.links() {
            script.create_link(&link.name, link, &link.addresses[0]);
        }
        let has_table_sql = self.tables().any(|table| table.before.len() + table.after.len() > 0);
        if has_table_sql && !only_checks {
            for link in &self.writer.links {
                script.create_link(&format!("{}_sql", link.name), link, &link.addresses[0]);
            }
        }
        for (name, expression) in &self.prelude.lets {
            script.add(&format!("LET {name} = {expression}"), "job");
        }
        if self.allows_dirty_rows() {
            let stem = sql::string(&format!("{}.", self.reject_stem));
            script.add(
                &format!("LET {REJECT_FILE} = {stem} || date_format(now(), '%Y%m%d-%H%i%s-%f') || '.rejects.jsonl'"),
                "job",
            );
        }
    }

    /// `preSql` and `postSql` have a connection of their own, so that no setting passes between them and the copy.
    fn add_table_sql(&self, script: &mut Listing, which: fn(&Table) -> &Vec<Sql>) {
        for table in self.tables().filter(|table| !which(table).is_empty()) {
            let link = &self.writer.links[table.link];
            let is_new = script.use_link(&format!("{}_sql", link.name), &link.path);
            if is_new && let Some(statement) = &link.addresses[0].session {
                script.add_job_sql(statement, link);
            }
            for statement in which(table) {
                script.add_job_sql(statement, link);
            }
        }
    }

    fn copy(&self, read: &Read, target: &Target, only_checks: bool) -> String {
        let setting = &self.setting;
        let query = &read.query.text;
        let mut options = Vec::new();
        if matches!(target, Target::Table(_)) {
            options.push(("channels", clamp_channels(read.channels).to_string()));
            options.extend(read.split_by.as_deref().map(|column| ("split_by", sql::string(column))));
        }
        options.extend(self.reader.options.iter().chain(&self.writer.options).cloned());
        let mut coercions = self.writer.coercions.clone();
        coercions.extend(self.reader.coercions.iter().filter(|it| !self.writer.coercions.contains(it)));
        if !coercions.is_empty() {
            options.push(("coerce", sql::string(&coercions.join(", "))));
        }
        options.extend(self.transform.clone().map(|steps| ("transform", steps)));
        options.extend(setting.rows_per_second.map(|rows| ("max_rows_per_second", rows.to_string())));
        options.extend(setting.bytes_per_second.map(|bytes| ("max_bytes_per_second", bytes.to_string())));
        if self.allows_dirty_rows() {
            let max_errors =
                if let ErrorLimit::Rows(rows) = setting.error_limit { rows.to_string() } else { "'100%'".to_owned() };
            options.extend([("max_errors", max_errors), ("reject_file", format!("'${{{REJECT_FILE}}}'"))]);
        }
        match target {
            Target::Table(Table { head, tail, .. }) => {
                format!("{head}\n  {query}{tail}\n  OPTIONS ({})", sql::list(&options, "="))
            }
            Target::File { path, options: file_options } => {
                // The checks also come before a resumed job, which finds its own files there.
                let file_options: Vec<_> = file_options
                    .iter()
                    .filter(|(name, _)| !(only_checks && *name == "refuse_prefix"))
                    .cloned()
                    .collect();
                format!("COPY ({query}) TO {path}\n  OPTIONS ({})", sql::list(&[file_options, options].concat(), "="))
            }
        }
    }

    /// The limit is for the whole job, however many statements that is.
    fn assert_error_limit(&self, script: &mut Listing) {
        let (condition, limit) = match self.setting.error_limit {
            _ if !self.allows_dirty_rows() => return,
            ErrorLimit::Rows(_) if self.reader.reads.len() == 1 => return,
            ErrorLimit::Rows(max_errors) => {
                (format!("${{rows_rejected}} <= {max_errors}"), format!("more than {max_errors}"))
            }
            ErrorLimit::Share(share) => (
                format!("${{rows_rejected}} <= {share:.12} * ${{rows_read}}"),
                format!("more than the fraction {share}"),
            ),
            ErrorLimit::None => {
                ("${rows_rejected} < ${rows_read} OR ${rows_read} = 0".to_owned(), "every row".to_owned())
            }
        };
        let message = format!("${{rows_rejected}} of ${{rows_read}} rows were dirty, which is {limit}");
        script.add(&format!("ASSERT {condition},\n  '{message}'"), "job.setting.errorLimit");
    }
}

impl Listing {
    /// A script that connects to one of a link's addresses, and runs its health checks.
    pub fn trial(link: &Link, address: &Address) -> Self {
        let mut script = Self::default();
        script.create_link(&link.name, link, address);
        script.use_link(&link.name, &link.path);
        script.prepare(link, address);
        script
    }

    /// Names the part of the job in place of the line of a script that the user has not seen.
    pub fn locate(&self, error: Error) -> Error {
        let Some(place) = error.place() else { return error };
        let origin = self.origins.iter().rfind(|(line, _)| *line <= place.line).map_or("job", |(_, path)| path);
        let link = error.link().map(|link| format!("{link}: ")).unwrap_or_default();
        let located = Error::new(error.kind(), format_args!("{}: {origin}: {link}{}", place.file, error.message()));
        match error.hint() {
            Some(hint) => located.with_hint(hint),
            None => located,
        }
    }

    fn write(&mut self, text: &str) {
        self.lines += text.matches('\n').count();
        self.text += text;
    }

    fn add(&mut self, statement: &str, origin: &str) {
        self.origins.push((self.lines + 1, origin.to_owned()));
        self.write(&format!("{statement};\n"));
    }

    fn add_job_sql(&mut self, statement: &Sql, link: &Link) {
        if link.dialect.blocks != Blocks::None || !sql::has_semicolon(&statement.text, &link.dialect) {
            return self.add(&statement.text, &statement.path);
        }
        self.origins.push((self.lines + 1, statement.path.clone()));
        self.write(&format!("DELIMITER {DELIMITER}\n{} {DELIMITER}\nDELIMITER ;\n", statement.text));
    }

    /// Adds a `USE` unless the link is in use already, and returns whether it did.
    fn use_link(&mut self, link: &str, origin: &str) -> bool {
        let is_new = self.in_use != link;
        if is_new {
            self.write("\n");
            self.add(&format!("USE {link}"), origin);
            link.clone_into(&mut self.in_use);
        }
        is_new
    }

    fn create_link(&mut self, name: &str, link: &Link, address: &Address) {
        let mut options = address.options.clone();
        options.extend(link.password.as_ref().map(|(variable, _)| ("password_env", sql::string(variable))));
        let options =
            if options.is_empty() { String::new() } else { format!(" OPTIONS ({})", sql::list(&options, "=")) };
        self.add(&format!("CREATE OR REPLACE LINK {name} AS {}{options}", sql::string(&address.url)), &link.path);
    }

    fn prepare(&mut self, link: &Link, address: &Address) {
        for statement in address.session.iter().chain(&link.session) {
            self.use_link(&link.name, &link.path);
            self.add_job_sql(statement, link);
        }
        for check in &link.health_checks {
            self.use_link(&link.name, &link.path);
            self.add(&format!("ASSERT ({}) = 0, 'the query must give 0'", check.text), &check.path);
        }
    }
}
