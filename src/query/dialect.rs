//! sqlparser's generic dialect, with MySQL's `DIV` and `MOD`, and with the servers' precedence of operators.

use std::any::TypeId;

use sqlparser::ast::{BinaryOperator, Expr, Interval, Statement};
use sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

#[derive(Debug)]
pub struct EngineDialect;

macro_rules! as_generic {
    ($($feature:ident)*) => {$(
        fn $feature(&self) -> bool {
            GenericDialect.$feature()
        }
    )*};
}

impl Dialect for EngineDialect {
    /// The parser asks for the dialect's type in places where no method would do.
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        GenericDialect.is_delimited_identifier_start(character)
    }

    fn is_identifier_start(&self, character: char) -> bool {
        character != '#' && GenericDialect.is_identifier_start(character)
    }

    /// `#` starts the operators `#>` and `#>>`.
    fn is_identifier_part(&self, character: char) -> bool {
        character != '#' && GenericDialect.is_identifier_part(character)
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        let product = self.prec_value(Precedence::MulDivModOp);
        Some(Ok(match &parser.peek_token_ref().token {
            Token::Word(word) if word.keyword == Keyword::XOR => self.prec_value(Precedence::Or) + 1,
            Token::StringConcat | Token::ShiftLeft | Token::ShiftRight => self.prec_value(Precedence::PlusMinus) - 1,
            Token::Caret => product + 2,
            // MySQL binds a path to its column before any other operator.
            Token::Arrow | Token::LongArrow if starts_path(&parser.peek_nth_token_ref(1).token) => product + 3,
            Token::Arrow | Token::LongArrow | Token::HashArrow | Token::HashLongArrow => {
                self.prec_value(Precedence::PlusMinus) - 1
            }
            _ if is_at_mod(parser) => product,
            _ => return None,
        }))
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        let op = match &parser.peek_token_ref().token {
            Token::Word(word) if word.keyword == Keyword::DIV => BinaryOperator::MyIntegerDivide,
            _ if is_at_mod(parser) => BinaryOperator::Modulo,
            _ => return None,
        };
        parser.advance_token();
        let right = parser.parse_subexpr(precedence);
        Some(right.map(|right| Expr::BinaryOp { left: Box::new(left.clone()), op, right: Box::new(right) }))
    }

    /// The generic dialect ends the count of `INTERVAL t.days DAY` at its dot.
    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        let has_dot = parser.peek_keyword(Keyword::INTERVAL) && parser.peek_nth_token_ref(2).token == Token::Period;
        has_dot.then(|| {
            parser.advance_token();
            let value = Box::new(Expr::CompoundIdentifier(
                parser.parse_object_name(false)?.0.iter().filter_map(|part| part.as_ident().cloned()).collect(),
            ));
            let leading_field = Some(parser.parse_date_time_field()?);
            Ok(Expr::Interval(Interval {
                value,
                leading_field,
                leading_precision: None,
                last_field: None,
                fractional_seconds_precision: None,
            }))
        })
    }

    fn parse_statement(&self, parser: &mut Parser) -> Option<Result<Statement, ParserError>> {
        let names_tables = parser.peek_keyword(Keyword::DELETE)
            && !matches!(&parser.peek_nth_token_ref(1).token, Token::Word(word) if word.keyword == Keyword::FROM);
        names_tables.then(|| delete_with_named_tables(parser))
    }

    // A clause that the engine lacks is parsed too, so that it can be refused by its name.
    as_generic! {
        allow_extract_custom allow_extract_single_quotes support_map_literal_syntax supports_array_join_syntax
        supports_array_typedef_with_brackets supports_bitwise_shift_operators supports_comma_separated_trim
        supports_connect_by supports_cte_without_as supports_data_type_signed_suffix supports_dictionary_syntax
        supports_empty_projections supports_extract_comma_syntax supports_filter_during_aggregation
        supports_from_first_select supports_group_by_expr supports_group_by_with_modifier supports_interpolate
        supports_interval_options supports_left_associative_joins_without_parens supports_limit_by supports_limit_comma
        supports_match_against supports_match_recognize supports_named_fn_args_with_assignment_operator
        supports_parens_around_table_factor supports_pipe_operator supports_prewhere
        supports_projection_trailing_commas supports_select_format supports_select_wildcard_except
        supports_select_wildcard_exclude supports_select_wildcard_ilike supports_select_wildcard_rename
        supports_select_wildcard_replace supports_settings supports_string_escape_constant supports_struct_literal
        supports_try_convert supports_unicode_string_literal supports_update_order_by supports_values_as_table_factor
        supports_window_clause_named_window_reference supports_window_function_null_treatment_arg supports_with_fill
    }
}

/// MySQL's `DELETE t FROM t JOIN …`, whose first name the generic dialect would take for the whole `FROM` clause.
fn delete_with_named_tables(parser: &mut Parser) -> Result<Statement, ParserError> {
    let token = parser.next_token();
    let tables = parser.parse_comma_separated(|parser| parser.parse_object_name(false))?;
    let mut statement = parser.parse_delete(token)?;
    if let Statement::Delete(delete) = &mut statement {
        delete.tables = tables;
    }
    Ok(statement)
}

/// Tells a MySQL path such as `$.a` from a PostgreSQL key such as `$ref`.
pub fn is_json_path(text: &str) -> bool {
    text.strip_prefix('$').is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[', '*']))
}

fn starts_path(token: &Token) -> bool {
    matches!(token, Token::SingleQuotedString(text) if is_json_path(text))
}

/// `mod` is an alias unless an operand follows it.
fn is_at_mod(parser: &Parser) -> bool {
    let has_operand = match &parser.peek_nth_token_ref(1).token {
        Token::Word(word) => !matches!(word.keyword, Keyword::FROM | Keyword::UNION | Keyword::ORDER | Keyword::LIMIT),
        other => !matches!(other, Token::Comma | Token::RParen | Token::EOF),
    };
    has_operand && matches!(&parser.peek_token_ref().token, Token::Word(word) if word.keyword == Keyword::MOD)
}
