//! Translates commands to the vendor's enqueue calls.
//!
//! A command has been validated against the sizes of its memory objects, and keeps its host spans
//! valid until it completes. Each enqueue call here relies on that for soundness.

use std::ffi::c_void;
use std::ptr::null;

use super::dispatch_table::as_list_pointer;
use super::memory::{get_handle, get_handles, update_mapping_count};
use super::vendor_context::VendorContext;
use crate::cl::*;
use crate::command::{
    Address, Command, CopyCommand, FillCommand, MapCommand, MappedRegion, Mem, MemoryLocation,
    MigrateCommand, NativeKernelCommand, NdRange, OwnershipDirection, OwnershipTransfer, Pitch,
    SemaphoreAction, SemaphoreCommand,
};
use crate::error::Result;

/// The arguments that every enqueue call shares.
pub struct Enqueuer<'a> {
    pub context: &'a VendorContext,
    pub queue: cl_command_queue,
    pub wait_list: &'a [cl_event],
    pub event: *mut cl_event,
}

/// Calls an enqueue function of the dispatch table, or of the table before `=>`.
macro_rules! enqueue {
    ($enqueuer:ident.$name:ident($($arg:expr),*)) => { enqueue!(call, $enqueuer.$name($($arg),*)) };
    ($invoke:ident, $enqueuer:ident.$name:ident($($arg:expr),*)) => { enqueue!(@$invoke, $enqueuer.context.table, $enqueuer.$name($($arg),*)) };
    ($table:ident => $enqueuer:ident.$name:ident($($arg:expr),*)) => { enqueue!(@call, $table, $enqueuer.$name($($arg),*)) };
    (@$invoke:ident, $table:expr, $enqueuer:ident.$name:ident($($arg:expr),*)) => {
        $invoke!($table, $name($enqueuer.queue, $($arg,)* $enqueuer.wait_list.len() as cl_uint, as_list_pointer($enqueuer.wait_list), $enqueuer.event))
    };
}

impl Enqueuer<'_> {
    /// Enqueues any command except a launch. Not inlined, so that the launch path stays small.
    #[inline(never)]
    pub fn enqueue_command(&self, command: &Command) -> Result<()> {
        match command {
            // SAFETY: only live handles are passed.
            Command::Marker { .. } => unsafe { enqueue!(self.clEnqueueMarkerWithWaitList()) },
            Command::Copy(copy) => self.enqueue_copy(copy),
            Command::Fill(fill) => self.enqueue_fill(fill),
            Command::NativeKernel(native_kernel) => self.enqueue_native_kernel(native_kernel),
            Command::Map(map) => self.enqueue_map(map),
            Command::Migrate(migrate) => self.enqueue_migrate(migrate),
            Command::Semaphore(command) => self.enqueue_semaphores(command),
            Command::OwnershipTransfer(transfer) => self.enqueue_ownership_transfer(transfer),
            // SAFETY: the address came from a map of the same memory.
            Command::Unmap { memory, address } => unsafe {
                match memory {
                    Some(memory) => enqueue!(
                        self.clEnqueueUnmapMemObject(get_handle(memory), address.as_pointer())
                    )
                    .map(|()| update_mapping_count(memory, -1)),
                    None => enqueue!(self.clEnqueueSVMUnmap(address.as_pointer())),
                }
            },
            Command::Launch(_)
            | Command::HostFunction(_)
            | Command::Graph(_)
            | Command::NestedLaunch(_) => {
                bail!(
                    CL_INVALID_OPERATION,
                    "enqueue_command cannot enqueue a launch, a host function or a command graph"
                )
            }
        }
    }

    fn is_vendor_usm(&self, location: &MemoryLocation) -> bool {
        get_pointer(location)
            .is_ok_and(|pointer| self.context.is_vendor_usm(Address::from_pointer(pointer)))
    }

    fn enqueue_migrate(&self, migrate: &MigrateCommand) -> Result<()> {
        match migrate {
            MigrateCommand::Objects { memories, flags } => {
                let handles = get_handles(memories);
                // SAFETY: the list is a local.
                unsafe {
                    enqueue!(self.clEnqueueMigrateMemObjects(
                        handles.len() as cl_uint,
                        handles.as_ptr(),
                        *flags
                    ))
                }
            }
            MigrateCommand::Svm { addresses, sizes: Some(sizes), flags }
                if let ([address], [size]) = (&addresses[..], &sizes[..])
                    && self.context.is_vendor_usm(*address) =>
            {
                let functions = self.context.get_extension_table();
                // SAFETY: only live handles and values are passed.
                unsafe {
                    enqueue!(functions => self.clEnqueueMigrateMemINTEL(address.as_pointer(), *size, *flags))
                }
                // It is a hint, and before version 1.2 of the extension, `flags` could not be 0.
                .or_else(|_| self.enqueue_command(&Command::MARKER))
            }
            MigrateCommand::Svm { addresses, sizes, flags } => {
                let sizes = as_list_pointer(sizes.as_deref().unwrap_or_default());
                let pointers = addresses.as_ptr().cast_mut().cast();
                // SAFETY: an address has a pointer's layout, and the two lists are equally long.
                unsafe {
                    enqueue!(self.clEnqueueSVMMigrateMem(
                        addresses.len() as cl_uint,
                        pointers,
                        sizes,
                        *flags
                    ))
                }
            }
        }
    }

    fn enqueue_copy(&self, copy: &CopyCommand) -> Result<()> {
        use MemoryLocation::*;
        let (size, region, is_linear) = (copy.extent[0], copy.extent.as_ptr(), copy.is_linear());
        let (source_offset, destination_offset) =
            (copy.source.get_byte_offset(), copy.destination.get_byte_offset());
        let host_origin = [0; 3].as_ptr();
        let get_image_pitch = |image: &MemoryLocation, pitch: Pitch| {
            image.get_image_layout().map_or(pitch, |image| image.to_row_and_slice_pitch(pitch))
        };
        // SAFETY: see the module's comment.
        unsafe {
            match (&copy.source, &copy.destination) {
                (Buffer { memory, .. }, Host(host)) if is_linear => {
                    enqueue!(self.clEnqueueReadBuffer(
                        get_handle(memory),
                        CL_FALSE,
                        source_offset,
                        size,
                        host.span.start().as_pointer()
                    ))
                }
                (Host(host), Buffer { memory, .. }) if is_linear => {
                    enqueue!(self.clEnqueueWriteBuffer(
                        get_handle(memory),
                        CL_FALSE,
                        destination_offset,
                        size,
                        host.span.start().as_pointer()
                    ))
                }
                (Buffer { memory: source, .. }, Buffer { memory: destination, .. })
                    if is_linear =>
                {
                    enqueue!(self.clEnqueueCopyBuffer(
                        get_handle(source),
                        get_handle(destination),
                        source_offset,
                        destination_offset,
                        size
                    ))
                }
                (Buffer { memory, origin, pitch: [row_pitch, slice_pitch] }, Host(host)) => {
                    let ([host_row_pitch, host_slice_pitch], host) =
                        (host.pitch, host.span.start().as_pointer());
                    enqueue!(self.clEnqueueReadBufferRect(
                        get_handle(memory),
                        CL_FALSE,
                        origin.as_ptr(),
                        host_origin,
                        region,
                        *row_pitch,
                        *slice_pitch,
                        host_row_pitch,
                        host_slice_pitch,
                        host
                    ))
                }
                (Host(host), Buffer { memory, origin, pitch: [row_pitch, slice_pitch] }) => {
                    let ([host_row_pitch, host_slice_pitch], host) =
                        (host.pitch, host.span.start().as_pointer());
                    enqueue!(self.clEnqueueWriteBufferRect(
                        get_handle(memory),
                        CL_FALSE,
                        origin.as_ptr(),
                        host_origin,
                        region,
                        *row_pitch,
                        *slice_pitch,
                        host_row_pitch,
                        host_slice_pitch,
                        host
                    ))
                }
                (
                    Buffer { memory: source, origin: source_origin, pitch: source_pitch },
                    Buffer {
                        memory: destination,
                        origin: destination_origin,
                        pitch: destination_pitch,
                    },
                ) => {
                    enqueue!(self.clEnqueueCopyBufferRect(
                        get_handle(source),
                        get_handle(destination),
                        source_origin.as_ptr(),
                        destination_origin.as_ptr(),
                        region,
                        source_pitch[0],
                        source_pitch[1],
                        destination_pitch[0],
                        destination_pitch[1]
                    ))
                }
                (Image { memory, origin }, Host(host)) => {
                    let [row_pitch, slice_pitch] = get_image_pitch(&copy.source, host.pitch);
                    enqueue!(self.clEnqueueReadImage(
                        get_handle(memory),
                        CL_FALSE,
                        to_image_origin(memory, origin).as_ptr(),
                        region,
                        row_pitch,
                        slice_pitch,
                        host.span.start().as_pointer()
                    ))
                }
                (Host(host), Image { memory, origin }) => {
                    let [row_pitch, slice_pitch] = get_image_pitch(&copy.destination, host.pitch);
                    enqueue!(self.clEnqueueWriteImage(
                        get_handle(memory),
                        CL_FALSE,
                        to_image_origin(memory, origin).as_ptr(),
                        region,
                        row_pitch,
                        slice_pitch,
                        host.span.start().as_pointer()
                    ))
                }
                (
                    Image { memory: source, origin: source_origin },
                    Image { memory: destination, origin: destination_origin },
                ) => {
                    enqueue!(self.clEnqueueCopyImage(
                        get_handle(source),
                        get_handle(destination),
                        to_image_origin(source, source_origin).as_ptr(),
                        to_image_origin(destination, destination_origin).as_ptr(),
                        region
                    ))
                }
                (Image { memory: source, origin }, Buffer { memory: destination, .. }) => {
                    enqueue!(self.clEnqueueCopyImageToBuffer(
                        get_handle(source),
                        get_handle(destination),
                        to_image_origin(source, origin).as_ptr(),
                        region,
                        destination_offset
                    ))
                }
                (Buffer { memory: source, .. }, Image { memory: destination, origin }) => {
                    enqueue!(self.clEnqueueCopyBufferToImage(
                        get_handle(source),
                        get_handle(destination),
                        source_offset,
                        to_image_origin(destination, origin).as_ptr(),
                        region
                    ))
                }
                (source, destination)
                    if self.is_vendor_usm(source) || self.is_vendor_usm(destination) =>
                {
                    let (source, destination) = (get_pointer(source)?, get_pointer(destination)?);
                    let functions = self.context.get_extension_table();
                    enqueue!(functions => self.clEnqueueMemcpyINTEL(CL_FALSE, destination, source, size))
                }
                (source, destination) => {
                    enqueue!(self.clEnqueueSVMMemcpy(
                        CL_FALSE,
                        get_pointer(destination)?,
                        get_pointer(source)?,
                        size
                    ))
                }
            }
        }
    }

    fn enqueue_fill(&self, FillCommand { location, extent, pattern }: &FillCommand) -> Result<()> {
        // Vendors load the pattern as the vector type of its size.
        #[repr(align(128))]
        struct AlignedPattern([u8; 128]);
        let mut aligned = AlignedPattern([0; 128]);
        aligned.0[..pattern.len()].copy_from_slice(pattern);
        let pattern_ptr = aligned.0.as_ptr().cast();
        // SAFETY: the vendor copies the pattern before it returns; otherwise see the module's comment.
        unsafe {
            match location {
                MemoryLocation::Buffer { memory, .. } => enqueue!(self.clEnqueueFillBuffer(
                    get_handle(memory),
                    pattern_ptr,
                    pattern.len(),
                    location.get_byte_offset(),
                    extent[0]
                )),
                MemoryLocation::Image { memory, origin } => enqueue!(self.clEnqueueFillImage(
                    get_handle(memory),
                    pattern_ptr,
                    to_image_origin(memory, origin).as_ptr(),
                    extent.as_ptr()
                )),
                MemoryLocation::Svm(address) if self.is_vendor_usm(location) => {
                    let (functions, pointer) =
                        (self.context.get_extension_table(), address.as_pointer());
                    enqueue!(functions => self.clEnqueueMemFillINTEL(pointer, pattern_ptr, pattern.len(), extent[0]))
                }
                _ => enqueue!(self.clEnqueueSVMMemFill(
                    get_pointer(location)?,
                    pattern_ptr,
                    pattern.len(),
                    extent[0]
                )),
            }
        }
    }

    pub fn enqueue_kernel(&self, kernel: cl_kernel, range: &NdRange) -> Result<()> {
        let offset = if range.offset == [0; 3] { null() } else { range.offset.as_ptr() };
        let local = range.local.as_ref().map_or(null(), |local| local.as_ptr());
        // SAFETY: the sizes have three entries, and the kernel's arguments are locked.
        unsafe {
            enqueue!(self.clEnqueueNDRangeKernel(
                kernel,
                range.dimensions,
                offset,
                range.global.as_ptr(),
                local
            ))
        }
    }

    fn enqueue_native_kernel(&self, native_kernel: &NativeKernelCommand) -> Result<()> {
        let mut argument_block = native_kernel.argument_block.clone();
        let mut handles = Vec::new();
        for (offset, memory) in &native_kernel.buffers {
            let handle = get_handle(memory);
            argument_block[*offset..][..size_of::<cl_mem>()]
                .copy_from_slice(&handle.expose_provenance().to_ne_bytes());
            handles.push(handle);
        }
        let locations: Vec<*const c_void> = native_kernel
            .buffers
            .iter()
            .map(|(offset, _)| argument_block[*offset..].as_ptr().cast())
            .collect();
        let (arguments, locations) = (
            as_list_pointer(&argument_block).cast_mut().cast(),
            as_list_pointer(&locations).cast_mut(),
        );
        // SAFETY: the locations lie in the block, which the vendor copies before it returns.
        unsafe {
            enqueue!(self.clEnqueueNativeKernel(
                Some(native_kernel.function),
                arguments,
                argument_block.len(),
                handles.len() as cl_uint,
                as_list_pointer(&handles),
                locations
            ))
        }
    }

    fn enqueue_map(
        &self,
        &MapCommand { ref location, ref extent, flags, ref result }: &MapCommand,
    ) -> Result<()> {
        let (mut row_pitch, mut slice_pitch) = (0, 0);
        // SAFETY: the pitches are locals; otherwise see the module's comment.
        let address = unsafe {
            match location {
                MemoryLocation::Buffer { memory, .. } => enqueue!(
                    create,
                    self.clEnqueueMapBuffer(
                        get_handle(memory),
                        CL_FALSE,
                        flags,
                        location.get_byte_offset(),
                        extent[0]
                    )
                )?,
                MemoryLocation::Image { memory, origin } => enqueue!(
                    create,
                    self.clEnqueueMapImage(
                        get_handle(memory),
                        CL_FALSE,
                        flags,
                        to_image_origin(memory, origin).as_ptr(),
                        extent.as_ptr(),
                        &mut row_pitch,
                        &mut slice_pitch
                    )
                )?,
                _ => enqueue!(self.clEnqueueSVMMap(
                    CL_FALSE,
                    flags,
                    get_pointer(location)?,
                    extent[0]
                ))
                .and(get_pointer(location))?,
            }
        };
        location.as_memory().inspect(|memory| update_mapping_count(memory, 1));
        result.get_or_init(|| MappedRegion {
            address: Address::from_pointer(address),
            pitch: [row_pitch, slice_pitch],
        });
        Ok(())
    }

    fn enqueue_semaphores(&self, command: &SemaphoreCommand) -> Result<()> {
        let functions = self.context.get_extension_table();
        let handles: Vec<_> =
            command.semaphores.iter().map(|semaphore| semaphore.handle().as_pointer()).collect();
        let (count, handles) = (handles.len() as cl_uint, handles.as_ptr());
        // SAFETY: the list is a local, and binary semaphores need no payloads.
        unsafe {
            match command.action {
                SemaphoreAction::Signal => {
                    enqueue!(functions => self.clEnqueueSignalSemaphoresKHR(count, handles, null()))
                }
                SemaphoreAction::Wait => {
                    enqueue!(functions => self.clEnqueueWaitSemaphoresKHR(count, handles, null()))
                }
            }
        }
    }

    fn enqueue_ownership_transfer(
        &self,
        OwnershipTransfer { direction, memories, .. }: &OwnershipTransfer,
    ) -> Result<()> {
        let functions = self.context.get_extension_table();
        let handles = get_handles(memories);
        let (count, handles) = (handles.len() as cl_uint, handles.as_ptr());
        // SAFETY: the list is a local.
        unsafe {
            match direction {
                OwnershipDirection::Acquire => {
                    enqueue!(functions => self.clEnqueueAcquireExternalMemObjectsKHR(count, handles))
                }
                OwnershipDirection::Release => {
                    enqueue!(functions => self.clEnqueueReleaseExternalMemObjectsKHR(count, handles))
                }
            }
        }
    }
}

/// The element after the image's own coordinates selects the mip level.
fn to_image_origin(image: &Mem, &[x, y, z]: &[usize; 3]) -> [usize; 4] {
    let mut origin = [x, y, z, 0];
    image.image.inspect(|layout| origin[layout.get_axis_count()] = layout.mip_level as usize);
    origin
}

fn get_pointer(location: &MemoryLocation) -> Result<*mut c_void> {
    match location {
        MemoryLocation::Svm(address) => Ok(address.as_pointer()),
        MemoryLocation::Host(host) => Ok(host.span.start().as_pointer()),
        _ => bail!(
            CL_INVALID_OPERATION,
            "an SVM command requires a pointer, but location is a memory object"
        ),
    }
}
