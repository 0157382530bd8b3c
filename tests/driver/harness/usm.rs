//! USM, buffer device addresses, and calls of extension functions.

use super::*;

pub const USM_EXTENSION: &str = "cl_intel_unified_shared_memory";
pub const DEVICE_ADDRESS_EXTENSION: &str = "cl_ext_buffer_device_address";
const INDIRECT_ACCESS_FLAGS: [cl_kernel_exec_info; 3] = [
    CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL,
    CL_KERNEL_EXEC_INFO_INDIRECT_DEVICE_ACCESS_INTEL,
    CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL,
];

/// Calls an extension function of a fixture's platform, and returns what it returned.
macro_rules! call_extension {
    ($fixture:expr => $name:ident($($argument:expr),* $(,)?)) => {{
        let address = $fixture.get_extension_function(stringify!($name));
        // SAFETY: the address is null or that of the named function; otherwise as for `cl!`.
        unsafe {
            let function: pastey::paste!([<$name _t>]) = std::mem::transmute(address);
            function.expect(concat!("the driver has no ", stringify!($name)))($($argument),*)
        }
    }};
}

/// Like `cl!`, for an extension function.
macro_rules! ext {
    ($fixture:expr => $name:ident($($argument:expr),* $(,)?)) => {
        clutch_client::check_status(
            stringify!($name),
            call_extension!($fixture => $name($($argument),*)),
        )
    };
}

/// Like `cl_enqueue!`, for an extension function.
macro_rules! ext_enqueue {
    ($fixture:expr, $enqueue:expr => $name:ident($($argument:expr),* $(,)?)) => {{
        let call = |queue, wait_count, wait_list, event| {
            ext!($fixture => $name(queue, $($argument,)* wait_count, wait_list, event))
        };
        let enqueue = $enqueue;
        // SAFETY: as for `cl!`.
        unsafe { enqueue.enqueue_raw(call) }
    }};
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UsmKind {
    Host,
    Device,
    Shared,
}

impl Fixture {
    pub fn get_extension_function(&self, name: &str) -> *mut c_void {
        self.device.platform().and_then(|platform| platform.get_extension_function(name)).unwrap()
    }

    /// Skips the test unless the device reports `extension`.
    pub fn require_extension(&self, extension: &str) -> Result<()> {
        let extensions = self.device.get_info_string(CL_DEVICE_EXTENSIONS)?;
        let is_reported = extensions.split_whitespace().any(|name| name == extension);
        skip_unless(is_reported, &format!("the device has no {extension}"));
        Ok(())
    }

    /// The kinds that the device supports. Skips the test unless it has USM.
    pub fn require_usm(&self) -> Result<Vec<UsmKind>> {
        self.require_extension(USM_EXTENSION)?;
        let mut kinds = Vec::new();
        for (kind, query) in [
            (UsmKind::Device, CL_DEVICE_DEVICE_MEM_CAPABILITIES_INTEL),
            (UsmKind::Host, CL_DEVICE_HOST_MEM_CAPABILITIES_INTEL),
            (UsmKind::Shared, CL_DEVICE_SINGLE_DEVICE_SHARED_MEM_CAPABILITIES_INTEL),
        ] {
            kinds.extend((self.device.get_info::<cl_bitfield>(query)? != 0).then_some(kind));
        }
        assert_eq!(kinds.first(), Some(&UsmKind::Device));
        Ok(kinds)
    }

    /// The allocation lasts until it is freed or the context is destroyed.
    pub fn allocate_usm(&self, kind: UsmKind, size: usize) -> Result<*mut c_void> {
        self.allocate_usm_with(kind, &[0], size, 0)
    }

    pub fn allocate_usm_with(
        &self,
        kind: UsmKind,
        properties: &[cl_properties],
        size: usize,
        alignment: cl_uint,
    ) -> Result<*mut c_void> {
        let (context, device, list) = (self.context.raw(), self.device.raw(), properties.as_ptr());
        macro_rules! allocate {
            ($name:ident($($argument:expr),*)) => {
                clutch_client::create(stringify!($name), |code| {
                    Ok(call_extension!(self => $name($($argument,)* list, size, alignment, code)))
                })
            };
        }
        match kind {
            UsmKind::Host => allocate!(clHostMemAllocINTEL(context)),
            UsmKind::Device => allocate!(clDeviceMemAllocINTEL(context, device)),
            UsmKind::Shared => allocate!(clSharedMemAllocINTEL(context, device)),
        }
    }

    pub fn free_usm(&self, pointer: *mut c_void) -> Result<()> {
        ext!(self => clMemFreeINTEL(self.context.raw(), pointer))
    }

    pub fn free_usm_blocking(&self, pointer: *mut c_void) -> Result<()> {
        ext!(self => clMemBlockingFreeINTEL(self.context.raw(), pointer))
    }

    /// A blocking copy on the fixture's queue.
    pub fn copy_usm(&self, to: *mut c_void, from: *const c_void, size: usize) -> Result<()> {
        ext_enqueue!(self, self.queue.enqueue() => clEnqueueMemcpyINTEL(CL_TRUE, to, from, size))
    }

    pub fn create_usm<T>(&self, kind: UsmKind, contents: &[T]) -> Result<*mut c_void> {
        let pointer = self.allocate_usm(kind, size_of_val(contents))?;
        self.copy_usm(pointer, as_void_ptr(contents), size_of_val(contents)).map(|()| pointer)
    }

    pub fn read_usm<T: Clone + Default>(
        &self,
        from: *const c_void,
        count: usize,
    ) -> Result<Vec<T>> {
        let mut values = vec![T::default(); count];
        self.copy_usm(as_mut_void_ptr(&mut values[..]), from, count * size_of::<T>())?;
        Ok(values)
    }

    /// A buffer with `CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT`, and its address.
    pub fn create_addressed_buffer(
        &self,
        flags: cl_mem_flags,
        host: &mut [u32],
    ) -> Result<(Buffer, u64)> {
        let (properties, size) = ([CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT, 1, 0], size_of_val(host));
        let buffer = cl_new!(Memory: clCreateBufferWithProperties(
            self.context.raw(), properties.as_ptr(), flags, size, as_mut_void_ptr(host)
        ))?;
        buffer.get_info(CL_MEM_DEVICE_ADDRESS_EXT).map(|address| (Buffer(buffer), address))
    }

    pub fn set_usm_arg(&self, kernel: &Kernel, index: cl_uint, value: *const c_void) -> Result<()> {
        ext!(self => clSetKernelArgMemPointerINTEL(kernel.raw(), index, value))
    }
}

pub fn allow_indirect_access(kernel: &Kernel) -> Result<()> {
    INDIRECT_ACCESS_FLAGS.into_iter().try_for_each(|name| {
        cl!(clSetKernelExecInfo(kernel.raw(), name, size_of::<cl_bool>(), as_void_ptr(&CL_TRUE)))
    })
}
