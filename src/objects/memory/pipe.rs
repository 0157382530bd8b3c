//! Creates pipes: the vendor's, or buffers that the translator's run-time library accesses.

use std::sync::Arc;

use super::flags::ACCESS_FLAGS;
use super::storage::Storage;
use super::{Memory, MemoryKind, MemoryState};
use crate::backend::Allocation;
use crate::cl::*;
use crate::command::HostSpan;
use crate::error::Result;
use crate::objects::context::Context;
use clutch_device_abi::pipe::{PIPE_HEADER_BYTES, PipeHeader};

const DEFAULT_FLAGS: cl_mem_flags = CL_MEM_READ_WRITE | CL_MEM_HOST_NO_ACCESS;

impl Memory {
    pub fn create_pipe(
        context: &Context,
        flags: cl_mem_flags,
        packet_size: cl_uint,
        max_packets: cl_uint,
        properties: Vec<cl_properties>,
    ) -> Result<Arc<Self>> {
        let max_packet_size = context
            .devices
            .iter()
            .map(|device| device.get_scalar_info::<cl_uint>(CL_DEVICE_PIPE_MAX_PACKET_SIZE))
            .max()
            .unwrap_or(0);
        ensure!(
            max_packet_size > 0,
            CL_INVALID_OPERATION,
            "no device in the context supports pipes"
        );
        ensure!(
            flags & !(ACCESS_FLAGS | CL_MEM_HOST_NO_ACCESS) == 0,
            CL_INVALID_VALUE,
            "flags {flags:#x} is invalid for a pipe"
        );
        ensure!(
            properties.len() <= 1,
            CL_INVALID_VALUE,
            "properties must be empty, but is {properties:x?}"
        );
        ensure!(
            (1..=max_packet_size).contains(&packet_size) && max_packets > 0,
            CL_INVALID_PIPE_SIZE,
            "invalid pipe_packet_size {packet_size} or pipe_max_packets {max_packets}"
        );
        let size = packet_size as usize * max_packets as usize;
        let is_emulated =
            context.devices.iter().any(|device| device.features().compiler.emulates_pipes);
        let storage = if is_emulated {
            allocate_ring_buffer(context, PipeHeader::new(packet_size, max_packets), size)?
        } else {
            let allocation = Allocation::Pipe { flags, packet_size, packets: max_packets };
            Storage::allocate_direct(context, &allocation, None)?
        };
        let kind = MemoryKind::Pipe { packet_size, max_packets };
        let flags = if flags == 0 { DEFAULT_FLAGS } else { flags };
        let mut state = MemoryState::new(context, kind, size, flags, storage);
        state.properties = properties;
        Ok(Self::from_state(state))
    }
}

/// The buffer is created with its contents, because a command that wrote only `header` could wait
/// for running kernels.
fn allocate_ring_buffer(
    context: &Context,
    header: PipeHeader,
    ring_size: usize,
) -> Result<Storage> {
    let size = PIPE_HEADER_BYTES as usize + ring_size;
    ensure!(
        context.any_device_satisfies(|limits| size as cl_ulong <= limits.max_allocation_size),
        CL_MEM_OBJECT_ALLOCATION_FAILURE,
        "pipe_packet_size {} * pipe_max_packets {} exceeds CL_DEVICE_MAX_MEM_ALLOC_SIZE",
        header.packet_size,
        header.max_packets
    );
    let mut contents = bytemuck::allocation::try_zeroed_vec(size)
        .map_err(|()| error!(CL_OUT_OF_HOST_MEMORY, "cannot allocate {size} bytes for a pipe"))?;
    contents[..size_of::<PipeHeader>()].copy_from_slice(bytemuck::bytes_of(&header));
    let (flags, host) = (CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, HostSpan::from_vec(contents));
    Storage::allocate_direct(context, &Allocation::Buffer { flags, size, host: Some(&host) }, None)
}
