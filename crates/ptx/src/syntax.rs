//! The syntax tree. It keeps everything but comments, whitespace and the radix of integers.
//!
//! Opcodes, types and directive names are strings, so that a module with newer instructions still
//! parses. Keywords keep their leading dot.

/// A string that is stored inline up to 23 bytes, and is cloned in constant time.
pub type Text = smol_str::SmolStr;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Module {
    pub items: Vec<Item>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    Directive(Directive),
    Variable(Variable),
    Function(Function),
    /// Debug data: labels, and directives such as `.b8 1, 2`.
    Section {
        name: Text,
        contents: Vec<Statement>,
    },
    /// The verbatim text from `.metadata_section` on, which NVIDIA's OpenCL driver appends.
    Metadata(String),
}

/// A directive that declares no symbol, such as `.target`, `.loc`, `.pragma` or `.reqntid`.
#[derive(Clone, Debug, PartialEq)]
pub struct Directive {
    pub name: Text,
    /// Comma-separated groups of space-separated operands.
    pub arguments: Vec<Vec<Operand>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StateSpace {
    Register,
    Parameter,
    Local,
    Shared,
    Constant,
    Global,
}

/// A variable, register or parameter. `.reg .pred p, q;` parses to two.
#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    /// `.visible`, `.extern`, `.weak` or `.common`.
    pub linkage: Option<Text>,
    pub space: StateSpace,
    /// The keyword in `.attribute(.managed)`.
    pub attribute: Option<Text>,
    pub alignment: Option<u64>,
    pub vector_length: Option<u8>,
    /// `.u32`, `.pred`, `.texref` and so on.
    pub data_type: Text,
    pub pointer: Option<PointerAttribute>,
    pub name: Text,
    /// The count in `%r<4>`, which declares `%r0` to `%r3`.
    pub name_count: Option<u64>,
    /// The length of each array dimension, or `None` for `[]`.
    pub dimensions: Vec<Option<u64>>,
    pub initializer: Option<Operand>,
}

/// `.ptr .global .align 4` on a kernel parameter.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PointerAttribute {
    /// A state space or an opaque type, or `None` for a generic address.
    pub target: Option<Text>,
    pub alignment: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Function {
    pub linkage: Option<Text>,
    /// `.entry` rather than `.func`.
    pub is_kernel: bool,
    pub signature: Signature,
    /// `None` for a declaration.
    pub body: Option<Vec<Statement>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Signature {
    pub results: Vec<Variable>,
    pub name: Text,
    pub parameters: Vec<Variable>,
    /// `.reqntid`, `.noreturn` and so on.
    pub directives: Vec<Directive>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    Label(Text),
    Directive(Directive),
    Variable(Box<Variable>),
    /// `.callprototype`, the signature of an indirect call.
    Prototype(Box<Signature>),
    Instruction(Instruction),
    /// A nested scope.
    Block(Vec<Statement>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    pub guard: Option<Box<Guard>>,
    /// The mnemonic and its modifiers, without spaces: `ld.global.u32`.
    pub opcode: Text,
    pub operands: Vec<Operand>,
}

/// `@p` or `@!p`.
#[derive(Clone, Debug, PartialEq)]
pub struct Guard {
    pub is_negated: bool,
    pub predicate: Text,
}

/// An operand of an instruction or directive, or an initializer.
#[derive(Clone, Debug, PartialEq)]
pub enum Operand {
    /// A register, variable, function, label or section.
    Name(Text),
    /// A name and one of its components: `%tid.x`.
    Component(Box<(Text, Text)>),
    /// `name+4`.
    Offset(Text, i64),
    Integer(i64),
    /// A floating-point number, an unsigned integer or a string, verbatim.
    Literal(Text),
    /// The two destinations in `p|q`.
    Pair(Box<[Operand; 2]>),
    /// `[address]` or `[image, sampler, coordinates]`.
    Address(Vec<Operand>),
    /// `{a, b}`.
    Vector(Vec<Operand>),
    /// `(a, b)` in a call, or a parenthesised expression.
    List(Vec<Operand>),
    /// `generic(name)`, or the byte mask `0xFF00(name)`.
    Application(Box<(Text, Operand)>),
    /// `name[index]`.
    Element(Box<(Text, Operand)>),
    /// `filter_mode = nearest`, in the initializer of an opaque type.
    Field(Box<(Text, Operand)>),
    Unary(char, Box<Operand>),
    /// The first operand, then each binary operator with its right operand. The sequence is flat:
    /// precedence is left to the assembler.
    Expression(Box<(Operand, Vec<(Text, Operand)>)>),
}

impl Module {
    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        self.items.iter().filter_map(|item| match item {
            Item::Function(function) => Some(function),
            _ => None,
        })
    }

    pub fn functions_mut(&mut self) -> impl Iterator<Item = &mut Function> {
        self.items.iter_mut().filter_map(|item| match item {
            Item::Function(function) => Some(function),
            _ => None,
        })
    }

    /// The variables at module scope.
    pub fn variables(&self) -> impl Iterator<Item = &Variable> {
        self.items.iter().filter_map(|item| match item {
            Item::Variable(variable) => Some(variable),
            _ => None,
        })
    }
}

impl Directive {
    pub(crate) fn has_semicolon(&self) -> bool {
        matches!(&*self.name, ".pragma" | ".alias" | ".branchtargets" | ".calltargets")
    }
}

impl StateSpace {
    pub fn as_keyword(self) -> &'static str {
        match self {
            Self::Register => ".reg",
            Self::Parameter => ".param",
            Self::Local => ".local",
            Self::Shared => ".shared",
            Self::Constant => ".const",
            Self::Global => ".global",
        }
    }

    pub fn from_keyword(keyword: &str) -> Option<Self> {
        use StateSpace::*;
        let spaces = [Register, Parameter, Local, Shared, Constant, Global];
        spaces.into_iter().find(|space| space.as_keyword() == keyword)
    }
}

/// The size in bits of a fundamental type such as `u32` or `f16x2`, given without its dot.
pub(crate) fn get_type_bits(data_type: &str) -> Option<u64> {
    Some(match data_type {
        "b8" | "u8" | "s8" => 8,
        "b16" | "u16" | "s16" | "f16" | "bf16" => 16,
        "b32" | "u32" | "s32" | "f32" | "f16x2" | "bf16x2" => 32,
        "b64" | "u64" | "s64" | "f64" => 64,
        "b128" => 128,
        _ => return None,
    })
}

impl Variable {
    /// A scalar without attributes.
    pub fn new(space: StateSpace, data_type: &str, name: &str) -> Self {
        Self {
            linkage: None,
            space,
            attribute: None,
            alignment: None,
            vector_length: None,
            data_type: data_type.into(),
            pointer: None,
            name: name.into(),
            name_count: None,
            dimensions: Vec::new(),
            initializer: None,
        }
    }

    /// The size in bytes, or `None` for an opaque type or an array of unspecified length.
    pub fn compute_size(&self) -> Option<u64> {
        let scalar_size = get_type_bits(self.data_type.strip_prefix('.')?)? / 8;
        let element_size = scalar_size * u64::from(self.vector_length.unwrap_or(1));
        self.dimensions.iter().try_fold(element_size, |size, length| size.checked_mul((*length)?))
    }

    /// `.texref`, `.surfref` or `.samplerref`, if the variable has that type or is a handle of it.
    pub fn get_opaque_type(&self) -> Option<&str> {
        let target = self.pointer.as_ref().and_then(|pointer| pointer.target.as_deref());
        Some(target.unwrap_or(&self.data_type))
            .filter(|keyword| matches!(*keyword, ".texref" | ".surfref" | ".samplerref"))
    }

    /// Whether the variable has a `.ptr` attribute for `space`.
    pub fn points_to(&self, space: StateSpace) -> bool {
        let target = self.pointer.as_ref().and_then(|pointer| pointer.target.as_deref());
        target == Some(space.as_keyword())
    }
}

impl Function {
    /// The statements of the body in order. Each block is followed by its contents.
    pub fn statements(&self) -> impl Iterator<Item = &Statement> {
        let mut stack = vec![self.body.as_deref().unwrap_or_default().iter()];
        std::iter::from_fn(move || {
            loop {
                let Some(statement) = stack.last_mut()?.next() else {
                    stack.pop();
                    continue;
                };
                if let Statement::Block(block) = statement {
                    stack.push(block.iter());
                }
                return Some(statement);
            }
        })
    }
}

impl Instruction {
    pub fn new(opcode: &str, operands: impl Into<Vec<Operand>>) -> Self {
        Self { guard: None, opcode: opcode.into(), operands: operands.into() }
    }

    /// `ld` for `ld.global.u32`.
    pub fn mnemonic(&self) -> &str {
        self.opcode.split('.').next().unwrap_or_default()
    }

    /// `global` and `u32` for `ld.global.u32`.
    pub fn modifiers(&self) -> impl Iterator<Item = &str> {
        self.opcode.split('.').skip(1)
    }

    pub fn has_modifier(&self, expected: &str) -> bool {
        self.modifiers().any(|modifier| modifier == expected)
    }

    /// Replaces each part of the opcode that equals `old`, or removes it if `new` is `None`.
    pub fn replace_opcode_part(&mut self, old: &str, new: Option<&str>) {
        if self.opcode.split('.').any(|part| part == old) {
            let parts = self.opcode.split('.');
            let parts = parts.filter_map(|part| if part == old { new } else { Some(part) });
            self.opcode = parts.collect::<Vec<_>>().join(".").into();
        }
    }

    /// The names in all operands; see [`Operand::collect_names`].
    pub fn collect_names(&self) -> Vec<&Text> {
        let mut names = Vec::new();
        self.operands.iter().for_each(|operand| operand.collect_names(&mut names));
        names
    }
}

impl Operand {
    /// Appends each name that the operand refers to. Components and field names are not names.
    pub fn collect_names<'a>(&'a self, names: &mut Vec<&'a Text>) {
        match self {
            Self::Name(name) | Self::Offset(name, _) => names.push(name),
            Self::Component(parts) => names.push(&parts.0),
            Self::Integer(_) | Self::Literal(_) | Self::Field(_) => {}
            Self::Pair(pair) => pair.iter().for_each(|operand| operand.collect_names(names)),
            Self::Address(list) | Self::Vector(list) | Self::List(list) => {
                list.iter().for_each(|operand| operand.collect_names(names));
            }
            Self::Application(parts) => parts.1.collect_names(names),
            Self::Element(parts) => {
                names.push(&parts.0);
                parts.1.collect_names(names);
            }
            Self::Unary(_, operand) => operand.collect_names(names),
            Self::Expression(parts) => {
                parts.0.collect_names(names);
                parts.1.iter().for_each(|(_, operand)| operand.collect_names(names));
            }
        }
    }

    /// The name and byte offset in `[name]` or `[name+offset]`.
    pub fn as_named_address(&self) -> Option<(&Text, i64)> {
        match self {
            Self::Address(parts) => match &parts[..] {
                [Self::Name(name)] => Some((name, 0)),
                [Self::Offset(name, offset)] => Some((name, *offset)),
                _ => None,
            },
            _ => None,
        }
    }
}
