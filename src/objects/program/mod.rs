//! Program objects. Each device has its own build, and each build creates a new backend program, so
//! a rebuild does not affect launches in flight.

mod build;
mod global_variables;
mod include_paths;
mod link;
mod module;
mod non_uniform;
mod parent;
mod pipeline;
mod printf;
mod route;
mod source;
mod source_trailer;
mod sub_groups;
mod translated;
mod translation;

use std::collections::BTreeMap;
use std::ffi::CString;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::Mutex;

pub use module::{Function, Module};

use self::pipeline::create_vendor_module;
use self::route::load_binary;
use super::context::Context;
use super::device::Device;
use super::object::{Object, ObjectType, create_handle_list_info};
use crate::backend::ProgramCode;
use crate::cl::*;
use crate::error::Result;
use crate::info::{Info, create_unknown_query_error};
use clutch_compiler::Spirv;

pub type Program = Object<ProgramState>;

pub struct ProgramState {
    /// Parallel to `device_indices`.
    builds: Mutex<Vec<DeviceBuild>>,
    origin: ProgramOrigin,
    /// Indices into the context's device list.
    device_indices: Vec<usize>,
    specialization_constants: Mutex<Vec<(cl_uint, Vec<u8>)>>,
    /// The number of attached kernel objects.
    pub(super) kernel_count: AtomicUsize,
    /// Clutch always requests argument info from the vendor, but returns it only if the vendor
    /// would for the application's build options.
    pub(super) hides_argument_info: AtomicBool,
    pub(super) context: Arc<Context>,
}

enum ProgramOrigin {
    Source(Vec<u8>),
    /// The module, and the size of each specialization constant (`None` if the module is not
    /// translated).
    Il(Vec<u8>, Option<BTreeMap<cl_uint, usize>>),
    /// One binary per device.
    Binaries(Vec<Vec<u8>>),
    BuiltIn,
    Linked,
}

#[derive(Clone)]
struct DeviceBuild {
    status: cl_build_status,
    options: CString,
    module: Option<Arc<Module>>,
    /// The build log if the build failed, in which case `module` is `None`.
    failure_log: String,
    /// The options, or those of a linked input, forbid non-uniform work-groups.
    is_uniform: bool,
}

impl DeviceBuild {
    fn new(status: cl_build_status, module: Option<Arc<Module>>) -> Self {
        Self {
            status,
            options: CString::default(),
            module,
            failure_log: String::new(),
            is_uniform: false,
        }
    }
}

impl ObjectType for ProgramState {
    const NAME: &str = "program";
    const INVALID_HANDLE_ERROR: cl_int = CL_INVALID_PROGRAM;
}

impl Program {
    fn new(
        context: &Context,
        origin: ProgramOrigin,
        device_indices: Vec<usize>,
        builds: Vec<DeviceBuild>,
    ) -> Arc<Self> {
        let (builds, context) = (Mutex::new(builds), context.to_arc());
        Self::from_state(ProgramState {
            builds,
            origin,
            device_indices,
            specialization_constants: Mutex::default(),
            kernel_count: AtomicUsize::new(0),
            hides_argument_info: AtomicBool::new(false),
            context,
        })
    }

    fn new_unbuilt(context: &Context, origin: ProgramOrigin) -> Arc<Self> {
        let device_count = context.devices.len();
        Self::new(
            context,
            origin,
            (0..device_count).collect(),
            vec![DeviceBuild::new(CL_BUILD_NONE, None); device_count],
        )
    }

    pub fn from_source(context: &Context, source: Vec<u8>) -> Arc<Self> {
        Self::new_unbuilt(context, ProgramOrigin::Source(source))
    }

    pub fn from_il(context: &Context, il: &[u8]) -> Result<Arc<Self>> {
        let device_index = Self::find_device_with_il(context)?;
        ensure!(!il.is_empty(), CL_INVALID_VALUE, "il is null or length is 0");
        let sizes = if context.devices[device_index].features().should_translate_module(il) {
            let sizes = Spirv::parse(il).and_then(|spirv| spirv.get_specialization_sizes());
            Some(sizes.map_err(|error| error!(CL_INVALID_VALUE, "{error}"))?)
        } else {
            context.backend.compiler().load_program(device_index, ProgramCode::Il(il, &[]))?;
            None
        };
        Ok(Self::new_unbuilt(context, ProgramOrigin::Il(il.to_vec(), sizes)))
    }

    fn find_device_with_il(context: &Context) -> Result<usize> {
        let supports_il = |device: &Arc<Device>| {
            device
                .get_info(CL_DEVICE_IL_VERSION)
                .is_ok_and(|versions| !versions.to_text().is_empty())
        };
        context.devices.iter().position(supports_il).ok_or_else(|| {
            error!(
                CL_INVALID_OPERATION,
                "CL_DEVICE_IL_VERSION is empty for every device in the context"
            )
        })
    }

    /// Calls `report_status` with the status of each binary, in order.
    pub fn from_binaries(
        context: &Context,
        binaries: &[(&Device, &[u8])],
        mut report_status: impl FnMut(cl_int),
    ) -> Result<Arc<Self>> {
        let device_indices = binaries
            .iter()
            .map(|(device, _)| context.find_device_index(device))
            .collect::<Result<Vec<_>>>()?;
        let load_build = |(&device_index, &(_, binary)): (&usize, &(&Device, &[u8]))| {
            let loaded = match binary {
                [] => Err(error!(
                    CL_INVALID_VALUE,
                    "the binary for context device {device_index} is null or has length 0"
                )),
                _ => load_binary(context, device_index, binary),
            };
            report_status(loaded.as_ref().map_or_else(|error| error.code, |_| CL_SUCCESS));
            Ok(DeviceBuild::new(CL_BUILD_NONE, Some(loaded?)))
        };
        let builds: Vec<Result<DeviceBuild>> =
            device_indices.iter().zip(binaries).map(load_build).collect();
        let origin =
            ProgramOrigin::Binaries(binaries.iter().map(|(_, binary)| binary.to_vec()).collect());
        Ok(Self::new(context, origin, device_indices, builds.into_iter().collect::<Result<_>>()?))
    }

    pub fn from_built_in_kernels(
        context: &Context,
        devices: &[&Device],
        names: &std::ffi::CStr,
    ) -> Result<Arc<Self>> {
        let device_indices = devices
            .iter()
            .map(|device| context.find_device_index(device))
            .collect::<Result<Vec<_>>>()?;
        let load_build = |&device_index: &usize| {
            Ok(DeviceBuild::new(
                CL_BUILD_SUCCESS,
                Some(create_vendor_module(
                    context
                        .backend
                        .compiler()
                        .load_program(device_index, ProgramCode::BuiltIn(names))?,
                    Vec::new(),
                )),
            ))
        };
        let builds = device_indices.iter().map(load_build).collect::<Result<_>>()?;
        Ok(Self::new(context, ProgramOrigin::BuiltIn, device_indices, builds))
    }

    pub fn set_specialization_constant(&self, id: cl_uint, value: &[u8]) -> Result<()> {
        let device_index = Self::find_device_with_il(&self.context)?;
        let ProgramOrigin::Il(il, sizes) = &self.origin else {
            bail!(CL_INVALID_PROGRAM, "program was not created with clCreateProgramWithIL")
        };
        ensure!(
            !value.is_empty(),
            CL_INVALID_VALUE,
            "spec_value is null or spec_size is 0 for spec_id {id}"
        );
        let constant = [(id, value.to_vec())];
        match sizes.as_ref().map(|sizes| sizes.get(&id)) {
            None => {
                _ = self
                    .context
                    .backend
                    .compiler()
                    .load_program(device_index, ProgramCode::Il(il, &constant))?
            }
            Some(None) => bail!(CL_INVALID_SPEC_ID, "spec_id {id} is not defined in the module"),
            Some(Some(&size)) => {
                ensure!(
                    size == value.len(),
                    CL_INVALID_VALUE,
                    "spec_size {} differs from the size {size} of spec_id {id}",
                    value.len()
                );
            }
        }
        let mut specialization_constants = self.specialization_constants.lock();
        specialization_constants.retain(|(other_id, _)| *other_id != id);
        specialization_constants.extend(constant);
        Ok(())
    }

    /// Returns each executable with the context index of its device.
    pub(super) fn get_executables(&self) -> Result<Vec<(usize, Arc<Module>)>> {
        let builds = self.builds.lock();
        let successful_builds = self
            .device_indices
            .iter()
            .zip(builds.iter())
            .filter(|(_, build)| build.status == CL_BUILD_SUCCESS);
        let modules = successful_builds
            .filter_map(|(&device_index, build)| Some((device_index, build.module.clone()?)));
        let executables: Vec<_> = modules
            .filter(|(_, module)| {
                matches!(self.origin, ProgramOrigin::BuiltIn) || module.is_executable()
            })
            .collect();
        ensure!(
            !executables.is_empty(),
            CL_INVALID_PROGRAM_EXECUTABLE,
            "program has no successfully built executable"
        );
        Ok(executables)
    }

    /// Whether the build for `device_index` is known to require a local size that divides the
    /// global size.
    pub(super) fn requires_uniform_work_groups(&self, device_index: usize) -> bool {
        let build_index = self.device_indices.iter().position(|&index| index == device_index);
        build_index.is_some_and(|build_index| self.builds.lock()[build_index].is_uniform)
    }

    pub(super) fn get_kernel_names(&self) -> Result<Vec<String>> {
        self.get_executables()?[0].1.get_kernel_names()
    }

    /// Returns one binary per device, which is empty if the device has none.
    pub fn get_binaries(&self) -> Result<Vec<Arc<[u8]>>> {
        let builds = self.builds.lock().clone();
        let get_binary = |(index, build): (usize, &DeviceBuild)| match (&self.origin, &build.module)
        {
            (ProgramOrigin::Binaries(binaries), _) if build.status != CL_BUILD_SUCCESS => {
                Ok(binaries[index].as_slice().into())
            }
            (ProgramOrigin::BuiltIn, _) | (_, None) => Ok(Arc::default()),
            (_, Some(module)) => module.get_binary(),
        };
        builds.iter().enumerate().map(get_binary).collect()
    }

    /// Handles every query except `CL_PROGRAM_BINARIES`, which writes through an array of pointers.
    pub fn get_info(&self, name: cl_program_info) -> Result<Info> {
        Ok(match (name, &self.origin) {
            (CL_PROGRAM_REFERENCE_COUNT, _) => self.get_reference_count_info(),
            (CL_PROGRAM_CONTEXT, _) => self.context.get_handle_info(),
            (CL_PROGRAM_NUM_DEVICES, _) => Info::from_count(self.device_indices.len()),
            (CL_PROGRAM_DEVICES, _) => create_handle_list_info(
                self.device_indices.iter().map(|&index| &self.context.devices[index]),
            ),
            (CL_PROGRAM_SOURCE, ProgramOrigin::Source(source)) => Info::from_text(source),
            (CL_PROGRAM_SOURCE, _) => Info::from_text(""),
            (CL_PROGRAM_IL, ProgramOrigin::Il(il, _)) => Info::from_slice(il),
            (CL_PROGRAM_IL, _) => Info::default(),
            (CL_PROGRAM_BINARY_SIZES, _) => {
                Info::from_values(self.get_binaries()?.iter().map(|binary| binary.len()))
            }
            (CL_PROGRAM_NUM_KERNELS, _) => Info::from_value(self.get_kernel_names()?.len()),
            (CL_PROGRAM_KERNEL_NAMES, _) => Info::from_text(self.get_kernel_names()?.join(";")),
            (CL_PROGRAM_SCOPE_GLOBAL_CTORS_PRESENT | CL_PROGRAM_SCOPE_GLOBAL_DTORS_PRESENT, _) => {
                Info::from_bool(false)
            }
            _ => return Err(create_unknown_query_error(name)),
        })
    }

    /// Returns the index of `device` in `device_indices` and `builds`.
    fn find_build_index(&self, device: &Device) -> Result<usize> {
        let device_index = self.context.find_device_index(device)?;
        self.device_indices.iter().position(|&index| index == device_index).ok_or_else(|| {
            error!(
                CL_INVALID_DEVICE,
                "context device {device_index} is not associated with program"
            )
        })
    }

    pub fn get_build_info(&self, device: &Device, name: cl_program_build_info) -> Result<Info> {
        let build_index = self.find_build_index(device)?;
        let build = self.builds.lock()[build_index].clone();
        match (name, &build.module) {
            (CL_PROGRAM_BUILD_STATUS, _) => Ok(Info::from_value(build.status)),
            (CL_PROGRAM_BUILD_OPTIONS, _) => Ok(Info::from_text(build.options.as_bytes())),
            (CL_PROGRAM_BUILD_LOG, Some(module)) if build.status != CL_BUILD_NONE => {
                Ok(Info::from_text(module.get_log()))
            }
            (CL_PROGRAM_BUILD_LOG, _) => Ok(Info::from_text(&build.failure_log)),
            (CL_PROGRAM_BINARY_TYPE, Some(module)) => {
                module.get_binary_type().map(Info::from_value)
            }
            (CL_PROGRAM_BINARY_TYPE, None) => Ok(Info::from_value(CL_PROGRAM_BINARY_TYPE_NONE)),
            (CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE, Some(module)) => {
                module.get_global_variable_size()
            }
            (CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE, None) => Ok(Info::from_value(0usize)),
            _ => Err(create_unknown_query_error(name)),
        }
    }
}
