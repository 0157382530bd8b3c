//! The entire library compiles to PTX for sm_60 and sm_86.

use clutch_compiler::library::{AvailableBuiltins, BuiltinSelection, IdentifierScan, NVPTX};
use clutch_ptx::syntax::{Function, Module, Statement};

use super::GROUP_LIBRARY_PARTS;
use crate::tools::run_tool_pipeline;

/// Removes the `half` built-ins from clang's header, because NVIDIA's header lacks them.
const HEADER: &str = "
    #undef cl_khr_fp16
    #include <opencl-c.h>
    #pragma OPENCL EXTENSION cl_khr_fp16 : enable
    #define VECTOR(n) typedef half half##n __attribute__((ext_vector_type(n)));
    VECTOR(2) VECTOR(3) VECTOR(4) VECTOR(8) VECTOR(16)
";

const KERNEL: &str = "
    kernel void test(global int *words, global float *floats, global half2 *halves) {
        words[0] = sub_group_reduce_min(words[1]) + dot_4x8packed_us_int(words[2], words[3]);
        floats[0] = sub_group_scan_inclusive_add(floats[1]) + sub_group_ballot(words[4]).x;
        halves[0] = fma(halves[1], halves[2], sub_group_shuffle(halves[3].x, 1));
        sub_group_barrier(CLK_LOCAL_MEM_FENCE);
    }";

fn compile_library(architecture: u32, standard: &str) -> Module {
    let other_parts = [
        NVPTX,
        "cl_khr_fp16",
        "cl_khr_integer_dot_product",
        "cl_khr_extended_bit_ops",
        "cl_khr_kernel_clock",
        "__opencl_c_ext_fp32_global_atomic_add",
    ];
    let mut parts = [&GROUP_LIBRARY_PARTS[..], &other_parts].concat();
    parts.retain(|part| standard == "CL2.0" || !part.starts_with("__opencl_c_"));
    let scan = IdentifierScan::default();
    let library = BuiltinSelection::with_all_names(
        AvailableBuiltins { features: parts, compute_capability: architecture },
        &scan,
    )
    .generate_code();
    let clang = format!(
        "clang -S -O1 -x cl -cl-no-stdinc -cl-std={standard} -target nvptx64-nvidia-nvcl \
         -march=sm_{architecture} -Xclang -cl-ext=+cl_khr_fp16,+cl_khr_int64_base_atomics,+cl_khr_int64_extended_atomics \
         -Xclang -target-feature -Xclang +ptx72 \
         -ferror-limit=5 -Werror -Wno-macro-redefined"
    );
    let ptx = run_tool_pipeline(&[HEADER, &library, KERNEL].concat(), &[&clang]);
    clutch_ptx::parse(str::from_utf8(&ptx).unwrap()).unwrap()
}

fn has_opcode_prefix(module: &Module, prefix: &str) -> bool {
    module.functions().flat_map(Function::statements).any(|statement| {
        matches!(statement, Statement::Instruction(instruction) if instruction.opcode.starts_with(prefix))
    })
}

#[test]
fn sm_86_uses_native_instructions() {
    let module = compile_library(86, "CL2.0");
    let common_opcodes = ["shfl.sync.up.b32", "vote.sync.ballot", "activemask", "bar.warp.sync"];
    for prefix in common_opcodes.iter().chain(&["redux.sync.min.s32", "fma.rn.f16x2"]) {
        assert!(has_opcode_prefix(&module, prefix), "no {prefix} in {module}");
    }
    let has_helper =
        module.functions().any(|function| function.signature.name.contains("__clutch_"));
    assert!(!has_helper, "a helper is undefined or was not inlined: {module}");
}

#[test]
fn sm_60_uses_no_unsupported_instructions() {
    let module = compile_library(60, "CL1.1");
    assert!(has_opcode_prefix(&module, "shfl.sync.bfly.b32"), "{module}");
    assert!(!has_opcode_prefix(&module, "redux."), "{module}");
}
