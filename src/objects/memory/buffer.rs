//! Creates buffers and sub-buffers.

use std::sync::Arc;

use super::device_address::extract_address_property;
use super::flags::{self, HOST_ACCESS_FLAGS};
use super::import::ImportDescriptor;
use super::storage::Storage;
use super::{HostData, Memory, MemoryKind, MemoryState};
use crate::backend::Allocation;
use crate::cl::*;
use crate::command::HostRegion;
use crate::error::Result;
use crate::features::NV_CREATE_BUFFER;
use crate::objects::context::Context;

impl Memory {
    /// `nv_flags` are the flags of `cl_nv_create_buffer`, which the backend validates.
    pub fn new_buffer(
        context: &Context,
        properties: Vec<cl_properties>,
        flags: cl_mem_flags,
        nv_flags: cl_bitfield,
        size: usize,
        host_data: HostData,
    ) -> Result<Arc<Self>> {
        let (has_address, import_properties) = extract_address_property(context, &properties)?;
        let import = ImportDescriptor::parse_properties(context, &import_properties, flags)?;
        ensure!(
            !has_address || import.is_none(),
            CL_INVALID_PROPERTY,
            "an imported buffer cannot have CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT"
        );
        ensure!(
            nv_flags == 0 || context.supports_extension(NV_CREATE_BUFFER),
            CL_INVALID_OPERATION,
            "no device in the context supports {NV_CREATE_BUFFER}"
        );
        flags::check_flags_for_context(context, flags)?;
        let is_valid_size = size > 0
            && context
                .any_device_satisfies(|limits| size as cl_ulong <= limits.max_allocation_size);
        ensure!(
            is_valid_size,
            CL_INVALID_BUFFER_SIZE,
            "size {size} is 0 or exceeds CL_DEVICE_MAX_MEM_ALLOC_SIZE on every device"
        );
        flags::check_host_pointer(flags, host_data.0.is_some())?;
        let host = host_data.get_span(size);
        let used_host_span = host.clone().filter(|_| flags & CL_MEM_USE_HOST_PTR != 0);
        if let Some(remaining_size) =
            used_host_span.as_ref().and_then(|host| context.get_svm_remaining_size(host.start()))
        {
            ensure!(
                size <= remaining_size,
                CL_INVALID_BUFFER_SIZE,
                "size {size} exceeds the {remaining_size} bytes between host_ptr and the end of its SVM allocation"
            );
        }
        // Host memory that the backend already accesses directly must remain the buffer's storage.
        let is_shared = used_host_span
            .as_ref()
            .is_some_and(|host| context.backend_host_ranges.overlaps(&host.to_range()));
        let is_pooled = Storage::is_poolable(context, size, host.is_some())
            && flags & (CL_MEM_ALLOC_HOST_PTR | CL_MEM_IMMUTABLE_EXT) == 0
            && !is_shared
            && !has_address
            && nv_flags == 0
            && import.is_none();
        let mut device_address = None;
        let storage = if is_pooled {
            Storage::default()
        } else if has_address {
            let (backing, address) = context.allocate_addressed_buffer(
                flags & !HOST_ACCESS_FLAGS,
                size,
                host.as_ref(),
            )?;
            device_address = Some(address);
            Storage::from_unpooled_backing(backing, None)
        } else {
            let host_range_guard = used_host_span
                .as_ref()
                .map(|host| context.backend_host_ranges.insert(host.to_range()));
            let (flags, host) = (flags & !HOST_ACCESS_FLAGS, host.as_ref());
            let allocation = match &import {
                Some(import) => Allocation::ImportedBuffer {
                    flags,
                    size,
                    properties: &import.backend_properties,
                },
                None if nv_flags == 0 => Allocation::Buffer { flags, size, host },
                None => Allocation::PlacedBuffer { flags, placement: nv_flags, size, host },
            };
            Storage::allocate_direct(context, &allocation, host_range_guard)?
        };
        let flags = if flags == 0 { CL_MEM_READ_WRITE } else { flags };
        let mut state =
            MemoryState::new(context, MemoryKind::Buffer { offset: 0 }, size, flags, storage);
        (state.host_span, state.properties) = (used_host_span, properties);
        state.device_address = device_address;
        state.import_device_indices =
            import.map(|import| import.device_indices).unwrap_or_default();
        let buffer = Self::from_state(state);
        if let Some(host) = host.filter(|_| is_pooled && flags & CL_MEM_COPY_HOST_PTR != 0) {
            buffer.upload_contents(
                buffer.bind_backing(None, false)?,
                HostRegion::new_packed(host, size, 1, true),
            )?;
        }
        Ok(buffer)
    }

    pub fn create_sub_buffer(
        &self,
        flags: cl_mem_flags,
        offset: usize,
        size: usize,
    ) -> Result<Arc<Self>> {
        let is_root_buffer =
            matches!(self.kind, MemoryKind::Buffer { .. }) && self.parent.is_none();
        ensure!(
            is_root_buffer,
            CL_INVALID_MEM_OBJECT,
            "buffer is a sub-buffer, an image or a pipe"
        );
        let flags = flags::inherit_flags(flags, self.flags)?;
        ensure!(size > 0, CL_INVALID_BUFFER_SIZE, "size is 0");
        self.check_range(offset, size)?;
        let is_aligned = self
            .context
            .any_device_satisfies(|limits| offset.is_multiple_of(limits.sub_buffer_alignment));
        ensure!(
            is_aligned,
            CL_MISALIGNED_SUB_BUFFER_OFFSET,
            "origin {offset} is misaligned for every device in the context"
        );
        let mut state = MemoryState::new(
            &self.context,
            MemoryKind::Buffer { offset },
            size,
            flags,
            Storage::default(),
        );
        (state.host_span, state.parent) =
            (self.host_span.as_ref().map(|host| host.subspan(offset, size)), Some(self.to_arc()));
        let sub_buffer = Self::from_state(state);
        if self.is_bound() {
            sub_buffer.bind_backing(None, true)?;
        }
        Ok(sub_buffer)
    }

    pub fn check_range(&self, offset: usize, size: usize) -> Result<()> {
        let is_in_bounds = offset.checked_add(size).is_some_and(|end| end <= self.size);
        ensure!(
            is_in_bounds,
            CL_INVALID_VALUE,
            "offset {offset} + size {size} exceeds the buffer size {}",
            self.size
        );
        Ok(())
    }
}
