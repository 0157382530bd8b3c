//! The features of the vendor's compiler, and the SPIR-V capabilities that they enable.

use std::ffi::CStr;

use spirv::Capability;

use super::extension::*;

/// Each SPIR-V extension with its corresponding OpenCL extension.
const SPIRV_EXTENSIONS: [(&CStr, &str); 10] = [
    (c"SPV_EXT_shader_atomic_float_add", FLOAT_ATOMICS),
    (c"SPV_EXT_shader_atomic_float_min_max", FLOAT_ATOMICS),
    (c"SPV_KHR_bit_instructions", BIT_OPERATIONS),
    (c"SPV_KHR_expect_assume", EXPECT_ASSUME),
    (c"SPV_KHR_integer_dot_product", DOT_PRODUCT),
    (c"SPV_KHR_linkonce_odr", "cl_khr_spirv_linkonce_odr"),
    (c"SPV_KHR_no_integer_wrap_decoration", "cl_khr_spirv_no_integer_wrap_decoration"),
    (c"SPV_KHR_shader_clock", CLOCK),
    (c"SPV_KHR_subgroup_rotate", ROTATE),
    (c"SPV_KHR_uniform_group_instructions", UNIFORM_ARITHMETIC),
];

#[derive(Clone, Debug, Default)]
pub struct Target {
    pub has_fp16: bool,
    pub has_fp64: bool,
    pub has_int64_atomics: bool,
    pub has_images: bool,
    pub has_read_write_images: bool,
    pub has_work_group_functions: bool,
    pub has_sub_groups: bool,
    /// `atomic_work_item_fence` accepts `memory_scope_device`.
    pub has_device_fences: bool,
    /// Generic pointers need no emulation.
    pub has_generic_pointers: bool,
    /// The `-cl-std` value under which the five features above and `extensions` compile.
    pub latest_standard: &'static str,
    /// All extensions that the device reports.
    pub extensions: Vec<String>,
    /// The subset that Clutch's library implements, which compiles under any `-cl-std`.
    pub library_extensions: Vec<String>,
    /// Whether dot products are reported for 4x8-bit vectors as well as for packed inputs.
    pub has_unpacked_dot_products: bool,
    /// The size of a full sub-group, if it is the same in every kernel.
    pub sub_group_size: Option<u32>,
    /// If constant data exceeds this size, it is moved to global memory.
    pub max_constant_bytes: u64,
    /// The vendor miscompiles a divergent branch that follows a conditional barrier.
    pub has_conditional_barrier_bug: bool,
    /// The driver creates pipes as buffers that start with a `PipeHeader`.
    pub has_pipes: bool,
    /// Each kernel runs one region of a non-uniform ND-range, and has a `Region` as its last
    /// parameter.
    pub launches_regions: bool,
}

impl Target {
    pub const VERSIONS: [(u32, u32); 7] = [(1, 0), (1, 1), (1, 2), (1, 3), (1, 4), (1, 5), (1, 6)];
    pub const INSTRUCTION_SETS: [&'static CStr; 1] = [c"OpenCL.std"];

    pub(super) fn has_extension(&self, extension: &str) -> bool {
        self.extensions.iter().any(|name| name == extension)
    }

    pub(super) fn is_library_extension(&self, extension: &str) -> bool {
        self.library_extensions.iter().any(|name| name == extension)
    }

    /// The SPIR-V extensions to report.
    pub fn get_spirv_extensions(&self) -> Vec<&'static CStr> {
        let supported =
            SPIRV_EXTENSIONS.iter().filter(|(_, required)| self.has_extension(required));
        supported.map(|(name, _)| *name).collect()
    }

    /// The numeric values of the SPIR-V capabilities to report. Generic pointers and device-side
    /// enqueue always work, but are reported only with the corresponding OpenCL C features.
    pub fn get_capabilities(&self, generic_pointers: bool, enqueue: bool) -> Vec<u32> {
        let table = self.build_capability_table(generic_pointers, enqueue);
        let supported = table.iter().filter(|(_, supported)| *supported);
        supported.map(|(capability, _)| *capability as u32).collect()
    }

    /// The SPIR-V extensions and capabilities that the OpenCL `extensions` imply.
    pub fn get_implied_spirv_features(extensions: Vec<String>) -> (Vec<&'static CStr>, Vec<u32>) {
        // The capabilities for atomics on doubles also depend on these two features.
        let base = Self { has_fp64: true, has_int64_atomics: true, ..Self::default() };
        let target = Self { extensions, has_unpacked_dot_products: true, ..base.clone() };
        let (mut implied, baseline) =
            (target.get_capabilities(false, false), base.get_capabilities(false, false));
        implied.retain(|capability| !baseline.contains(capability));
        (target.get_spirv_extensions(), implied)
    }

    /// Whether any device supports `capability`. Producers declare unused capabilities, so one that
    /// this device lacks is rejected only at the instruction that requires it.
    pub(super) fn is_known_capability(capability: Capability) -> bool {
        let table = Self::default().build_capability_table(true, true);
        table.iter().any(|(known, _)| *known == capability)
    }

    /// As [`Self::is_known_capability`], for a SPIR-V extension.
    pub(super) fn is_known_extension(name: &str) -> bool {
        SPIRV_EXTENSIONS.iter().any(|(known, _)| known.to_bytes() == name.as_bytes())
    }

    fn build_capability_table(
        &self,
        generic_pointers: bool,
        enqueue: bool,
    ) -> [(Capability, bool); 43] {
        use Capability::*;
        let has_float_atomics = self.has_extension(FLOAT_ATOMICS);
        let has_double_atomics = has_float_atomics && self.has_fp64 && self.has_int64_atomics;
        [
            (Addresses, true),
            (Kernel, true),
            (Linkage, true),
            (Int8, true),
            (Int16, true),
            (Int64, true),
            (Vector16, true),
            (Float16Buffer, true),
            (UniformDecoration, true),
            (GenericPointer, generic_pointers),
            (DeviceEnqueue, enqueue),
            (Pipes, self.has_pipes),
            (ExpectAssumeKHR, self.has_extension(EXPECT_ASSUME)),
            (Float16, self.has_fp16),
            (Float64, self.has_fp64),
            (Int64Atomics, self.has_int64_atomics),
            (ImageBasic, self.has_images),
            (Image1D, self.has_images),
            (ImageBuffer, self.has_images),
            (Sampled1D, self.has_images),
            (SampledBuffer, self.has_images),
            (LiteralSampler, self.has_images),
            (ImageReadWrite, self.has_read_write_images),
            (Groups, self.has_work_group_functions || self.has_sub_groups),
            (SubgroupDispatch, self.has_sub_groups),
            (GroupNonUniform, self.has_extension(VOTE)),
            (GroupNonUniformVote, self.has_extension(VOTE)),
            (GroupNonUniformBallot, self.has_extension(BALLOT)),
            (GroupNonUniformArithmetic, self.has_extension(ARITHMETIC)),
            (GroupNonUniformClustered, self.has_extension(CLUSTERED)),
            (GroupNonUniformShuffle, self.has_extension(SHUFFLE)),
            (GroupNonUniformShuffleRelative, self.has_extension(RELATIVE_SHUFFLE)),
            (GroupNonUniformRotateKHR, self.has_extension(ROTATE)),
            (DotProduct, self.has_extension(DOT_PRODUCT)),
            (DotProductInput4x8BitPacked, self.has_extension(DOT_PRODUCT)),
            (
                DotProductInput4x8Bit,
                self.has_extension(DOT_PRODUCT) && self.has_unpacked_dot_products,
            ),
            (BitInstructions, self.has_extension(BIT_OPERATIONS)),
            (GroupUniformArithmeticKHR, self.has_extension(UNIFORM_ARITHMETIC)),
            (AtomicFloat32AddEXT, has_float_atomics),
            (AtomicFloat32MinMaxEXT, has_float_atomics),
            (AtomicFloat64AddEXT, has_double_atomics),
            (AtomicFloat64MinMaxEXT, has_double_atomics),
            (ShaderClockKHR, self.has_extension(CLOCK)),
        ]
    }
}
