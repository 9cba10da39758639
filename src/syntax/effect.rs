//! What a statement does to data and to its connection.

use super::tokens::Tokens;

/// What a statement does, judged from its tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// `SELECT`, `VALUES`, `TABLE`, or `WITH` around nothing else.
    Query,
    /// `SHOW`, `DESCRIBE`, `EXPLAIN` without `ANALYZE`.
    Inspect,
    /// `SET`, `RESET`, `PRAGMA`, `ATTACH`, `SELECT … INTO @v`: it changes the connection, not the data.
    Session,
    Begin,
    Commit,
    /// Of the whole transaction.
    Rollback,
    /// `SAVEPOINT`, `RELEASE`, `ROLLBACK TO`.
    Savepoint,
    Update {
        has_where: bool,
    },
    Delete {
        has_where: bool,
    },
    Truncate,
    Drop,
    /// `CREATE`, `ALTER`, `RENAME`.
    Define,
    /// `INSERT`, `CALL`, a `WITH` that writes, and anything unknown.
    Other,
}

pub(super) fn effect(tokens: Tokens) -> Effect {
    let verb = tokens.past_open_parentheses(0);
    let has = |word| tokens.top_level().any(|at| tokens.is(at, word));
    match tokens.keyword(verb).as_str() {
        "SELECT" | "VALUES" | "TABLE" | "WITH" => query_effect(tokens),
        "EXPLAIN" | "DESCRIBE" | "DESC" if is_explain_analyze(tokens) => Effect::Other,
        "SHOW" | "EXPLAIN" | "DESCRIBE" | "DESC" => Effect::Inspect,
        "SET" | "RESET" if affects_other_sessions(tokens) => Effect::Other,
        "SET" | "RESET" | "PRAGMA" | "ATTACH" | "DETACH" | "DISCARD" => Effect::Session,
        "BEGIN" if tokens.is_any(1, &["BATCH", "UNLOGGED", "LOGGED", "COUNTER", "NOT"]) => Effect::Other,
        "BEGIN" if tokens.top_level().any(|at| tokens.is_symbol(at, b';')) => Effect::Other,
        "BEGIN" => Effect::Begin,
        "START" if tokens.is(1, "TRANSACTION") => Effect::Begin,
        "COMMIT" | "ROLLBACK" if tokens.is(1, "PREPARED") => Effect::Other,
        "ROLLBACK" if has("TO") => Effect::Savepoint,
        "COMMIT" | "END" => Effect::Commit,
        "ROLLBACK" | "ABORT" => Effect::Rollback,
        "SAVEPOINT" | "RELEASE" => Effect::Savepoint,
        "UPDATE" => Effect::Update { has_where: has("WHERE") },
        "DELETE" => Effect::Delete { has_where: has("WHERE") },
        "TRUNCATE" => Effect::Truncate,
        "DROP" => Effect::Drop,
        "CREATE" | "ALTER" | "RENAME" => Effect::Define,
        _ => Effect::Other,
    }
}

/// The statement's effect, and that of each `UPDATE` or `DELETE` that it runs under `WITH` or `EXPLAIN ANALYZE`.
pub(super) fn effects(tokens: Tokens) -> Vec<Effect> {
    let own = effect(tokens);
    let wraps = own == Effect::Other && tokens.is_any(0, &["WITH", "EXPLAIN", "DESCRIBE", "DESC", "ANALYZE", "SET"]);
    let starts = |at: &usize| wraps && tokens.starts_write(*at) && !tokens.follows(*at, &["THEN"]);
    let inner = |start: usize| {
        let rest = tokens.slice(start..tokens.len());
        let end = rest.unmatched_parenthesis().filter(|&at| rest.is_symbol(at, b')'));
        effect(rest.slice(0..end.unwrap_or(rest.len())))
    };
    std::iter::once(own).chain((1..tokens.len()).filter(starts).map(inner)).collect()
}

/// The actions of `ALTER` that fail, or change something again, when they are repeated.
const UNREPEATABLE_ALTER_ACTIONS: [&str; 18] = [
    "RENAME",
    "EXCHANGE",
    "CHANGE",
    "USING",
    "ATTACH",
    "DETACH",
    "REORGANIZE",
    "COALESCE",
    "SPLIT",
    "MERGE",
    "REMOVE",
    "DISCARD",
    "IMPORT",
    "INHERIT",
    "RESTART",
    "REPLACE",
    "RETAIN",
    "ROTATE",
];

pub(super) fn is_safe_to_repeat(tokens: Tokens) -> bool {
    // A temporary object ends with its connection, so the second time is like the first.
    let kind = if tokens.is_any(1, &["GLOBAL", "LOCAL"]) { 2 } else { 1 };
    let is_temporary = tokens.is_any(kind, &["TEMP", "TEMPORARY"]);
    let has_guard = |guard: &[&str]| {
        let mut head = (1..tokens.len()).take_while(|&at| !tokens.is_symbol(at, b'(') && !tokens.is(at, "AS"));
        head.any(|at| tokens.are(at, guard))
    };
    match effect(tokens) {
        Effect::Update { .. } | Effect::Other => false,
        Effect::Delete { .. } => !tokens.has_any(&["LIMIT", "SELECT"]),
        Effect::Drop => is_temporary || has_guard(&["IF", "EXISTS"]),
        Effect::Define if tokens.is(0, "ALTER") => {
            !tokens.top_level().any(|at| is_unrepeatable_alter_action(tokens, at))
        }
        Effect::Define if tokens.is(0, "RENAME") => false,
        // The query may read the table that it replaces.
        Effect::Define if tokens.are(1, &["OR", "REPLACE"]) => !(tokens.is(3, "TABLE") && tokens.has_any(&["SELECT"])),
        Effect::Define => is_temporary || has_guard(&["IF", "NOT", "EXISTS"]),
        _ => true,
    }
}

fn is_unrepeatable_alter_action(tokens: Tokens, at: usize) -> bool {
    let has_guard = (1..4).any(|offset| tokens.is(at + offset, "IF"));
    match tokens.keyword(at).as_str() {
        "ADD" => !has_guard,
        "DROP" => !has_guard && !tokens.is_any(at + 1, &["DEFAULT", "NOT"]),
        "CONVERT" => !tokens.is(at + 1, "TO"),
        "SET" => tokens.is(at + 1, "SCHEMA"),
        _ => tokens.is_any(at, &UNREPEATABLE_ALTER_ACTIONS),
    }
}

pub(super) fn may_change_session(tokens: Tokens) -> bool {
    effect(tokens) == Effect::Session
        || tokens.is_any(0, &["SET", "CALL", "DO", "EXECUTE", "LOAD", "LOCK", "UNLOCK"])
        || tokens.are(0, &["BEGIN", "NOT"])
        || (0..tokens.len())
            .any(|at| tokens.is_symbol(at, b'@') || tokens.is_any(at, &["TEMP", "TEMPORARY", "PG_TEMP", "SET_CONFIG"]))
}

fn query_effect(tokens: Tokens) -> Effect {
    if (0..tokens.len()).any(|at| tokens.starts_write(at)) {
        return Effect::Other;
    }
    match (0..tokens.len()).find(|&at| tokens.is(at, "INTO")) {
        Some(into) if tokens.is_symbol(into + 1, b'@') => Effect::Session,
        Some(_) => Effect::Other,
        None => Effect::Query,
    }
}

fn is_explain_analyze(tokens: Tokens) -> bool {
    (1..tokens.len()).any(|at| tokens.is_any(at, &["ANALYZE", "ANALYSE"]))
}

fn affects_other_sessions(tokens: Tokens) -> bool {
    let is_global = |at: usize| {
        let scope = if tokens.is_symbol(at, b'@') && tokens.is_symbol(at + 1, b'@') { at + 2 } else { at };
        tokens.is_any(scope, &["GLOBAL", "PERSIST", "PERSIST_ONLY"])
    };
    tokens.is_any(1, &["PASSWORD", "DEFAULT", "STATEMENT", "MASTER", "SLAVE", "REPLICA", "BINARY", "QUERY"])
        || tokens.top_level().any(|at| (at == 0 || tokens.is_symbol(at, b',')) && is_global(at + 1))
}
