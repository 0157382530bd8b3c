//! The vendor's programs, one per device and build.

use std::ffi::{CStr, CString};
use std::ptr::null_mut;
use std::sync::{Arc, OnceLock};

use super::dispatch_table::{OwnedHandle, as_list_pointer, check_error_code, require_function};
use super::kernel;
use super::quirks::DeviceQuirks;
use super::source_workarounds::{HALF_WORKAROUND_OPTIONS, SourceWorkarounds};
use super::vendor_context::{VendorContext, VendorObject};
use crate::backend::{self, KernelQuery, ProgramCode, ptx};
use crate::cl::*;
use crate::command::{Arg, BackendKernel, NativeHandle};
use crate::error::Result;
use crate::info::Info;

pub struct Program {
    object: Arc<VendorObject>,
    device: usize,
    ptx: OnceLock<Option<Arc<ptx::Module>>>,
    workarounds: SourceWorkarounds,
}

const ARGUMENT_INFO_OPTION: &CStr = c"-cl-kernel-arg-info";

fn append_option(options: &CStr, option: &CStr) -> CString {
    CString::new([options.to_bytes(), b" ", option.to_bytes()].concat()).unwrap_or_default()
}

fn create_source_program(context: &VendorContext, source: &[u8]) -> Result<OwnedHandle> {
    // A length of zero would mean a NUL-terminated string.
    let source = if source.is_empty() { b"\n" } else { source };
    let (table, raw_context) = (context.table, context.handle.raw());
    // SAFETY: the pointer is passed with its slice's length.
    unsafe {
        create!(table, clCreateProgramWithSource(raw_context, 1, &mut source.as_ptr().cast(), &source.len()) => clReleaseProgram)
    }
}

impl Program {
    fn new(
        context: &Arc<VendorContext>,
        device: usize,
        handle: OwnedHandle,
        workarounds: SourceWorkarounds,
    ) -> Self {
        Self {
            object: Arc::new(VendorObject::new(context, handle)),
            device,
            ptx: OnceLock::new(),
            workarounds,
        }
    }

    pub fn load(context: &Arc<VendorContext>, device: usize, code: ProgramCode) -> Result<Self> {
        let (table, raw_context, device_handle) =
            (context.table, context.handle.raw(), context.get_device_handle(device));
        // SAFETY: each pointer is passed with its slice's length, or is a C string.
        let handle = unsafe {
            match code {
                ProgramCode::Source { prelude, text: source } => {
                    let is_enabled = context.device_quirks[device].needs_source_workarounds();
                    let (source, workarounds) =
                        SourceWorkarounds::assemble_source(prelude, source, is_enabled);
                    return Ok(Self::new(
                        context,
                        device,
                        create_source_program(context, &source)?,
                        workarounds,
                    ));
                }
                ProgramCode::Binary(bytes) => {
                    // Vendors whose binaries are text read past the length, up to a NUL terminator.
                    let (length, bytes) = (bytes.len(), [bytes, &[0]].concat());
                    create!(table, clCreateProgramWithBinary(raw_context, 1, &device_handle, &length, &mut bytes.as_ptr(), null_mut()) => clReleaseProgram)?
                }
                ProgramCode::Il(bytes, constants) => {
                    let program = create!(table, clCreateProgramWithIL(raw_context, bytes.as_ptr().cast(), bytes.len()) => clReleaseProgram)?;
                    for (id, value) in constants {
                        call!(
                            table,
                            clSetProgramSpecializationConstant(
                                program.raw(),
                                *id,
                                value.len(),
                                value.as_ptr().cast()
                            )
                        )?;
                    }
                    program
                }
                ProgramCode::BuiltIn(names) => {
                    create!(table, clCreateProgramWithBuiltInKernels(raw_context, 1, &device_handle, names.as_ptr()) => clReleaseProgram)?
                }
            }
        };
        Ok(Self::new(context, device, handle, SourceWorkarounds::default()))
    }

    pub fn link(
        context: &Arc<VendorContext>,
        device: usize,
        inputs: &[Arc<dyn backend::Program>],
        options: &CStr,
    ) -> (Option<Self>, Result<()>) {
        if context.device_quirks[device].needs_argument_info_link_option() {
            let options = append_option(options, ARGUMENT_INFO_OPTION);
            match Self::link_with_options(context, device, inputs, &options) {
                // The option is non-standard, so another version of the vendor may reject it.
                (_, Err(error)) if error.code == CL_INVALID_LINKER_OPTIONS => {}
                result => return result,
            }
        }
        Self::link_with_options(context, device, inputs, options)
    }

    fn link_with_options(
        context: &Arc<VendorContext>,
        device: usize,
        inputs: &[Arc<dyn backend::Program>],
        options: &CStr,
    ) -> (Option<Self>, Result<()>) {
        let uses_fp16 = inputs.iter().any(|input| input.needs_half_workaround());
        let workarounds = SourceWorkarounds { uses_fp16, ..SourceWorkarounds::default() };
        let inputs: Vec<_> = inputs.iter().map(|input| input.handle().as_pointer()).collect();
        let link_program = match require_function(context.table.clLinkProgram, "clLinkProgram") {
            Ok(link_program) => link_program,
            Err(error) => return (None, Err(error)),
        };
        let (count, mut code, _call_guard) =
            (inputs.len() as cl_uint, CL_SUCCESS, context.table.lock_calls());
        // SAFETY: the lists are locals, and a returned program has one reference.
        let linked = unsafe {
            let handle = link_program(
                context.handle.raw(),
                1,
                &context.get_device_handle(device),
                options.as_ptr(),
                count,
                inputs.as_ptr(),
                None,
                null_mut(),
                &mut code,
            );
            (!handle.is_null())
                .then(|| OwnedHandle::new(context.table, handle, context.table.clReleaseProgram))
        };
        let linked = linked.map(|handle| Self::new(context, device, handle, workarounds));
        let result = check_error_code(code, "clLinkProgram").and_then(|()| {
            ensure!(
                !linked.as_ref().is_some_and(Self::may_miscompile_halves),
                CL_LINK_PROGRAM_FAILURE,
                "NVIDIA's linker miscompiles a half argument of a function that it does not inline"
            );
            Ok(())
        });
        (linked, result)
    }

    fn get_device_handle(&self) -> cl_device_id {
        self.object.context.get_device_handle(self.device)
    }

    fn get_quirks(&self) -> DeviceQuirks {
        self.object.context.device_quirks[self.device]
    }

    fn add_argument_info_option(&self, options: &CStr) -> CString {
        match self.get_quirks().needs_argument_info_build_option() {
            true => append_option(options, ARGUMENT_INFO_OPTION),
            false => options.to_owned(),
        }
    }

    fn read_ptx(&self) -> Option<ptx::Module> {
        ptx::Module::parse(backend::Program::get_binary(self).ok()?)
    }

    /// Whether a `half` may be passed to a function that is not inlined. If not, no rebuild
    /// follows, so the parsed PTX is cached for the kernels.
    fn may_miscompile_halves(&self) -> bool {
        let Some(module) = self.workarounds.uses_fp16.then(|| self.read_ptx()).flatten() else {
            return false;
        };
        let may_miscompile = module.may_pass_halves();
        if !may_miscompile {
            self.ptx.get_or_init(|| Some(Arc::new(module)));
        }
        may_miscompile
    }

    fn get_ptx(&self) -> Option<&Arc<ptx::Module>> {
        let parse_ptx = || self.read_ptx().map(Arc::new);
        self.ptx
            .get_or_init(|| self.get_quirks().has_ptx_binaries().then(parse_ptx).flatten())
            .as_ref()
    }

    fn build_with_options(&self, options: &CStr) -> Result<()> {
        let options = self.add_argument_info_option(options);
        // SAFETY: the device list is one live handle, and the options are NUL-terminated.
        unsafe {
            call!(
                self.object.table(),
                clBuildProgram(
                    self.object.raw(),
                    1,
                    &self.get_device_handle(),
                    options.as_ptr(),
                    None,
                    null_mut()
                )
            )
        }
    }
}

impl backend::Program for Program {
    fn access_variable(&self, access: &backend::VariableAccess) -> Result<()> {
        let (context, program) = (&self.object.context, self.object.raw());
        let (table, queue) = (context.get_extension_table(), context.create_queue(self.device, 0)?);
        let (name, size, pointer) =
            (access.name.as_ptr(), access.host.len(), access.host.start().as_pointer());
        let (queue, offset, (wait_list, event)) = (queue.raw(), access.offset, Default::default());
        // SAFETY: the name is NUL-terminated, and the span has `size` bytes.
        unsafe {
            match access.is_write {
                true => call!(
                    table,
                    clEnqueueWriteGlobalVariableINTEL(
                        queue, program, name, CL_FALSE, size, offset, pointer, 0, wait_list, event
                    )
                ),
                false => call!(
                    table,
                    clEnqueueReadGlobalVariableINTEL(
                        queue, program, name, CL_FALSE, size, offset, pointer, 0, wait_list, event
                    )
                ),
            }?;
            call!(context.table, clFinish(queue))
        }
    }

    fn handle(&self) -> NativeHandle {
        NativeHandle::from_pointer(self.object.raw())
    }

    fn needs_half_workaround(&self) -> bool {
        self.workarounds.uses_fp16
    }

    fn build(&self, options: &CStr) -> Result<()> {
        self.build_with_options(options)?;
        if !self.may_miscompile_halves() {
            return Ok(());
        }
        let [inlining_options, unoptimized_options] =
            HALF_WORKAROUND_OPTIONS.map(|option| append_option(options, option));
        log::info!("building again with forced inlining, to preserve half arguments");
        if self.build_with_options(&inlining_options).is_ok() && !self.may_miscompile_halves() {
            return Ok(());
        }
        log::warn!(
            "building without optimisation, because a function with half arguments is not inlined"
        );
        self.build_with_options(&unoptimized_options)
    }

    fn compile(&self, options: &CStr, headers: &[(&CStr, &[u8])]) -> Result<()> {
        let options = self.add_argument_info_option(options);
        let load_header =
            |&(_, source): &(_, &[u8])| create_source_program(&self.object.context, source);
        let programs = headers.iter().map(load_header).collect::<Result<Vec<_>>>()?;
        let handles: Vec<_> = programs.iter().map(OwnedHandle::raw).collect();
        let names: Vec<_> = headers.iter().map(|(name, _)| name.as_ptr()).collect();
        let (count, names) = (headers.len() as cl_uint, as_list_pointer(&names).cast_mut());
        // SAFETY: both lists have `count` entries that outlive the call.
        unsafe {
            call!(
                self.object.table(),
                clCompileProgram(
                    self.object.raw(),
                    1,
                    &self.get_device_handle(),
                    options.as_ptr(),
                    count,
                    as_list_pointer(&handles),
                    names,
                    None,
                    null_mut()
                )
            )
        }
    }

    fn get_info(&self, name: cl_program_info) -> Result<Info> {
        // SAFETY: `query!` sizes the result.
        unsafe { query!(self.object.table(), clGetProgramInfo(self.object.raw(), name)) }
    }

    fn get_build_info(&self, name: cl_program_build_info) -> Result<Info> {
        // NVIDIA compiles program-scope variables without reporting the feature.
        if name == CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE
            && let Some(ptx) = self.get_ptx()
        {
            return Ok(Info::from_value(ptx.global_variable_size));
        }
        // SAFETY: `query!` sizes the result.
        let value = unsafe {
            query!(
                self.object.table(),
                clGetProgramBuildInfo(self.object.raw(), self.get_device_handle(), name)
            )
        }?;
        Ok(match name {
            CL_PROGRAM_BUILD_LOG if self.workarounds.prefix_line_count > 0 => {
                Info::from_text(self.workarounds.remap_log_lines(&value.to_text()))
            }
            _ => value,
        })
    }

    fn get_binary(&self) -> Result<Vec<u8>> {
        // The vendor returns a binary for each device of the context, but only `self.device` was
        // built.
        let sizes = self.get_info(CL_PROGRAM_BINARY_SIZES)?.to_vec::<usize>();
        let mut binaries: Vec<_> = sizes.iter().map(|&size| vec![0u8; size]).collect();
        let mut pointers: Vec<_> = binaries.iter_mut().map(|binary| binary.as_mut_ptr()).collect();
        if sizes.iter().any(|&size| size > 0) {
            let (size, value) = (size_of_val(&pointers[..]), pointers.as_mut_ptr().cast());
            // SAFETY: each pointer has the size that the vendor reported.
            unsafe {
                call!(
                    self.object.table(),
                    clGetProgramInfo(
                        self.object.raw(),
                        CL_PROGRAM_BINARIES,
                        size,
                        value,
                        null_mut()
                    )
                )
            }?;
        }
        let own_index = sizes.get(self.device).is_some_and(|&size| size > 0).then_some(self.device);
        let index = own_index.or(sizes.iter().position(|&size| size > 0));
        Ok(index.map(|index| binaries.swap_remove(index)).unwrap_or_default())
    }

    fn create_kernel(&self, name: &CStr) -> Result<BackendKernel> {
        kernel::create_kernel(&self.object, self.device, name, self.get_ptx())
    }

    fn get_kernel_info(&self, kernel: &BackendKernel, query: KernelQuery) -> Result<Info> {
        kernel::get_kernel_info(kernel, query)
    }

    fn check_arg(&self, kernel: &BackendKernel, index: usize, arg: &Arg) -> Result<()> {
        kernel::check_arg(kernel, index, arg)
    }
}
