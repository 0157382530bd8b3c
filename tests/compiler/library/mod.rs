//! The device-side library. On NVIDIA these tests use it as applications do. Clutch supplies only
//! the integer functions to a CPU vendor, so there the other functions run on emulated hardware
//! primitives.

mod atomics_and_clocks;
mod halves;
mod integers;
mod name_conflicts;
mod nvptx;
mod reporting;
mod selection;
mod sub_groups;

use clutch_client::Pod;
use clutch_compiler::library::{AvailableBuiltins, BuiltinSelection, IdentifierScan};

use crate::harness::*;

const DOT_PRODUCT: &str = "cl_khr_integer_dot_product";

const GROUP_LIBRARY_PARTS: [&str; 10] = [
    "cl_khr_subgroups",
    "cl_khr_subgroup_shuffle",
    "cl_khr_subgroup_shuffle_relative",
    "cl_khr_subgroup_rotate",
    "cl_khr_subgroup_ballot",
    "cl_khr_subgroup_non_uniform_vote",
    "cl_khr_subgroup_non_uniform_arithmetic",
    "cl_khr_subgroup_clustered_reduce",
    "cl_khr_work_group_uniform_arithmetic",
    "__opencl_c_work_group_collective_functions",
];

/// Prepends to `source` the functions that it uses from these `parts` of the library.
fn prepend_library(parts: &[&'static str], source: &str) -> String {
    let scan = IdentifierScan::from_source(source.as_bytes(), &[], "");
    let available_builtins = AvailableBuiltins { features: parts.to_vec(), compute_capability: 0 };
    BuiltinSelection::for_application(available_builtins, &scan).generate_code() + source
}

fn run_with_vendor_platforms(body: impl FnOnce(&Fixture) -> TestResult) {
    run_with_setups([Setup::with_vendor_platforms()], body);
}

/// Whether the vendor reports `extension` itself. The setup must expose the vendor's platform.
fn is_native_extension(fixture: &Fixture, extension: &str) -> Result<bool> {
    fixture.create_vendor_fixture()?.device.has_extension(extension)
}

/// Skips on a vendor with native bit operations, which participate in overload resolution with or
/// without Clutch.
fn require_supplied_bit_operations(fixture: &Fixture) -> Result<()> {
    let is_native = is_native_extension(fixture, "cl_khr_extended_bit_ops")?;
    skip_unless(!is_native, "the vendor has cl_khr_extended_bit_ops");
    Ok(())
}

/// Returns the build options for a program with dot products. Intel's native functions exist only
/// in OpenCL C 3.0; the library's must work without options.
fn select_dot_product_options(fixture: &Fixture) -> Result<&'static str> {
    Ok(if is_native_extension(fixture, DOT_PRODUCT)? { "-cl-std=CL3.0" } else { "" })
}

/// Launches a kernel whose parameters are `input` and an output buffer of `output_count` values,
/// and returns the output.
fn launch_with_input<I: Pod, O: Pod>(
    fixture: &Fixture,
    kernel: &Kernel,
    range: impl Into<NdRange>,
    input: &[I],
    output_count: usize,
) -> Result<Vec<O>> {
    let (input, output) =
        (fixture.create_buffer(input)?, fixture.create_buffer(&vec![O::zeroed(); output_count])?);
    kernel.set_args(&[&input, &output])?;
    fixture.queue.launch(kernel, range.into())?;
    fixture.read_buffer(&output)
}
