//! The vendor's semaphores (`cl_khr_semaphore`).

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::Arc;

use super::dispatch_table::OwnedHandle;
use super::properties::encode_properties;
use super::vendor_context::{VendorContext, VendorObject};
use crate::backend::Property;
use crate::cl::*;
use crate::command::Resource;
use crate::error::Result;

pub fn create_semaphore(context: &Arc<VendorContext>, properties: &[Property]) -> Result<Resource> {
    let (functions, properties) =
        (context.get_extension_table(), encode_properties(context, properties));
    // SAFETY: the properties are zero-terminated, and a new semaphore has one reference.
    let semaphore = unsafe {
        let raw = create!(
            functions,
            clCreateSemaphoreWithPropertiesKHR(context.handle.raw(), properties.as_ptr())
        )?;
        OwnedHandle::new(context.table, raw, functions.clReleaseSemaphoreKHR)
    };
    Ok(VendorObject::new(context, semaphore).into_resource())
}

pub fn get_semaphore_payload(
    context: &VendorContext,
    semaphore: &Resource,
) -> Result<cl_semaphore_payload_khr> {
    let functions = context.get_extension_table();
    // SAFETY: `query!` sizes the result.
    unsafe {
        query!(
            functions,
            clGetSemaphoreInfoKHR(semaphore.handle().as_pointer(), CL_SEMAPHORE_PAYLOAD_KHR)
        )
    }?
    .to_value()
}

pub fn export_semaphore(
    context: &VendorContext,
    semaphore: &Resource,
    device: usize,
    handle_type: cl_uint,
) -> Result<c_int> {
    let mut descriptor = -1;
    let handle_ptr = (&raw mut descriptor).cast();
    // SAFETY: every handle type that is forwarded is a file descriptor.
    unsafe {
        call!(
            context.get_extension_table(),
            clGetSemaphoreHandleForTypeKHR(
                semaphore.handle().as_pointer(),
                context.get_device_handle(device),
                handle_type,
                size_of::<c_int>(),
                handle_ptr,
                null_mut()
            )
        )
    }?;
    Ok(descriptor)
}
