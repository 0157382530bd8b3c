//! The capabilities and known bugs of a device's compiler. OpenCL has no query for them.

/// The default is the worst case, for a compiler that has not been tested.
#[derive(Clone, Copy, Default)]
pub struct CompilerProfile {
    /// The compute capability, if the compiler emits PTX and accepts it inline.
    pub ptx_architecture: Option<u32>,
    /// Functions can be overloaded, as the device-side library needs.
    pub supports_overloads: bool,
    /// Pointers that the translator represents as integers work. This requires a non-null address
    /// for every variable, no speculative load, and residency of unused buffer arguments.
    pub supports_emulated_pointers: bool,
    /// Clutch's pipes and non-uniform work-groups have been run on such a device.
    pub has_tested_pipes_and_ranges: bool,
    /// Under OpenCL C 2.0 and later it has work-group functions, device-scope atomics, generic
    /// pointers and program-scope variables, which the device does not report.
    pub has_unreported_features: bool,
    /// `__builtin_readcyclecounter` reads a counter that all compute units share.
    pub has_cycle_counter: bool,
    /// A null `local` pointer becomes a generic pointer to the start of local memory.
    pub converts_null_local_incorrectly: bool,
    /// A barrier in a conditional block is compiled incorrectly.
    pub miscompiles_conditional_barriers: bool,
    /// `printf` lacks some length modifiers. The formats can be read from the program's binary.
    pub has_incomplete_printf: bool,
    /// A call of an undeclared function is only a warning, which `-w` hides.
    pub only_warns_of_undeclared_calls: bool,
    /// Quotes in build options are removed, as in a shell.
    pub strips_option_quotes: bool,
    /// `-I` does not work with a path that contains a space.
    pub splits_include_paths: bool,
}
