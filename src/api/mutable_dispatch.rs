//! `cl_khr_command_buffer_mutable_dispatch`.

use super::kernel::{read_arg, read_exec_info};
use super::launch::read_work_sizes;
use super::prelude::*;

/// `cl_mutable_dispatch_arg_khr`, and `cl_mutable_dispatch_exec_info_khr`.
#[repr(C)]
struct DispatchParameter {
    key: cl_uint,
    size: usize,
    value: *const c_void,
}

/// `cl_mutable_dispatch_config_khr`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct DispatchConfig<'a> {
    command: Handle<'a, MutableCommand>,
    num_args: cl_uint,
    num_svm_args: cl_uint,
    num_exec_infos: cl_uint,
    work_dim: cl_uint,
    arg_list: *const DispatchParameter,
    arg_svm_list: *const DispatchParameter,
    exec_info_list: *const DispatchParameter,
    global_work_offset: *const usize,
    global_work_size: *const usize,
    local_work_size: *const usize,
}

impl<'a> DispatchConfig<'a> {
    /// # Safety
    /// Each pointer is null or has the length that the extension specifies, and each argument
    /// value has its parameter's type.
    unsafe fn read_update(&self) -> Result<DispatchUpdate<'a>> {
        let command = self.command.get()?;
        let (kernel, dimensions) = (&command.kernel, command.dimensions);
        ensure!(
            [0, dimensions].contains(&self.work_dim),
            CL_INVALID_OPERATION,
            "work_dim {} differs from the recorded {dimensions}",
            self.work_dim
        );
        // SAFETY: guaranteed by the caller.
        unsafe {
            let mut args = Vec::new();
            for &DispatchParameter { key, size, value } in
                to_checked_slice("arg_list", self.arg_list, self.num_args, CL_INVALID_VALUE)?
            {
                args.push((key, read_arg(kernel, key, size, value)?));
            }
            let svm_args = to_checked_slice(
                "arg_svm_list",
                self.arg_svm_list,
                self.num_svm_args,
                CL_INVALID_VALUE,
            )?
            .iter();
            args.extend(
                svm_args.map(|arg| (arg.key, ArgValue::Svm(Address::from_pointer(arg.value)))),
            );
            let exec_infos = to_checked_slice(
                "exec_info_list",
                self.exec_info_list,
                self.num_exec_infos,
                CL_INVALID_VALUE,
            )?
            .iter();
            let exec_infos = exec_infos
                .map(|info| read_exec_info(kernel, info.key, info.size, info.value))
                .collect::<Result<_>>()?;
            Ok(DispatchUpdate {
                command,
                args,
                exec_infos,
                sizes: read_work_sizes(
                    dimensions,
                    self.global_work_offset,
                    self.global_work_size,
                    self.local_work_size,
                )?,
            })
        }
    }
}

pub unsafe extern "C" fn clUpdateMutableCommandsKHR(
    command_buffer: Handle<CommandBuffer>,
    num_configs: cl_uint,
    config_types: *const cl_uint,
    configs: *const InPointer<DispatchConfig>,
) -> cl_int {
    run_entry_point("clUpdateMutableCommandsKHR", || {
        let command_buffer = command_buffer.get()?;
        command_buffer.check_updatable()?;
        // SAFETY: `config_types` and `configs` are null or have `num_configs` elements.
        let (config_types, configs) = unsafe {
            (
                to_checked_slice("config_types", config_types, num_configs, CL_INVALID_VALUE)?,
                to_checked_slice("configs", configs, num_configs, CL_INVALID_VALUE)?,
            )
        };
        let are_types_valid = config_types
            .iter()
            .all(|&config_type| config_type == CL_STRUCTURE_TYPE_MUTABLE_DISPATCH_CONFIG_KHR);
        ensure!(
            are_types_valid,
            CL_INVALID_VALUE,
            "config_types {config_types:?} has an invalid structure type"
        );
        command_buffer.update_commands(
            configs
                .iter()
                // SAFETY: the application initializes each config as the extension specifies.
                .map(|config| unsafe { config.get("config")?.read_update() })
                .collect::<Result<_>>()?,
        )
    })
}

define_info_query!(clGetMutableCommandInfoKHR(command: Handle<MutableCommand>, param_name: cl_mutable_command_info_khr) => command.get()?.get_info(param_name));
