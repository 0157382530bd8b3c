//! How to launch a kernel of a converted program.

/// The parameter buffer of one kernel, for `CU_LAUNCH_PARAM_BUFFER_POINTER`.
#[derive(Clone, Debug, PartialEq)]
pub struct KernelAbi {
    /// The same in OpenCL and in the CUDA module.
    pub name: String,
    /// One for each parameter of the CUDA kernel, in order.
    pub slots: Vec<Slot>,
    /// The end of the last slot.
    pub parameter_size: usize,
    /// The kernel starts with `griddepcontrol.wait`, so programmatic dependent launch is safe.
    pub waits_for_prior_grids: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slot {
    pub offset: usize,
    pub size: usize,
    pub content: SlotContent,
}

/// `argument` and `image` are indices of the OpenCL kernel's arguments. An image or sampler
/// argument has only the slots that the kernel needs, which may be none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SlotContent {
    /// The bytes of a value, or the device address of a `global` or `constant` argument.
    Argument(usize),
    /// `u64`: the offset of a `local` argument in dynamic shared memory, a multiple of `alignment`.
    LocalOffset { argument: usize, alignment: usize },
    /// `CUtexObject`, with a border colour of zero. The kernel reorders the channels, so the texture
    /// has them in memory order. The kernel may leave a pair unused, so an invalid one is no error.
    Texture { image: usize, sampler: SamplerSource },
    /// `CUsurfObject`, or the device address of the first pixel of a 1D image buffer.
    Surface { image: usize },
    /// `u32`.
    ImageProperty { image: usize, property: ImageProperty },
    /// `u32`.
    Range(RangeValue),
    /// The device address of a [`printf`](crate::printf) buffer.
    PrintfBuffer,
}

/// A range beyond CUDA's grid limits runs as several grids, each with its own first work-group.
/// The field of a variant is an axis from 0 to 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum RangeValue {
    /// The global ID of the grid's first work-item: the global offset, plus `GroupOffset` times the
    /// local size.
    GlobalOffset(usize),
    DimensionCount,
    /// The group ID of the grid's first work-group.
    GroupOffset(usize),
    /// The number of work-groups in the whole range, which is 1 for an unused axis.
    GroupCount(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ImageProperty {
    Width,
    Height,
    Depth,
    ArraySize,
    /// The `cl_channel_order`.
    ChannelOrder,
    /// The `cl_channel_type`.
    ChannelDataType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SamplerSource {
    /// The index of a sampler argument.
    Argument(usize),
    /// A sampler in the program's source, or the one that a sampler-less read implies.
    Constant(ConstantSampler),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ConstantSampler {
    pub has_normalized_coordinates: bool,
    pub address_mode: AddressMode,
    pub has_linear_filter: bool,
}

/// The discriminants are those of `CUaddress_mode`. `CLK_ADDRESS_NONE` compiles to `Wrap`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AddressMode {
    Wrap = 0,
    ClampToEdge = 1,
    Mirror = 2,
    ClampToBorder = 3,
}
