//! Validates reads, writes, copies and fills.

use super::command_builder::CommandBuilder;
use super::memory::{HostData, Memory, MemoryKind};
use super::rect::{Rect, ResolvedRect, rects_overlap};
use crate::cl::*;
use crate::command::{
    Command, CopyCommand, Extent, HostRegion, HostSpan, ImageLayout, MemoryLocation, Pitch,
};
use crate::error::Result;

/// The host memory operand of a read or write.
pub struct HostOperand {
    data: HostData,
    rect: Rect,
    is_destination: bool,
}

impl Memory {
    fn ensure_buffer(&self) -> Result<()> {
        let is_buffer = matches!(self.kind, MemoryKind::Buffer { .. });
        ensure!(is_buffer, CL_INVALID_MEM_OBJECT, "the memory object is not a buffer");
        Ok(())
    }

    fn resolve_rect(&self, rect: Rect, extent: Extent) -> Result<ResolvedRect> {
        self.ensure_buffer()?;
        let resolved_rect = rect.resolve_rect(extent)?;
        self.check_range(resolved_rect.start, resolved_rect.len)?;
        Ok(resolved_rect)
    }

    pub(super) fn check_buffer_range(&self, offset: usize, size: usize) -> Result<()> {
        self.resolve_rect(Rect::from_offset(offset), [size, 1, 1]).map(drop)
    }

    pub(super) fn check_region(&self, origin: [usize; 3], region: Extent) -> Result<&ImageLayout> {
        let layout = self.get_image_layout()?;
        let is_in_bounds = |axis: usize| {
            region[axis] > 0
                && origin[axis]
                    .checked_add(region[axis])
                    .is_some_and(|end| end <= layout.extent[axis])
        };
        ensure!(
            (0..3).all(is_in_bounds),
            CL_INVALID_VALUE,
            "origin {origin:?} + region {region:?} is empty or exceeds the image size {:?}",
            layout.extent
        );
        Ok(layout)
    }

    pub fn ensure_mutable(&self) -> Result<()> {
        ensure!(
            self.flags & CL_MEM_IMMUTABLE_EXT == 0,
            CL_INVALID_OPERATION,
            "the destination was created with CL_MEM_IMMUTABLE_EXT"
        );
        Ok(())
    }

    pub(super) fn check_host_access(&self, is_read: bool, is_write: bool) -> Result<()> {
        if is_write {
            self.ensure_mutable()?;
        }
        let get_forbidding_flags =
            |is_requested, flag| if is_requested { flag | CL_MEM_HOST_NO_ACCESS } else { 0 };
        let forbidding_flags = self.flags
            & (get_forbidding_flags(is_read, CL_MEM_HOST_WRITE_ONLY)
                | get_forbidding_flags(is_write, CL_MEM_HOST_READ_ONLY));
        ensure!(
            forbidding_flags == 0,
            CL_INVALID_OPERATION,
            "the memory object's flag {forbidding_flags:#x} forbids this host access"
        );
        Ok(())
    }
}

impl HostOperand {
    pub fn from_source(data: HostData, rect: Rect) -> Self {
        Self { data, rect, is_destination: false }
    }

    pub fn from_destination(data: HostData, rect: Rect) -> Self {
        Self { data, rect, is_destination: true }
    }

    fn get_span(&self, start: usize, len: usize) -> Result<HostSpan> {
        let Some(full_span) = &self.data.0 else { bail!(CL_INVALID_VALUE, "ptr is NULL") };
        ensure!(
            start.checked_add(len).is_some_and(|end| end <= full_span.len()),
            CL_INVALID_VALUE,
            "host offset {start} + size {len} overflows the address space"
        );
        Ok(full_span.subspan(start, len))
    }

    fn create_copy_command(
        &self,
        host: MemoryLocation,
        device: MemoryLocation,
        extent: Extent,
    ) -> Command {
        let (source, destination) =
            if self.is_destination { (device, host) } else { (host, device) };
        Command::from_copy(CopyCommand { source, destination, extent })
    }
}

pub(super) fn check_pattern(pattern: &[u8], offset: usize, size: usize) -> Result<()> {
    let pattern_size = pattern.len();
    ensure!(pattern_size <= 128, CL_INVALID_VALUE, "pattern_size exceeds the maximum 128");
    ensure!(
        pattern_size.is_power_of_two(),
        CL_INVALID_VALUE,
        "pattern is NULL, or pattern_size {pattern_size} is not a power of two"
    );
    ensure!(
        offset.is_multiple_of(pattern_size) && size.is_multiple_of(pattern_size),
        CL_INVALID_VALUE,
        "offset {offset} or size {size} is not a multiple of pattern_size {pattern_size}"
    );
    Ok(())
}

impl CommandBuilder<'_> {
    pub(super) fn create_host_location(&self, span: HostSpan, pitch: Pitch) -> MemoryLocation {
        let context = &self.queue.context;
        let is_pageable = context.scheduler.capabilities.is_discrete
            && !context.backend_host_ranges.overlaps(&span.to_range());
        MemoryLocation::Host(HostRegion { span, pitch, is_pageable })
    }

    fn resolve_buffer_location(
        &mut self,
        buffer: &Memory,
        ResolvedRect { rect, .. }: ResolvedRect,
    ) -> Result<MemoryLocation> {
        Ok(MemoryLocation::Buffer {
            memory: self.acquire_backing(buffer)?,
            origin: rect.origin,
            pitch: rect.pitch,
        })
    }

    pub(super) fn resolve_image_location(
        &mut self,
        image: &Memory,
        origin: [usize; 3],
    ) -> Result<MemoryLocation> {
        ensure!(
            self.queue.device.limits().supports_images,
            CL_INVALID_OPERATION,
            "the queue's device does not support images"
        );
        Ok(MemoryLocation::Image { memory: self.acquire_backing(image)?, origin })
    }

    pub fn transfer_buffer(
        &mut self,
        buffer: &Memory,
        rect: Rect,
        extent: Extent,
        host: HostOperand,
    ) -> Result<Command> {
        self.check_memory_usable(buffer)?;
        let (resolved_rect, host_rect) =
            (buffer.resolve_rect(rect, extent)?, host.rect.resolve_rect(extent)?);
        let span = host.get_span(host_rect.start, host_rect.len)?;
        buffer.check_host_access(host.is_destination, !host.is_destination)?;
        Ok(host.create_copy_command(
            self.create_host_location(span, host_rect.rect.pitch),
            self.resolve_buffer_location(buffer, resolved_rect)?,
            extent,
        ))
    }

    pub fn transfer_image(
        &mut self,
        image: &Memory,
        origin: [usize; 3],
        region: Extent,
        host: HostOperand,
    ) -> Result<Command> {
        self.check_memory_usable(image)?;
        let (layout, [row_pitch, slice_pitch]) =
            (image.check_region(origin, region)?, host.rect.pitch);
        let (pitch, len) =
            layout.resolve_host_pitch(region, row_pitch, slice_pitch, CL_INVALID_VALUE)?;
        let span = host.get_span(0, len)?;
        image.check_host_access(host.is_destination, !host.is_destination)?;
        Ok(host.create_copy_command(
            self.create_host_location(span, pitch),
            self.resolve_image_location(image, origin)?,
            region,
        ))
    }

    pub fn copy_buffer(
        &mut self,
        source: &Memory,
        source_rect: Rect,
        destination: &Memory,
        destination_rect: Rect,
        extent: Extent,
    ) -> Result<Command> {
        self.check_memory_usable(source).and(self.check_memory_usable(destination))?;
        destination.ensure_mutable()?;
        let (source_rect, destination_rect) = (
            source.resolve_rect(source_rect, extent)?,
            destination.resolve_rect(destination_rect, extent)?,
        );
        let ([src_row_pitch, src_slice_pitch], [dst_row_pitch, dst_slice_pitch]) =
            (source_rect.rect.pitch, destination_rect.rect.pitch);
        ensure!(
            !source.is_same_object(destination)
                || src_row_pitch == dst_row_pitch
                || src_slice_pitch == dst_slice_pitch,
            CL_INVALID_VALUE,
            "src_buffer is dst_buffer, but both pitches differ: {:?} and {:?}",
            source_rect.rect.pitch,
            destination_rect.rect.pitch
        );
        let rebase_to_root = |resolved_rect: ResolvedRect, buffer: &Memory| ResolvedRect {
            start: resolved_rect.start + buffer.get_root_offset(),
            ..resolved_rect
        };
        let is_overlapping = source.get_root().is_same_object(destination.get_root())
            && rects_overlap(
                rebase_to_root(source_rect, source),
                rebase_to_root(destination_rect, destination),
                extent,
            );
        ensure!(!is_overlapping, CL_MEM_COPY_OVERLAP, "the source and destination regions overlap");
        Ok(Command::from_copy(CopyCommand {
            source: self.resolve_buffer_location(source, source_rect)?,
            destination: self.resolve_buffer_location(destination, destination_rect)?,
            extent,
        }))
    }

    pub fn copy_image(
        &mut self,
        source: &Memory,
        source_origin: [usize; 3],
        destination: &Memory,
        destination_origin: [usize; 3],
        region: Extent,
    ) -> Result<Command> {
        self.check_memory_usable(source).and(self.check_memory_usable(destination))?;
        destination.ensure_mutable()?;
        let get_format = |image: &Memory| {
            image.get_image_layout().map(|layout| (layout.channel_order, layout.channel_type))
        };
        ensure!(
            get_format(source)? == get_format(destination)?,
            CL_IMAGE_FORMAT_MISMATCH,
            "src_image and dst_image have different formats"
        );
        source
            .check_region(source_origin, region)
            .and(destination.check_region(destination_origin, region))?;
        let is_overlapping = source.is_same_object(destination)
            && (0..3)
                .all(|axis| source_origin[axis].abs_diff(destination_origin[axis]) < region[axis]);
        ensure!(!is_overlapping, CL_MEM_COPY_OVERLAP, "the source and destination regions overlap");
        Ok(Command::from_copy(CopyCommand {
            source: self.resolve_image_location(source, source_origin)?,
            destination: self.resolve_image_location(destination, destination_origin)?,
            extent: region,
        }))
    }

    pub fn copy_from_image(
        &mut self,
        image: &Memory,
        origin: [usize; 3],
        region: Extent,
        buffer: &Memory,
        offset: usize,
    ) -> Result<Command> {
        buffer.ensure_mutable()?;
        let (source, destination) =
            self.resolve_image_and_buffer(image, origin, region, buffer, offset)?;
        Ok(Command::from_copy(CopyCommand { source, destination, extent: region }))
    }

    pub fn copy_to_image(
        &mut self,
        image: &Memory,
        origin: [usize; 3],
        region: Extent,
        buffer: &Memory,
        offset: usize,
    ) -> Result<Command> {
        image.ensure_mutable()?;
        let (destination, source) =
            self.resolve_image_and_buffer(image, origin, region, buffer, offset)?;
        Ok(Command::from_copy(CopyCommand { source, destination, extent: region }))
    }

    /// Validates a copy between `image` and `buffer`, and returns their locations in that order.
    fn resolve_image_and_buffer(
        &mut self,
        image: &Memory,
        origin: [usize; 3],
        region: Extent,
        buffer: &Memory,
        offset: usize,
    ) -> Result<(MemoryLocation, MemoryLocation)> {
        self.check_memory_usable(image).and(self.check_memory_usable(buffer))?;
        buffer.ensure_buffer()?;
        let is_parent_buffer =
            image.parent.as_ref().is_some_and(|parent| parent.is_same_object(buffer));
        ensure!(
            !is_parent_buffer,
            CL_INVALID_MEM_OBJECT,
            "the image cannot be copied to or from its own parent buffer"
        );
        let layout = ImageLayout { extent: region, ..*image.check_region(origin, region)? };
        buffer.check_range(offset, layout.get_byte_count())?;
        Ok((
            self.resolve_image_location(image, origin)?,
            MemoryLocation::from_buffer_offset(self.acquire_backing(buffer)?, offset),
        ))
    }

    pub fn fill_buffer(
        &mut self,
        buffer: &Memory,
        pattern: &[u8],
        offset: usize,
        size: usize,
    ) -> Result<Command> {
        self.check_memory_usable(buffer)?;
        buffer.ensure_buffer()?;
        buffer.check_range(offset, size)?;
        check_pattern(pattern, offset, size)?;
        buffer.ensure_mutable()?;
        if size == 0 {
            return Ok(Command::MARKER);
        }
        Ok(Command::new_fill(
            MemoryLocation::from_buffer_offset(self.acquire_backing(buffer)?, offset),
            [size, 1, 1],
            pattern,
        ))
    }

    pub fn fill_image(
        &mut self,
        image: &Memory,
        fill_color: &[u8],
        origin: [usize; 3],
        region: Extent,
    ) -> Result<Command> {
        self.check_memory_usable(image)?;
        image.check_region(origin, region)?;
        image.ensure_mutable()?;
        Ok(Command::new_fill(self.resolve_image_location(image, origin)?, region, fill_color))
    }
}
