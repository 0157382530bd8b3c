//! Contexts.

use std::ptr;

use crate::ffi::{
    define_handle, impl_sync, invoke_destructor_callback, register_callback, to_raw_list,
};
use crate::sys::CL_CONTEXT_DEVICES;
use crate::{Device, Info, Result, call, create};

define_handle!(Context, clGetContextInfo, clRetainContext, clReleaseContext);
impl_sync!(Context);

impl Context {
    pub fn new(devices: &[Device]) -> Result<Self> {
        let (count, devices) = to_raw_list(devices);
        let (properties, data) = (ptr::null(), ptr::null_mut());
        // SAFETY: a `Device` is laid out as its handle.
        unsafe { create!(clCreateContext(properties, count, devices.cast(), None, data)) }.map(Self)
    }

    pub fn devices(&self) -> Result<Vec<Device>> {
        let handles = self.get_info_vec::<usize>(CL_CONTEXT_DEVICES)?;
        // SAFETY: the context's devices are live.
        let wrap = |handle| unsafe { Device::from_raw(handle as _) };
        Ok(handles.into_iter().map(wrap).collect())
    }

    /// Runs `callback` when the driver destroys the context.
    pub fn set_destructor_callback<F: FnOnce() + Send + 'static>(&self, callback: F) -> Result<()> {
        // SAFETY: `invoke_destructor_callback::<F>` consumes the user data from
        // `register_callback`.
        register_callback(callback, |data| unsafe {
            call!(clSetContextDestructorCallback(
                self.0,
                Some(invoke_destructor_callback::<F>),
                data
            ))
        })
    }
}
