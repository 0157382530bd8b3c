//! Intel's functions for program-scope variables. They belong to no published extension.

use super::prelude::*;

/// The command types of Intel's CPU runtime.
const CL_COMMAND_READ_GLOBAL_VARIABLE_INTEL: cl_command_type = 0x418E;
const CL_COMMAND_WRITE_GLOBAL_VARIABLE_INTEL: cl_command_type = 0x418F;

macro_rules! define_variable_transfer {
    ($name:ident, $command_type:ident, is_write: $is_write:literal) => {
        pub unsafe extern "C" fn $name(
            command_queue: Handle<Queue>,
            program: Handle<Program>,
            name: CStrPointer,
            blocking: cl_bool,
            size: usize,
            offset: usize,
            ptr: HostPointer,
            num_events_in_wait_list: cl_uint,
            event_wait_list: *const Handle<Event>,
            event: OutPointer<cl_event>,
        ) -> cl_int {
            // SAFETY: the application keeps `size` bytes at `ptr` valid for the command, and
            // `event_wait_list` is null or has `num_events_in_wait_list` elements.
            let (host, event_args) = unsafe {
                (
                    ptr.to_host_data(),
                    EventArgs::new(num_events_in_wait_list, event_wait_list, event),
                )
            };
            let build = |builder: &mut CommandBuilder| {
                let (program, name) = (program.get()?, name.get("name")?);
                builder.transfer_global_variable(program, name, (offset, size), host, $is_write)
            };
            let function_name = stringify!($name);
            build_and_enqueue_command(
                function_name,
                command_queue,
                event_args,
                $command_type,
                blocking,
                build,
            )
        }
    };
}

define_variable_transfer!(clEnqueueReadGlobalVariableINTEL, CL_COMMAND_READ_GLOBAL_VARIABLE_INTEL, is_write: false);
define_variable_transfer!(clEnqueueWriteGlobalVariableINTEL, CL_COMMAND_WRITE_GLOBAL_VARIABLE_INTEL, is_write: true);
