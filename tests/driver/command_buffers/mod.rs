//! `cl_khr_command_buffer` and the extensions built on it.

/// Like `cl!`, for a function of a `CommandBufferApi`.
macro_rules! khr {
    ($api:expr => $name:ident($($argument:expr),* $(,)?)) => {{
        let function = $api.$name.expect("the driver has the function");
        // SAFETY: as for `cl!`.
        clutch_client::check_status(stringify!($name), unsafe { function($($argument),*) })
    }};
}

/// Records a command with a null queue, property list, sync point and handle.
macro_rules! record {
    ($commands:expr => $name:ident($($argument:expr),* $(,)?)) => {
        khr!($commands.api() => $name(
            $commands.raw(), null_mut(), null(), $($argument,)* 0, null(), null_mut(), null_mut()
        ))
    };
}

mod commands;
mod errors;
mod mutable;
mod mutable_errors;
mod queues;
mod replays;

use clutch_client::MutableCommand;

use crate::harness::*;

const MUTABLE: cl_command_buffer_flags_khr = CL_COMMAND_BUFFER_MUTABLE_KHR;
const SIMULTANEOUS: cl_command_buffer_flags_khr = CL_COMMAND_BUFFER_SIMULTANEOUS_USE_KHR;

/// Runs `body` with replays on the vendor's queues, and then as graphs where possible.
fn run_on_both_replay_paths(body: impl FnOnce(&Fixture) -> TestResult) {
    let test = isolate_test(|| Fixture::run_with_fixture(body));
    test.run(&Setup::with_test_backend("discrete").with_variable("CLUTCH_GRAPHS", "never"));
    run_with_graphs(|setup| test.run(&setup));
}

/// Forces graphs, on the GPU or else on the test backend, and returns the log.
fn run_with_graphs(run: impl Fn(Setup) -> String) -> String {
    let log = run(Setup::plain().with_variable("CLUTCH_GRAPHS", "always"));
    if log.contains(GPU_MARKER) {
        return log;
    }
    run(Setup::with_test_backend("discrete").with_variable("CLUTCH_GRAPHS", "always"))
}

/// Records and finalizes `advance` with each of `keys`. Returns the handles if it is mutable.
fn record_advances(
    fixture: &Fixture,
    data: &Buffer,
    flags: cl_command_buffer_flags_khr,
    keys: impl IntoIterator<Item = u32>,
) -> Result<(CommandBuffer, Vec<MutableCommand>)> {
    let (commands, mut handles) = (CommandBuffer::new(&[&fixture.queue], flags)?, Vec::new());
    for key in keys {
        let kernel = fixture.create_advance_kernel(data, key)?;
        if flags & MUTABLE == 0 {
            commands.launch(&kernel, COUNTER_COUNT, &[])?;
        } else {
            handles.push(commands.launch_mutable(&kernel, COUNTER_COUNT, &[])?.1);
        }
    }
    commands.finalize()?;
    Ok((commands, handles))
}

fn get_state(commands: &CommandBuffer) -> Result<cl_command_buffer_state_khr> {
    commands.get_info(CL_COMMAND_BUFFER_STATE_KHR)
}

/// Records a launch over a counter buffer with a property list.
fn record_launch_with_properties(
    commands: &CommandBuffer,
    kernel: &Kernel,
    properties: &[cl_command_properties_khr],
) -> Result<MutableCommand> {
    let mut command = MutableCommand(null_mut());
    khr!(commands.api() => clCommandNDRangeKernelKHR(
        commands.raw(), null_mut(), properties.as_ptr(), kernel.raw(), 1, null(), &COUNTER_COUNT, null(),
        0, null(), null_mut(), &mut command.0
    ))?;
    Ok(command)
}

/// An update that changes nothing.
fn create_empty_config(command: MutableCommand) -> cl_mutable_dispatch_config_khr {
    cl_mutable_dispatch_config_khr {
        command: command.0,
        num_args: 0,
        num_svm_args: 0,
        num_exec_infos: 0,
        work_dim: 0,
        arg_list: null(),
        arg_svm_list: null(),
        exec_info_list: null(),
        global_work_offset: null(),
        global_work_size: null(),
        local_work_size: null(),
    }
}

fn apply_config(commands: &CommandBuffer, config: cl_mutable_dispatch_config_khr) -> Result<()> {
    let kind = CL_STRUCTURE_TYPE_MUTABLE_DISPATCH_CONFIG_KHR;
    khr!(commands.api() => clUpdateMutableCommandsKHR(commands.raw(), 1, &kind, &mut as_void_ptr(&config)))
}

/// Changes one argument of a recorded launch.
fn set_argument(
    commands: &CommandBuffer,
    command: MutableCommand,
    argument: (cl_uint, &dyn clutch_client::Argument),
) -> Result<()> {
    commands.update(&[clutch_client::MutableDispatchUpdate {
        command,
        arguments: &[argument],
        range: None,
    }])
}
