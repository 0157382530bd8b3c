//! Memory objects. The handle of a buffer's resource is its device address.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;

use super::allocation::{DeviceMemory, ImportedMemory, PinnedMemory, is_device_accessible};
use super::copy::{BoxCopy, Endpoint};
use super::device::{CurrentContext, Handle, ReleaseHooks};
use super::image::{Image, ImageStorage};
use super::mapping::MappingTable;
use super::stream::Stream;
use crate::backend::{Allocation, Property};
use crate::cl::*;
use crate::command::{
    Address, Extent, HostSpan, ImageLayout, Mem, Memory, MemoryLocation, MemoryView, NativeHandle,
    Pitch, Registry,
};
use crate::error::Result;

/// The flags of `cl_nv_create_buffer`.
const LOCATION_HOST_NV: cl_bitfield = 1 << 0;
const PINNED_NV: cl_bitfield = 1 << 1;

static MEMORY_OBJECTS: Registry<MemoryObject> = Registry::new();

enum Storage {
    Device(DeviceMemory),
    Pinned(PinnedMemory),
    Imported(ImportedMemory),
    Image(Image),
    /// Part of the parent's memory.
    SubBuffer(Address),
    /// The application's pinned or managed memory.
    HostPointer(Address),
}

impl Storage {
    /// Null for an array.
    fn get_address(&self) -> Address {
        match self {
            Self::Device(memory) => memory.address(),
            Self::Pinned(memory) => memory.address(),
            Self::Imported(memory) => memory.mapping.address(),
            Self::SubBuffer(address)
            | Self::HostPointer(address)
            | Self::Image(Image { storage: ImageStorage::Linear(address), .. }) => *address,
            Self::Image(_) => Address::default(),
        }
    }
}

pub struct MemoryObject {
    storage: Storage,
    pub mappings: Mutex<MappingTable>,
    // Last, so that the hooks run after the memory is freed.
    pub release_hooks: ReleaseHooks,
}

impl MemoryObject {
    pub fn get_image(&self) -> Result<&Image> {
        match &self.storage {
            Storage::Image(image) => Ok(image),
            _ => bail!(CL_INVALID_MEM_OBJECT, "the memory object is not an image"),
        }
    }

    /// Whether the host can access the memory at its device address.
    pub fn is_host_resident(&self) -> bool {
        matches!(self.storage, Storage::Pinned(_) | Storage::HostPointer(_))
    }
}

pub fn get_object(memory: &Memory) -> Result<Arc<MemoryObject>> {
    MEMORY_OBJECTS.get(&memory.resource)
}

/// Null for an image in an array.
pub fn get_address(memory: &Memory) -> Address {
    Address(memory.resource.handle().0)
}

pub fn compute_packed_pitch([width, rows, _]: Extent) -> Pitch {
    [width, width * rows]
}

pub fn get_endpoint(location: &MemoryLocation) -> Result<Endpoint> {
    Ok(match *location {
        MemoryLocation::Buffer { ref memory, pitch, .. } => {
            let address = get_address(memory).add_offset(location.get_byte_offset());
            Endpoint::from_device_address(address, pitch)
        }
        MemoryLocation::Svm(address) => Endpoint::from_device_address(address, [0; 2]),
        MemoryLocation::Host(ref host) => {
            Endpoint::Linear { address: host.span.start(), pitch: host.pitch, is_host: true }
        }
        MemoryLocation::Image { ref memory, origin: [x, y, z] } => {
            let object = get_object(memory)?;
            let image = object.get_image()?;
            let x = x * image.layout.pixel_size;
            match &image.storage {
                ImageStorage::Linear(address) => {
                    Endpoint::from_device_address(address.add_offset(x), [0; 2])
                }
                ImageStorage::Array(array) => Endpoint::Array {
                    array: Handle(array.handle()),
                    origin: [x, y, z],
                    is_1d_array: image.layout.kind == CL_MEM_OBJECT_IMAGE1D_ARRAY,
                },
            }
        }
    })
}

/// `upload_stream` copies the initial contents, before this returns.
pub fn allocate_memory(
    current: &CurrentContext,
    upload_stream: &Stream,
    request: &Allocation,
) -> Result<Mem> {
    let allocator = Allocator { current, upload_stream };
    match *request {
        Allocation::Buffer { flags, size, host } => allocator.create_buffer(flags, 0, size, host),
        Allocation::Pinned { size } => allocator.create_buffer(0, LOCATION_HOST_NV, size, None),
        Allocation::PlacedBuffer { flags, placement, size, host } => {
            ensure!(
                placement & !(LOCATION_HOST_NV | PINNED_NV) == 0,
                CL_INVALID_VALUE,
                "flags_NV {placement:#x} has unknown bits"
            );
            allocator.create_buffer(flags, placement, size, host)
        }
        Allocation::SubBuffer { parent, offset, size, .. } => {
            let storage = Storage::SubBuffer(get_address(parent).add_offset(offset));
            Ok(register_memory(storage, size, Some(MemoryView { parent: parent.clone(), offset })))
        }
        Allocation::Image { flags, layout, pitch, host, parent } => {
            allocator.create_image(flags, layout, host.map(|host| (host, pitch)), parent)
        }
        Allocation::ImportedBuffer { size, properties, .. } => {
            let memory = ImportedMemory::import(current, find_descriptor(properties)?, size)?;
            Ok(register_memory(Storage::Imported(memory), size, None))
        }
        Allocation::MipmappedImage { .. } => {
            bail!(CL_INVALID_IMAGE_DESCRIPTOR, "the cuda backend has no mipmapped images")
        }
        Allocation::ImportedImage { .. } => {
            bail!(CL_INVALID_PROPERTY, "the cuda backend cannot import an image")
        }
        Allocation::Pipe { .. } => bail!(CL_INVALID_OPERATION, "the cuda backend has no pipes"),
    }
}

fn find_descriptor(properties: &[Property]) -> Result<cl_properties> {
    let descriptor = properties.iter().find_map(|property| match *property {
        Property::Value(name, value) => {
            (name == u64::from(CL_EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR)).then_some(value)
        }
        _ => None,
    });
    descriptor.ok_or_else(|| {
        error!(
            CL_INVALID_PROPERTY,
            "the cuda backend imports only CL_EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR"
        )
    })
}

/// Other memory with `CL_MEM_USE_HOST_PTR` is on the device. It is not externally accessible, so the
/// objects layer maps it by copying to and from the host pointer.
fn register_memory(storage: Storage, size: usize, view: Option<MemoryView>) -> Mem {
    let handle = NativeHandle(storage.get_address().0);
    let image = if let Storage::Image(image) = &storage { Some(image.layout) } else { None };
    let is_imported = matches!(storage, Storage::Imported(_));
    let object =
        MemoryObject { storage, mappings: Mutex::default(), release_hooks: Default::default() };
    Arc::new(Memory {
        is_externally_accessible: is_imported || object.is_host_resident(),
        resource: MEMORY_OBJECTS.register(handle, object),
        size,
        image,
        is_reusable: AtomicBool::new(true),
        is_address_retained: AtomicBool::new(false),
        view,
    })
}

struct Allocator<'a> {
    current: &'a CurrentContext<'a>,
    upload_stream: &'a Stream,
}

impl Allocator<'_> {
    fn create_buffer(
        &self,
        flags: cl_mem_flags,
        placement: cl_bitfield,
        size: usize,
        host: Option<&HostSpan>,
    ) -> Result<Mem> {
        let uses_host_pointer = flags & CL_MEM_USE_HOST_PTR != 0;
        if let Some(start) = host.map(HostSpan::start).filter(|_| uses_host_pointer)
            && is_device_accessible(self.current, start)
            && is_device_accessible(self.current, start.add_offset(size - 1))
        {
            return Ok(register_memory(Storage::HostPointer(start), size, None));
        }
        let storage = match placement & LOCATION_HOST_NV != 0 && !uses_host_pointer {
            true => Storage::Pinned(PinnedMemory::allocate(self.current, size)?),
            false => Storage::Device(DeviceMemory::allocate(self.current, size)?),
        };
        let memory = register_memory(storage, size, None);
        if let Some(host) = host {
            let destination = MemoryLocation::from_buffer_offset(memory.clone(), 0);
            self.upload(host, [size; 2], &destination, [size, 1, 1])?;
        }
        Ok(memory)
    }

    /// `host` comes with OpenCL's row and slice pitch, where 0 means packed.
    fn create_image(
        &self,
        flags: cl_mem_flags,
        layout: ImageLayout,
        host: Option<(&HostSpan, Option<Pitch>)>,
        parent: Option<&Mem>,
    ) -> Result<Mem> {
        ensure!(
            parent.is_none() || layout.kind == CL_MEM_OBJECT_IMAGE1D_BUFFER,
            CL_INVALID_OPERATION,
            "the cuda backend cannot create image type {:#x} from a memory object",
            layout.kind
        );
        let buffer = parent.map(|parent| get_address(parent));
        let storage = Storage::Image(Image::new(self.current, layout, flags, buffer)?);
        let view = parent.map(|parent| MemoryView { parent: parent.clone(), offset: 0 });
        let memory = register_memory(storage, layout.get_byte_count(), view);
        if let Some((host, pitch)) = host {
            let [width, rows, slices] = layout.extent;
            let (width, [row_pitch, slice_pitch]) =
                (width * layout.pixel_size, pitch.unwrap_or_default());
            let row_pitch = row_pitch.max(width);
            let slice_pitch = match layout.kind {
                CL_MEM_OBJECT_IMAGE1D_ARRAY => slice_pitch.max(row_pitch),
                _ => slice_pitch.max(row_pitch * rows),
            };
            let pitch = layout.to_axis_pitch(row_pitch, slice_pitch, layout.extent);
            let destination = MemoryLocation::Image { memory: memory.clone(), origin: [0; 3] };
            self.upload(host, pitch, &destination, [width, rows, slices])?;
        }
        Ok(memory)
    }

    fn upload(
        &self,
        host: &HostSpan,
        pitch: Pitch,
        destination: &MemoryLocation,
        extent: Extent,
    ) -> Result<()> {
        let source = Endpoint::Linear { address: host.start(), pitch, is_host: true };
        let copy = BoxCopy { source, destination: get_endpoint(destination)?, extent };
        // SAFETY: the span was sized from the same extent and pitch, and the copy is waited for.
        let result = unsafe { copy.enqueue(self.current, self.upload_stream) };
        result.and(self.upload_stream.synchronize(self.current))
    }
}
