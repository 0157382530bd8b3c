//! Converts commands to operations on a stream.
//!
//! A command has been checked against the sizes of its memory, and its submitter keeps it alive until
//! it has completed. That is the contract of [`Encoder::new`], on which the `unsafe` blocks rely.

use std::sync::Arc;

use super::allocation::DeviceMemory;
use super::batch::Batcher;
use super::copy::{BoxCopy, Endpoint};
use super::device::CurrentContext;
use super::kernel::get_kernel;
use super::launch::LaunchPlan;
use super::mapping::Mapping;
use super::memory::{compute_packed_pitch, get_address, get_endpoint, get_object};
use super::node::KernelNode;
use super::printf_buffer::PrintfBuffer;
use super::semaphore::{Semaphore, get_semaphore};
use super::stream::{EventPool, Stream};
use super::transfer_kernels::{MAX_PATTERN_SIZE, TransferKernels};
use super::unified::prefetch;
use crate::cl::*;
use crate::command::{
    Address, Command, CopyCommand, FillCommand, Launch, MapCommand, MappedRegion, Mem,
    MemoryLocation, MigrateCommand, SemaphoreAction, SemaphoreCommand, compute_span_size,
};
use crate::error::Result;
use crate::settings::GraphMode;

/// Up to this size, a copy within the device is a kernel node.
const MAX_KERNEL_COPY_SIZE: usize = 1 << 20;
/// The source of an image fill. It holds at least one row of the widest array.
const FILL_BUFFER_SIZE: usize = 4 << 20;

/// What a queue keeps between submissions. Its memory must outlive the stream's work.
pub struct EncoderState {
    pub batcher: Batcher,
    /// The stream may be blocked until another process signals a semaphore.
    pub has_external_wait: bool,
    transfer_kernels: Arc<TransferKernels>,
    semaphore_events: Arc<EventPool>,
    printf_buffer: Option<Arc<PrintfBuffer>>,
    fill_buffer: Option<DeviceMemory>,
}

impl EncoderState {
    pub fn new(transfer_kernels: Arc<TransferKernels>, graph_mode: GraphMode) -> Self {
        Self {
            batcher: Batcher::new(graph_mode),
            has_external_wait: false,
            transfer_kernels,
            semaphore_events: EventPool::new(false),
            printf_buffer: None,
            fill_buffer: None,
        }
    }

    pub fn leak_printf_buffer(&mut self) {
        std::mem::forget(self.printf_buffer.take());
    }
}

pub struct Encoder<'a> {
    current: &'a CurrentContext<'a>,
    stream: &'a Stream,
    state: &'a mut EncoderState,
    command_index: usize,
}

impl<'a> Encoder<'a> {
    /// # Safety
    /// `state` and each encoded command must stay alive until `stream` has executed the command.
    pub unsafe fn new(
        current: &'a CurrentContext<'a>,
        stream: &'a Stream,
        state: &'a mut EncoderState,
        command_index: usize,
    ) -> Self {
        Self { current, stream, state, command_index }
    }

    pub fn encode_command(&mut self, command: &Command) -> Result<()> {
        let result = match command {
            Command::Launch(launch) => self.encode_launch(launch),
            Command::Copy(copy) => self.encode_copy(copy),
            Command::Fill(fill) => self.encode_fill(fill),
            Command::Map(map) => self.encode_map(map),
            Command::Unmap { memory: Some(memory), address } => self.encode_unmap(memory, *address),
            Command::Semaphore(command) => self.encode_semaphores(command),
            Command::Migrate(migrate)
                if let MigrateCommand::Svm { addresses, sizes: Some(sizes), flags } =
                    &**migrate =>
            {
                self.end_batch()?;
                let ranges = addresses.iter().zip(sizes);
                ranges.for_each(|(&start, &size)| {
                    prefetch(self.current, self.stream, start, size, *flags)
                });
                Ok(())
            }
            // There is one device, managed memory migrates on access, and imports are coherent.
            Command::Marker { .. }
            | Command::Unmap { memory: None, .. }
            | Command::Migrate(_)
            | Command::OwnershipTransfer(_) => Ok(()),
            Command::NativeKernel(_) => {
                bail!(CL_INVALID_OPERATION, "the cuda backend cannot run native kernels")
            }
            Command::HostFunction(_) | Command::Graph(_) | Command::NestedLaunch(_) => {
                bail!(CL_INVALID_OPERATION, "a host command was submitted to a backend queue")
            }
        };
        if let Some(timeline) = &mut self.state.batcher.timeline {
            timeline.end_command(self.current, self.stream, self.command_index);
        }
        result
    }

    /// Launches the collected nodes, so that another operation can follow them.
    pub fn end_batch(&mut self) -> Result<()> {
        self.state.batcher.end_batch(self.current, self.stream)
    }

    /// Precedes each operation of the command that is not a kernel launch.
    fn begin_operation(&mut self) -> Result<()> {
        self.end_batch()?;
        if let Some(timeline) = &mut self.state.batcher.timeline {
            timeline.begin_operation(self.current, self.stream);
        }
        Ok(())
    }

    fn push_node(&mut self, node: KernelNode) -> Result<()> {
        // SAFETY: the node refers to memory of the command or of the state.
        unsafe { self.state.batcher.push_node(self.current, self.stream, node, self.command_index) }
    }

    fn push_fill(&mut self, destination: Address, size: usize, pattern: &[u8]) -> Result<()> {
        self.push_node(self.state.transfer_kernels.create_fill_node(destination, size, pattern))
    }

    fn enqueue_copy(&mut self, copy: &BoxCopy) -> Result<()> {
        self.begin_operation()?;
        // SAFETY: the boxes lie in memory of the command or of the state.
        unsafe { copy.enqueue(self.current, self.stream) }
    }

    fn encode_launch(&mut self, launch: &Launch) -> Result<()> {
        let kernel = get_kernel(&launch.kernel)?;
        if !kernel.has_printf {
            let plan = LaunchPlan::new(self.current, launch, &kernel, Address::default())?;
            return plan.for_each_node(|node| self.push_node(node));
        }
        let buffer = match &self.state.printf_buffer {
            Some(buffer) => buffer.clone(),
            None => self.state.printf_buffer.insert(PrintfBuffer::allocate(self.current)?).clone(),
        };
        let plan = LaunchPlan::new(self.current, launch, &kernel, buffer.address())?;
        self.push_node(buffer.create_reset_node(&self.state.transfer_kernels))?;
        plan.for_each_node(|node| self.push_node(node))?;
        self.begin_operation()?;
        let formats = kernel.module.printf_formats.clone();
        // SAFETY: the state owns the buffer.
        unsafe { buffer.enqueue_output(self.current, self.stream, formats) }
    }

    fn encode_copy(&mut self, command: &CopyCommand) -> Result<()> {
        use MemoryLocation::{Host, Image};
        let extent = [command.get_row_size(), command.extent[1], command.extent[2]];
        if extent.contains(&0) {
            return Ok(());
        }
        let resolve = |location: &MemoryLocation, other: &MemoryLocation| {
            get_endpoint(location).map(|endpoint| match (endpoint, other) {
                (Endpoint::Linear { address, is_host: false, .. }, Image { .. }) => {
                    Endpoint::from_device_address(address, compute_packed_pitch(extent))
                }
                _ => endpoint,
            })
        };
        let copy = BoxCopy {
            source: resolve(&command.source, &command.destination)?,
            destination: resolve(&command.destination, &command.source)?,
            extent,
        };
        match (&command.source, &command.destination, copy.as_contiguous()) {
            (Host(source), Host(destination), _) => {
                // CUDA does not specify stream order for a copy within pageable memory.
                self.begin_operation()?;
                self.stream.synchronize(self.current)?;
                // SAFETY: the earlier commands have completed, and this one owns both regions.
                unsafe { destination.copy_from(source, extent[0], extent) };
                Ok(())
            }
            // The scheduler allows a small pageable source to be read at submission.
            (Host(source), _, Some((_, destination, size @ ..=MAX_PATTERN_SIZE)))
                if source.is_pageable =>
            {
                // SAFETY: no earlier command writes a pageable source, and the node copies it.
                self.push_fill(destination, size, &unsafe { source.span.as_bytes() }[..size])
            }
            (_, _, Some((source, destination, size @ ..=MAX_KERNEL_COPY_SIZE)))
                if !command.is_host_transfer() =>
            {
                let kernels = &self.state.transfer_kernels;
                self.push_node(kernels.create_copy_node(source, destination, size))
            }
            _ => self.enqueue_copy(&copy),
        }
    }

    fn encode_fill(&mut self, fill: &FillCommand) -> Result<()> {
        let (pixel, [width, rows, slices]) = match &fill.location {
            MemoryLocation::Image { memory, .. } => {
                let pixel = get_object(memory)?.get_image()?.format.encode_pixel(&fill.pattern);
                let [width, rows, slices] = fill.extent;
                let extent = [width * pixel.len(), rows, slices];
                (Some(pixel), extent)
            }
            _ => (None, fill.extent),
        };
        let pattern = pixel.as_ref().unwrap_or(&fill.pattern);
        let destination = match get_endpoint(&fill.location)? {
            Endpoint::Linear { address, is_host: false, .. } => {
                return self.push_fill(address, width, pattern);
            }
            Endpoint::Linear { address, .. } => {
                bail!(CL_INVALID_VALUE, "address {:#x} is not in an SVM allocation", address.0)
            }
            array @ Endpoint::Array { .. } => array,
        };

        // A kernel cannot write a read-only array, so rows of the colour are copied into it.
        let rows_per_copy = rows.min(FILL_BUFFER_SIZE / width);
        ensure!(rows_per_copy > 0, CL_OUT_OF_RESOURCES, "cannot fill a row of {width} bytes");
        let buffer = match &self.state.fill_buffer {
            Some(buffer) => buffer.address(),
            None => {
                let buffer = DeviceMemory::allocate(self.current, FILL_BUFFER_SIZE)?;
                self.state.fill_buffer.insert(buffer).address()
            }
        };
        self.push_fill(buffer, width * rows_per_copy, pattern)?;
        for slice in 0..slices {
            for row in (0..rows).step_by(rows_per_copy) {
                let extent = [width, rows_per_copy.min(rows - row), 1];
                let source = Endpoint::from_device_address(buffer, compute_packed_pitch(extent));
                let destination = destination.offset_by(row, slice);
                self.enqueue_copy(&BoxCopy { source, destination, extent })?;
            }
        }
        Ok(())
    }

    fn encode_map(&mut self, map: &MapCommand) -> Result<()> {
        let device = get_endpoint(&map.location)?;
        let layout = map.location.get_image_layout();
        let pixel_size = layout.map_or(1, |layout| layout.pixel_size);
        let to_bytes = |[x, y, z]: [usize; 3]| [x * pixel_size, y, z];
        // The shadow of an image has the layout of a packed copy of the whole image.
        let pitch = layout.map_or([0; 2], |layout| compute_packed_pitch(to_bytes(layout.extent)));
        let set_result = |address| {
            let pitch = layout.map_or(pitch, |layout| layout.to_row_and_slice_pitch(pitch));
            map.result.get_or_init(|| MappedRegion { address, pitch });
            Ok(())
        };
        let root_object = map.location.as_memory().map(|memory| get_object(memory.get_root()));
        let root_object = root_object.transpose()?.filter(|object| !object.is_host_resident());
        let (memory, root_object) = match (map.location.as_memory().zip(root_object), device) {
            (Some(found), _) => found,
            (None, Endpoint::Linear { address, .. }) => return set_result(address),
            (None, Endpoint::Array { .. }) => bail!(CL_MAP_FAILURE, "an array has no host address"),
        };

        let offset = match device {
            Endpoint::Linear { address, .. } => address.0 - get_address(memory.get_root()).0,
            Endpoint::Array { origin: [x, y, z], .. } => x + y * pitch[0] + z * pitch[1],
        };
        let extent = to_bytes(map.extent);
        let size = compute_span_size(extent[0], extent, pitch).unwrap_or_default();
        let mut mappings = root_object.mappings.lock();
        let shadow =
            mappings.get_shadow(self.current, offset..offset + size, memory.get_root().size)?;
        let address = shadow.get_address(offset);
        let host = Endpoint::Linear { address, pitch, is_host: true };
        if map.flags != CL_MAP_WRITE_INVALIDATE_REGION {
            self.enqueue_copy(&BoxCopy { source: device, destination: host, extent })?;
        } else {
            // An error of an earlier node must not leave a mapping behind.
            self.end_batch()?;
        }
        let write_back = (map.flags != CL_MAP_READ).then_some(BoxCopy {
            source: host,
            destination: device,
            extent,
        });
        let resource_id = memory.resource.id;
        mappings.add_mapping(Mapping { resource_id, address, write_back, shadow });
        set_result(address)
    }

    fn encode_unmap(&mut self, memory: &Mem, address: Address) -> Result<()> {
        let root_object = get_object(memory.get_root())?;
        if root_object.is_host_resident() {
            return Ok(());
        }
        // The lock keeps the shadow from being freed until the copy is on the stream.
        let mut mappings = root_object.mappings.lock();
        let mapping = mappings.remove_mapping(memory.resource.id, address)?;
        mapping.write_back.map_or(Ok(()), |copy| self.enqueue_copy(&copy))
    }

    fn encode_semaphores(&mut self, command: &SemaphoreCommand) -> Result<()> {
        self.begin_operation()?;
        for resource in &command.semaphores {
            let semaphore = get_semaphore(resource)?;
            self.state.has_external_wait |= command.action == SemaphoreAction::Wait
                && matches!(*semaphore, Semaphore::Imported(_));
            let events = &self.state.semaphore_events;
            // SAFETY: the command owns the semaphore.
            unsafe { semaphore.enqueue(self.current, self.stream, events, command.action) }?;
        }
        Ok(())
    }
}
