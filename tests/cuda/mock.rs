//! Builds the mocks, runs a test over them, and controls the mock `libcuda`.

use std::ffi::{CStr, c_char, c_int, c_long};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use libloading::Library;

use crate::harness::*;

pub const CUDA_ERROR_OUT_OF_MEMORY: c_int = 2;
/// No release of CUDA has this code.
pub const UNKNOWN_CUDA_ERROR: c_int = 12_345;

const SOURCE_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cuda/mocks");

fn compile_library(directory: &Path, name: &str, sources: &[&str]) {
    // Another run of the tests may be using the previous library.
    let output = tempfile::NamedTempFile::new_in(directory).unwrap().into_temp_path();
    let mut compiler = Command::new("cc");
    compiler.current_dir(SOURCE_DIRECTORY).args(["-shared", "-fPIC", "-pthread", "-g"]);
    compiler.args(["-Wall", "-Wextra", "-Werror", &format!("-Wl,-soname,{name}")]);
    assert!(compiler.args(sources).arg("-o").arg(&output).status().unwrap().success());
    output.persist(directory.join(name)).unwrap();
}

/// The CUDA backend over the mocks. It must be called in the parent process.
pub fn create_mock_setup() -> Setup {
    static DIRECTORY: LazyLock<PathBuf> = LazyLock::new(|| {
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cuda-mocks");
        fs::create_dir_all(&directory).unwrap();
        compile_library(&directory, "libvendor.so", &["vendor.c"]);
        let sources =
            ["libcuda_context.c", "libcuda_memory.c", "libcuda_launch.c", "libcuda_graphics.c"];
        compile_library(&directory, "libcuda.so.1", &sources);
        directory
    });
    let inherited = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let search_path = [DIRECTORY.clone()].into_iter().chain(std::env::split_paths(&inherited));
    Setup::plain()
        .with_variable("CLUTCH_BACKEND", "cuda")
        .with_variable("CLUTCH_CACHE", "off")
        .with_variable("CLUTCH_VENDORS", DIRECTORY.join("libvendor.so"))
        .with_variable("MOCK_PTX", Path::new(SOURCE_DIRECTORY).join("kernels.ptx"))
        .with_variable("LD_LIBRARY_PATH", std::env::join_paths(search_path).unwrap())
}

/// Runs `body`, and checks that it leaks no object of OpenCL or CUDA. Returns the child's output.
pub fn run_mocked(body: impl FnOnce(&Fixture) -> TestResult) -> String {
    run_mocked_with(&[], body)
}

pub fn run_mocked_with(
    variables: &[(&'static str, &str)],
    body: impl FnOnce(&Fixture) -> TestResult,
) -> String {
    let test = isolate_test(|| Fixture::run_with_fixture(body));
    let add_variable = |setup: Setup, &(name, value)| setup.with_variable(name, value);
    test.run(&variables.iter().fold(create_mock_setup(), add_variable))
}

/// # Safety
/// `F` must be the type of the mock's function `name`.
unsafe fn get_function<F: Copy>(name: &str) -> F {
    // SAFETY: the mock has no initialisers.
    static LIBRARY: LazyLock<Library> =
        LazyLock::new(|| unsafe { Library::new("libcuda.so.1") }.unwrap());
    // SAFETY: this function's contract.
    *unsafe { LIBRARY.get(name) }.unwrap()
}

/// The number of calls of a function, or another counter of the mock.
pub fn get_counter(name: &CStr) -> c_long {
    // SAFETY: this is the function's type.
    unsafe { get_function::<extern "C" fn(*const c_char) -> _>("mock_get_counter")(name.as_ptr()) }
}

pub fn set_counter(name: &CStr, value: c_long) {
    type Function = extern "C" fn(*const c_char, c_long);
    // SAFETY: this is the function's type.
    unsafe { get_function::<Function>("mock_set_counter")(name.as_ptr(), value) }
}

/// After `skip_count` more calls, `function` fails once with `status`.
pub fn inject_error(function: &CStr, skip_count: c_long, status: c_int) {
    type Function = extern "C" fn(*const c_char, c_long, c_int);
    // SAFETY: this is the function's type.
    unsafe { get_function::<Function>("mock_inject_error")(function.as_ptr(), skip_count, status) }
}

/// The number of contexts on this thread's stack.
pub fn get_stack_depth() -> c_int {
    // SAFETY: this is the function's type.
    unsafe { get_function::<extern "C" fn() -> _>("mock_get_stack_depth")() }
}
