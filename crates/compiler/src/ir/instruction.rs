use smallvec::SmallVec;
use spirv::{BuiltIn, FPRoundingMode, GroupOperation, OpenclStd100Op};

use super::{ConstantId, DeviceOp, FunctionId, Layout, PipeOp, Register, Value};
use crate::error::{Result, SourceLocation, error};

pub type Operands = SmallVec<Value, 3>;

/// The number of work-items that an [`Op::EmulatedCollective`] processes between two barriers.
pub const COLLECTIVE_SCRATCH_SLOTS: u64 = 256;

#[derive(Clone, Debug)]
pub struct Instruction {
    pub op: Op,
    pub result: Option<Register>,
    pub operands: Operands,
    /// The SPIR-V instruction that this one was lowered from.
    pub location: SourceLocation,
}

impl Instruction {
    pub fn new_copy(destination: Register, source: Value, location: SourceLocation) -> Self {
        Self {
            op: Op::Copy,
            result: Some(destination),
            operands: Operands::from(&[source]),
            location,
        }
    }

    pub fn get_operands<const N: usize>(&self) -> Result<[Value; N]> {
        let actual_count = self.operands.len();
        let operands = self.operands.as_slice().try_into();
        operands.map_err(|_| error!("expected {N} operands, found {actual_count}"))
    }
}

/// The operation of an [`Instruction`].
#[derive(Clone, Debug)]
pub enum Op {
    /// Operand: value.
    Copy,
    /// Operands: condition, value if true, value if false.
    Select,
    /// Operands: the arguments.
    Call(FunctionId),
    /// Arithmetic, logic, comparison or conversion, with the operands of the SPIR-V instruction.
    Compute(spirv::Op, Modifiers),
    /// An `OpenCL.std` instruction, without its literal operands.
    ExtInst(OpenclStd100Op, Option<FPRoundingMode>),
    /// A `printf` whose format is one of these addresses, each paired with its string literal.
    SelectedPrintf(Vec<(ConstantId, ConstantId)>),

    /// No operands. Returns the address of private memory that is valid until the function returns.
    Allocate(Layout),
    /// Operand: pointer.
    Load(MemoryAccessInfo),
    /// Operands: pointer, value.
    Store(MemoryAccessInfo),
    /// Operands: target, source, size in bytes.
    CopyMemory(MemoryAccessInfo),
    /// Operands: pointer, then one signed index for each stride.
    Offset {
        strides: SmallVec<u64, 2>,
        bytes: i64,
        in_bounds: bool,
    },
    /// Operand: generic pointer. Returns null unless it points into the result's address space.
    AddressSpaceCast,
    /// Operand: generic pointer. Returns the memory semantics of its address space.
    PointerSemantics,

    /// Operand: aggregate. Returns the member at this byte offset.
    Extract(u64),
    /// Operands: aggregate, then one value per offset. Returns a copy with those members replaced.
    Insert(Vec<u64>),
    /// Operands: scalars and vectors. Returns the lanes at these indices of their concatenation.
    Swizzle(Vec<u32>),

    /// Operands: pointer, value, and the expected value for `CompareExchange`. The memory order is
    /// relaxed; stronger orders use separate fences.
    Atomic(Atomic),
    /// No operands.
    Fence(Fence),
    /// No operands.
    Barrier {
        fence: Fence,
        sub_group: bool,
    },
    /// Operand: the dimension, for a three-dimensional built-in.
    WorkItem(BuiltIn),
    /// The operands of the SPIR-V instruction, without the scope.
    Collective {
        opcode: spirv::Op,
        operation: Option<GroupOperation>,
        sub_group: bool,
    },
    /// A work-group collective that the vendor lacks. Operands: those of [`Op::Collective`], then
    /// a pointer to [`COLLECTIVE_SCRATCH_SLOTS`] + 1 eight-byte slots of local memory.
    EmulatedCollective {
        opcode: spirv::Op,
        operation: Option<GroupOperation>,
    },
    /// No operands. Reads the clock of this scope.
    Clock(SyncScope),
    /// Operands: target, source, count, stride. A work-group copy of elements with this layout.
    GroupCopy(Layout),

    /// Operands: image, coordinate, optional sampler.
    ImageRead(Signedness),
    /// Operands: image, coordinate, texel.
    ImageWrite(Signedness),
    /// Operand: image.
    ImageQuery(spirv::Op),

    Device(DeviceOp),
    Pipe(PipeOp),
}

impl Op {
    pub fn is_printf(&self) -> bool {
        matches!(self, Self::ExtInst(OpenclStd100Op::printf, _) | Self::SelectedPrintf(_))
    }

    /// Whether the result depends on how the device arranges work-items into sub-groups.
    pub fn depends_on_item_layout(&self) -> bool {
        use BuiltIn::*;
        match *self {
            Self::Collective { .. }
            | Self::EmulatedCollective { .. }
            | Self::Barrier { sub_group: true, .. }
            | Self::Clock(SyncScope::SubGroup) => true,
            Self::WorkItem(built_in) => {
                (SubgroupSize..=SubgroupLocalInvocationId).contains(&built_in)
                    || (SubgroupEqMask..=SubgroupLtMask).contains(&built_in)
            }
            _ => false,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Modifiers {
    pub no_signed_wrap: bool,
    pub saturate: bool,
    pub rounding: Option<FPRoundingMode>,
}

#[derive(Clone, Copy, Debug)]
pub struct MemoryAccessInfo {
    pub align: u64,
    pub volatile: bool,
}

impl MemoryAccessInfo {
    pub fn with_alignment(align: u64) -> Self {
        Self { align, volatile: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomic {
    Exchange,
    CompareExchange,
    Add,
    Subtract,
    SignedMin,
    UnsignedMin,
    SignedMax,
    UnsignedMax,
    And,
    Or,
    Xor,
    FloatAdd,
    FloatMin,
    FloatMax,
}

#[derive(Clone, Copy, Debug)]
pub struct Fence {
    pub local: bool,
    pub global: bool,
    pub image: bool,
    pub scope: SyncScope,
    pub sequential: bool,
}

/// The set of work-items that a fence or a clock applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SyncScope {
    SubGroup,
    WorkGroup,
    Device,
}

/// The signedness of integer texels. Before SPIR-V 1.4, only the image format determines it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signedness {
    Signed,
    Unsigned,
    ByFormat,
}
