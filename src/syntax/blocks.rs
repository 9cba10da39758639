//! Follows a statement token by token, to tell whether a semicolon ends it or only a statement of its body.
//!
//! The statement's end is not known yet, so there is no run of `Tokens` to ask.

use super::tokens::matches_any;
use super::{Blocks, Token, TokenKind};

const ROUTINES: [&str; 5] = ["TRIGGER", "PROCEDURE", "FUNCTION", "EVENT", "PACKAGE"];
const OTHER_OBJECTS: [&str; 8] = ["TABLE", "VIEW", "INDEX", "DATABASE", "SCHEMA", "USER", "ROLE", "TYPE"];
const CONTROL_FLOW: [&str; 6] = ["IF", "CASE", "LOOP", "WHILE", "REPEAT", "FOR"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Start,
    /// After one word, which may be a label.
    FirstWord,
    /// After `CREATE` or `ALTER`, before the kind of object.
    Defining,
    Routine,
    Rule,
    /// After a leading `BEGIN`.
    Begun,
    Batch,
    /// Control flow outside a routine.
    Program,
    Simple,
}

pub(super) struct BlockTracker<'a> {
    blocks: Blocks,
    state: State,
    previous: &'a str,
    parentheses: usize,
    depth: usize,
    /// The last token was an `END` that closes a `BEGIN`, unless this one makes it `END IF` or the like.
    after_end: bool,
}

impl<'a> BlockTracker<'a> {
    pub fn new(blocks: Blocks) -> Self {
        Self { blocks, state: State::Start, previous: "", parentheses: 0, depth: 0, after_end: false }
    }

    /// Whether the statement is of a kind that can have a body, whose end only `DELIMITER` may show.
    pub fn is_compound(&self) -> bool {
        matches!(self.state, State::Routine | State::Rule | State::Batch | State::Program)
    }

    /// The words that the open body still needs.
    pub fn missing_end(&self) -> Option<&'static str> {
        let allows = |blocks| self.blocks == blocks || self.blocks == Blocks::Any;
        match self.state {
            State::Routine | State::Program if self.depth > 0 => Some("END"),
            State::Rule if self.parentheses > 0 && allows(Blocks::Atomic) => Some("a closing parenthesis"),
            State::Batch if allows(Blocks::Batch) => Some("APPLY BATCH"),
            _ => None,
        }
    }

    pub fn feed(&mut self, text: &'a str, token: Token) {
        if token.is_code() {
            self.feed_code(token.kind, &text[token.range()]);
        }
    }

    pub fn feed_code(&mut self, kind: TokenKind, word: &'a str) {
        if self.state == State::Simple {
            return;
        }
        match kind {
            TokenKind::Symbol(b'(') => self.parentheses += 1,
            TokenKind::Symbol(b')') => self.parentheses = self.parentheses.saturating_sub(1),
            _ => {}
        }
        self.state = self.next_state(word);
        if self.state == State::Routine && self.parentheses == 0 {
            self.follow_body(word);
        }
        self.previous = word;
    }

    fn next_state(&self, word: &str) -> State {
        let is = |keywords: &[&str]| matches_any(word, keywords);
        match self.state {
            State::Start if is(&["CREATE", "ALTER"]) => State::Defining,
            State::Start if is(&["BEGIN"]) => State::Begun,
            State::Start if is(&["EXPLAIN"]) => State::Start,
            State::Start if is(&CONTROL_FLOW) || is(&["DECLARE"]) => State::Program,
            State::Start => State::FirstWord,
            State::FirstWord if word == ":" => State::Program,
            State::FirstWord => State::Simple,
            State::Defining if is(&ROUTINES) => State::Routine,
            State::Defining if is(&["RULE"]) => State::Rule,
            State::Defining if is(&OTHER_OBJECTS) && self.previous != "=" => State::Simple,
            State::Begun if is(&["UNLOGGED", "LOGGED", "COUNTER"]) => State::Begun,
            State::Begun if is(&["BATCH"]) => State::Batch,
            State::Begun if is(&["WORK", "TRANSACTION"]) => State::Simple,
            State::Begun => State::Program,
            State::Batch if is(&["BATCH"]) && matches_any(self.previous, &["APPLY"]) => State::Simple,
            unchanged => unchanged,
        }
    }

    /// A body's `END` follows a semicolon, which that of a `CASE` expression never does.
    fn follow_body(&mut self, word: &str) {
        let reopens = std::mem::take(&mut self.after_end) && matches_any(word, &CONTROL_FLOW);
        let begins = matches_any(word, &["BEGIN"]) && self.previous != ".";
        let opens = match self.blocks {
            Blocks::Any => begins,
            Blocks::Trigger => begins && self.depth == 0,
            Blocks::Atomic => matches_any(word, &["ATOMIC"]) && matches_any(self.previous, &["BEGIN"]),
            Blocks::Batch | Blocks::None => false,
        };
        if opens || reopens {
            self.depth += 1;
        } else if self.depth > 0 && matches_any(word, &["END"]) && matches_any(self.previous, &[";", "BEGIN", "ATOMIC"])
        {
            self.depth -= 1;
            self.after_end = true;
        }
    }
}
