//! The output of a translation: OpenCL C source and kernel metadata.

#[derive(Debug)]
pub struct Translation {
    pub source: String,
    /// The `-cl-std` value to build `source` with.
    pub standard: &'static str,
    pub kernels: Vec<Kernel>,
    pub globals: Option<Globals>,
}

#[derive(Clone, Debug, Default)]
pub struct Kernel {
    /// The name that the application passes to `clCreateKernel`.
    pub name: String,
    /// The name in the emitted source. A SPIR-V name may be reserved or not a valid identifier.
    pub symbol: String,
    pub arguments: Vec<Argument>,
    /// The arguments that the driver appends to `arguments`.
    pub hidden_arguments: Vec<HiddenArgument>,
    pub required_work_group_size: Option<[u32; 3]>,
    /// The number of sub-groups that each work-group must have.
    pub required_sub_group_count: Option<u32>,
    pub required_sub_group_size: Option<u32>,
    /// In OpenCL C syntax, separated by spaces.
    pub attributes: String,
    /// Set if the kernel uses device queues or events. Its last parameters are then the device-side
    /// enqueue arguments.
    pub child_kernels: Option<ChildKernels>,
    /// Whether its blocks capture images or samplers.
    pub(super) captures_handles: bool,
}

impl Kernel {
    /// The indices of the arguments whose kind satisfies `predicate`.
    pub fn find_argument_indices(
        &self,
        predicate: impl Fn(ArgumentKind) -> bool,
    ) -> impl Iterator<Item = usize> {
        (0..self.arguments.len()).filter(move |&index| predicate(self.arguments[index].kind))
    }

    pub fn find_buffer_indices(&self) -> impl Iterator<Item = usize> {
        self.find_argument_indices(|kind| {
            matches!(
                kind,
                ArgumentKind::Global | ArgumentKind::Constant | ArgumentKind::Pipe { .. }
            )
        })
    }

    pub fn find_captured_handle_indices(&self) -> impl Iterator<Item = usize> {
        let is_handle = |kind| matches!(kind, ArgumentKind::Image(_) | ArgumentKind::Sampler);
        self.find_argument_indices(move |kind| self.captures_handles && is_handle(kind))
    }
}

/// The kernels generated for a root kernel that uses device-side enqueue.
#[derive(Clone, Debug)]
pub struct ChildKernels {
    pub blocks: Vec<BlockKernel>,
    /// The kernel that stores event profiling results. Its arguments are the root's buffers, the
    /// hidden buffer and the event table.
    pub profiling_kernel: String,
    /// Whether the program reads the sub-group fields of `BlockLimits`.
    pub uses_sub_group_limits: bool,
}

/// The kernel that runs a block. Its arguments are the block's local arguments; the root's captured
/// handles, buffers and hidden buffer; and the device-side enqueue arguments.
#[derive(Clone, Debug)]
pub struct BlockKernel {
    /// The value of `Record::block_index` for this block.
    pub block_index: u32,
    pub symbol: String,
    pub local_argument_count: usize,
    /// Whether the block uses device queues or events.
    pub uses_device_enqueue: bool,
    /// Whether it validates its `Speculation`, so it can be launched before the host reads the log.
    pub supports_speculation: bool,
    /// Whether the block is independent of the work-item layout.
    pub can_swap_axes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HiddenArgument {
    /// The buffer described by [`Globals`].
    Globals,
}

#[derive(Clone, Debug)]
pub struct Argument {
    pub kind: ArgumentKind,
    /// Empty if the module has no name for it.
    pub name: String,
    pub type_name: String,
    pub qualifiers: Qualifiers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArgumentKind {
    Global,
    Constant,
    Local,
    Image(ImageAccess),
    Sampler,
    /// Passed as a `DeviceQueueHandle`.
    Queue,
    /// Passed as a buffer that starts with a `PipeHeader`.
    Pipe {
        is_writable: bool,
    },
    Value {
        size: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageAccess {
    ReadOnly,
    WriteOnly,
    ReadWrite,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Qualifiers {
    pub constant: bool,
    pub restrict: bool,
    pub volatile: bool,
}

/// The buffer of a program's program-scope variables. Each device needs its own.
#[derive(Clone, Debug)]
pub struct Globals {
    pub size: usize,
    /// The initialised byte ranges, by offset. All other bytes are zero.
    pub(super) initialized_ranges: Vec<(u64, Vec<u8>)>,
    /// A kernel that stores the pointer initialisers and calls the constructors. It takes the
    /// buffer and runs once, as one work-item, before any other kernel.
    pub initializer: Option<&'static str>,
    /// The variables that the host can access by name.
    pub symbols: Vec<GlobalSymbol>,
}

/// The byte range of a variable in the buffer of [`Globals`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GlobalSymbol {
    /// The name in its `HostAccessINTEL` decoration, or else its linkage name.
    pub name: String,
    pub offset: usize,
    pub size: usize,
}

impl Globals {
    /// The buffer's contents before the initializer kernel runs.
    pub fn build_initial_contents(&self) -> Vec<u8> {
        let mut contents = vec![0; self.size];
        for (offset, bytes) in &self.initialized_ranges {
            contents[*offset as usize..][..bytes.len()].copy_from_slice(bytes);
        }
        contents
    }
}
