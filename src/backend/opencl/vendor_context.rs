//! The vendor's context, which every object created from it keeps alive.

use std::ffi::{CStr, c_void};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock};

use super::dispatch_table::{DispatchTable, OwnedHandle, RawHandle};
use super::extension_table::ExtensionTable;
use super::pointer_table::PointerTable;
use super::quirks::DeviceQuirks;
use crate::backend::{Capabilities, ContextOptions, Device, Hook, Tuning};
use crate::cl::*;
use crate::clock::SECOND;
use crate::command::{Address, NativeHandle, Resource};
use crate::error::Result;
use crate::features::GL_SHARING;
use crate::opengl::{ShareGroup, WindowSystem};
use crate::settings::settings;

/// Resident work-items per GPU compute unit; recent NVIDIA and AMD GPUs have 1,024 to 2,560.
const WORK_ITEMS_PER_COMPUTE_UNIT: usize = 2048;

pub struct VendorContext {
    pub table: &'static DispatchTable,
    platform: RawHandle,
    /// A queue for the backend's internal commands, created on first use.
    utility_queue: Mutex<Option<OwnedHandle>>,
    extension_table: OnceLock<ExtensionTable>,
    pub handle: OwnedHandle,
    /// Set if the vendor itself shares with OpenGL.
    pub share_group: Option<Arc<ShareGroup>>,
    pub devices: Vec<Arc<dyn Device>>,
    pub device_quirks: Vec<DeviceQuirks>,
    pub capabilities: Capabilities,
    pub tuning: Tuning,
    pub pointers: RwLock<PointerTable>,
    // Last, so that the hooks run after the context's release.
    pub release_hooks: Mutex<ReleaseHooks>,
}

/// Runs its hooks when dropped.
#[derive(Default)]
pub struct ReleaseHooks(pub Vec<Hook>);

impl Drop for ReleaseHooks {
    fn drop(&mut self) {
        self.0.drain(..).for_each(|hook| hook());
    }
}

impl VendorContext {
    pub fn new(
        table: &'static DispatchTable,
        platform: RawHandle,
        devices: Vec<Arc<dyn Device>>,
        options: &ContextOptions,
    ) -> Result<Self> {
        let device_quirks: Vec<_> =
            devices.iter().map(|device| DeviceQuirks::from_device(&**device)).collect();
        let first_device = &devices[0];
        let is_accelerator = first_device.get_info(CL_DEVICE_TYPE)?.to_value::<cl_device_type>()?
            & CL_DEVICE_TYPE_CPU
            == 0;
        let host_unified_memory = first_device
            .get_info(CL_DEVICE_HOST_UNIFIED_MEMORY)
            .and_then(|info| info.to_value::<cl_bool>());
        let compute_unit_count =
            first_device.get_info(CL_DEVICE_MAX_COMPUTE_UNITS)?.to_value::<cl_uint>()?;
        let quirks = device_quirks[0];
        let mut tuning = if is_accelerator { Tuning::for_accelerator() } else { Tuning::default() };
        if quirks.finishes_queue_on_release() {
            tuning.release_timeout = 60 * SECOND;
        }
        let capabilities = Capabilities {
            supports_read_sentinel: quirks.supports_read_sentinel(),
            has_pinned_host_memory: quirks.has_pinned_host_memory(),
            is_discrete: is_accelerator
                && devices.len() == 1
                && host_unified_memory.is_ok_and(|value| value == CL_FALSE),
            is_single_cpu: !is_accelerator && devices.len() == 1,
            is_accelerator,
            buffer_handles_are_addresses: false,
            max_resident_work_items: compute_unit_count as usize * WORK_ITEMS_PER_COMPUTE_UNIT,
            memory_size: first_device.get_info(CL_DEVICE_GLOBAL_MEM_SIZE)?.to_value::<cl_ulong>()?
                as usize,
        };

        let create = |share_group| create_context(table, platform, &devices, options, share_group);
        let share_group = options.share_group.as_deref().filter(|_| {
            settings().is_requested(GL_SHARING)
                && devices.iter().all(|device| device.has_extension(GL_SHARING))
        });
        let shared_handle = share_group.and_then(|group| {
            let result = group.run_with_context(|| create(Some(group)));
            result.inspect_err(|error| log::info!("OpenGL objects are copied: {error}")).ok()
        });
        let share_group = options.share_group.clone().filter(|_| shared_handle.is_some());
        let handle = shared_handle.map_or_else(|| create(None), Ok)?;
        Ok(Self {
            table,
            platform,
            utility_queue: Mutex::default(),
            extension_table: OnceLock::new(),
            handle,
            share_group,
            devices,
            device_quirks,
            capabilities,
            tuning,
            pointers: RwLock::default(),
            release_hooks: Mutex::default(),
        })
    }

    /// Whether USM is the vendor's own, and so needs the extension's functions.
    pub fn has_usm(&self) -> bool {
        self.device_quirks.iter().all(|quirks| quirks.has_usm)
    }

    pub fn is_vendor_usm(&self, address: Address) -> bool {
        self.has_usm() && self.pointers.read().is_usm(address)
    }

    pub fn get_device_handle(&self, index: usize) -> cl_device_id {
        self.devices[index].handle().as_pointer()
    }

    pub fn create_queue(
        &self,
        device: usize,
        properties: cl_command_queue_properties,
    ) -> Result<OwnedHandle> {
        // SAFETY: only live handles are passed.
        unsafe {
            create!(self.table, clCreateCommandQueue(self.handle.raw(), self.get_device_handle(device), properties) => clReleaseCommandQueue)
        }
    }

    /// Calls `enqueue` with the utility queue, which is on the first device, then finishes the
    /// queue.
    pub fn with_utility_queue<T>(
        &self,
        enqueue: impl FnOnce(cl_command_queue) -> Result<T>,
    ) -> Result<T> {
        let mut utility_queue = self.utility_queue.lock();
        let queue = match &*utility_queue {
            Some(queue) => queue.raw(),
            None => utility_queue.insert(self.create_queue(0, 0)?).raw(),
        };
        let result = enqueue(queue)?;
        // SAFETY: the queue lives as long as `self`.
        unsafe { call!(self.table, clFinish(queue)) }?;
        Ok(result)
    }

    pub fn get_extension_table(&self) -> &ExtensionTable {
        self.extension_table.get_or_init(|| {
            ExtensionTable::load(self.table, |name| self.get_extension_function(name))
        })
    }

    /// The address of an extension's function, or null.
    pub fn get_extension_function(&self, name: &CStr) -> *mut c_void {
        let get_address = self.table.clGetExtensionFunctionAddressForPlatform;
        // SAFETY: the name is NUL-terminated.
        get_address.map_or(std::ptr::null_mut(), |get_address| unsafe {
            get_address(self.platform.0, name.as_ptr())
        })
    }
}

fn create_context(
    table: &'static DispatchTable,
    platform: RawHandle,
    devices: &[Arc<dyn Device>],
    options: &ContextOptions,
    share_group: Option<&ShareGroup>,
) -> Result<OwnedHandle> {
    let mut properties = vec![CL_CONTEXT_PLATFORM, platform.0.expose_provenance() as isize];
    if let Some(is_user_synced) = options.interop_user_sync {
        properties.extend([CL_CONTEXT_INTEROP_USER_SYNC, isize::from(is_user_synced)]);
    }
    if let Some(gl) = share_group.map(|group| group.handles) {
        let display_name = match gl.window_system {
            WindowSystem::Egl => CL_EGL_DISPLAY_KHR,
            WindowSystem::Glx => CL_GLX_DISPLAY_KHR,
        };
        properties.extend([CL_GL_CONTEXT_KHR, gl.context.0 as _, display_name, gl.display.0 as _]);
    }
    properties.push(0);
    let handles: Vec<_> = devices.iter().map(|device| device.handle().as_pointer()).collect();
    let (listener, user_data) = options.listener.unzip();
    let user_data = user_data.unwrap_or_default().as_pointer();
    // SAFETY: the lists are locals. The listener is the application's, and receives no handle.
    unsafe {
        create!(table, clCreateContext(properties.as_ptr(), handles.len() as cl_uint, handles.as_ptr(), listener, user_data) => clReleaseContext)
    }
}

/// A vendor's object, with the context that must outlive it.
pub struct VendorObject {
    pub handle: OwnedHandle,
    pub context: Arc<VendorContext>,
}

impl VendorObject {
    pub fn new(context: &Arc<VendorContext>, handle: OwnedHandle) -> Self {
        Self { handle, context: context.clone() }
    }

    pub fn into_resource(self) -> Resource {
        Resource::new(NativeHandle::from_pointer(self.raw()), self)
    }

    pub fn raw(&self) -> *mut c_void {
        self.handle.raw()
    }

    pub fn table(&self) -> &'static DispatchTable {
        self.context.table
    }
}
