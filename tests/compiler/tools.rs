//! Helpers that compile, assemble, translate and run SPIR-V modules.

use std::fs;
use std::process::Command;

use clutch_compiler::clang::{ToolPair, Toolchain};
use clutch_compiler::{self as compiler, Spirv, Target, Translation};

use crate::harness::*;

/// Expands to the contents of `kernels/NAME.cl`.
macro_rules! include_kernel {
    ($name:ident) => {
        include_str!(concat!("kernels/", stringify!($name), ".cl"))
    };
}

/// Expands to the contents of `modules/NAME.spvasm`.
macro_rules! include_assembly {
    ($name:ident) => {
        include_str!(concat!("modules/", stringify!($name), ".spvasm"))
    };
}
pub(crate) use {include_assembly, include_kernel};

pub fn find_tool_pair() -> ToolPair {
    let toolchain = Toolchain::from_search_path(&std::env::var_os("PATH").unwrap());
    toolchain
        .expect("the tests need clang-N and llvm-spirv-N on the PATH")
        .get_newest_pair()
        .clone()
}

/// Runs each of `commands` on the previous one's output, through the files `in` and `out`. `clang`
/// and `llvm-spirv` resolve to the newest pair on `PATH`.
pub fn run_tool_pipeline(input: &str, commands: &[&str]) -> Vec<u8> {
    let directory = tempfile::tempdir().unwrap();
    let [input_path, output_path] = ["in", "out"].map(|name| directory.path().join(name));
    fs::write(&output_path, input).unwrap();
    for command in commands {
        fs::rename(&output_path, &input_path).unwrap();
        let mut words = command.split_whitespace();
        let mut tool = Command::new(match words.next().unwrap() {
            "clang" => find_tool_pair().clang,
            "llvm-spirv" => find_tool_pair().translator,
            name => name.into(),
        });
        let output = tool.args(words).args(["in", "-o", "out"]).current_dir(&directory).output();
        let output = output.unwrap_or_else(|error| panic!("cannot run {command}: {error}"));
        assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    }
    fs::read(output_path).unwrap()
}

pub fn compile_to_spirv(source: &str, options: &str) -> Vec<u8> {
    compile_to_spirv_version("1.4", source, options)
}

pub fn compile_to_spirv_version(version: &str, source: &str, options: &str) -> Vec<u8> {
    let clang = format!("clang -c -target spir64 -emit-llvm -x cl {options}");
    run_tool_pipeline(source, &[&clang, &format!("llvm-spirv --spirv-max-version={version}")])
}

const HEADER: &str = r#"
    OpCapability Addresses
    OpCapability Kernel
    OpCapability Linkage
    OpCapability Int16
    OpCapability Int64
    OpCapability GenericPointer
    %std = OpExtInstImport "OpenCL.std"
    OpMemoryModel Physical64 OpenCL
"#;

const TYPES: &str = "
    %void = OpTypeVoid
    %bool = OpTypeBool
    %ushort = OpTypeInt 16 0
    %uint = OpTypeInt 32 0
    %float = OpTypeFloat 32
    %bool2 = OpTypeVector %bool 2
    %uint2 = OpTypeVector %uint 2
    %global = OpTypePointer CrossWorkgroup %uint
    %void_function_type = OpTypeFunction %void
    %kernel_function_type = OpTypeFunction %void %global
";

/// Assembles `text` after `HEADER`, `TYPES` and the constants `%0` to `%15`.
///
/// The line `KERNEL` begins the kernel `test(global uint *out)`. The line `RESULTS %a %b` stores
/// those values in `out` and ends the kernel.
pub fn assemble_module(text: &str) -> Vec<u8> {
    let mut header = HEADER.to_owned();
    let (mut annotations, mut body) = (String::new(), String::new());
    for line in text.lines().map(str::trim) {
        let mut words = line.split_whitespace();
        match words.next() {
            Some("KERNEL") => {
                annotations.insert_str(0, "OpEntryPoint Kernel %test \"test\"\n");
                body += "%test = OpFunction %void None %kernel_function_type\n";
                body += "%out = OpFunctionParameter %global\n%entry = OpLabel\n";
            }
            Some("RESULTS") => {
                for (index, value) in words.enumerate() {
                    body +=
                        &format!("%out{index} = OpInBoundsPtrAccessChain %global %out %{index}\n");
                    body += &format!("OpStore %out{index} {value}\n");
                }
                body += "OpReturn\nOpFunctionEnd\n";
            }
            Some(
                "OpDecorate" | "OpName" | "OpExecutionMode" | "OpExecutionModeId" | "OpEntryPoint",
            ) => {
                annotations.extend([line, "\n"]);
            }
            Some("OpCapability") => header.insert_str(0, &format!("{line}\n")),
            Some("OpExtension") => header = header.replace("%std", &format!("{line}\n%std")),
            _ => body.extend([line, "\n"]),
        }
    }
    let constants: String = (0..16).map(|n| format!("%{n} = OpConstant %uint {n}\n")).collect();
    let text = [header.as_str(), &annotations, TYPES, &constants, &body].concat();
    run_tool_pipeline(&text, &["spirv-as --target-env spv1.4"])
}

/// Returns a target with OpenCL C 1.2, doubles and images.
fn create_minimal_target() -> Target {
    Target {
        has_fp64: true,
        has_int64_atomics: true,
        has_images: true,
        latest_standard: "CL1.2",
        max_constant_bytes: 64 << 10,
        ..Target::default()
    }
}

/// Returns a target with every optional feature of the translator, and a sub-group size of 32.
pub fn create_full_target() -> Target {
    const EXTENSIONS: &str = "expect_assume extended_bit_ops fp16 fp64 integer_dot_product
        kernel_clock subgroups subgroup_ballot subgroup_clustered_reduce subgroup_extended_types
        subgroup_non_uniform_arithmetic subgroup_non_uniform_vote subgroup_rotate subgroup_shuffle
        subgroup_shuffle_relative";
    Target {
        has_fp16: true,
        has_work_group_functions: true,
        has_sub_groups: true,
        has_device_fences: true,
        latest_standard: "CL3.0",
        extensions: EXTENSIONS.split_whitespace().map(|name| format!("cl_khr_{name}")).collect(),
        has_unpacked_dot_products: true,
        sub_group_size: Some(32),
        ..create_minimal_target()
    }
}

pub fn translate_module(module: &[u8]) -> compiler::Result<Translation> {
    translate_for_target(&create_minimal_target(), module)
}

pub fn translate_for_target(target: &Target, module: &[u8]) -> compiler::Result<Translation> {
    compiler::translate_units(&[Spirv::parse(module)?.into()], target)
}

pub fn has_sub_groups(fixture: &Fixture) -> Result<bool> {
    Ok(fixture.device.get_info::<cl_uint>(CL_DEVICE_MAX_NUM_SUB_GROUPS)? != 0)
}

pub fn require_extension(fixture: &Fixture, extension: &str) -> Result<()> {
    skip_unless(fixture.device.has_extension(extension)?, &format!("the device lacks {extension}"));
    Ok(())
}

/// Skips the test unless Clutch adds generic pointers and program-scope variables on this vendor.
pub fn require_emulated_pointers(fixture: &Fixture) -> Result<()> {
    let version = fixture.device.get_info_string(CL_DEVICE_VERSION)?;
    let is_supported = version.contains("PoCL") || version.contains("CUDA");
    skip_unless(is_supported, "generic pointers are emulated only on PoCL and NVIDIA");
    Ok(())
}

/// The reason that [`require_opencl_3`] gives for a skip.
pub const OPENCL_3_SKIP_REASON: &str = "the device is older than OpenCL 3.0";

/// Wraps `body`, which requires the device-side library and OpenCL C 3.0. On a device older than
/// OpenCL 3.0, asserts that neither is reported and skips the test.
pub fn require_opencl_3(
    body: impl FnOnce(&Fixture) -> TestResult,
) -> impl FnOnce(&Fixture) -> TestResult {
    |fixture| {
        if fixture.device.get_info_string(CL_DEVICE_VERSION)?.starts_with("OpenCL 3.") {
            return body(fixture);
        }
        assert!(!fixture.device.has_extension("cl_khr_integer_dot_product")?);
        let source = "#ifndef __opencl_c_device_enqueue\nkernel void test() {}\n#endif";
        Program::build_from_source(&fixture.context, source, "")?.create_kernel("test")?;
        assert!(Program::build_from_source(&fixture.context, source, "-cl-std=CL3.0").is_err());
        skip_test(OPENCL_3_SKIP_REASON)
    }
}

/// Runs `body` with Clutch's translator, even on a vendor that supports SPIR-V.
pub fn run_translated(body: impl FnOnce(&Fixture) -> TestResult) {
    run_with_setups(
        [Setup::with_vendor_platforms().with_variable("CLUTCH_SPIRV", "translate")],
        body,
    );
}

pub fn build_from_spirv(fixture: &Fixture, module: &[u8]) -> Result<Program> {
    let program = Program::from_il(&fixture.context, module)?;
    program.build("")?;
    Ok(program)
}

/// Returns the value of `result` if `has_feature`. Otherwise asserts that the build failed because
/// of a missing feature.
#[track_caller]
fn check_build_result<T>(has_feature: bool, result: Result<T>) -> Result<Option<T>> {
    if has_feature {
        return result.map(Some);
    }
    let log = result.map(|_| ()).unwrap_err().to_string();
    assert!(log.contains("the device lacks") || log.contains("undeclared identifier"), "{log}");
    Ok(None)
}

/// Unwraps the `result` of a build that requires `feature`. If the device lacks it, asserts that
/// the build was rejected for that reason and skips the test.
#[track_caller]
pub fn require_build<T>(has_feature: bool, feature: &str, result: Result<T>) -> Result<T> {
    let value = check_build_result(has_feature, result)?;
    Ok(value.unwrap_or_else(|| skip_test(format!("the device lacks {feature}"))))
}

/// Launches one work-item of `kernel_name` on a zeroed buffer, and returns its first `word_count`
/// words.
pub fn run_kernel(
    fixture: &Fixture,
    program: &Program,
    kernel_name: &str,
    word_count: usize,
) -> Result<Vec<i32>> {
    let (kernel, out) = (program.create_kernel(kernel_name)?, fixture.create_buffer(&[0; 32])?);
    kernel.set_arg(0, &out)?;
    fixture.queue.launch(&kernel, 1)?;
    fixture.queue.read_vec(&out, word_count)
}
