//! The extensions' entry points, and the peer's side of shared objects.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::os::fd::{FromRawFd, IntoRawFd};
use std::os::unix::fs::{FileExt, MetadataExt};

use clutch_client::{Enqueue, check_status, create};

use crate::harness::*;

pub const SEMAPHORE_TYPE: cl_properties = CL_SEMAPHORE_TYPE_KHR as _;
pub const BINARY_TYPE: cl_properties = CL_SEMAPHORE_TYPE_BINARY_KHR as _;
pub const SEMAPHORE_DEVICES: cl_properties = CL_SEMAPHORE_DEVICE_HANDLE_LIST_KHR as _;
pub const EXPORT_TYPES: cl_properties = CL_SEMAPHORE_EXPORT_HANDLE_TYPES_KHR;
pub const OPAQUE_FD: cl_properties = CL_SEMAPHORE_HANDLE_OPAQUE_FD_KHR as _;
pub const SYNC_FD: cl_properties = CL_SEMAPHORE_HANDLE_SYNC_FD_KHR as _;
pub const MEMORY_FD: cl_properties = CL_EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR as _;
pub const DMA_BUF: cl_properties = CL_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR as _;
pub const MEMORY_DEVICES: cl_properties = CL_MEM_DEVICE_HANDLE_LIST_KHR;

#[allow(non_camel_case_types)]
type clCreateBufferNV_t =
    Option<unsafe extern "C" fn(cl_context, u64, u64, usize, *mut c_void, *mut cl_int) -> cl_mem>;

pub fn get_function_address(name: &str) -> *mut c_void {
    Platform::list_all().unwrap()[0].get_extension_function(name).unwrap()
}

/// Calls an extension function of the only platform; as unsafe as `cl!`.
macro_rules! call_extension {
    ($name:ident($($argument:expr),*)) => { pastey::paste! {
        // SAFETY: the address is null or the named function's, and see `harness/raw.rs`.
        unsafe {
            let address = get_function_address(stringify!($name));
            std::mem::transmute::<*mut c_void, [<$name _t>]>(address).unwrap()($($argument),*)
        }
    }};
}

/// Calls an extension function that returns an error code.
macro_rules! call_checked {
    ($name:ident($($argument:expr),*)) => {
        check_status(stringify!($name), call_extension!($name($($argument),*)))
    };
}

/// Calls an extension function that enqueues a command on `handles`.
macro_rules! enqueue_with_handles {
    ($enqueue:expr => $name:ident($handles:expr $(, $payloads:expr)?)) => {{
        let handles: Vec<*mut c_void> = $handles.collect();
        let (handle_count, list) = (handles.len() as cl_uint, handles.first().map_or(null(), |_| handles.as_ptr()));
        let call = |queue, count, wait_list, event| call_checked!($name(queue, handle_count, list, $($payloads,)? count, wait_list, event));
        // SAFETY: `call` forwards the queue, wait list and event.
        unsafe { $enqueue.enqueue_raw(call) }
    }};
}

pub struct Semaphore(cl_semaphore_khr);

// SAFETY: OpenCL's objects may be used from any thread.
unsafe impl Sync for Semaphore {}

impl Semaphore {
    /// Passes `list` unchanged.
    pub fn from_list(context: &Context, list: &[cl_properties]) -> Result<Self> {
        let (context, list) = (context.raw(), list.as_ptr());
        create("clCreateSemaphoreWithPropertiesKHR", |code| {
            Ok(call_extension!(clCreateSemaphoreWithPropertiesKHR(context, list, code)))
        })
        .map(Self)
    }

    /// A binary semaphore with further `properties`.
    pub fn new(fixture: &Fixture, properties: &[cl_properties]) -> Result<Self> {
        Self::from_list(
            &fixture.context,
            &[&[SEMAPHORE_TYPE, BINARY_TYPE], properties, &[0]].concat(),
        )
    }

    /// Creates an imported semaphore and its peer.
    pub fn create_shared(fixture: &Fixture) -> Result<(Self, SharedFile)> {
        let peer = SharedFile::new(&[0; 4]);
        Ok((Self::new(fixture, &[OPAQUE_FD, peer.duplicate_descriptor()])?, peer))
    }

    pub fn export(
        &self,
        device: Device,
        handle_type: cl_properties,
        handle_size: usize,
    ) -> Result<cl_properties> {
        let mut descriptor: c_int = -1;
        let (device, handle_type, descriptor_pointer) =
            (device.raw(), handle_type as cl_uint, as_mut_void_ptr(&mut descriptor));
        call_checked!(clGetSemaphoreHandleForTypeKHR(
            self.0,
            device,
            handle_type,
            handle_size,
            descriptor_pointer,
            null_mut()
        ))?;
        Ok(descriptor as _)
    }

    pub fn reimport(&self, descriptor: cl_properties) -> Result<()> {
        let descriptor = descriptor as c_int;
        call_checked!(clReImportSemaphoreSyncFdKHR(self.0, null_mut(), descriptor))
    }
}

impl Info for Semaphore {
    unsafe fn query(
        &self,
        name: cl_uint,
        size: usize,
        value: *mut c_void,
        size_ret: *mut usize,
    ) -> Result<()> {
        call_checked!(clGetSemaphoreInfoKHR(self.0, name, size, value, size_ret))
    }
}

impl Drop for Semaphore {
    fn drop(&mut self) {
        call_checked!(clReleaseSemaphoreKHR(self.0)).unwrap();
    }
}

pub trait InteropCommands {
    fn signal(self, semaphores: &[&Semaphore]) -> Result<Event>;
    fn wait(self, semaphores: &[&Semaphore]) -> Result<Event>;
    fn acquire(self, memories: &[&Memory]) -> Result<Event>;
    fn release(self, memories: &[&Memory]) -> Result<Event>;
}

impl InteropCommands for Enqueue<'_, Event> {
    fn signal(self, semaphores: &[&Semaphore]) -> Result<Event> {
        enqueue_with_handles!(self => clEnqueueSignalSemaphoresKHR(semaphores.iter().map(|object| object.0), null()))
    }

    fn wait(self, semaphores: &[&Semaphore]) -> Result<Event> {
        enqueue_with_handles!(self => clEnqueueWaitSemaphoresKHR(semaphores.iter().map(|object| object.0), null()))
    }

    fn acquire(self, memories: &[&Memory]) -> Result<Event> {
        enqueue_with_handles!(self => clEnqueueAcquireExternalMemObjectsKHR(memories.iter().map(|object| object.raw())))
    }

    fn release(self, memories: &[&Memory]) -> Result<Event> {
        enqueue_with_handles!(self => clEnqueueReleaseExternalMemObjectsKHR(memories.iter().map(|object| object.raw())))
    }
}

pub fn create_nv_buffer(fixture: &Fixture, nv_flags: cl_bitfield, size: usize) -> Result<Buffer> {
    let context = fixture.context.raw();
    let raw = create("clCreateBufferNV", |code| {
        Ok(call_extension!(clCreateBufferNV(context, 0, nv_flags, size, null_mut(), code)))
    })?;
    // SAFETY: a new handle comes with one reference.
    Ok(Buffer(unsafe { Memory::from_raw(raw) }))
}

pub fn import_buffer(
    fixture: &Fixture,
    properties: &[cl_properties],
    flags: cl_mem_flags,
    size: usize,
) -> Result<Buffer> {
    let (context, list) = (fixture.context.raw(), [properties, &[0]].concat());
    cl_new!(Memory: clCreateBufferWithProperties(context, list.as_ptr(), flags, size, null_mut()))
        .map(Buffer)
}

/// Another process's view of a semaphore or memory.
pub struct SharedFile(File);

impl SharedFile {
    pub fn new(contents: &[u8]) -> Self {
        // SAFETY: the name is terminated, and nothing else owns the new descriptor.
        let file = unsafe { File::from_raw_fd(libc::memfd_create(c"shared".as_ptr(), 0)) };
        file.write_all_at(contents, 0).unwrap();
        Self(file)
    }

    /// Duplicates the descriptor for a call that takes ownership of it.
    pub fn duplicate_descriptor(&self) -> cl_properties {
        self.0.try_clone().unwrap().into_raw_fd() as _
    }

    pub fn read_contents(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.0.metadata().unwrap().len() as usize];
        self.0.read_exact_at(&mut bytes, 0).unwrap();
        bytes
    }

    pub fn write(&self, bytes: &[u8]) {
        self.0.write_all_at(bytes, 0).unwrap();
    }

    pub fn signal(&self) {
        self.write(&1i32.to_ne_bytes());
    }

    pub fn is_signalled(&self) -> bool {
        self.read_contents() != [0; 4]
    }

    /// Counts this process's descriptors of the file.
    pub fn count_descriptors(&self) -> usize {
        let get_identity = |metadata: std::fs::Metadata| (metadata.dev(), metadata.ino());
        let own_identity = get_identity(self.0.metadata().unwrap());
        let entries = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
        entries
            .filter(|entry| {
                entry.path().metadata().is_ok_and(|object| get_identity(object) == own_identity)
            })
            .count()
    }
}
