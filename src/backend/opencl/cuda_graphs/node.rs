//! Converts commands to CUDA graph nodes.

use std::ffi::c_uint;
use std::sync::Arc;

use super::device::{Device, get_device_address};
use super::driver::{
    DevicePointer, Handle, KernelNodeParams, MEMORY_TYPE_DEVICE, MemcpyEndpoint, MemcpyNodeParams,
    MemsetNodeParams,
};
use crate::backend::opencl::relocation;
use crate::backend::ptx::LOCAL_ALIGNMENT;
use crate::cl::*;
use crate::command::{Arg, Command, Launch, Mem, MemoryLocation, NdRange, Value};
use crate::error::Result;

/// CUDA's limits. The vendor splits a launch that exceeds them.
const MAX_GRID_SIZE: [usize; 3] = [i32::MAX as usize, 65_535, 65_535];
const MAX_BLOCK_SIZE: [usize; 3] = [1024, 1024, 64];

macro_rules! ensure_supported {
    ($condition:expr, $($reason:tt)+) => { ensure!($condition, CL_INVALID_OPERATION, $($reason)+) };
}

/// The buffers of a command that has passed [`check_command`].
pub fn list_buffers(command: &Command) -> Vec<&Mem> {
    match command {
        Command::Launch(launch) => launch.args.iter().filter_map(Arg::as_memory).collect(),
        Command::Copy(copy) => {
            copy.source.as_memory().into_iter().chain(copy.destination.as_memory()).collect()
        }
        Command::Fill(fill) => fill.location.as_memory().into_iter().collect(),
        _ => Vec::new(),
    }
}

/// Rejects an unsupported command, as far as that is possible without calling CUDA.
pub fn check_command(command: &Command) -> Result<()> {
    let is_buffer = |location: &MemoryLocation| matches!(location, MemoryLocation::Buffer { .. });
    match command {
        Command::Marker { .. } => {}
        Command::Launch(launch) => {
            let name = &launch.kernel.name;
            ensure_supported!(launch.split.is_none(), "kernel {name} has non-uniform work-groups");
            let is_supported = |arg: &Arg| {
                matches!(arg, Arg::Value(_) | Arg::Local(_) | Arg::Memory(_) | Arg::NullBuffer)
            };
            ensure_supported!(
                launch.exec_info.is_none() && launch.args.iter().all(is_supported),
                "kernel {name} uses SVM or a sampler"
            );
            ensure_supported!(
                launch.kernel.accesses_only_arguments,
                "kernel {name} calls printf, or may access memory other than its arguments"
            );
        }
        Command::Copy(copy) => ensure_supported!(
            copy.is_linear() && is_buffer(&copy.source) && is_buffer(&copy.destination),
            "a copy with extent {:?} is rectangular, or accesses an image or SVM",
            copy.extent
        ),
        Command::Fill(fill) => ensure_supported!(
            is_buffer(&fill.location) && fill.pattern.len() <= 4,
            "a fill accesses an image or SVM, or its pattern_size {} exceeds 4",
            fill.pattern.len()
        ),
        _ => bail!(CL_INVALID_OPERATION, "a command is not a launch, a copy, a fill or a marker"),
    }
    list_buffers(command)
        .into_iter()
        .try_for_each(|memory| relocation::check_relocatable(memory.get_root()))
}

fn get_relocated_address(memory: &Mem) -> Result<DevicePointer> {
    get_device_address(memory).ok_or_else(|| {
        error!(CL_INVALID_OPERATION, "a buffer of {} bytes has not been relocated", memory.size)
    })
}

fn get_start_address(location: &MemoryLocation) -> Result<DevicePointer> {
    Ok(location.as_memory().map_or(Ok(0), get_relocated_address)?
        + location.get_byte_offset() as DevicePointer)
}

/// Returns the block size and the grid size.
fn compute_launch_sizes(
    range: &NdRange,
    uses_work_group: bool,
) -> Result<([usize; 3], [usize; 3])> {
    ensure_supported!(
        range.local.is_some() || !uses_work_group,
        "local_work_size is null for a kernel that depends on its work-group size"
    );
    let block = range.local.unwrap_or_else(|| range.select_local_size(usize::MAX, &MAX_BLOCK_SIZE));
    let grid = [0, 1, 2].map(|axis| range.global[axis] / block[axis]);
    let is_within_limits = |axis: usize| {
        grid[axis] <= MAX_GRID_SIZE[axis]
            && range.offset[axis] + range.global[axis] <= i32::MAX as usize
    };
    ensure_supported!(
        (0..3).all(is_within_limits),
        "global_work_size {:?} is too large for one CUDA launch",
        range.global
    );
    Ok((block, grid))
}

/// Calls `submit` with the node parameters of `launch`. CUDA copies the argument values.
pub fn with_kernel_params<T>(
    device: &Arc<Device>,
    launch: &Launch,
    submit: impl FnOnce(&KernelNodeParams) -> Result<T>,
) -> Result<T> {
    let function = device.get_function(&launch.kernel)?;
    let (block, grid) = compute_launch_sizes(&launch.range, function.uses_work_group)?;
    let mut shared_bytes = 0;
    let mut values = Vec::with_capacity(launch.args.len() + 4);
    for arg in &launch.args {
        values.push(match arg {
            Arg::Value(value) => value.clone(),
            Arg::Memory(memory) => Value::new(&get_relocated_address(memory)?.to_ne_bytes()),
            Arg::Local(size) => {
                let offset = usize::next_multiple_of(shared_bytes, LOCAL_ALIGNMENT);
                shared_bytes = offset + size;
                Value::new(&offset.to_ne_bytes())
            }
            _ => Value::new(&[0; 8]),
        });
    }
    let implicit_args = launch
        .range
        .offset
        .map(|offset| offset as u32)
        .into_iter()
        .chain([launch.range.dimensions]);
    values.extend(implicit_args.map(|word| Value::new(&word.to_ne_bytes())));
    let parameters: Vec<_> = values.iter().map(|value| value.as_bytes().as_ptr()).collect();
    submit(&KernelNodeParams {
        function: function.handle,
        grid: grid.map(|count| count as c_uint),
        block: block.map(|size| size as c_uint),
        shared_bytes: shared_bytes as c_uint,
        parameters: parameters.as_ptr(),
        extra: 0,
    })
}

/// Adds a command that has passed [`check_command`] to `graph`. The device's context must be
/// current.
pub fn add_node(
    device: &Arc<Device>,
    graph: Handle,
    dependencies: &[Handle],
    command: &Command,
) -> Result<Handle> {
    let (driver, count, dependencies) = (device.driver, dependencies.len(), dependencies.as_ptr());
    // SAFETY: the dependencies are nodes of this graph, and the parameters are locals whose device
    // addresses lie in buffers that the command has been validated against.
    unsafe {
        match command {
            Command::Launch(launch) => with_kernel_params(
                device,
                launch,
                |node| cuda!(driver, cuGraphAddKernelNode(graph, dependencies, count, node) -> _),
            ),
            Command::Copy(copy) => {
                let create_endpoint = |device| MemcpyEndpoint {
                    memory_type: MEMORY_TYPE_DEVICE,
                    device,
                    ..MemcpyEndpoint::default()
                };
                let node = MemcpyNodeParams {
                    source: create_endpoint(get_start_address(&copy.source)?),
                    destination: create_endpoint(get_start_address(&copy.destination)?),
                    extent: copy.extent,
                };
                cuda!(driver, cuGraphAddMemcpyNode(graph, dependencies, count, &node, device.context) -> _)
            }
            Command::Fill(fill) => {
                let (size, value) = (
                    fill.pattern.len(),
                    fill.pattern.iter().rfold(0, |value, &byte| value << 8 | c_uint::from(byte)),
                );
                let node = MemsetNodeParams {
                    destination: get_start_address(&fill.location)?,
                    pitch: 0,
                    value,
                    element_size: size as c_uint,
                    width: fill.extent[0] / size,
                    height: 1,
                };
                cuda!(driver, cuGraphAddMemsetNode(graph, dependencies, count, &node, device.context) -> _)
            }
            _ => cuda!(driver, cuGraphAddEmptyNode(graph, dependencies, count) -> _),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn null_local_size_is_accepted_only_if_kernel_ignores_work_group() {
        let range = NdRange { dimensions: 2, offset: [0; 3], global: [100, 6, 1], local: None };
        assert_eq!(
            compute_launch_sizes(&range, false).expect("any local size is valid"),
            ([100, 2, 1], [1, 3, 1])
        );
        assert!(compute_launch_sizes(&range, true).is_err());
        assert!(
            compute_launch_sizes(
                &NdRange { global: [1, 70_000, 1], local: Some([1; 3]), ..range },
                false
            )
            .is_err()
        );
    }
}
