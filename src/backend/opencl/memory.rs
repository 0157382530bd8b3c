//! The vendor's memory objects.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering::*};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;

use super::dispatch_table::OwnedHandle;
use super::properties::encode_properties;
use super::vendor_context::{ReleaseHooks, VendorContext};
use crate::backend::{Allocation, Hook};
use crate::cl::*;
use crate::command::{
    HostSpan, ImageLayout, Mem, Memory, MemoryView, NativeHandle, Pitch, Registry, Resource,
};
use crate::error::Result;

pub static MEMORY_OBJECTS: Registry<MemoryObject> = Registry::new();

pub struct MemoryObject {
    pub owner: Mutex<OwnedHandle>,
    /// The sub-buffers, which relocation replaces too.
    pub views: Mutex<Vec<Weak<Memory>>>,
    /// A mapped buffer cannot be relocated.
    pub mapping_count: AtomicIsize,
    /// Set by relocation.
    pub cuda_mapping: OnceLock<Resource>,
    pub context: Arc<VendorContext>,
    /// The vendor uses the application's memory until it calls the destructor callback.
    uses_host_pointer: bool,
    release_hooks: Mutex<ReleaseHooks>,
}

pub fn get_handle(memory: &Memory) -> cl_mem {
    memory.resource.handle().as_pointer()
}

pub fn get_handles(memories: &[Mem]) -> Vec<cl_mem> {
    memories.iter().map(|memory| get_handle(memory)).collect()
}

/// Permanently prevents the relocation of `memory`.
pub fn prevent_relocation(memory: &Mem) {
    memory.get_root().is_address_retained.store(true, Relaxed);
}

/// `delta` is 1 for a map and -1 for an unmap.
pub fn update_mapping_count(memory: &Mem, delta: isize) {
    if let Ok(root) = MEMORY_OBJECTS.get(&memory.get_root().resource) {
        root.mapping_count.fetch_add(delta, Relaxed);
    }
}

pub fn allocate_memory(context: &Arc<VendorContext>, request: &Allocation) -> Result<Mem> {
    let (Allocation::SubBuffer { parent, .. } | Allocation::Image { parent: Some(parent), .. }) =
        *request
    else {
        return create_memory(context, request);
    };
    // The parent must not be relocated while a view of it is created.
    let root = MEMORY_OBJECTS.get(&parent.get_root().resource)?;
    let mut views = root.views.lock();
    let view = create_memory(context, request)?;
    if view.image.is_some() {
        prevent_relocation(parent);
    } else {
        if views.len() == views.capacity() {
            // Upgrading could make this thread drop a view while it holds the lock.
            views.retain(|view| Weak::strong_count(view) > 0);
            let live_count = views.len();
            views.reserve(live_count);
        }
        views.push(Arc::downgrade(&view));
    }
    Ok(view)
}

fn create_memory(context: &Arc<VendorContext>, request: &Allocation) -> Result<Mem> {
    let (table, raw_context) = (context.table, context.handle.raw());
    let create_view = |parent: &Mem, offset| MemoryView { parent: parent.clone(), offset };
    let (flags, size, image, view, object) = match *request {
        Allocation::Buffer { flags, size, host } => {
            (flags, size, None, None, create_buffer(context, flags, size, host)?)
        }
        Allocation::Pinned { size } => {
            let flags = CL_MEM_ALLOC_HOST_PTR;
            (flags, size, None, None, create_buffer(context, flags, size, None)?)
        }
        Allocation::SubBuffer { flags, parent, offset, size } => (
            flags,
            size,
            None,
            Some(create_view(parent, offset)),
            create_sub_buffer(context, get_handle(parent), flags, offset, size)?,
        ),
        Allocation::Image { flags, layout, pitch, host, parent } => {
            let image_desc = to_image_desc(
                &layout,
                pitch,
                parent.map_or(null_mut(), |parent| get_handle(parent)),
            );
            // SAFETY: the host span was sized from the same layout and pitch.
            let image = unsafe {
                create!(table, clCreateImage(raw_context, flags, &to_image_format(&layout), &image_desc, get_host_pointer(host)) => clReleaseMemObject)
            }?;
            (
                flags,
                layout.get_byte_count(),
                Some(layout),
                parent.map(|parent| create_view(parent, 0)),
                image,
            )
        }
        Allocation::MipmappedImage { flags, layout, level_count } => {
            let mut image_desc = to_image_desc(&layout, None, null_mut());
            image_desc.num_mip_levels = level_count;
            // SAFETY: the pointers are to locals.
            let image = unsafe {
                create!(table, clCreateImage(raw_context, flags, &to_image_format(&layout), &image_desc, null_mut()) => clReleaseMemObject)
            }?;
            (flags, layout.get_byte_count(), Some(layout), None, image)
        }
        Allocation::Pipe { flags, packet_size, packets } => {
            // SAFETY: only a live handle and values are passed.
            let pipe = unsafe {
                create!(table, clCreatePipe(raw_context, flags, packet_size, packets, null()) => clReleaseMemObject)
            }?;
            (flags, packet_size as usize * packets as usize, None, None, pipe)
        }
        Allocation::PlacedBuffer { flags, placement, size, host } => {
            // SAFETY: the host span has `size` bytes, and a new buffer has one reference.
            let buffer = unsafe {
                let raw_buffer = create!(
                    context.get_extension_table(),
                    clCreateBufferNV(raw_context, flags, placement, size, get_host_pointer(host))
                )?;
                OwnedHandle::new(table, raw_buffer, table.clReleaseMemObject)
            };
            (flags, size, None, None, buffer)
        }
        Allocation::ImportedBuffer { flags, size, properties } => {
            let properties = encode_properties(context, properties);
            // SAFETY: the properties are zero-terminated.
            let buffer = unsafe {
                create!(table, clCreateBufferWithProperties(raw_context, properties.as_ptr(), flags, size, null_mut()) => clReleaseMemObject)
            }?;
            (flags, size, None, None, buffer)
        }
        Allocation::ImportedImage { flags, layout, pitch, properties } => {
            let properties = encode_properties(context, properties);
            let (format, image_desc) =
                (to_image_format(&layout), to_image_desc(&layout, Some(pitch), null_mut()));
            // SAFETY: the properties are zero-terminated, and the other pointers are to locals.
            let image = unsafe {
                create!(table, clCreateImageWithProperties(raw_context, properties.as_ptr(), flags, &format, &image_desc, null_mut()) => clReleaseMemObject)
            }?;
            (flags, layout.get_byte_count(), Some(layout), None, image)
        }
    };
    let is_externally_accessible = flags & (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR) != 0
        || request.is_import()
        || matches!(request, Allocation::PlacedBuffer { .. });
    let has_contents = is_externally_accessible || flags & CL_MEM_COPY_HOST_PTR != 0;
    if context.capabilities.is_discrete && view.is_none() && !has_contents {
        commit_allocation(context, &object)?;
    }
    let memory = register_memory(context, object, flags, size);
    Ok(Arc::new(Memory { image, is_externally_accessible, view, ..memory }))
}

/// Takes ownership of `object`, whose storage another API shares.
pub fn wrap_shared_memory(
    context: &Arc<VendorContext>,
    object: OwnedHandle,
    size: usize,
    image: Option<ImageLayout>,
) -> Mem {
    let memory = register_memory(context, object, 0, size);
    Arc::new(Memory { image, is_externally_accessible: true, ..memory })
}

/// Describes `object` as a private buffer.
fn register_memory(
    context: &Arc<VendorContext>,
    object: OwnedHandle,
    flags: cl_mem_flags,
    size: usize,
) -> Memory {
    let native_handle = NativeHandle::from_pointer(object.raw());
    let object = MemoryObject {
        owner: Mutex::new(object),
        views: Mutex::default(),
        mapping_count: AtomicIsize::new(0),
        cuda_mapping: OnceLock::new(),
        context: context.clone(),
        uses_host_pointer: flags & CL_MEM_USE_HOST_PTR != 0,
        release_hooks: Mutex::default(),
    };
    Memory {
        resource: MEMORY_OBJECTS.register(native_handle, object),
        is_address_retained: AtomicBool::new(false),
        size,
        image: None,
        is_externally_accessible: false,
        is_reusable: AtomicBool::new(true),
        view: None,
    }
}

fn get_host_pointer(host: Option<&HostSpan>) -> *mut c_void {
    host.map_or(null_mut(), |host| host.start().as_pointer())
}

fn create_buffer(
    context: &VendorContext,
    flags: cl_mem_flags,
    size: usize,
    host: Option<&HostSpan>,
) -> Result<OwnedHandle> {
    // SAFETY: the host span has `size` bytes.
    unsafe {
        create!(context.table, clCreateBuffer(context.handle.raw(), flags, size, get_host_pointer(host)) => clReleaseMemObject)
    }
}

pub fn create_sub_buffer(
    context: &VendorContext,
    parent: cl_mem,
    flags: cl_mem_flags,
    origin: usize,
    size: usize,
) -> Result<OwnedHandle> {
    let region = cl_buffer_region { origin, size };
    // SAFETY: the region is a local.
    unsafe {
        create!(context.table, clCreateSubBuffer(parent, flags, CL_BUFFER_CREATE_TYPE_REGION, (&raw const region).cast()) => clReleaseMemObject)
    }
}

/// Vendors allocate on first use. Forcing the allocation lets the creating call report an
/// out-of-memory error.
fn commit_allocation(context: &VendorContext, object: &OwnedHandle) -> Result<()> {
    let flags = CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED;
    // SAFETY: the list is one live handle.
    context.with_utility_queue(|queue| unsafe {
        call!(
            context.table,
            clEnqueueMigrateMemObjects(queue, 1, &object.raw(), flags, 0, null(), null_mut())
        )
    })
}

fn to_image_format(layout: &ImageLayout) -> cl_image_format {
    cl_image_format {
        image_channel_order: layout.channel_order,
        image_channel_data_type: layout.channel_type,
    }
}

fn to_image_desc(layout: &ImageLayout, pitch: Option<Pitch>, parent: cl_mem) -> cl_image_desc {
    let [width, extent_y, extent_z] = layout.extent;
    let (height, depth, layer_count) = match layout.kind {
        CL_MEM_OBJECT_IMAGE1D_ARRAY => (0, 0, extent_y),
        CL_MEM_OBJECT_IMAGE2D => (extent_y, 0, 0),
        CL_MEM_OBJECT_IMAGE2D_ARRAY => (extent_y, 0, extent_z),
        CL_MEM_OBJECT_IMAGE3D => (extent_y, extent_z, 0),
        _ => (0, 0, 0),
    };
    let [row_pitch, slice_pitch] = pitch.unwrap_or_default();
    cl_image_desc {
        image_type: layout.kind,
        image_width: width,
        image_height: height,
        image_depth: depth,
        image_array_size: layer_count,
        image_row_pitch: row_pitch,
        image_slice_pitch: slice_pitch,
        num_mip_levels: 0,
        num_samples: 0,
        buffer: parent,
    }
}

pub fn add_release_hook(memory: &Memory, hook: Hook) {
    unsafe extern "C" fn run_hooks(_: cl_mem, hook: *mut c_void) {
        // SAFETY: this is the box leaked below, and the vendor calls back once.
        drop(unsafe { Box::from_raw(hook.cast::<ReleaseHooks>()) });
    }
    let Ok(object) = MEMORY_OBJECTS.get(&memory.resource) else { return hook() };
    if !object.uses_host_pointer {
        return object.release_hooks.lock().0.push(hook);
    }
    let release_hooks = Box::into_raw(Box::new(ReleaseHooks(vec![hook])));
    // SAFETY: the vendor takes ownership of the box, unless the call fails.
    unsafe {
        if call!(
            object.context.table,
            clSetMemObjectDestructorCallback(
                get_handle(memory),
                Some(run_hooks),
                release_hooks.cast()
            )
        )
        .is_err()
        {
            object.release_hooks.lock().0.append(&mut Box::from_raw(release_hooks).0);
        }
    }
}
