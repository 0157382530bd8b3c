//! A built program: the vendor's PTX, converted and loaded as a CUDA module.

use std::ffi::CStr;
use std::sync::Arc;

use clutch_ptx::abi::{KernelAbi, SlotContent};
use clutch_ptx::passes::{ConversionOptions, convert_program_to_cuda};
use rustc_hash::FxHashMap;

use super::build_record::KernelRecord;
use crate::backend::cuda::device::DeviceContext;
use crate::backend::cuda::kernel::{Kernel, get_kernel};
use crate::backend::cuda::module::{JitOptions, Module};
use crate::backend::{KernelQuery, ptx};
use crate::cl::*;
use crate::command::{Arg, BackendKernel, Parameter};
use crate::error::Result;
use crate::info::Info;

pub struct Executable {
    pub binary: Vec<u8>,
    /// Separated by semicolons.
    pub kernel_names: String,
    pub analysis: ptx::Module,
    module: Arc<Module>,
    kernels: FxHashMap<String, (KernelRecord, KernelAbi)>,
}

impl Executable {
    pub fn load(
        context: &Arc<DeviceContext>,
        binary: Vec<u8>,
        records: Vec<KernelRecord>,
        options: &CStr,
    ) -> Result<Self> {
        let source = clutch_ptx::parse(&String::from_utf8_lossy(&binary)).map_err(|error| {
            error!(CL_BUILD_PROGRAM_FAILURE, "cannot parse the program's PTX: {error}")
        })?;
        let analysis = ptx::Module::new(source.clone());
        let wait_for_prior_grids = context.supports_dependent_launch();
        let program = convert_program_to_cuda(source, ConversionOptions { wait_for_prior_grids })
            .map_err(|error| {
            error!(CL_BUILD_PROGRAM_FAILURE, "cannot run on the CUDA backend: the program {error}")
        })?;
        let text = program.module.to_string();
        let module =
            Module::load(context, &text, parse_jit_options(options), program.printf_formats)?;

        let kernel_names = records.iter().map(|record| &*record.name).collect::<Vec<_>>().join(";");
        let mut abis: FxHashMap<_, _> =
            program.kernels.into_iter().map(|abi| (abi.name.clone(), abi)).collect();
        let kernels = records.into_iter().map(|record| match abis.remove_entry(&record.name) {
            Some((name, abi)) => Ok((name, (record, abi))),
            None => {
                bail!(CL_BUILD_PROGRAM_FAILURE, "the PTX does not define kernel {}", record.name)
            }
        });
        Ok(Self {
            kernels: kernels.collect::<Result<_>>()?,
            binary,
            kernel_names,
            analysis,
            module,
        })
    }

    fn find_kernel(&self, name: &str) -> Result<&(KernelRecord, KernelAbi)> {
        let kernel = self.kernels.get(name);
        kernel.ok_or_else(|| error!(CL_INVALID_KERNEL_NAME, "the program has no kernel {name:?}"))
    }

    pub fn create_kernel(&self, name: &str) -> Result<BackendKernel> {
        let (record, abi) = self.find_kernel(name)?;
        let mut parameters: Vec<_> = (record.parameters.iter())
            .map(|parameter| Parameter { kind: parameter.kind, may_be_written: true })
            .collect();
        let access = self.analysis.analyse_kernel_access(name);
        Ok(BackendKernel {
            resource: Kernel::new(&self.module, abi.clone())?.into_resource(),
            name: name.to_owned(),
            // The analysis rejects a kernel that calls `printf`.
            accesses_only_arguments: access
                .is_some_and(|access| access.update_parameters(&mut parameters)),
            parameters,
            duration_parameters: self.analysis.find_duration_parameters(name),
        })
    }

    pub fn get_kernel_info(&self, kernel: &BackendKernel, query: KernelQuery) -> Result<Info> {
        let ((record, _), function) = (self.find_kernel(&kernel.name)?, get_kernel(kernel)?);
        Ok(match query {
            KernelQuery::Kernel(name) => record.info.get_info(name)?,
            KernelQuery::Parameter(index, name) => {
                record.get_parameter(index)?.info.get_info(name)?
            }
            // Applications choose their local sizes by the vendor's limit, which can be lower.
            KernelQuery::WorkGroup(name @ CL_KERNEL_WORK_GROUP_SIZE) => {
                let vendor_limit: usize = record.work_group_info.get_info(name)?.to_value()?;
                Info::from_value(vendor_limit.min(function.max_work_group_size))
            }
            KernelQuery::WorkGroup(CL_KERNEL_LOCAL_MEM_SIZE) => {
                Info::from_value(function.static_local_size as cl_ulong)
            }
            KernelQuery::WorkGroup(CL_KERNEL_PRIVATE_MEM_SIZE) => {
                Info::from_value(function.private_size as cl_ulong)
            }
            KernelQuery::WorkGroup(name) => record.work_group_info.get_info(name)?,
            KernelQuery::SubGroup { name, .. } => {
                bail!(CL_INVALID_OPERATION, "sub-group query {name:#x} needs cl_khr_subgroups")
            }
            KernelQuery::SuggestedLocalSize(range, _) => {
                Info::from_slice(&function.select_local_size(range))
            }
        })
    }

    pub fn check_arg(&self, kernel: &BackendKernel, index: usize, arg: &Arg) -> Result<()> {
        let (record, abi) = self.find_kernel(&kernel.name)?;
        match (arg, &record.get_parameter(index)?.zero_size_status) {
            (Arg::Local(0), Some(status)) => status.to_result().map(drop),
            (Arg::Value(value), _) => {
                let slot =
                    abi.slots.iter().find(|slot| slot.content == SlotContent::Argument(index));
                let (arg_size, size) = (value.as_bytes().len(), slot.map_or(0, |slot| slot.size));
                ensure!(
                    arg_size == size,
                    CL_INVALID_ARG_SIZE,
                    "arg_size {arg_size} differs from the size {size} of parameter {index}"
                );
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

/// The build options that the vendor passes to its assembler. The maths options are not among them:
/// they select the instructions in the PTX. The level still affects results, because the assembler
/// fuses a multiplication and an addition only if it optimises.
fn parse_jit_options(options: &CStr) -> JitOptions {
    let options = options.to_string_lossy();
    let words: Vec<_> = options.split_whitespace().flat_map(|word| word.split('=')).collect();
    let find_number = |name| words.windows(2).rfind(|pair| pair[0] == name)?[1].parse().ok();
    let is_unoptimized = words.contains(&"-cl-opt-disable");
    JitOptions {
        max_register_count: find_number("-cl-nv-maxrregcount"),
        optimization_level: find_number("-cl-nv-opt-level").or(is_unoptimized.then_some(0)),
    }
}

#[test]
fn only_register_and_optimization_options_reach_the_assembler() {
    for (options, expected) in [
        (c"-cl-fast-relaxed-math -cl-mad-enable -cl-denorms-are-zero", (None, None)),
        (c"-cl-nv-maxrregcount=32 -cl-nv-opt-level 2", (Some(32), Some(2))),
        (c"-w -cl-opt-disable", (None, Some(0))),
        (c"-cl-nv-maxrregcount", (None, None)),
    ] {
        let actual = parse_jit_options(options);
        assert_eq!((actual.max_register_count, actual.optimization_level), expected, "{options:?}");
    }
}
