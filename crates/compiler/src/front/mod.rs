//! Lowers SPIR-V to the IR.
//!
//! This is not a validator. Real modules violate minor rules, so any unambiguous input is accepted.
//! Ids and layouts are checked here; the back end checks operand types during emission.

mod annotations;
mod assertions;
mod body;
mod composite;
mod constants;
mod enqueue;
mod fold;
mod half;
mod imports;
mod kernel;
mod lower;
mod memory;
mod pipe;
mod reader;
mod requirements;
mod sub_groups;
mod synchronization;
mod types;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use spirv::{AddressingModel, BuiltIn, MemoryModel, Op as Opcode, StorageClass, Word};

use self::annotations::Annotations;
use self::reader::Instruction;
pub use self::reader::Spirv;
use self::types::TypeTable;
use super::error::{Result, WithLocation, bail, ensure, error};
use super::ir::{
    AddressSpace, ConstantId, Function, FunctionId, Layout, Literal, Module, Type, Value, Variable,
    VariableId,
};
use super::limits;

/// A module, and the values of its specialisation constants by id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unit {
    pub spirv: Arc<Spirv>,
    pub specializations: BTreeMap<u32, u64>,
}

impl From<Spirv> for Unit {
    fn from(spirv: Spirv) -> Self {
        Self { spirv: Arc::new(spirv), specializations: BTreeMap::new() }
    }
}

/// Adds the contents of `unit` to `module`.
pub(super) fn lower_unit(unit: &Unit, module: &mut Module) -> Result<()> {
    requirements::check_requirements(unit.spirv.iter_instructions())?;
    let mut frontend = Frontend {
        module,
        specializations: &unit.specializations,
        annotations: Annotations::default(),
        types: TypeTable::default(),
        definitions: HashMap::new(),
        block_indices: HashMap::new(),
    };
    let is_ignored = |instruction: &Instruction| {
        use Opcode::*;
        matches!(instruction.opcode(), Nop | Line | NoLine | Capability | Extension)
            || (AliasDomainDeclINTEL..=AliasScopeListDeclINTEL).contains(&instruction.opcode())
    };
    let instructions: Vec<_> =
        unit.spirv.iter_instructions().filter(|instruction| !is_ignored(instruction)).collect();

    // Calls may precede their callee, so bodies are lowered after every function has an id.
    let mut bodies = Vec::new();
    let mut kernels = kernel::KernelDeclarations::default();
    let mut remaining = instructions.as_slice();
    while let Some(&first) = remaining.first() {
        let mut length = 1;
        if first.opcode() == Opcode::Function {
            let end = remaining
                .iter()
                .position(|instruction| instruction.opcode() == Opcode::FunctionEnd);
            length += end
                .ok_or_else(|| error!("the function has no OpFunctionEnd"))
                .with_location(first.location)?;
            bodies.push((
                frontend.declare_function(first).with_location(first.location)?,
                &remaining[..length],
            ));
        } else if !kernels.parse_declaration(first).with_location(first.location)? {
            frontend.parse_declaration(first).with_location(first.location)?;
        }
        remaining = &remaining[length..];
    }
    let mut signatures = HashMap::new();
    for (function, body) in bodies {
        let signature =
            body::lower_function(&mut frontend, function, body).with_location(body[0].location)?;
        signatures.insert(function, signature);
    }
    frontend.add_block_wrappers()?;
    kernels.add_entry_points(&mut frontend, &signatures)
}

struct Frontend<'a> {
    module: &'a mut Module,
    specializations: &'a BTreeMap<u32, u64>,
    annotations: Annotations,
    types: TypeTable,
    definitions: HashMap<Word, Definition>,
    block_indices: enqueue::BlockIndices,
}

/// The definition of a module-scope id that is not a type.
#[derive(Clone, Copy)]
enum Definition {
    /// A constant or the address of a variable, and its type.
    Constant(ConstantId, Word),
    /// A built-in variable, and its pointer type.
    BuiltIn(BuiltIn, Word),
    Function(FunctionId),
    OpenclStdSet,
    DebugInfoSet,
}

impl Frontend<'_> {
    fn parse_declaration(&mut self, instruction: Instruction) -> Result<()> {
        if self.annotations.parse_annotation(instruction)?
            || self.parse_type(instruction)?
            || self.parse_constant(instruction)?
        {
            return Ok(());
        }
        match instruction.opcode() {
            Opcode::ExtInstImport => {
                let instruction_set = match instruction.get_string(1)?.0.as_str() {
                    "OpenCL.std" => Definition::OpenclStdSet,
                    "OpenCL.DebugInfo.100" | "DebugInfo" | "SPIRV.debug" => {
                        Definition::DebugInfoSet
                    }
                    name if name.starts_with("NonSemantic.") => Definition::DebugInfoSet,
                    name => bail!("{name} is not supported"),
                };
                self.define_id(instruction.get_word(0)?, instruction_set)?;
            }
            Opcode::MemoryModel => {
                let addressing = instruction.get_enumerant(0, AddressingModel::from_u32)?;
                let model = instruction.get_enumerant(1, MemoryModel::from_u32)?;
                ensure!(
                    (addressing, model) == (AddressingModel::Physical64, MemoryModel::OpenCL),
                    "the memory model must be Physical64 OpenCL, not {addressing:?} {model:?}"
                );
            }
            Opcode::Variable => self.declare_variable(instruction)?,
            Opcode::ExtInst if self.is_debug_info(instruction) => {}
            Opcode::Source
            | Opcode::SourceContinued
            | Opcode::SourceExtension
            | Opcode::ModuleProcessed => {}
            _ => bail!("this instruction is not supported outside a function"),
        }
        Ok(())
    }

    fn define_id(&mut self, id: Word, definition: Definition) -> Result<()> {
        let previous = self.definitions.insert(id, definition);
        ensure!(previous.is_none(), "%{id} is defined twice");
        Ok(())
    }

    fn is_debug_info(&self, instruction: Instruction) -> bool {
        let set = instruction.get_optional_word(2).and_then(|set| self.definitions.get(&set));
        instruction.opcode() == Opcode::ExtInst && matches!(set, Some(Definition::DebugInfoSet))
    }

    fn declare_function(&mut self, instruction: Instruction) -> Result<FunctionId> {
        let [result, id, control] = instruction.get_words()?;
        let function = FunctionId(self.module.functions.len() as u32);
        self.module.functions.push(Function {
            name: self.annotations.get_name(id).to_owned(),
            linkage: self.annotations.get_decorations(id).linkage.clone(),
            result_type: self.types.get_ir_type(result)?,
            // `DontInline` is ignored: clang sets it on every function that it does not optimise.
            inline: control & spirv::FunctionControl::INLINE.bits() != 0,
            ..Function::default()
        });
        self.define_id(id, Definition::Function(function))?;
        Ok(function)
    }

    fn get_function(&self, id: Word) -> Result<FunctionId> {
        match self.definitions.get(&id) {
            Some(Definition::Function(function)) => Ok(*function),
            _ => bail!("%{id} is not a function"),
        }
    }

    fn declare_variable(&mut self, instruction: Instruction) -> Result<()> {
        let [pointer, id] = instruction.get_words()?;
        let decorations = self.annotations.get_decorations(id);
        if let Some(built_in) = decorations.built_in {
            return self.define_id(id, Definition::BuiltIn(built_in, pointer));
        }
        let storage_class = instruction.get_enumerant(2, StorageClass::from_u32)?;
        let space = types::to_address_space(storage_class)?;
        let ty = self.types.get_ir_type(pointer)?;
        ensure!(
            ty == Type::Pointer(space)
                && !matches!(space, AddressSpace::Private | AddressSpace::Generic),
            "invalid storage class {storage_class:?} for a module-scope variable"
        );
        let pointee = self.types.get_pointee(pointer)?;
        let initializer = instruction.get_optional_word(3);
        let initializer =
            initializer.map(|id| self.get_constant_of_type(id, pointee)).transpose()?;
        ensure!(
            space != AddressSpace::Local
                || initializer.is_none_or(|value| self.module[value].literal == Literal::Zero),
            "local memory cannot be initialised"
        );
        let variable = VariableId(self.module.variables.len() as u32);
        let declared = Variable {
            space,
            layout: self.get_variable_layout(id, pointee)?,
            initializer,
            linkage: decorations.linkage.clone(),
            host_name: decorations.host_name.clone(),
            is_read_only: space == AddressSpace::Constant || decorations.is_read_only,
        };
        self.module.variables.push(declared);
        let address = Literal::Address { variable, offset: 0 };
        let address = self.module.add_constant(ty, address);
        self.define_id(id, Definition::Constant(address, pointer))
    }

    fn get_variable_layout(&self, id: Word, ty: Word) -> Result<Layout> {
        let Layout { size, align } = self.types.get_layout(ty)?;
        ensure!(
            size <= limits::MAX_VARIABLE_BYTES,
            "the variable exceeds {} bytes",
            limits::MAX_VARIABLE_BYTES
        );
        let align = align.max(self.annotations.get_decorations(id).alignment.unwrap_or(1));
        Ok(Layout { size, align })
    }

    /// The signed value of an integer constant.
    fn get_known_integer(&self, value: Value) -> Option<i64> {
        let Value::Constant(id) = value else {
            return None;
        };
        let constant = &self.module[id];
        let scalar = constant.ty.to_numeric().ok()?.scalar;
        let bits = constant.to_bits().filter(|_| scalar.is_integer())?;
        Some(scalar.sign_extend(bits))
    }
}
