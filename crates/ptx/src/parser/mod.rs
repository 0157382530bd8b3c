//! A recursive-descent parser without backtracking.

mod cursor;
mod operands;

use cursor::{Cursor, Result};
pub use cursor::{MAX_NESTING_DEPTH, ParseError};
use operands::Context;
use smol_str::SmolStrBuilder;

use crate::lexer::Token;
use crate::syntax::*;

/// Parses a module. Trailing NUL characters, which end a program binary, are ignored.
pub fn parse(source: &str) -> Result<Module> {
    let mut cursor = Cursor::new(source.trim_end_matches('\0'));
    if cursor.text != ".version" {
        return cursor.reject_token("`.version`");
    }
    let mut items = Vec::new();
    while cursor.token != Token::End {
        match cursor.text {
            ".version" | ".target" | ".address_size" | ".file" | ".loc" | ".pragma" | ".alias" => {
                items.push(Item::Directive(cursor.parse_directive()?));
            }
            ".section" => items.push(cursor.parse_section()?),
            ".metadata_section" => {
                items.push(Item::Metadata(cursor.get_remainder().to_owned()));
                break;
            }
            ";" => _ = cursor.advance(),
            _ => {
                let linkage = cursor.parse_linkage();
                if matches!(cursor.text, ".entry" | ".func") {
                    items.push(Item::Function(cursor.parse_function(linkage)?));
                } else {
                    items.extend(cursor.parse_variables(linkage)?.into_iter().map(Item::Variable));
                }
            }
        }
    }
    Ok(Module { items })
}

/// Parses the contents of a block.
pub(crate) fn parse_statements(source: &str) -> Result<Vec<Statement>> {
    Cursor::new(&format!("{{{source}\n}}")).parse_block()
}

impl Cursor<'_> {
    /// Parses a directive by its grammar, never to the end of the line: inline assembly can put an
    /// instruction on the same line.
    fn parse_directive(&mut self) -> Result<Directive> {
        let name = self.advance();
        let arguments = match name {
            ".version" => {
                vec![vec![Operand::Literal(self.expect_token(Token::Number, "a version")?.into())]]
            }
            ".target" | ".alias" | ".branchtargets" | ".calltargets" => {
                self.parse_separated(|cursor| Ok(vec![Operand::Name(cursor.parse_identifier()?)]))?
            }
            ".loc" => self.parse_separated(Self::parse_location_argument)?,
            ".b8" | ".b16" | ".b32" | ".b64" => {
                self.parse_separated(|cursor| Ok(vec![cursor.parse_operand(Context::Directive)?]))?
            }
            _ if matches!(self.token, Token::Number | Token::String) => {
                self.parse_separated(Self::parse_literals)?
            }
            _ => Vec::new(),
        };
        let directive = Directive { name: name.into(), arguments };
        if directive.has_semicolon() {
            self.expect(";")?;
        }
        Ok(directive)
    }

    /// Parses one or more space-separated integers and strings.
    fn parse_literals(&mut self) -> Result<Vec<Operand>> {
        let mut literals = Vec::new();
        while literals.is_empty() || matches!(self.token, Token::Number | Token::String) {
            literals.push(match self.token {
                Token::String => Operand::Literal(self.advance().into()),
                _ => Operand::Integer(self.parse_unsigned()?.cast_signed()),
            });
        }
        Ok(literals)
    }

    fn parse_location_argument(&mut self) -> Result<Vec<Operand>> {
        if self.accept("function_name") {
            let label = self.parse_operand(Context::Directive)?;
            return Ok(vec![Operand::Name("function_name".into()), label]);
        }
        let keyword = self.accept("inlined_at").then(|| Operand::Name("inlined_at".into()));
        Ok(keyword.into_iter().chain(self.parse_literals()?).collect())
    }

    fn parse_section(&mut self) -> Result<Item> {
        self.advance();
        let name = self.expect_token(Token::Keyword, "a section name")?.into();
        self.expect("{")?;
        let mut contents = Vec::new();
        while !self.accept("}") {
            if matches!(self.text, ".b8" | ".b16" | ".b32" | ".b64") {
                contents.push(Statement::Directive(self.parse_directive()?));
            } else {
                contents.push(Statement::Label(self.parse_identifier()?));
                self.expect(":")?;
            }
        }
        Ok(Item::Section { name, contents })
    }

    fn parse_linkage(&mut self) -> Option<Text> {
        matches!(self.text, ".visible" | ".extern" | ".weak" | ".common")
            .then(|| self.advance().into())
    }

    /// Parses a declaration up to its first name.
    fn parse_variable_type(&mut self, linkage: Option<Text>) -> Result<Variable> {
        let Some(space) = StateSpace::from_keyword(self.text) else {
            return self.reject_token("a declaration");
        };
        self.advance();
        let mut variable = Variable { linkage, ..Variable::new(space, "", "") };
        while self.token == Token::Keyword {
            if self.accept(".align") {
                let alignment = Some(self.parse_unsigned()?);
                match &mut variable.pointer {
                    Some(pointer) => pointer.alignment = alignment,
                    None => variable.alignment = alignment,
                }
            } else if self.accept(".attribute") {
                self.expect("(")?;
                variable.attribute =
                    Some(self.expect_token(Token::Keyword, "an attribute")?.into());
                self.expect(")")?;
            } else if self.accept(".ptr") {
                variable.pointer.get_or_insert_default();
            } else if matches!(self.text, ".v2" | ".v4" | ".v8") {
                variable.vector_length = self.advance()[2..].parse().ok();
            } else if variable.data_type.is_empty() {
                variable.data_type = self.advance().into();
            } else if let Some(PointerAttribute { target: target @ None, .. }) =
                &mut variable.pointer
            {
                *target = Some(self.advance().into());
            } else {
                return self.reject_token("an identifier");
            }
        }
        if variable.data_type.is_empty() { self.reject_token("a type") } else { Ok(variable) }
    }

    /// Completes `variable` with its name, dimensions and initializer.
    fn parse_declarator(&mut self, mut variable: Variable) -> Result<Variable> {
        variable.name = self.parse_identifier()?;
        if self.accept("<") {
            variable.name_count = Some(self.parse_unsigned()?);
            self.expect(">")?;
        }
        while self.accept("[") {
            let length = (self.text != "]").then(|| self.parse_unsigned()).transpose()?;
            variable.dimensions.push(length);
            self.expect("]")?;
        }
        if self.accept("=") {
            variable.initializer = Some(self.parse_operand(Context::Directive)?);
        }
        Ok(variable)
    }

    fn parse_variables(&mut self, linkage: Option<Text>) -> Result<Vec<Variable>> {
        let template = self.parse_variable_type(linkage)?;
        let variables = self.parse_separated(|cursor| cursor.parse_declarator(template.clone()))?;
        self.expect(";")?;
        Ok(variables)
    }

    fn parse_parameters(&mut self) -> Result<Vec<Variable>> {
        if !self.accept("(") {
            return Ok(Vec::new());
        }
        self.parse_terminated(")", |cursor| {
            let variable = cursor.parse_variable_type(None)?;
            cursor.parse_declarator(variable)
        })
    }

    fn parse_signature(&mut self) -> Result<Signature> {
        let results = self.parse_parameters()?;
        let name = self.parse_identifier()?;
        let parameters = self.parse_parameters()?;
        let mut directives = Vec::new();
        while self.token == Token::Keyword {
            directives.push(self.parse_directive()?);
        }
        Ok(Signature { results, name, parameters, directives })
    }

    fn parse_function(&mut self, linkage: Option<Text>) -> Result<Function> {
        let is_kernel = self.advance() == ".entry";
        let signature = self.parse_signature()?;
        let body = if self.accept(";") { None } else { Some(self.parse_block()?) };
        Ok(Function { linkage, is_kernel, signature, body })
    }

    fn parse_block(&mut self) -> Result<Vec<Statement>> {
        self.expect("{")?;
        self.parse_nested(|cursor| {
            let mut statements = Vec::new();
            while !cursor.accept("}") {
                cursor.parse_statement(&mut statements)?;
            }
            statements.shrink_to_fit();
            Ok(statements)
        })
    }

    fn parse_statement(&mut self, statements: &mut Vec<Statement>) -> Result<()> {
        match (self.token, self.text) {
            (Token::Identifier, _) => {
                let name = self.advance();
                statements.push(match self.accept(":") {
                    true => Statement::Label(name.into()),
                    false => self.parse_instruction(None, name)?,
                });
            }
            (_, "@") => {
                self.advance();
                let is_negated = self.accept("!");
                let guard = Guard { is_negated, predicate: self.parse_identifier()? };
                let mnemonic = self.expect_token(Token::Identifier, "an opcode")?;
                statements.push(self.parse_instruction(Some(Box::new(guard)), mnemonic)?);
            }
            (_, "{") => statements.push(Statement::Block(self.parse_block()?)),
            (_, ";") => _ = self.advance(),
            (_, ".loc" | ".file" | ".pragma" | ".branchtargets" | ".calltargets") => {
                statements.push(Statement::Directive(self.parse_directive()?));
            }
            (_, ".callprototype") => {
                self.advance();
                statements.push(Statement::Prototype(Box::new(self.parse_signature()?)));
                self.expect(";")?;
            }
            (Token::Keyword, _) => {
                let linkage = self.parse_linkage();
                let variables = self.parse_variables(linkage)?;
                statements.extend(variables.into_iter().map(Box::new).map(Statement::Variable));
            }
            _ => return self.reject_token("a statement or `}`"),
        }
        Ok(())
    }

    fn parse_instruction(
        &mut self,
        guard: Option<Box<Guard>>,
        mnemonic: &str,
    ) -> Result<Statement> {
        let mut opcode = SmolStrBuilder::new();
        opcode.push_str(mnemonic);
        while self.token == Token::Keyword {
            opcode.push_str(self.advance());
        }
        let operands =
            self.parse_terminated(";", |cursor| cursor.parse_operand(Context::Instruction))?;
        Ok(Statement::Instruction(Instruction { guard, opcode: opcode.finish(), operands }))
    }
}
