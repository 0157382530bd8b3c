//! Prints the syntax tree as PTX.

use std::fmt::{Display, Formatter, Result, from_fn};

use crate::syntax::*;

fn join<T: Display>(elements: &[T], separator: &str) -> impl Display {
    from_fn(move |output| {
        elements.iter().enumerate().try_for_each(|(index, element)| {
            write!(output, "{}{element}", if index == 0 { "" } else { separator })
        })
    })
}

/// Writes `value` between `prefix` and `suffix`, if there is a value.
fn write_optional(
    output: &mut Formatter,
    prefix: &str,
    value: Option<impl Display>,
    suffix: &str,
) -> Result {
    value.map_or(Ok(()), |value| write!(output, "{prefix}{value}{suffix}"))
}

fn write_block(output: &mut Formatter, statements: &[Statement], depth: usize) -> Result {
    let write_indent =
        |output: &mut Formatter, depth| (0..depth).try_for_each(|_| output.write_str("  "));
    writeln!(output, "{{")?;
    for statement in statements {
        write_indent(output, depth + usize::from(!matches!(statement, Statement::Label(_))))?;
        match statement {
            Statement::Label(name) => writeln!(output, "{name}:"),
            Statement::Directive(directive) => writeln!(output, "{directive}"),
            Statement::Variable(variable) => writeln!(output, "{variable};"),
            Statement::Prototype(signature) => writeln!(output, ".callprototype {signature};"),
            Statement::Instruction(instruction) => writeln!(output, "{instruction};"),
            Statement::Block(block) => write_block(output, block, depth + 1),
        }?;
    }
    write_indent(output, depth)?;
    writeln!(output, "}}")
}

impl Display for Module {
    fn fmt(&self, output: &mut Formatter) -> Result {
        self.items.iter().try_for_each(|item| match item {
            Item::Directive(directive) => writeln!(output, "{directive}"),
            Item::Variable(variable) => writeln!(output, "{variable};"),
            Item::Function(function) => function.fmt(output),
            Item::Section { name, contents } => {
                writeln!(output, ".section {name}")?;
                write_block(output, contents, 0)
            }
            Item::Metadata(text) => output.write_str(text),
        })
    }
}

impl Display for Directive {
    fn fmt(&self, output: &mut Formatter) -> Result {
        output.write_str(&self.name)?;
        for (index, group) in self.arguments.iter().enumerate() {
            write!(output, "{} {}", if index == 0 { "" } else { "," }, join(group, " "))?;
        }
        output.write_str(if self.has_semicolon() { ";" } else { "" })
    }
}

impl Display for Variable {
    fn fmt(&self, output: &mut Formatter) -> Result {
        write_optional(output, "", self.linkage.as_ref(), " ")?;
        output.write_str(self.space.as_keyword())?;
        write_optional(output, " .attribute(", self.attribute.as_ref(), ")")?;
        write_optional(output, " .align ", self.alignment, "")?;
        write_optional(output, " .v", self.vector_length, "")?;
        write!(output, " {}", self.data_type)?;
        if let Some(pointer) = &self.pointer {
            output.write_str(" .ptr")?;
            write_optional(output, " ", pointer.target.as_ref(), "")?;
            write_optional(output, " .align ", pointer.alignment, "")?;
        }
        write!(output, " {}", self.name)?;
        write_optional(output, "<", self.name_count, ">")?;
        for length in &self.dimensions {
            write!(output, "[{}]", join(length.as_slice(), ""))?;
        }
        write_optional(output, " = ", self.initializer.as_ref(), "")
    }
}

impl Display for Function {
    fn fmt(&self, output: &mut Formatter) -> Result {
        write_optional(output, "", self.linkage.as_ref(), " ")?;
        write!(output, "{} {}", if self.is_kernel { ".entry" } else { ".func" }, self.signature)?;
        let Some(body) = &self.body else { return writeln!(output, ";") };
        writeln!(output)?;
        write_block(output, body, 0)
    }
}

impl Display for Signature {
    fn fmt(&self, output: &mut Formatter) -> Result {
        if !self.results.is_empty() {
            write!(output, "({}) ", join(&self.results, ", "))?;
        }
        match &self.parameters[..] {
            [] => write!(output, "{}()", self.name),
            parameters => write!(output, "{}(\n  {}\n)", self.name, join(parameters, ",\n  ")),
        }?;
        self.directives.iter().try_for_each(|directive| write!(output, "\n{directive}"))
    }
}

impl Display for Instruction {
    fn fmt(&self, output: &mut Formatter) -> Result {
        if let Some(guard) = &self.guard {
            write!(output, "@{}{} ", if guard.is_negated { "!" } else { "" }, guard.predicate)?;
        }
        let separator = if self.operands.is_empty() { "" } else { " " };
        write!(output, "{}{separator}{}", self.opcode, join(&self.operands, ", "))
    }
}

impl Display for Operand {
    fn fmt(&self, output: &mut Formatter) -> Result {
        match self {
            Self::Name(text) | Self::Literal(text) => output.write_str(text),
            Self::Component(parts) => write!(output, "{}{}", parts.0, parts.1),
            Self::Offset(name, offset) => write!(output, "{name}+{offset}"),
            Self::Integer(value) => write!(output, "{value}"),
            Self::Pair(pair) => write!(output, "{}|{}", pair[0], pair[1]),
            Self::Address(list) => write!(output, "[{}]", join(list, ", ")),
            Self::Vector(list) => write!(output, "{{{}}}", join(list, ", ")),
            Self::List(list) => write!(output, "({})", join(list, ", ")),
            Self::Application(parts) => write!(output, "{}({})", parts.0, parts.1),
            Self::Element(parts) => write!(output, "{}[{}]", parts.0, parts.1),
            Self::Field(parts) => write!(output, "{} = {}", parts.0, parts.1),
            Self::Unary(operator, operand) => write!(output, "{operator}{operand}"),
            Self::Expression(parts) => {
                write!(output, "{}", parts.0)?;
                let mut rest = parts.1.iter();
                rest.try_for_each(|(operator, operand)| write!(output, " {operator} {operand}"))
            }
        }
    }
}
