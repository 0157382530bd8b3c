//! The intermediate representation between SPIR-V and OpenCL C.
//!
//! It is closer to C than to SPIR-V. Pointers have an address space but no pointee type, and
//! structs and arrays have only a size and an alignment, so layout is computed once, in the front
//! end. Registers may be assigned more than once, so there are no phis. Assignment implicitly
//! converts a pointer's address space, so a pass can retype one register in isolation.

mod constant;
mod enqueue;
mod instruction;
mod pipe;
mod types;

use std::ops::{Index, IndexMut};

pub use constant::{Constant, ConstantData, Literal};
pub use enqueue::{
    ChildEntry, DeviceOp, EnqueuedBlock, SubGroupQuery, depends_on_enqueued_group, depends_on_range,
};
pub use instruction::{
    Atomic, COLLECTIVE_SCRATCH_SLOTS, Fence, Instruction, MemoryAccessInfo, Modifiers, Op,
    Operands, Signedness, SyncScope,
};
pub use pipe::{NULL_RESERVATION, PipeAccess, PipeOp};
pub use types::{AddressSpace, Image, ImageShape, Layout, Numeric, Scalar, Type};

use super::error::SourceLocation;
use super::interface::Kernel;
use super::limits::Budget;

macro_rules! define_ids {
    ($($id:ident: $owner:ident.$field:ident[$item:ty];)*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $id(pub u32);

        impl $id {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl Index<$id> for $owner {
            type Output = $item;
            fn index(&self, id: $id) -> &$item {
                &self.$field[id.index()]
            }
        }

        impl IndexMut<$id> for $owner {
            fn index_mut(&mut self, id: $id) -> &mut $item {
                &mut self.$field[id.index()]
            }
        }
    )*};
}

define_ids! {
    ConstantId: Module.constants[Constant];
    VariableId: Module.variables[Variable];
    FunctionId: Module.functions[Function];
    Register: Function.registers[Type];
    BlockId: Function.blocks[Block];
}

#[derive(Debug)]
pub struct Module {
    pub constants: Vec<Constant>,
    pub variables: Vec<Variable>,
    pub functions: Vec<Function>,
    pub entry_points: Vec<EntryPoint>,
    pub enqueued_blocks: Vec<EnqueuedBlock>,
    pub budget: Budget,
}

impl Module {
    pub fn new(budget: Budget) -> Self {
        Self {
            constants: Vec::new(),
            variables: Vec::new(),
            functions: Vec::new(),
            entry_points: Vec::new(),
            enqueued_blocks: Vec::new(),
            budget,
        }
    }

    pub fn add_constant(&mut self, ty: Type, literal: Literal) -> ConstantId {
        self.constants.push(Constant { ty, literal });
        ConstantId(self.constants.len() as u32 - 1)
    }

    pub fn get_value_type(&self, function: &Function, value: Value) -> Type {
        match value {
            Value::Register(register) => function[register],
            Value::Constant(constant) => self[constant].ty,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Register(Register),
    Constant(ConstantId),
}

#[derive(Clone, Debug)]
pub struct Linkage {
    pub name: std::rc::Rc<str>,
    pub kind: spirv::LinkageType,
}

/// A variable in the global, constant or local address space.
#[derive(Debug)]
pub struct Variable {
    pub space: AddressSpace,
    pub layout: Layout,
    pub initializer: Option<ConstantId>,
    pub linkage: Option<Linkage>,
    /// The name by which the host reads and writes the variable, if it is not the linkage name.
    pub host_name: Option<std::rc::Rc<str>>,
    /// It always has the value of `initializer`.
    pub is_read_only: bool,
}

impl Variable {
    /// The linkage name, if another unit must define this variable.
    pub fn get_import_name(&self) -> Option<&str> {
        let linkage = self.linkage.as_ref()?;
        (linkage.kind == spirv::LinkageType::Import).then_some(&linkage.name)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Function {
    pub name: String,
    pub linkage: Option<Linkage>,
    pub result_type: Type,
    pub parameters: Vec<Parameter>,
    /// The hidden parameters that follow `parameters`.
    pub captures: Vec<Capture>,
    pub registers: Vec<Type>,
    /// In reverse post-order, all reachable. Empty in a declaration.
    pub blocks: Vec<Block>,
    pub inline: bool,
    /// A kernel that calls the function, directly or indirectly, forbids floating-point
    /// contraction.
    pub contraction_off: bool,
    /// The function is reachable from an enqueued block.
    pub runs_in_child: bool,
    /// The function or one of its callees depends on the work-item layout.
    pub depends_on_item_layout: bool,
}

impl Function {
    pub fn add_register(&mut self, ty: Type) -> Register {
        self.registers.push(ty);
        Register(self.registers.len() as u32 - 1)
    }

    pub fn add_parameter(&mut self, ty: Type) -> Value {
        let register = self.add_register(ty);
        self.parameters.push(Parameter { register, restrict: false });
        Value::Register(register)
    }

    pub fn iter_instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.blocks.iter().flat_map(|block| &block.instructions)
    }

    pub fn iter_instructions_mut(&mut self) -> impl Iterator<Item = &mut Instruction> {
        self.blocks.iter_mut().flat_map(|block| &mut block.instructions)
    }

    /// Every value that an instruction or a terminator reads.
    pub fn iter_operands(&self) -> impl Iterator<Item = Value> {
        let terminator_operands =
            self.blocks.iter().filter_map(|block| block.terminator.get_operand());
        let operands = self.iter_instructions().flat_map(|instruction| &instruction.operands);
        operands.copied().chain(terminator_operands)
    }

    pub fn iter_callees(&self) -> impl Iterator<Item = FunctionId> {
        self.iter_instructions().filter_map(|instruction| match instruction.op {
            Op::Call(callee) => Some(callee),
            _ => None,
        })
    }

    pub fn redirect_calls(&mut self, redirect: impl Fn(FunctionId) -> FunctionId) {
        for instruction in self.iter_instructions_mut() {
            if let Op::Call(callee) = &mut instruction.op {
                *callee = redirect(*callee);
            }
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub register: Register,
    pub restrict: bool,
}

/// A value that only a kernel can obtain, passed to its callees as a hidden parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Capture {
    Globals,
    /// The device queue and the event table.
    NestedLaunch,
    /// The ND-range, if the function may run in a child kernel or in a region of a range.
    Range,
    /// The sub-group count and size of a full work-group, under the same condition.
    SubGroups,
    Local(VariableId),
}

#[derive(Clone, Debug)]
pub struct Block {
    pub instructions: Vec<Instruction>,
    pub terminator: Terminator,
    pub terminator_location: SourceLocation,
    /// Set on the header of a loop that has an unroll hint.
    pub unroll: Option<Unroll>,
}

impl Block {
    pub fn new(
        instructions: Vec<Instruction>,
        terminator: Terminator,
        terminator_location: SourceLocation,
    ) -> Self {
        Self { instructions, terminator, terminator_location, unroll: None }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Unroll {
    Full,
    Partial(u32),
}

#[derive(Clone, Debug)]
pub enum Terminator {
    Jump(BlockId),
    Branch { condition: Value, true_target: BlockId, false_target: BlockId },
    Switch { selector: Value, cases: Vec<(u64, BlockId)>, default: BlockId },
    Return(Option<Value>),
}

impl Terminator {
    fn get_operand(&self) -> Option<Value> {
        match *self {
            Self::Jump(_) => None,
            Self::Branch { condition, .. } => Some(condition),
            Self::Switch { selector, .. } => Some(selector),
            Self::Return(value) => value,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryRole {
    Kernel,
    /// A constructor of program-scope variables, which runs during the build.
    Initializer,
    /// A destructor of program-scope variables, which never runs.
    Finalizer,
}

#[derive(Debug)]
pub struct EntryPoint {
    pub function: FunctionId,
    pub kernel: Kernel,
    /// The pointee type of each parameter. A private pointer represents a struct passed by value.
    pub pointee_types: Vec<Type>,
    pub location: SourceLocation,
    /// Set for a block. These entry points follow all of the application's kernels.
    pub child: Option<ChildEntry>,
    pub role: EntryRole,
}
