//! Finds the names that stand where a table can, in one pass over the tokens of any server's statement.

use std::collections::HashSet;
use std::ops::Range;

use super::bound::BoundText;
use super::tokens::Tokens;
use super::{Dialect, TableName, Token, TokenKind};
use crate::error::Result;

const FILE_FUNCTIONS: [&str; 4] = ["read_csv", "read_jsonl", "read_parquet", "generate_rows"];
/// Statements made of expressions and queries, in which a three-part name is a column unless a clause wants a table.
const EXPRESSION_VERBS: &str = "SELECT WITH VALUES TABLE INSERT REPLACE UPDATE DELETE MERGE SET DO BEGIN DECLARE \
    PREPARE EXECUTE IF CASE LOOP WHILE REPEAT FOR";
/// Statements about objects, in which a three-part name is an object until an expression or a query starts.
const OBJECT_VERBS: &str = "CREATE ALTER DROP TRUNCATE RENAME LOCK ANALYZE ANALYSE VACUUM CHECK CHECKSUM REPAIR \
    OPTIMIZE FLUSH REINDEX CLUSTER REFRESH GRANT REVOKE COMMENT SECURITY SHOW DESCRIBE DESC EXPLAIN CALL COPY LOAD \
    HANDLER CACHE PRAGMA LIST";
/// Words between a clause's keyword and its table.
const MODIFIERS: &str = "ONLY LATERAL IF NOT EXISTS LOW_PRIORITY HIGH_PRIORITY DELAYED IGNORE QUICK INTO TABLE \
    CONCURRENTLY OR REPLACE ROLLBACK ABORT FAIL";
/// Words that may stand in a table's position but are not tables.
const NOT_TABLES: &str = "SELECT WITH VALUES SET FROM DEFAULT DUAL TIMESTAMP TTL";
const ENDS_TABLE_LIST: &str = "WHERE GROUP HAVING WINDOW QUALIFY ORDER LIMIT OFFSET FETCH UNION INTERSECT EXCEPT \
    RETURNING SET VALUES DUPLICATE CONFLICT UPDATE SHARE";

fn is_among(word: &str, words: &str) -> bool {
    words.split(' ').any(|candidate| candidate == word)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Statement,
    /// A condition, or another part of a statement.
    Part,
}

/// A name that starts with a link's, as byte offsets into the bound text.
pub(super) struct LinkedName {
    pub range: Range<usize>,
    database_start: usize,
    /// For the table of an index, a trigger or a foreign key: its database, and where its own name starts.
    dependent: Option<(String, usize)>,
}

impl LinkedName {
    /// The offset from which the name is sent to the server.
    pub fn kept_from(&self, server: &Dialect) -> usize {
        match &self.dependent {
            Some((database, table_start)) if server.implied_database == Some(database) => *table_start,
            _ => self.database_start,
        }
    }
}

#[derive(Default)]
pub(super) struct Names {
    pub tables: Vec<TableName>,
    pub linked: Vec<LinkedName>,
    pub reads_files: bool,
    /// Some of those files are surely files. To SQLite, `FROM 'orders'` names a table.
    pub names_a_path: bool,
    /// The tokens of the link and the text of each `query('link', 'text')`.
    pub link_queries: Vec<[Token; 2]>,
}

/// What the next name would be.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Slot {
    /// A table, a CTE, a function or a file.
    Source,
    Target,
    /// A table only if it has three parts: a shorter name may be an alias or a variable, or go with another name.
    Linked,
    /// Like `Linked`, for the table of an index, a trigger or a foreign key.
    Dependent,
}

/// The statement, or a pair of brackets in it.
#[derive(Default)]
struct Scope {
    /// `FROM` starts a clause here, unlike in `EXTRACT(… FROM …)`.
    is_query: bool,
    /// Any three-part name here is an object's.
    names_objects: bool,
    /// What the name after a comma would be.
    list: Option<Slot>,
    /// What the name after `FROM` would be, if it is not a source.
    from: Option<Slot>,
    takes_using: bool,
    in_with: bool,
    recursive: bool,
    /// A CTE that its own body cannot see.
    pending_cte: Option<String>,
    ctes: HashSet<String>,
}

struct TableFinder<'a> {
    bound: &'a BoundText,
    tokens: Tokens<'a>,
    verb: String,
    scope: Scope,
    outer: Vec<Scope>,
    slot: Option<Slot>,
    has_unknown_verb: bool,
    defines_routine: bool,
    /// The index, in `names.tables`, of the table that the statement writes.
    target: Option<usize>,
    aliases: HashSet<String>,
    /// The token of a routine that is defined or called, or of the table of `SELECT … INTO`, if its name has no link.
    unlinked_object: Option<usize>,
    names: Names,
}

pub(super) fn find(bound: &BoundText, tokens: Tokens, role: Role) -> Result<Names> {
    let verb = if role == Role::Statement { tokens.keyword(0) } else { String::new() };
    let names_objects = is_among(&verb, OBJECT_VERBS);
    let has_unknown_verb =
        !verb.is_empty() && !names_objects && !is_among(&verb, EXPRESSION_VERBS) && !tokens.is_symbol(1, b':');
    let mut finder = TableFinder {
        bound,
        tokens,
        verb,
        scope: Scope { names_objects, is_query: has_unknown_verb, ..Scope::default() },
        outer: Vec::new(),
        slot: None,
        has_unknown_verb,
        defines_routine: false,
        target: None,
        aliases: HashSet::new(),
        unlinked_object: None,
        names: Names::default(),
    };
    let mut at = 0;
    while at < tokens.len() {
        let end = if tokens.is_name(at) { tokens.name_end(at) } else { at + 1 };
        let slot = finder.slot.take();
        match tokens.kind(at) {
            _ if tokens.is_name(at) => finder.name(at..end, slot)?,
            Some(TokenKind::Symbol(symbol)) => finder.symbol(symbol, slot),
            Some(TokenKind::Text { .. }) if slot == Some(Slot::Source) => {
                finder.names.reads_files = true;
                finder.names.names_a_path |= bound.content(tokens.list[at]).contains('.');
            }
            _ => {}
        }
        at = end;
    }
    finder.finish()
}

/// The one- to three-part name in `range`.
pub(super) fn table_name(bound: &BoundText, tokens: Tokens, range: Range<usize>) -> Result<TableName> {
    let mut parts = tokens.slice(range.clone()).list.iter().rev().step_by(2).map(|&token| bound.name(token));
    match (parts.next(), parts.next(), parts.next(), parts.next()) {
        (Some(table), database, link, None) => Ok(TableName { link, database, table }),
        _ => Err(bound
            .position(tokens.span(range).start)
            .error("a table's name has at most three parts: link.database.table")),
    }
}

impl TableFinder<'_> {
    fn symbol(&mut self, symbol: u8, slot: Option<Slot>) {
        match symbol {
            b'(' | b'[' | b'{' => {
                self.slot = slot.filter(|&slot| slot == Slot::Source);
                let inner = Scope { list: self.slot, ..Scope::default() };
                self.outer.push(std::mem::replace(&mut self.scope, inner));
            }
            b')' | b']' | b'}' => self.scope = self.outer.pop().unwrap_or_default(),
            b',' => {
                self.slot = self.scope.list;
                self.scope.ctes.extend(self.scope.pending_cte.take());
            }
            b';' => self.scope = Scope::default(),
            _ => {}
        }
    }

    fn name(&mut self, range: Range<usize>, slot: Option<Slot>) -> Result<()> {
        let tokens = self.tokens;
        let at = range.start;
        let word = if range.len() == 1 { tokens.keyword(at) } else { String::new() };
        let is_column = tokens.follows(at, &["COLUMN", "BY"]) || tokens.is_symbol(range.end, b'%');
        match slot {
            Some(_) if is_among(&word, MODIFIERS) => self.slot = slot,
            Some(slot) if !is_among(&word, NOT_TABLES) => self.table(range, slot)?,
            _ if range.len() == 1 => self.word(at, &word),
            _ if range.len() == 7 && self.scope.names_objects => {
                // `COMMENT ON COLUMN link.schema.table.column` may name its link nowhere else.
                self.names.tables.push(table_name(self.bound, tokens, at..at + 5)?);
                self.strip_link(range, Slot::Linked);
            }
            _ if range.len() == 7 => self.strip_link(range, Slot::Linked),
            _ if range.len() == 5 && self.scope.names_objects && !is_column => self.table(range, Slot::Linked)?,
            _ if range.len() == 5 && self.has_unknown_verb => {
                let message =
                    format!("cannot tell whether {} names a link's table or a column", tokens.source(range.clone()));
                let position = self.bound.position(tokens.span(range).start);
                return Err(position
                    .error(message)
                    .with_hint("check the statement's first word, or USE the link and write a shorter name"));
            }
            _ => {}
        }
        Ok(())
    }

    fn table(&mut self, mut range: Range<usize>, slot: Slot) -> Result<()> {
        let tokens = self.tokens;
        let at = range.start;
        let calls = slot == Slot::Source && tokens.is_symbol(range.end, b'(');
        if self.verb == "DELETE" && tokens.is_symbol(range.end - 1, b'*') {
            range.end -= 2;
        }
        if range.len() >= 5 {
            self.strip_link(range.clone(), slot);
            if self.scope.names_objects {
                self.unlinked_object = None;
            }
        } else if calls || matches!(slot, Slot::Linked | Slot::Dependent) {
            if calls && range.len() == 1 {
                self.table_function(at);
            }
            return Ok(());
        } else if range.len() == 1 && slot == Slot::Source && self.is_cte(at) {
            return Ok(());
        }
        if slot == Slot::Target && self.outer.is_empty() && !self.defines_routine {
            self.target.get_or_insert(self.names.tables.len());
        }
        let alias = range.end + usize::from(tokens.is(range.end, "AS"));
        if self.verb == "DELETE" && slot == Slot::Source && tokens.is_name(alias) {
            self.aliases.insert(self.lowercase_name(alias));
        }
        self.names.tables.push(table_name(self.bound, tokens, range)?);
        Ok(())
    }

    fn table_function(&mut self, at: usize) {
        let tokens = self.tokens;
        let is_string = |at| matches!(tokens.kind(at), Some(TokenKind::Text { .. } | TokenKind::DollarText));
        let has_two_strings =
            is_string(at + 2) && tokens.is_symbol(at + 3, b',') && is_string(at + 4) && tokens.is_symbol(at + 5, b')');
        if tokens.is_any(at, &FILE_FUNCTIONS) {
            self.names.reads_files = true;
            self.names.names_a_path = true;
        } else if tokens.is(at, "QUERY") && has_two_strings {
            self.names.link_queries.push([tokens.list[at + 2], tokens.list[at + 4]]);
        }
    }

    fn strip_link(&mut self, range: Range<usize>, slot: Slot) {
        let start_of = |part: usize| self.tokens.span(range.start + 2 * part..range.end).start;
        let dependent = (slot == Slot::Dependent).then(|| (self.lowercase_name(range.start + 2), start_of(2)));
        self.names.linked.push(LinkedName {
            range: self.tokens.span(range.clone()),
            database_start: start_of(1),
            dependent,
        });
    }

    fn lowercase_name(&self, at: usize) -> String {
        self.tokens.list.get(at).map(|&token| self.bound.name(token).text.to_lowercase()).unwrap_or_default()
    }

    fn is_cte(&self, at: usize) -> bool {
        let name = self.lowercase_name(at);
        self.outer.iter().chain([&self.scope]).any(|scope| scope.ctes.contains(&name))
    }

    fn word(&mut self, at: usize, word: &str) {
        let tokens = self.tokens;
        let starts_cte = self.scope.in_with
            && (tokens.is(at + 1, "AS") || tokens.is_symbol(at + 1, b'('))
            && (tokens.follows(at, &["WITH", "RECURSIVE"]) || tokens.is_symbol(at.wrapping_sub(1), b','));
        match word {
            _ if self.verb == "GRANT" || self.verb == "REVOKE" => {}
            "RECURSIVE" => self.scope.recursive = true,
            _ if starts_cte && self.scope.recursive => self.scope.ctes.extend([self.lowercase_name(at)]),
            _ if starts_cte => self.scope.pending_cte = Some(self.lowercase_name(at)),
            "WITH" => {
                self.scope.in_with =
                    !self.scope.is_query && (self.scope.list.is_none() || tokens.is_symbol(at.wrapping_sub(1), b'('));
            }
            "SELECT" => self.start_query(None),
            _ if tokens.starts_write(at) => self.start_write(word),
            "TABLE"
                if tokens.follows(at, &["AS", "UNION", "ALL", "EXCEPT", "INTERSECT"]) || !self.scope.names_objects =>
            {
                self.start_query(None);
                self.slot = Some(Slot::Source);
            }
            "CALL" if !self.scope.is_query => {
                self.slot = Some(Slot::Linked);
                if at == 0 {
                    self.note_unlinked_object(at + 1);
                }
            }
            "REFERENCES" => self.slot = Some(Slot::Dependent),
            "LIKE" if self.verb == "CREATE" && matches!(tokens.spelling(at.wrapping_sub(1)), "(" | ",") => {
                self.slot = Some(Slot::Source);
            }
            "TRUNCATE" if at == 0 || tokens.is_symbol(at - 1, b';') => self.expect_list(Slot::Target),
            _ if self.scope.names_objects => self.object_word(at, word),
            _ => self.clause_word(at, word),
        }
    }

    fn note_unlinked_object(&mut self, from: usize) {
        let tokens = self.tokens;
        let is_modifier =
            |at: &usize| tokens.is_any(*at, &["IF", "NOT", "EXISTS", "TEMP", "TEMPORARY", "UNLOGGED", "TABLE"]);
        self.unlinked_object = (from..tokens.len())
            .find(|at| !is_modifier(at))
            .filter(|at| tokens.is_name(*at) && tokens.name_end(*at) < at + 5);
    }

    fn expect_list(&mut self, slot: Slot) {
        self.slot = Some(slot);
        self.scope.list = Some(slot);
    }

    fn start_query(&mut self, from: Option<Slot>) {
        let mut ctes = std::mem::take(&mut self.scope.ctes);
        ctes.extend(self.scope.pending_cte.take());
        self.scope = Scope { is_query: true, from, ctes, ..Scope::default() };
    }

    fn start_write(&mut self, verb: &str) {
        self.start_query((verb == "DELETE").then_some(Slot::Target));
        self.scope.takes_using = matches!(verb, "DELETE" | "MERGE");
        match verb {
            "DELETE" => self.expect_list(Slot::Linked),
            "UPDATE" => {
                self.slot = Some(Slot::Target);
                self.scope.list = Some(Slot::Source);
            }
            // A query follows, which may have a `WITH` of its own.
            _ => {
                self.slot = Some(Slot::Target);
                self.scope.is_query = false;
            }
        }
    }

    fn clause_word(&mut self, at: usize, word: &str) {
        let tokens = self.tokens;
        match word {
            "FROM" if self.scope.is_query && tokens.starts_from_clause(at) => {
                self.scope.list = Some(Slot::Source);
                self.slot = self.scope.from.take().or(self.scope.list);
            }
            // `USE INDEX FOR JOIN (…)` and `FOR ORDER BY` are hints inside the list.
            "JOIN" | "ORDER" | "GROUP" if tokens.follows(at, &["FOR"]) => {}
            "STRAIGHT_JOIN" if self.scope.list.is_none() => {}
            "JOIN" | "STRAIGHT_JOIN" => {
                self.scope.takes_using = false;
                self.expect_list(Slot::Source);
            }
            "USING" if std::mem::take(&mut self.scope.takes_using) => self.expect_list(Slot::Source),
            "INTO" => {
                self.slot = Some(Slot::Linked);
                self.scope.list = None;
                if is_among(&self.verb, "SELECT WITH") && !tokens.is_any(at + 1, &["OUTFILE", "DUMPFILE"]) {
                    self.note_unlinked_object(at + 1);
                }
            }
            "UNION" | "INTERSECT" | "EXCEPT" => {
                self.scope.is_query = false;
                self.scope.list = None;
            }
            _ if self.scope.list.is_some() && is_among(word, ENDS_TABLE_LIST) => self.scope.list = None,
            _ => {}
        }
    }

    fn object_word(&mut self, at: usize, word: &str) {
        let tokens = self.tokens;
        match (self.verb.as_str(), word) {
            ("SHOW", "TABLE" | "VIEW") if !tokens.follows(at, &["CREATE"]) => {}
            ("CREATE" | "ALTER" | "SHOW" | "DESCRIBE" | "DESC" | "LOAD" | "COMMENT", "TABLE" | "VIEW") => {
                self.slot = Some(Slot::Target);
            }
            (_, "TABLE" | "VIEW") | ("LOCK", "TABLES") => self.expect_list(Slot::Target),
            ("COPY", "COPY") => self.slot = Some(Slot::Target),
            ("CREATE", "ON") => self.slot = Some(Slot::Dependent),
            ("CREATE" | "ALTER", "TRIGGER" | "PROCEDURE" | "FUNCTION" | "EVENT" | "RULE") => {
                if !self.defines_routine && self.names.tables.is_empty() {
                    self.note_unlinked_object(at + 1);
                }
                self.defines_routine = true;
            }
            (_, "WHERE" | "BEGIN" | "RETURN" | "WHEN") | ("CREATE", "DO") => self.scope.names_objects = false,
            ("CREATE", "SET") if tokens.follows(at, &["ROW"]) => self.scope.names_objects = false,
            ("CREATE", "EXECUTE") => self.scope.names_objects = true,
            _ => {}
        }
    }

    fn finish(mut self) -> Result<Names> {
        let tables = &mut self.names.tables;
        if let Some(earlier) = self.target.and_then(|target| tables.get_mut(..=target)) {
            earlier.rotate_right(1);
        }
        // The target of `DELETE FROM a USING t a` is an alias.
        let is_alias =
            |name: &TableName| name.database.is_none() && self.aliases.contains(&name.table.text.to_lowercase());
        if self.target.is_some() && tables.first().is_some_and(is_alias) {
            tables.remove(0);
        }
        let has_link = tables.iter().any(|name| name.link.is_some());
        // The short names in a routine's body are looked up later, by the server that holds it.
        if self.defines_routine && has_link {
            tables.retain(|name| name.link.is_some());
        }
        // An object that is named without a link belongs to the link in use, wherever the tables are.
        if has_link && let Some(at) = self.unlinked_object {
            tables.insert(0, table_name(self.bound, self.tokens, at..self.tokens.name_end(at))?);
        }
        Ok(self.names)
    }
}
