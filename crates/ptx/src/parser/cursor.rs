//! The token stream, with one token of lookahead.

use logos::{Lexer, Logos};

use crate::lexer::Token;

/// The limit on nested blocks and operands, which bounds every recursion over a parsed tree.
pub const MAX_NESTING_DEPTH: usize = 64;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct ParseError {
    /// One-based.
    pub line: usize,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, ParseError>;

pub struct Cursor<'a> {
    lexer: Lexer<'a, Token>,
    pub token: Token,
    /// The text of `token`.
    pub text: &'a str,
    depth: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(source: &'a str) -> Self {
        let mut cursor =
            Self { lexer: Token::lexer(source), token: Token::End, text: "", depth: 0 };
        cursor.advance();
        cursor
    }

    /// Consumes the current token and returns its text.
    pub fn advance(&mut self) -> &'a str {
        let consumed = self.text;
        (self.token, self.text) = match self.lexer.next() {
            Some(Ok(token)) => (token, self.lexer.slice()),
            Some(Err(())) => (Token::Invalid, ""),
            None => (Token::End, ""),
        };
        consumed
    }

    /// The source from the current token on.
    pub fn get_remainder(&self) -> &'a str {
        self.lexer.source().get(self.lexer.span().start..).unwrap_or_default()
    }

    /// Consumes the current token if its text is `expected`.
    pub fn accept(&mut self, expected: &str) -> bool {
        let is_match = self.text == expected;
        if is_match {
            self.advance();
        }
        is_match
    }

    pub fn expect(&mut self, expected: &str) -> Result<()> {
        if self.accept(expected) { Ok(()) } else { self.reject_token(&format!("`{expected}`")) }
    }

    pub fn expect_token(&mut self, token: Token, description: &str) -> Result<&'a str> {
        if self.token == token { Ok(self.advance()) } else { self.reject_token(description) }
    }

    /// Parses one or more comma-separated elements.
    pub fn parse_separated<T>(
        &mut self,
        mut parse_element: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut elements = Vec::with_capacity(3);
        loop {
            elements.push(parse_element(self)?);
            if !self.accept(",") {
                return Ok(elements);
            }
        }
    }

    /// Parses zero or more comma-separated elements, and then `terminator`.
    pub fn parse_terminated<T>(
        &mut self,
        terminator: &str,
        parse_element: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        if self.accept(terminator) {
            return Ok(Vec::new());
        }
        let elements = self.parse_separated(parse_element)?;
        self.expect(terminator)?;
        Ok(elements)
    }

    /// Calls `parse` one nesting level deeper.
    pub fn parse_nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_NESTING_DEPTH {
            return Err(self.create_error(format!("nesting exceeds {MAX_NESTING_DEPTH} levels")));
        }
        self.depth += 1;
        let result = parse(self);
        self.depth -= 1;
        result
    }

    #[cold]
    pub fn reject_token<T>(&self, expected: &str) -> Result<T> {
        let actual = match self.token {
            Token::End => "the end of the input".to_owned(),
            Token::Invalid => format!("{:?}", self.get_remainder().chars().next().unwrap_or('?')),
            _ => format!("`{:.40}`", self.text),
        };
        Err(self.create_error(format!("expected {expected}, found {actual}")))
    }

    fn create_error(&self, message: String) -> ParseError {
        let preceding = self.lexer.source().bytes().take(self.lexer.span().start);
        ParseError { line: 1 + preceding.filter(|&byte| byte == b'\n').count(), message }
    }
}
