//! Building, compiling and linking.

use std::ffi::{CStr, CString};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::non_uniform::requires_uniform_groups;
use super::pipeline::{BuildFailure, BuildPipeline, BuildResult, BuildStep};
use super::route::load_binary;
use super::source::Source;
use super::{DeviceBuild, Module, Program, ProgramOrigin};
use crate::cl::*;
use crate::error::Result;
use crate::objects::context::Context;
use crate::objects::device::Device;

impl Program {
    /// Builds for all of the program's devices if `devices` is empty.
    pub fn build(&self, devices: &[&Device], options: Option<&CStr>) -> Result<()> {
        let is_buildable = !matches!(self.origin, ProgramOrigin::BuiltIn | ProgramOrigin::Linked);
        ensure!(
            is_buildable,
            CL_INVALID_OPERATION,
            "program was not created from source, IL or binaries"
        );
        self.run_build_step(devices, BuildStep::Build, options.unwrap_or_default(), &[])?;
        let omits_argument_info = options
            .is_some_and(|options| !options.to_string_lossy().contains("-cl-kernel-arg-info"));
        let is_withheld = omits_argument_info
            && matches!(self.origin, ProgramOrigin::Source(_))
            && self.context.devices[0].platform().requires_arg_info_option;
        self.hides_argument_info.store(is_withheld, Relaxed);
        Ok(())
    }

    pub fn compile(
        &self,
        devices: &[&Device],
        options: &CStr,
        headers: &[(&CStr, &Self)],
    ) -> Result<()> {
        ensure!(
            matches!(self.origin, ProgramOrigin::Source(_) | ProgramOrigin::Il(..)),
            CL_INVALID_OPERATION,
            "program was not created from source or IL"
        );
        let mut header_sources = Vec::new();
        for &(name, header) in headers {
            let ProgramOrigin::Source(text) = &header.origin else {
                bail!(CL_INVALID_OPERATION, "input header {name:?} was not created from source")
            };
            header_sources.push((name.to_owned(), text.clone()));
        }
        self.run_build_step(devices, BuildStep::Compile, options, &header_sources)
    }

    fn run_build_step(
        &self,
        devices: &[&Device],
        step: BuildStep,
        options: &CStr,
        headers: &[(CString, Vec<u8>)],
    ) -> Result<()> {
        // A build for a device also applies to its sub-devices.
        let is_covered_by = |build_index: usize, listed_device: &Device| {
            self.context.devices[self.device_indices[build_index]].is_descendant_of(listed_device)
        };
        let all_indices = 0..self.device_indices.len();
        let are_devices_valid = devices.iter().all(|listed_device| {
            all_indices.clone().any(|build_index| is_covered_by(build_index, listed_device))
        });
        ensure!(
            are_devices_valid,
            CL_INVALID_DEVICE,
            "device_list has a device that is not associated with program"
        );
        let build_indices: Vec<_> = all_indices
            .filter(|&build_index| {
                devices.is_empty()
                    || devices.iter().any(|listed_device| is_covered_by(build_index, listed_device))
            })
            .collect();
        let mut builds = self.builds.lock();
        let kernel_count = self.kernel_count.load(Relaxed);
        ensure!(
            kernel_count == 0,
            CL_INVALID_OPERATION,
            "{kernel_count} kernel objects are attached to program"
        );
        ensure!(
            build_indices
                .iter()
                .all(|&build_index| builds[build_index].status != CL_BUILD_IN_PROGRESS),
            CL_INVALID_OPERATION,
            "a previous build of program has status CL_BUILD_IN_PROGRESS"
        );
        let start_build = |&build_index: &usize| {
            (
                build_index,
                std::mem::replace(
                    &mut builds[build_index],
                    DeviceBuild::new(CL_BUILD_IN_PROGRESS, None),
                ),
            )
        };
        let previous: Vec<_> = build_indices.iter().map(start_build).collect();
        drop(builds);

        let mut overall_result = Ok(());
        for (build_index, previous) in previous {
            let pipeline = BuildPipeline {
                context: &self.context,
                device_index: self.device_indices[build_index],
                step,
            };
            let build_result = match &self.origin {
                ProgramOrigin::Source(text) => pipeline.build_source(Arc::new(Source {
                    text: text.clone(),
                    headers: headers.to_vec(),
                    options: options.to_owned(),
                    is_splittable: false,
                })),
                ProgramOrigin::Il(il, _) => {
                    pipeline.build_il(il, &self.specialization_constants.lock(), options)
                }
                ProgramOrigin::Binaries(binaries) => {
                    // The module that was loaded at program creation can be built only once.
                    let unbuilt_module =
                        previous.module.filter(|_| previous.status == CL_BUILD_NONE);
                    let loaded = unbuilt_module.map_or_else(
                        || {
                            load_binary(
                                pipeline.context,
                                pipeline.device_index,
                                &binaries[build_index],
                            )
                        },
                        Ok,
                    );
                    loaded
                        .map_err(Into::into)
                        .and_then(|loaded| pipeline.build_binary(&loaded, options))
                }
                ProgramOrigin::BuiltIn | ProgramOrigin::Linked => {
                    Err(error!(CL_INVALID_OPERATION, "program has no source, IL or binary").into())
                }
            };
            let is_source = matches!(self.origin, ProgramOrigin::Source(_));
            let is_uniform = requires_uniform_groups(&options.to_string_lossy(), is_source);
            let (build, result) = DeviceBuild::from_result(build_result, options, is_uniform);
            self.builds.lock()[build_index] = build;
            overall_result = overall_result.and(result);
        }
        overall_result
    }

    /// Returns a program once linking has started, even if the inner result is an error.
    pub fn link(
        context: &Context,
        devices: &[&Device],
        options: &CStr,
        inputs: &[&Self],
    ) -> Result<(Arc<Self>, Result<()>)> {
        let mut device_indices = devices
            .iter()
            .map(|device| context.find_device_index(device))
            .collect::<Result<Vec<_>>>()?;
        if device_indices.is_empty() {
            device_indices.extend(0..context.devices.len());
        }
        ensure!(
            inputs.iter().all(|input| input.context.is_same_object(context)),
            CL_INVALID_PROGRAM,
            "input_programs has a program of a different context"
        );
        let objects = device_indices
            .iter()
            .map(|&index| Self::collect_link_inputs(index, inputs))
            .collect::<Result<Vec<_>>>()?;
        ensure!(
            objects.iter().any(|objects| !objects.is_empty()),
            CL_INVALID_OPERATION,
            "input_programs has no compiled object or library"
        );

        let (mut builds, mut overall_result) = (Vec::new(), Ok(()));
        for (&device_index, objects) in device_indices.iter().zip(&objects) {
            if objects.is_empty() {
                builds.push(DeviceBuild::new(CL_BUILD_NONE, None));
                continue;
            }
            let build_result = BuildPipeline { context, device_index, step: BuildStep::Link }
                .link_modules(objects, options);
            let is_uniform =
                inputs.iter().any(|input| input.requires_uniform_work_groups(device_index));
            let (build, result) = DeviceBuild::from_result(build_result, options, is_uniform);
            if let Some(error) =
                result.clone().err().filter(|error| error.code != CL_LINK_PROGRAM_FAILURE)
            {
                return Err(error);
            }
            builds.push(build);
            overall_result = overall_result.and(result);
        }
        Ok((Self::new(context, ProgramOrigin::Linked, device_indices, builds), overall_result))
    }

    /// Returns each input's compiled object or library for `device_index`. The list is empty if no
    /// input has one.
    fn collect_link_inputs(device_index: usize, inputs: &[&Self]) -> Result<Vec<Arc<Module>>> {
        let mut objects = Vec::new();
        for input in inputs {
            let build_index = input.device_indices.iter().position(|&index| index == device_index);
            let module =
                build_index.and_then(|build_index| input.builds.lock()[build_index].module.clone());
            if let Some(module) = module
                && !matches!(
                    module.get_binary_type()?,
                    CL_PROGRAM_BINARY_TYPE_NONE | CL_PROGRAM_BINARY_TYPE_EXECUTABLE
                )
            {
                objects.push(module);
            }
        }
        ensure!(
            objects.is_empty() || objects.len() == inputs.len(),
            CL_INVALID_OPERATION,
            "only {} of {} input_programs are compiled for context device {device_index}",
            objects.len(),
            inputs.len()
        );
        Ok(objects)
    }
}

impl DeviceBuild {
    fn from_result(
        build_result: BuildResult,
        options: &CStr,
        is_uniform: bool,
    ) -> (Self, Result<()>) {
        let (status, module, failure_log, result) = match build_result {
            Ok(module) => (CL_BUILD_SUCCESS, Some(module), String::new(), Ok(())),
            Err(BuildFailure { error, log }) if log.trim().is_empty() => {
                (CL_BUILD_ERROR, None, format!("{error}\n"), Err(error))
            }
            Err(failure) => (CL_BUILD_ERROR, None, failure.log, Err(failure.error)),
        };
        (Self { status, options: options.to_owned(), module, failure_log, is_uniform }, result)
    }
}
