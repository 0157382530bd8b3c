//! Operands, initializers and constant expressions.

use super::cursor::{Cursor, Result};
use crate::lexer::Token;
use crate::syntax::{Operand, Text};

/// Determines the meaning of a keyword next to an operand.
#[derive(Clone, Copy, PartialEq)]
pub enum Context {
    /// A keyword after a name is a component.
    Instruction,
    /// A keyword after a name starts the next directive, and one in place of a name is a section.
    Directive,
}

/// Returns `None` for a floating-point number, and for an integer whose type is unsigned.
fn parse_integer(text: &str) -> Option<i64> {
    let (digits, radix) = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&text[2..], 16),
        [b'0', b'b' | b'B', ..] => (&text[2..], 2),
        [b'0', ..] => (text, 8),
        _ => (text, 10),
    };
    i64::from_str_radix(digits, radix).ok()
}

impl Cursor<'_> {
    pub fn parse_unsigned(&mut self) -> Result<u64> {
        let digits = (self.token == Token::Number).then(|| self.text.trim_end_matches('U'));
        let Some(value) = digits.and_then(parse_integer) else {
            return self.reject_token("an integer");
        };
        self.advance();
        Ok(value.cast_unsigned())
    }

    pub fn parse_identifier(&mut self) -> Result<Text> {
        self.expect_token(Token::Identifier, "an identifier").map(Text::new)
    }

    fn is_at_binary_operator(&self) -> bool {
        match self.text.as_bytes() {
            [b'+' | b'-' | b'*' | b'/' | b'%' | b'&' | b'|' | b'^' | b'<' | b'>' | b'?' | b':'] => {
                true
            }
            [_, _] => self.token == Token::Punctuation,
            _ => false,
        }
    }

    pub fn parse_operand(&mut self, context: Context) -> Result<Operand> {
        let first = self.parse_term(context)?;
        if !self.is_at_binary_operator() {
            return Ok(first);
        }
        let (operator, second) = (self.advance(), self.parse_term(context)?);
        Ok(match (first, operator, second, self.is_at_binary_operator()) {
            (Operand::Name(name), "+", Operand::Integer(offset), false) => {
                Operand::Offset(name, offset)
            }
            (first @ (Operand::Name(_) | Operand::Vector(_)), "|", second, false) => {
                Operand::Pair(Box::new([first, second]))
            }
            (first, _, second, _) => {
                let mut rest = vec![(operator.into(), second)];
                while self.is_at_binary_operator() {
                    rest.push((self.advance().into(), self.parse_term(context)?));
                }
                Operand::Expression(Box::new((first, rest)))
            }
        })
    }

    fn parse_term(&mut self, context: Context) -> Result<Operand> {
        match (self.token, self.text) {
            (Token::Identifier, _) => self.parse_named_term(context),
            (Token::Number, _) => {
                let text = self.advance();
                if self.accept("(") {
                    return self.parse_argument(text, ")", context).map(Operand::Application);
                }
                let to_literal = || Operand::Literal(text.into());
                Ok(parse_integer(text).map_or_else(to_literal, Operand::Integer))
            }
            (Token::Keyword, _) if context == Context::Directive => {
                Ok(Operand::Name(self.advance().into()))
            }
            (_, "[") => self.parse_group("]", context).map(Operand::Address),
            (_, "{") => self.parse_group("}", context).map(Operand::Vector),
            (_, "(") => self.parse_group(")", context).map(Operand::List),
            (_, "-" | "+" | "!" | "~") => {
                let operator = char::from(self.advance().as_bytes()[0]);
                // The sign of an integer is not a nesting level, so that printing adds none.
                let operand = match self.token {
                    Token::Number => self.parse_term(context)?,
                    _ => self.parse_nested(|cursor| cursor.parse_term(context))?,
                };
                Ok(match (operator, operand) {
                    ('-', Operand::Integer(value)) => Operand::Integer(-value),
                    (_, operand) => Operand::Unary(operator, Box::new(operand)),
                })
            }
            _ => self.reject_token("an operand"),
        }
    }

    fn parse_named_term(&mut self, context: Context) -> Result<Operand> {
        let name = self.advance();
        Ok(if self.token == Token::Keyword && context == Context::Instruction {
            Operand::Component(Box::new((name.into(), self.advance().into())))
        } else if self.accept("(") {
            Operand::Application(self.parse_argument(name, ")", context)?)
        } else if self.accept("[") {
            Operand::Element(self.parse_argument(name, "]", context)?)
        } else if self.accept("=") {
            let value = self.parse_nested(|cursor| cursor.parse_operand(context))?;
            Operand::Field(Box::new((name.into(), value)))
        } else {
            Operand::Name(name.into())
        })
    }

    fn parse_argument(
        &mut self,
        name: &str,
        terminator: &str,
        context: Context,
    ) -> Result<Box<(Text, Operand)>> {
        let argument = self.parse_nested(|cursor| cursor.parse_operand(context))?;
        self.expect(terminator)?;
        Ok(Box::new((name.into(), argument)))
    }

    fn parse_group(&mut self, terminator: &str, context: Context) -> Result<Vec<Operand>> {
        self.advance();
        self.parse_nested(|cursor| {
            cursor.parse_terminated(terminator, |cursor| cursor.parse_operand(context))
        })
    }
}
