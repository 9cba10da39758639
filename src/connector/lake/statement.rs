//! The few statements that a Parquet link runs by itself.

use sqlparser::ast::Expr;
use sqlparser::dialect::GenericDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, Tokenizer};

use super::column_type::ColumnType;
use super::definition::{ColumnDefinition, Definition, FORMAT};
use super::partition::{Grain, Partitioning};
use super::writer::new_id;
use crate::connector::TablePath;
use crate::error::{Error, Result};

/// A chain of operators nests as deep as it is long.
const MAX_WORDS_AND_OPERATORS: usize = 20_000;

pub enum Statement {
    Select(Select),
    Create {
        path: TablePath,
        if_not_exists: bool,
        definition: Definition,
    },
    AddColumn(TablePath, ColumnDefinition),
    ChangeType(TablePath, String, ColumnType),
    Drop {
        path: TablePath,
        if_exists: bool,
    },
    Truncate(TablePath),
    /// A database is only a folder's name, which appears with its first table.
    CreateDatabase,
}

pub struct Select {
    pub items: Vec<Item>,
    pub path: TablePath,
    pub condition: Option<Box<Expr>>,
    pub limit: Option<u64>,
}

pub enum Item {
    Star,
    Column(String),
    /// `count(*)`, which is then the only item.
    Count,
    /// The constant 1, for a query that needs no column.
    One,
}

struct Reader<'a>(Parser<'a>);

pub fn parse(sql: &str) -> Result<Statement> {
    let tokens = Tokenizer::new(&GenericDialect, sql).tokenize().map_err(Error::failed)?;
    let is_plain = |token: &&Token| {
        matches!(
            token,
            Token::Whitespace(_)
                | Token::Comma
                | Token::Minus
                | Token::Number(..)
                | Token::SingleQuotedString(_)
                | Token::HexStringLiteral(_)
        )
    };
    let chained =
        tokens.windows(2).filter(|pair| pair[1] == Token::Minus && matches!(pair[0], Token::Number(..))).count();
    if tokens.len() - tokens.iter().filter(is_plain).count() + chained > MAX_WORDS_AND_OPERATORS {
        return Err(Error::failed(format_args!(
            "the statement has more than {MAX_WORDS_AND_OPERATORS} words and operators"
        )));
    }
    let mut reader = Reader(Parser::new(&GenericDialect).with_tokens(tokens));
    let statement = reader.statement()?;
    reader.expect(&Token::EOF)?;
    Ok(statement)
}

impl Reader<'_> {
    fn take(&mut self, keywords: &[Keyword]) -> bool {
        self.0.parse_keywords(keywords)
    }

    fn unexpected(&self) -> Error {
        let found = match self.0.peek_token().token {
            Token::EOF => "the end of the statement".to_owned(),
            token => token.to_string().chars().take(40).collect(),
        };
        Error::failed(format_args!("a Parquet link cannot run this statement: it does not expect {found} here")).with_hint(
            "it takes queries, SHOW TABLES, DESCRIBE, INSERT … SELECT, CREATE TABLE, ALTER TABLE … ADD COLUMN, TRUNCATE, OPTIMIZE TABLE and DROP TABLE",
        )
    }

    fn expect(&mut self, token: &Token) -> Result<()> {
        if self.0.consume_token(token) { Ok(()) } else { Err(self.unexpected()) }
    }

    fn name(&mut self) -> Result<String> {
        let Token::Word(word) = self.0.peek_token().token else { return Err(self.unexpected()) };
        self.0.advance_token();
        Ok(word.value)
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.0.consume_token(&Token::Comma) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn enclosed<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect(&Token::LParen)?;
        let items = self.list(item)?;
        self.expect(&Token::RParen).map(|()| items)
    }

    fn number<T: std::str::FromStr>(&mut self) -> Result<T> {
        let Token::Number(digits, _) = self.0.peek_token().token else { return Err(self.unexpected()) };
        let number = digits.parse().map_err(|_| self.unexpected())?;
        self.0.advance_token();
        Ok(number)
    }

    fn path(&mut self) -> Result<TablePath> {
        let first = self.name()?;
        if self.0.consume_token(&Token::Period) {
            return Ok(TablePath::of(&first, &self.name()?));
        }
        Ok(TablePath { database: None, name: first })
    }

    fn statement(&mut self) -> Result<Statement> {
        use Keyword::{
            ADD, ALTER, COLUMN, CREATE, DATABASE, DROP, EXISTS, IF, NOT, SCHEMA, SELECT, TABLE, TRUNCATE, TYPE,
        };
        if self.take(&[SELECT]) {
            self.select().map(Statement::Select)
        } else if self.take(&[CREATE, TABLE]) {
            let if_not_exists = self.take(&[IF, NOT, EXISTS]);
            Ok(Statement::Create { if_not_exists, path: self.path()?, definition: self.definition()? })
        } else if self.take(&[CREATE, DATABASE]) || self.take(&[CREATE, SCHEMA]) {
            self.take(&[IF, NOT, EXISTS]);
            self.name().map(|_| Statement::CreateDatabase)
        } else if self.take(&[ALTER, TABLE]) {
            let path = self.path()?;
            if self.take(&[ADD, COLUMN]) || self.take(&[ADD]) {
                return Ok(Statement::AddColumn(path, self.column(&mut Vec::new())?));
            }
            let name = if self.take(&[ALTER, COLUMN]) { self.name()? } else { return Err(self.unexpected()) };
            if self.take(&[TYPE]) {
                Ok(Statement::ChangeType(path, name, self.column_type()?))
            } else {
                Err(self.unexpected())
            }
        } else if self.take(&[DROP, TABLE]) {
            Ok(Statement::Drop { if_exists: self.take(&[IF, EXISTS]), path: self.path()? })
        } else if self.take(&[TRUNCATE, TABLE]) || self.take(&[TRUNCATE]) {
            self.path().map(Statement::Truncate)
        } else if self.take(&[Keyword::UPDATE]) || self.take(&[Keyword::DELETE]) {
            Err(Error::failed("the rows of a Parquet table cannot be updated or deleted"))
        } else {
            Err(self.unexpected())
        }
    }

    fn select(&mut self) -> Result<Select> {
        let items = self.list(Self::item)?;
        let is_plain = items.len() == 1 || items.iter().all(|item| matches!(item, Item::Star | Item::Column(_)));
        if !is_plain || !self.take(&[Keyword::FROM]) {
            return Err(self.unexpected());
        }
        let path = self.path()?;
        let condition = self.take(&[Keyword::WHERE]).then(|| self.0.parse_expr()).transpose().map_err(Error::failed)?;
        let limit = self.take(&[Keyword::LIMIT]).then(|| self.number()).transpose()?;
        Ok(Select { items, path, condition: condition.map(Box::new), limit })
    }

    fn item(&mut self) -> Result<Item> {
        if self.0.consume_token(&Token::Mul) {
            return Ok(Item::Star);
        }
        if self.0.consume_token(&Token::Number("1".to_owned(), false)) {
            return Ok(Item::One);
        }
        let name = self.name()?;
        let is_count =
            name.eq_ignore_ascii_case("count") && self.0.consume_tokens(&[Token::LParen, Token::Mul, Token::RParen]);
        Ok(if is_count { Item::Count } else { Item::Column(name) })
    }

    fn definition(&mut self) -> Result<Definition> {
        let mut primary_key = Vec::new();
        let columns = self.enclosed(|reader| {
            if reader.take(&[Keyword::PRIMARY, Keyword::KEY]) {
                primary_key = reader.enclosed(Self::name)?;
                return Ok(None);
            }
            reader.column(&mut primary_key).map(Some)
        })?;
        let partitioning = self.take(&[Keyword::PARTITION, Keyword::BY]).then(|| self.partitioning()).transpose()?;
        let columns = columns.into_iter().flatten().collect();
        let mut definition =
            Definition { format: FORMAT, id: new_id(), columns, primary_key, partitioning, is_dropped: false };
        definition.check()?;
        if let Some(mut partitioning) = definition.partitioning.take() {
            partitioning.column = definition.columns[definition.position(&partitioning.column)?].name.clone();
            definition.partitioning = Some(partitioning);
        }
        Ok(definition)
    }

    fn partitioning(&mut self) -> Result<Partitioning> {
        let is_enclosed = self.0.consume_token(&Token::LParen);
        let mut partitioning = Partitioning { column: self.name()?, by: Grain::Value };
        if self.0.consume_token(&Token::LParen) {
            let by = [Grain::Year, Grain::Month, Grain::Day]
                .into_iter()
                .find(|by| by.name().eq_ignore_ascii_case(&partitioning.column));
            let by =
                by.ok_or_else(|| Error::failed("PARTITION BY takes a column, or year(), month() or day() of one"))?;
            partitioning = Partitioning { column: self.name()?, by };
            self.expect(&Token::RParen)?;
        }
        if is_enclosed {
            self.expect(&Token::RParen)?;
        }
        Ok(partitioning)
    }

    fn column(&mut self, primary_key: &mut Vec<String>) -> Result<ColumnDefinition> {
        let mut column = ColumnDefinition { name: self.name()?, nullable: true, exact: self.column_type()? };
        loop {
            if self.take(&[Keyword::NOT, Keyword::NULL]) {
                column.nullable = false;
            } else if self.take(&[Keyword::PRIMARY, Keyword::KEY]) {
                column.nullable = false;
                *primary_key = vec![column.name.clone()];
            } else if !self.take(&[Keyword::NULL]) {
                return Ok(column);
            }
        }
    }

    fn column_type(&mut self) -> Result<ColumnType> {
        let name = self.name()?;
        if name.eq_ignore_ascii_case("exact") {
            let json = self.0.parse_literal_string().map_err(Error::failed)?;
            return serde_json::from_str(&json)
                .map_err(|error| Error::failed(format_args!("this is no exact type: {error}")));
        }
        let numbers =
            if self.0.peek_token().token == Token::LParen { self.enclosed(Self::number)? } else { Vec::new() };
        ColumnType::named(&name, &numbers)
    }
}
