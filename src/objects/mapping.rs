//! Map and unmap commands.
//!
//! A map must return its pointer immediately, but the backend's pointer exists only after
//! submission. A map whose submission may be delayed therefore becomes a read into a shadow buffer,
//! which the unmap writes back. A mirrored host pointer serves as its own shadow buffer.

use super::command_builder::{CommandBuilder, Enqueued};
use super::memory::{Memory, MemoryKind};
use crate::cl::*;
use crate::command::{
    Address, Command, CopyCommand, Extent, HostRegion, HostSpan, MapCommand, MappedRegion,
    MemoryLocation, compute_span_size,
};
use crate::error::Result;
use crate::memory::RangeGuard;
use crate::scheduler::EnqueueWaitMode;

pub struct Mapping {
    address: Address,
    kind: MappingKind,
}

enum MappingKind {
    Backend { _host_range_guard: RangeGuard },
    Shadow { shadow: HostRegion, origin: [usize; 3], extent: Extent, needs_write_back: bool },
}

/// The arguments of a buffer or image map.
#[derive(Clone, Copy)]
struct MapRequest {
    flags: cl_map_flags,
    origin: [usize; 3],
    extent: Extent,
    is_blocking: bool,
}

impl MapRequest {
    fn is_write(self) -> bool {
        self.flags & (CL_MAP_WRITE | CL_MAP_WRITE_INVALIDATE_REGION) != 0
    }
}

pub(super) fn check_map_flags(flags: cl_map_flags) -> Result<()> {
    let is_valid =
        flags == CL_MAP_WRITE_INVALIDATE_REGION || flags & !(CL_MAP_READ | CL_MAP_WRITE) == 0;
    ensure!(is_valid, CL_INVALID_VALUE, "invalid map_flags {flags:#x}");
    Ok(())
}

impl Memory {
    pub(super) fn is_mapped_at(&self, address: Address) -> bool {
        self.mappings.lock().iter().any(|mapping| mapping.address == address)
    }

    /// Returns the shadow buffer for a region that the backend does not map.
    fn create_shadow_region(&self, origin: [usize; 3], extent: Extent) -> Result<HostRegion> {
        let (element_size, pitch) = match self.kind {
            MemoryKind::Image { layout, pitch, .. } => (layout.pixel_size, pitch),
            _ => (1, [self.size; 2]),
        };
        let row_size = extent[0] * element_size;
        let Some(host) = &self.host_span else {
            return Ok(HostRegion::new_packed(
                HostSpan::allocate(row_size * extent[1] * extent[2])?,
                row_size,
                extent[1],
                true,
            ));
        };
        let start = origin[0] * element_size + origin[1] * pitch[0] + origin[2] * pitch[1];
        Ok(HostRegion {
            span: host.subspan(start, compute_span_size(row_size, extent, pitch).unwrap_or(0)),
            pitch,
            is_pageable: true,
        })
    }

    /// Records a backend mapping, and returns it with the pitches to report to the application.
    fn add_backend_mapping(&self, mut mapped: MappedRegion, extent: Extent) -> MappedRegion {
        let span_size = self.get_image_layout().map_or(extent[0], |layout| {
            let pitch = layout.to_axis_pitch(mapped.pitch[0], mapped.pitch[1], extent);
            compute_span_size(extent[0] * layout.pixel_size, extent, pitch).unwrap_or(0)
        });
        if self.host_span.is_some() {
            mapped.pitch = self.get_row_and_slice_pitch().unwrap_or(mapped.pitch);
        }
        let guard = self.context.backend_host_ranges.insert(mapped.address.to_range(span_size));
        let kind = MappingKind::Backend { _host_range_guard: guard };
        self.mappings.lock().push(Mapping { address: mapped.address, kind });
        mapped
    }

    /// Records a shadow mapping, and returns it with the pitches to report to the application.
    fn add_shadow_mapping(&self, shadow: HostRegion, request: MapRequest) -> MappedRegion {
        let MapRequest { flags, origin, extent, .. } = request;
        let address = shadow.span.start();
        let pitch = match self.get_row_and_slice_pitch() {
            Some(pitch) if self.host_span.is_some() => pitch,
            _ => self
                .get_image_layout()
                .map_or(shadow.pitch, |layout| layout.to_row_and_slice_pitch(shadow.pitch)),
        };
        // `flags` of 0 is treated as read and write.
        let needs_write_back = (request.is_write() || flags == 0) && self.ensure_mutable().is_ok();
        let kind = MappingKind::Shadow { shadow, origin, extent, needs_write_back };
        self.mappings.lock().push(Mapping { address, kind });
        MappedRegion { address, pitch }
    }
}

impl CommandBuilder<'_> {
    pub fn map_buffer(
        self,
        buffer: &Memory,
        is_blocking: bool,
        flags: cl_map_flags,
        offset: usize,
        size: usize,
    ) -> Result<(MappedRegion, Enqueued)> {
        self.check_memory_usable(buffer)?;
        buffer.check_buffer_range(offset, size)?;
        let (origin, extent) = ([offset, 0, 0], [size, 1, 1]);
        self.map_region(buffer, MapRequest { flags, origin, extent, is_blocking })
    }

    /// The result has the row and slice pitch as OpenCL defines them.
    pub fn map_image(
        self,
        image: &Memory,
        is_blocking: bool,
        flags: cl_map_flags,
        origin: [usize; 3],
        region: Extent,
    ) -> Result<(MappedRegion, Enqueued)> {
        self.check_memory_usable(image)?;
        image.check_region(origin, region)?;
        self.map_region(image, MapRequest { flags, origin, extent: region, is_blocking })
    }

    fn resolve_location(&mut self, memory: &Memory, origin: [usize; 3]) -> Result<MemoryLocation> {
        match memory.kind {
            MemoryKind::Image { .. } => self.resolve_image_location(memory, origin),
            _ => Ok(MemoryLocation::from_buffer_offset(self.acquire_backing(memory)?, origin[0])),
        }
    }

    fn map_region(
        mut self,
        memory: &Memory,
        request: MapRequest,
    ) -> Result<(MappedRegion, Enqueued)> {
        check_map_flags(request.flags)?;
        memory.check_host_access(request.flags & CL_MAP_READ != 0, request.is_write())?;
        if let Some(enqueued) = self.try_map_unbound_mirror(memory, request)? {
            let shadow = memory.create_shadow_region(request.origin, request.extent)?;
            return Ok((memory.add_shadow_mapping(shadow, request), enqueued));
        }
        let location = self.resolve_location(memory, request.origin)?;
        if !memory.is_host_mirrored()
            && let Some((mapped, enqueued)) = self.try_map_on_backend(&location, request)?
        {
            return Ok((memory.add_backend_mapping(mapped, request.extent), enqueued));
        }
        let shadow = memory.create_shadow_region(request.origin, request.extent)?;
        let enqueued = self.enqueue_shadow_read(location, &shadow, request)?;
        Ok((memory.add_shadow_mapping(shadow, request), enqueued))
    }

    /// Enqueues a marker as the map if the host mirror is current, and otherwise returns `None`.
    ///
    /// Until its first use, a mirrored buffer's contents are in host memory. That is guaranteed
    /// only for a map that runs immediately, because a deferred one may follow the first use.
    fn try_map_unbound_mirror(
        &self,
        memory: &Memory,
        request: MapRequest,
    ) -> Result<Option<Enqueued>> {
        if !memory.is_host_mirrored() || memory.is_bound() {
            return Ok(None);
        }
        let guard = self.host_queue.begin_enqueue(self.dependencies.clone());
        // Another thread may have bound `memory` before the queue lock was acquired.
        if !guard.can_run_immediately() || memory.is_bound() {
            return Ok(None);
        }
        let wait_mode = EnqueueWaitMode::from_blocking(request.is_blocking);
        guard.enqueue_command(Command::MARKER, self.is_observed, wait_mode).map(Some)
    }

    /// Submits a backend map. Returns `None` if `request` is non-blocking and the submission may be
    /// delayed.
    fn try_map_on_backend(
        &self,
        location: &MemoryLocation,
        request: MapRequest,
    ) -> Result<Option<(MappedRegion, Enqueued)>> {
        let guard = self.host_queue.begin_enqueue(self.dependencies.clone());
        if !request.is_blocking && guard.may_delay_submission() {
            return Ok(None);
        }
        let wait_mode = match request.is_blocking {
            true => EnqueueWaitMode::Complete,
            false => EnqueueWaitMode::Submitted,
        };
        let map = MapCommand::new(location.clone(), request.extent, request.flags);
        let command = Command::Map(map.clone());
        let enqueued = guard.enqueue_command(command, self.is_observed, wait_mode)?;
        let Some(&mapped) = map.result.get() else {
            bail!(
                CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
                "an event in event_wait_list has a negative status"
            );
        };
        Ok(Some((mapped, enqueued)))
    }

    /// Enqueues the copy from `source` to `shadow`, or a marker if the map discards the contents.
    fn enqueue_shadow_read(
        self,
        source: MemoryLocation,
        shadow: &HostRegion,
        MapRequest { flags, extent, is_blocking, .. }: MapRequest,
    ) -> Result<Enqueued> {
        if flags == CL_MAP_WRITE_INVALIDATE_REGION {
            let wait_mode = EnqueueWaitMode::from_blocking(is_blocking);
            return self.enqueue_with_wait_mode(Command::MARKER, wait_mode);
        }
        let destination = self.create_host_location(shadow.span.clone(), shadow.pitch);
        let command = Command::from_copy(CopyCommand { source, destination, extent });
        self.enqueue_command(command, is_blocking)
    }

    pub fn unmap_memory(mut self, memory: &Memory, address: Address) -> Result<Enqueued> {
        self.check_memory_usable(memory)?;
        let memory = memory.find_mapped_level(address);
        let mut mappings = memory.mappings.lock();
        let Some(index) = mappings.iter().rposition(|mapping| mapping.address == address) else {
            bail!(
                CL_INVALID_VALUE,
                "mapped_ptr {:#x} is not a mapping of this memory object",
                address.0
            );
        };
        let command = match &mappings[index].kind {
            MappingKind::Backend { .. } => {
                Command::Unmap { memory: Some(self.acquire_backing(memory)?), address }
            }
            MappingKind::Shadow { shadow, needs_write_back: false, .. } => {
                Command::Marker { _retained_span: Some(Box::new(shadow.span.clone())) }
            }
            &MappingKind::Shadow { ref shadow, origin, extent, .. } => {
                // The initial upload is needed unless this unmap is guaranteed to overwrite it
                // first.
                let overwrites_all = !memory.is_bound()
                    && extent[0] == memory.get_root().size
                    && self
                        .host_queue
                        .begin_enqueue(self.dependencies.clone())
                        .can_run_immediately();
                memory.get_root().bind_backing(Some(self.queue), !overwrites_all)?;
                Command::from_copy(CopyCommand {
                    source: self.create_host_location(shadow.span.clone(), shadow.pitch),
                    destination: self.resolve_location(memory, origin)?,
                    extent,
                })
            }
        };
        let mapping = mappings.remove(index);
        drop(mappings);
        let enqueued = self.enqueue_command(command, false);
        drop(mapping);
        enqueued
    }
}
