//! Compiles programs with the vendor's OpenCL compiler, or takes its results from the cache.

mod build_record;
mod cache_key;
mod executable;
mod vendor;

use std::ffi::CStr;
use std::sync::Arc;

use parking_lot::Mutex;

use self::build_record::BuildRecord;
use self::cache_key::KeyBuilder;
use self::executable::Executable;
use self::vendor::VendorContextSource;
use super::device::DeviceContext;
use super::program_cache::ProgramCache;
use crate::backend::{self, KernelQuery, ProgramCode};
use crate::cl::*;
use crate::command::{Arg, BackendKernel, NativeHandle};
use crate::error::Result;
use crate::info::{Info, create_unknown_query_error};
use crate::settings::settings;

pub struct CudaCompiler(Arc<Toolchain>);

struct Toolchain {
    context: Arc<DeviceContext>,
    vendor: VendorContextSource,
    cache: Option<ProgramCache>,
    key_builder: KeyBuilder,
}

impl CudaCompiler {
    pub fn new(
        context: Arc<DeviceContext>,
        vendor_platform: Arc<dyn backend::Platform>,
        vendor_device: Arc<dyn backend::Device>,
    ) -> Self {
        Self(Arc::new(Toolchain {
            context,
            cache: ProgramCache::new(&settings().cache),
            key_builder: KeyBuilder::new(&*vendor_platform, &*vendor_device),
            vendor: VendorContextSource::new(vendor_platform, vendor_device),
        }))
    }

    fn create_program(&self, code: Option<OwnedCode>, state: State) -> Arc<Program> {
        Arc::new(Program { toolchain: self.0.clone(), code, state: Mutex::new(state) })
    }
}

impl backend::Compiler for CudaCompiler {
    fn load_program(&self, _: usize, code: ProgramCode) -> Result<Arc<dyn backend::Program>> {
        let (code, state) = match code {
            ProgramCode::Source { prelude, text } => {
                (OwnedCode::Source { prelude: prelude.into(), text: text.into() }, State::Unbuilt)
            }
            ProgramCode::Binary(binary) => {
                // Only an executable is PTX. The vendor validates every other binary.
                let state = match clutch_ptx::parse(&String::from_utf8_lossy(binary)) {
                    Ok(_) => State::Unbuilt,
                    Err(_) => State::Object(self.0.load_vendor_program(code)?),
                };
                (OwnedCode::Binary(binary.into()), state)
            }
            ProgramCode::Il(..) => bail!(CL_INVALID_OPERATION, "NVIDIA's compiler accepts no IL"),
            ProgramCode::BuiltIn(names) => {
                bail!(CL_INVALID_VALUE, "the device has no built-in kernel of {names:?}")
            }
        };
        Ok(self.create_program(Some(code), state))
    }

    fn link_programs(
        &self,
        _: usize,
        inputs: &[Arc<dyn backend::Program>],
        options: &CStr,
    ) -> (Option<Arc<dyn backend::Program>>, Result<()>) {
        let context = match self.0.vendor.get_context() {
            Ok(context) => context,
            Err(error) => return (None, Err(error)),
        };
        let (program, status) = context.compiler().link_programs(0, inputs, options);
        self.0.vendor.retain_context(&context);
        let Some(program) = program else { return (None, status) };
        let binary_type = program.get_build_info(CL_PROGRAM_BINARY_TYPE);
        let (state, status) = match binary_type.and_then(|info| info.to_value()) {
            Ok(CL_PROGRAM_BINARY_TYPE_LIBRARY) if status.is_ok() => {
                (State::Object(VendorProgram { program, context }), status)
            }
            _ => self.0.load_build(BuildRecord::capture(&*program, status), options),
        };
        let status = status.map_err(|error| match error.code {
            CL_BUILD_PROGRAM_FAILURE => error.with_code(CL_LINK_PROGRAM_FAILURE),
            _ => error,
        });
        (Some(self.create_program(None, state)), status)
    }
}

impl Toolchain {
    fn load_vendor_program(&self, code: ProgramCode) -> Result<VendorProgram> {
        let context = self.vendor.get_context()?;
        self.vendor.retain_context(&context);
        Ok(VendorProgram { program: context.compiler().load_program(0, code)?, context })
    }

    fn build_program(&self, code: ProgramCode, options: &CStr) -> Result<BuildRecord> {
        let compute_key = || self.key_builder.compute_key(code, options);
        let entry = self.cache.as_ref().and_then(|cache| Some((cache, compute_key()?)));
        if let Some((cache, key)) = &entry
            && let Some(bytes) = cache.load(key)
            && let Ok(record) = postcard::from_bytes_exact(&bytes)
        {
            log::info!("found the build {key} in the program cache");
            return Ok(record);
        }
        let vendor = self.load_vendor_program(code)?;
        let record = BuildRecord::capture(&*vendor.program, vendor.program.build(options));
        self.vendor.retain_context(&vendor.context);
        let record = record?;
        // An included file may have changed during the build.
        if let Some((cache, key)) = entry
            && record.is_reproducible()
            && compute_key() == Some(key)
            && let Ok(bytes) = postcard::to_vec(&record)
        {
            cache.store(&key, &bytes);
        }
        Ok(record)
    }

    fn load_build(&self, record: Result<BuildRecord>, options: &CStr) -> (State, Result<()>) {
        let BuildRecord { status, log, binary, kernels } = match record {
            Ok(record) => record,
            Err(error) => return (State::Failed { log: format!("{error}\n") }, Err(error)),
        };
        if let Err(error) = status.to_result() {
            return (State::Failed { log }, Err(error));
        }
        match Executable::load(&self.context, binary, kernels, options) {
            Ok(executable) => (State::Built { log, executable: Arc::new(executable) }, Ok(())),
            Err(error) => (State::Failed { log: format!("{log}{}\n", error.reason) }, Err(error)),
        }
    }
}

struct VendorProgram {
    program: Arc<dyn backend::Program>,
    context: Arc<dyn backend::Context>,
}

enum OwnedCode {
    Source { prelude: String, text: Vec<u8> },
    Binary(Vec<u8>),
}

enum State {
    Unbuilt,
    /// A compiled object or a library. Only the vendor can link it, so it keeps the vendor's context.
    Object(VendorProgram),
    Failed {
        log: String,
    },
    Built {
        log: String,
        executable: Arc<Executable>,
    },
}

struct Program {
    toolchain: Arc<Toolchain>,
    /// `None` for the result of a link.
    code: Option<OwnedCode>,
    state: Mutex<State>,
}

impl Program {
    fn get_code(&self) -> Result<ProgramCode<'_>> {
        match &self.code {
            Some(OwnedCode::Source { prelude, text }) => Ok(ProgramCode::Source { prelude, text }),
            Some(OwnedCode::Binary(binary)) => Ok(ProgramCode::Binary(binary)),
            None => bail!(CL_INVALID_OPERATION, "a linked program cannot be built or compiled"),
        }
    }

    fn get_object(&self) -> Option<Arc<dyn backend::Program>> {
        let State::Object(object) = &*self.state.lock() else { return None };
        Some(object.program.clone())
    }

    fn get_executable(&self) -> Result<Arc<Executable>> {
        match &*self.state.lock() {
            State::Built { executable, .. } => Ok(executable.clone()),
            _ => bail!(CL_INVALID_PROGRAM_EXECUTABLE, "the program has no built executable"),
        }
    }
}

impl backend::Program for Program {
    /// Null unless the program can be linked.
    fn handle(&self) -> NativeHandle {
        self.get_object().map_or(NativeHandle(0), |object| object.handle())
    }

    fn needs_half_workaround(&self) -> bool {
        self.get_object().is_some_and(|object| object.needs_half_workaround())
    }

    fn build(&self, options: &CStr) -> Result<()> {
        let record = self.toolchain.build_program(self.get_code()?, options);
        let (state, status) = self.toolchain.load_build(record, options);
        *self.state.lock() = state;
        status
    }

    fn compile(&self, options: &CStr, headers: &[(&CStr, &[u8])]) -> Result<()> {
        let object = self.toolchain.load_vendor_program(self.get_code()?)?;
        let status = object.program.compile(options, headers);
        self.toolchain.vendor.retain_context(&object.context);
        *self.state.lock() = State::Object(object);
        status
    }

    fn get_info(&self, name: cl_program_info) -> Result<Info> {
        match (self.get_object(), name) {
            (Some(object), _) => object.get_info(name),
            (None, CL_PROGRAM_KERNEL_NAMES) => {
                Ok(Info::from_text(&self.get_executable()?.kernel_names))
            }
            (None, _) => Err(create_unknown_query_error(name)),
        }
    }

    fn get_build_info(&self, name: cl_program_build_info) -> Result<Info> {
        let is_binary = matches!(self.code, Some(OwnedCode::Binary(_)));
        Ok(match (&*self.state.lock(), name) {
            (State::Object(object), _) => object.program.get_build_info(name)?,
            (State::Built { log, .. } | State::Failed { log }, CL_PROGRAM_BUILD_LOG) => {
                Info::from_text(log)
            }
            (State::Unbuilt, CL_PROGRAM_BUILD_LOG) => Info::from_text(""),
            (state, CL_PROGRAM_BINARY_TYPE) => {
                Info::from_value(match is_binary || matches!(state, State::Built { .. }) {
                    true => CL_PROGRAM_BINARY_TYPE_EXECUTABLE,
                    false => CL_PROGRAM_BINARY_TYPE_NONE,
                })
            }
            (State::Built { executable, .. }, CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE) => {
                Info::from_value(executable.analysis.global_variable_size)
            }
            (_, CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE) => Info::from_value(0usize),
            _ => return Err(create_unknown_query_error(name)),
        })
    }

    fn get_binary(&self) -> Result<Vec<u8>> {
        match (&*self.state.lock(), &self.code) {
            (State::Object(object), _) => object.program.get_binary(),
            (State::Built { executable, .. }, _) => Ok(executable.binary.clone()),
            (_, Some(OwnedCode::Binary(binary))) => Ok(binary.clone()),
            _ => Ok(Vec::new()),
        }
    }

    fn create_kernel(&self, name: &CStr) -> Result<BackendKernel> {
        self.get_executable()?.create_kernel(&name.to_string_lossy())
    }

    fn get_kernel_info(&self, kernel: &BackendKernel, query: KernelQuery) -> Result<Info> {
        self.get_executable()?.get_kernel_info(kernel, query)
    }

    fn check_arg(&self, kernel: &BackendKernel, index: usize, arg: &Arg) -> Result<()> {
        self.get_executable()?.check_arg(kernel, index, arg)
    }
}
