//! Finds the tables that a query reads. The query is parsed, and never evaluated.
//!
//! The backend has a parser of its own, so only what every SQL dialect splits into the same tokens
//! is accepted: no comment, escape or special quote can hide a table from one of them.

use std::ops::ControlFlow::{self, Break, Continue};

use sqlparser::ast::{
    Query, Select, SelectFlavor, SetExpr, Statement, TableFactor, Visit, Visitor,
};
use sqlparser::dialect::Dialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, Tokenizer, Whitespace};

use crate::config::topics::is_name;

const MAX_BYTES: usize = 16 * 1024;
const MAX_TOKENS: usize = 2000;
/// The parser tries some constructs in two ways, so its time can double with each level.
const MAX_DEPTH: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum BadQuery {
    #[error("the query is longer than {MAX_BYTES} bytes or {MAX_TOKENS} tokens")]
    TooLong,
    #[error("the query is not valid SQL: {0:.200}")]
    Syntax(String),
    #[error("the query holds {0}, which SQL dialects read in different ways")]
    Ambiguous(String),
    #[error("the query must be one SELECT, with no {0}")]
    NotOneSelect(&'static str),
    #[error(
        "the query must read a stream of the topic's project, by its name alone; found {0:.100}"
    )]
    Table(String),
}

/// Standard SQL, with names in any script.
#[derive(Debug)]
struct Plain;

impl Dialect for Plain {
    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_'
    }
}

/// Returns the tables that the query reads, of which there is at least one.
pub(super) fn tables(sql: &str) -> Result<Vec<String>, BadQuery> {
    if sql.len() > MAX_BYTES {
        return Err(BadQuery::TooLong);
    }
    if sql.contains(|c: char| c == '\\' || (c.is_control() && !c.is_ascii_whitespace())) {
        return Err(BadQuery::Ambiguous(
            "a backslash or a control character".into(),
        ));
    }
    let tokens = Tokenizer::new(&Plain, sql).tokenize_with_location();
    let tokens = tokens.map_err(|error| BadQuery::Syntax(error.to_string()))?;
    let words = tokens
        .iter()
        .filter(|it| !matches!(it.token, Token::Whitespace(_)));
    if words.count() > MAX_TOKENS {
        return Err(BadQuery::TooLong);
    }
    tokens.iter().try_for_each(|it| check_token(&it.token))?;
    if tokens
        .windows(2)
        .any(|pair| pair.iter().all(|it| it.token == Token::Div))
    {
        return Err(BadQuery::Ambiguous("a comment".into()));
    }

    let parser = Parser::new(&Plain).with_recursion_limit(MAX_DEPTH);
    let mut parser = parser.with_tokens_with_locations(tokens);
    // Not `parse_statements`, which takes END for the end of the text, and ignores what follows.
    let parsed = parser.parse_statement();
    let statement = parsed
        .map_err(|error| BadQuery::Syntax(error.to_string().replace("sql parser error: ", "")))?;
    let has_ended = parser.consume_token(&Token::SemiColon);
    let query = match (statement, parser.next_token().token) {
        (Statement::Query(query), Token::EOF) => query,
        (Statement::Query(_), next) if !has_ended => {
            return Err(BadQuery::Syntax(format!("expected its end, found {next}")));
        }
        _ => return Err(BadQuery::NotOneSelect("other statement")),
    };
    let mut found = Tables(Vec::new());
    match query.visit(&mut found) {
        Break(refusal) => Err(refusal),
        Continue(()) if found.0.is_empty() => Err(BadQuery::Table("none".into())),
        Continue(()) => Ok(found.0),
    }
}

fn check_token(token: &Token) -> Result<(), BadQuery> {
    use Token::*;
    match token {
        Whitespace(
            self::Whitespace::SingleLineComment { .. } | self::Whitespace::MultiLineComment(_),
        ) => Err(BadQuery::Ambiguous("a comment".into())),
        Word(word) if word.quote_style.is_none() => Ok(()),
        Word(word)
            if word.quote_style == Some('"')
                && word
                    .value
                    .chars()
                    .all(|c| c.is_alphanumeric() || " _-.".contains(c)) =>
        {
            Ok(())
        }
        Whitespace(_)
        | Number(..)
        | SingleQuotedString(_)
        | Comma
        | Period
        | SemiColon
        | LParen
        | RParen
        | Eq
        | DoubleEq
        | Neq
        | Lt
        | Gt
        | LtEq
        | GtEq
        | Plus
        | Minus
        | Mul
        | Div
        | Mod
        | StringConcat => Ok(()),
        other => Err(BadQuery::Ambiguous(format!("`{:.40}`", other.to_string()))),
    }
}

struct Tables(Vec<String>);

impl Visitor for Tables {
    type Break = BadQuery;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<BadQuery> {
        let clause = match &*query.body {
            _ if query.with.is_some() => "WITH",
            _ if !query.locks.is_empty() => "lock",
            SetExpr::Select(_) | SetExpr::Query(_) => return Continue(()),
            SetExpr::SetOperation { .. } => "UNION, INTERSECT or EXCEPT",
            _ => "other statement",
        };
        Break(BadQuery::NotOneSelect(clause))
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<BadQuery> {
        match select {
            Select { into: Some(_), .. } => Break(BadQuery::NotOneSelect("INTO")),
            Select {
                flavor: SelectFlavor::Standard,
                lateral_views,
                ..
            } if lateral_views.is_empty() => Continue(()),
            _ => Break(BadQuery::NotOneSelect("extension of SQL")),
        }
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<BadQuery> {
        let name = match factor {
            TableFactor::Derived { .. } | TableFactor::NestedJoin { .. } => return Continue(()),
            TableFactor::Table {
                name,
                args: None,
                with_hints,
                ..
            } if name.0.len() == 1 && with_hints.is_empty() => name.0[0].as_ident(),
            _ => None,
        };
        match name.filter(|name| is_name(&name.value) && !name.value.contains('.')) {
            Some(name) => {
                self.0.push(name.value.clone());
                Continue(())
            }
            None => Break(BadQuery::Table(format!("`{factor}`"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_is_found_wherever_it_stands() {
        for sql in [
            "select * from a, b;",
            "SELECT x, sum(y) FROM a JOIN \"b\" ON a.x = b.x WHERE z = 'from c -- it''s' GROUP BY x ORDER BY 2 DESC",
            "SELECT * FROM a WHERE x IN (SELECT x FROM b)",
            "SELECT * FROM a WHERE EXISTS (SELECT 1 FROM b)",
            "SELECT * FROM (SELECT * FROM a) t LEFT JOIN b ON 1 = 1",
            "SELECT * FROM (a JOIN b ON 1 = 1)",
            "SELECT coalesce((SELECT x FROM a), 0) FROM b",
            "SELECT x FROM a GROUP BY (SELECT x FROM b)",
            "SELECT x FROM a GROUP BY x HAVING x > (SELECT x FROM b)",
            "SELECT x FROM a ORDER BY CASE WHEN 1 = (SELECT x FROM b) THEN 1 END",
            "SELECT x FROM a LIMIT (SELECT x FROM b)",
        ] {
            assert_eq!(tables(sql).unwrap(), ["a", "b"], "{sql}");
        }
    }

    #[test]
    fn each_refusal_names_its_cause() {
        for (sql, cause) in [
            ("SELECT * FROM a; SELECT * FROM b", "other statement"),
            ("DELETE FROM a", "other statement"),
            ("", "not valid SQL"),
            ("SELECT * FROM a END, b", "found END"),
            ("SELECT * FROM a END; DELETE FROM b", "found END"),
            ("SELECT * FROM a UNION SELECT * FROM b", "UNION"),
            (
                "SELECT * FROM a WHERE x IN (SELECT 1 UNION TABLE b)",
                "UNION",
            ),
            ("WITH a AS (SELECT * FROM b) SELECT * FROM a", "WITH"),
            ("SELECT * INTO b FROM a", "INTO"),
            ("SELECT * FROM a FOR UPDATE", "lock"),
            ("SELECT 1", "found none"),
            ("SELECT * FROM other.a", "`other.a`"),
            ("SELECT * FROM \"other.a\"", "by its name alone"),
            ("SELECT * FROM read('b')", "by its name alone"),
            ("SELECT * FROM a WHERE x IN b", "not valid SQL"),
            ("SELECT * FROM a /*! , b */", "comment"),
            ("SELECT * FROM a -- \r, b", "comment"),
            ("SELECT '\\' FROM a WHERE ' FROM b '", "backslash"),
            ("SELECT $$'$$ FROM b WHERE ' FROM a", "SQL"),
            ("SELECT \"'\" FROM a", "different ways"),
            ("SELECT * FROM [a]", "different ways"),
            ("SELECT * FROM `a`", "different ways"),
            ("SELECT * FROM", "not valid SQL"),
        ] {
            let refusal = tables(sql).expect_err(sql).to_string();
            assert!(refusal.contains(cause), "{sql}: {refusal}");
        }
    }

    #[test]
    fn deep_and_long_queries_end() {
        for opening in [
            "(",
            "f(",
            "NOT ",
            "CASE ",
            "CAST(",
            "(SELECT ",
            "position(",
            "- ",
            "x IN (",
            "ARRAY(",
        ] {
            assert!(
                tables(&format!("SELECT {} FROM a", opening.repeat(400))).is_err(),
                "{opening}"
            );
        }
        assert!(tables(&format!("SELECT * FROM {}", "(".repeat(400))).is_err());
        assert!(tables(&format!("SELECT 1{} FROM a", "+1".repeat(990))).is_ok());
        assert!(matches!(
            tables(&format!("SELECT 1{} FROM a", "+1".repeat(1000))),
            Err(BadQuery::TooLong)
        ));
    }
}
