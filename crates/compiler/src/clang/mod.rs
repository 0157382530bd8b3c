//! Compiles OpenCL C to SPIR-V with clang and llvm-spirv, for source that needs a language feature
//! which the vendor's compiler lacks.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};

use super::error::{Error, Result, ensure, error};
use super::extension::is_extension_feature;
use super::{Options, Spirv};

/// Older versions lack the SPIR-V extensions below.
const MIN_VERSION: u32 = 15;

const SPIRV_EXTENSIONS: &str = "--spirv-ext=+SPV_KHR_expect_assume,+SPV_KHR_bit_instructions,\
    +SPV_KHR_integer_dot_product,+SPV_KHR_subgroup_rotate,+SPV_KHR_uniform_group_instructions,\
    +SPV_EXT_shader_atomic_float_add,+SPV_EXT_shader_atomic_float_min_max";

#[derive(Clone, Debug)]
pub struct Toolchain {
    /// Newest first; never empty.
    pairs: Vec<ToolPair>,
}

/// `clang-N` and `llvm-spirv-N`, which must come from the same LLVM version.
#[derive(Clone, Debug)]
pub struct ToolPair {
    pub clang: PathBuf,
    pub translator: PathBuf,
}

pub struct Source<'a> {
    pub text: &'a [u8],
    /// Header contents by `#include` name.
    pub headers: &'a [(String, Vec<u8>)],
    pub options: &'a Options,
    /// The extensions and `__opencl_c_` features that the device reports.
    pub features: &'a [String],
    /// Further macros that describe the device, as `NAME=value`.
    pub macros: &'a [String],
}

pub struct CompileOutput {
    pub spirv: Spirv,
    pub warnings: String,
}

impl Toolchain {
    /// Searches the directories of `path`, which has the form of `PATH`. Starts no process.
    pub fn from_search_path(path: &OsStr) -> Option<Self> {
        let directories: Vec<_> =
            std::env::split_paths(path).filter(|directory| directory.is_absolute()).collect();
        let find_executable = |name: String| {
            let mut candidates = directories.iter().map(|directory| directory.join(&name));
            candidates.find(|file| is_executable(file))
        };
        let entry_points = directories.iter().flat_map(fs::read_dir).flatten().flatten();
        let versions: BTreeSet<u32> = entry_points
            .filter_map(|entry| {
                entry.file_name().to_str()?.strip_prefix("llvm-spirv-")?.parse().ok()
            })
            .collect();
        let pairs = versions.range(MIN_VERSION..).rev().filter_map(|version| {
            Some(ToolPair {
                clang: find_executable(format!("clang-{version}"))?,
                translator: find_executable(format!("llvm-spirv-{version}"))?,
            })
        });
        let pairs: Vec<_> = pairs.collect();
        (!pairs.is_empty()).then_some(Self { pairs })
    }

    pub fn get_newest_pair(&self) -> &ToolPair {
        &self.pairs[0]
    }

    /// Uses the newest pair that succeeds. An error holds the diagnostics of every pair, which have
    /// the line numbers of `source`.
    pub fn compile_source(&self, source: &Source) -> Result<CompileOutput> {
        let mut messages = Vec::new();
        for pair in &self.pairs {
            match pair.compile_source(source) {
                Ok(compiled) => return Ok(compiled),
                Err(error) => messages.push(error.to_string()),
            }
        }
        Err(Error::new(messages.join("\n")))
    }
}

impl ToolPair {
    fn compile_source(&self, source: &Source) -> Result<CompileOutput> {
        let temporary_directory =
            tempfile::Builder::new().prefix("clutch-").tempdir().map_err(convert_io_error)?;
        let [source_file, prelude_file, include_directory, bitcode_file, spirv_file] =
            ["source.cl", "prelude.h", "include", "source.bc", "source.spv"]
                .map(|name| temporary_directory.path().join(name));
        fs::write(&source_file, source.text).map_err(convert_io_error)?;
        fs::write(&prelude_file, include_str!("prelude.h")).map_err(convert_io_error)?;
        // If two headers have the same name, the first takes precedence.
        for (name, contents) in source.headers.iter().rev() {
            write_header(&include_directory, name, contents)?;
        }

        let mut clang = Command::new(&self.clang);
        // The vendor optimises. Optimised LLVM IR often has no valid SPIR-V translation.
        clang.args(["-c", "-target", "spir64", "-emit-llvm", "-O0", "-x", "cl"]);
        clang.args(["-fgnu89-inline", "-cl-kernel-arg-info", "-fno-crash-diagnostics"]);
        clang.args(get_device_arguments(source));
        clang.arg("-include").arg(&prelude_file).arg("-I").arg(&include_directory);
        clang.args(get_standard_arguments(source.options));
        clang.args(&source.options.frontend);
        // From standard input, so that messages name no temporary file and quoted includes are
        // found in the working directory.
        let warnings = run_tool(
            clang.arg("-").stdin(File::open(&source_file).map_err(convert_io_error)?),
            &bitcode_file,
        )?;

        let mut translator = Command::new(&self.translator);
        translator.arg("--spirv-max-version=1.4").arg(SPIRV_EXTENSIONS);
        translator.arg("--preserve-ocl-kernel-arg-type-metadata-through-string");
        run_tool(translator.arg(&bitcode_file).stdin(Stdio::null()), &spirv_file)?;
        let spirv = Spirv::parse(&fs::read(&spirv_file).map_err(convert_io_error)?)?;
        Ok(CompileOutput { spirv, warnings })
    }
}

/// clang does not support OpenCL C 3.1. That version adds only built-ins, so the prelude implements
/// it on top of 3.0.
fn get_standard_arguments(options: &Options) -> Vec<String> {
    match options.standard.as_deref() {
        Some("CL3.1") => vec!["-cl-std=CL3.0".to_owned(), "-D__CLUTCH_OPENCL_C_3_1".to_owned()],
        standard => Vec::from_iter(standard.map(|name| format!("-cl-std={name}"))),
    }
}

/// Restricts clang to the device's features. By default it enables all of them for a SPIR target.
fn get_device_arguments(source: &Source) -> Vec<String> {
    let enabled: String = source.features.iter().map(|name| format!(",+{name}")).collect();
    let mut arguments = vec!["-Xclang".to_owned(), format!("-cl-ext=-all{enabled}")];
    arguments.extend(["-U__SPIR__", "-U__SPIR64__", "-U__IMAGE_SUPPORT__"].map(String::from));
    let has_feature_macros = matches!(source.options.standard.as_deref(), Some("CL3.0" | "CL3.1"));
    let is_feature = |name: &str| name.starts_with("__opencl_c_") && !is_extension_feature(name);
    let features = source.features.iter().filter(|name| has_feature_macros || !is_feature(name));
    arguments.extend(features.map(|name| format!("-D{name}=1")));
    arguments.extend(source.macros.iter().map(|definition| format!("-D{definition}")));
    arguments
}

fn is_executable(file: &Path) -> bool {
    fs::metadata(file)
        .is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
}

fn write_header(include_directory: &Path, name: &str, contents: &[u8]) -> Result<()> {
    let mut components = Path::new(name).components();
    let is_contained =
        components.all(|component| matches!(component, Component::Normal(_) | Component::CurDir));
    ensure!(is_contained, "the header name {name} must be a relative path without `..`");
    let file = include_directory.join(name);
    fs::create_dir_all(file.parent().unwrap_or(include_directory)).map_err(convert_io_error)?;
    fs::write(file, contents).map_err(convert_io_error)
}

/// Runs a tool that writes `output_file`, and returns its standard error.
fn run_tool(command: &mut Command, output_file: &Path) -> Result<String> {
    let tool = Path::new(command.get_program()).display().to_string();
    command.arg("-o").arg(output_file).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = command.spawn().map_err(|cause| error!("cannot run {tool}: {cause}"))?;
    let mut stderr = Vec::new();
    let read_result = child.stderr.take().map(|mut pipe| pipe.read_to_end(&mut stderr));
    // `wait` fails with `ECHILD` if the application ignores `SIGCHLD` or reaps the child itself. The
    // child has exited then too, and a tool that fails leaves its output missing or empty.
    let exit_status = child.wait();
    read_result.transpose().map_err(|cause| error!("cannot read from {tool}: {cause}"))?;
    let messages = String::from_utf8_lossy(&stderr).into_owned();
    if let Ok(status) = exit_status {
        ensure!(status.success(), "{messages}{tool} failed ({status})");
    }
    let has_output = fs::metadata(output_file).is_ok_and(|metadata| metadata.len() > 0);
    ensure!(has_output, "{messages}{tool} failed (no output)");
    Ok(messages)
}

fn convert_io_error(cause: std::io::Error) -> Error {
    error!("cannot use a temporary file: {cause}")
}
