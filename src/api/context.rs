//! Contexts.

use super::platform::initialize_platforms;
use super::prelude::*;
use crate::backend::ErrorListener;

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateContext(
    properties: PropertiesPointer,
    num_devices: cl_uint,
    devices: *const Handle<Device>,
    pfn_notify: Option<ErrorListener>,
    user_data: Address,
    errcode_ret: OutPointer<cl_int>,
) -> cl_context {
    run_create_entry_point("clCreateContext", errcode_ret, || {
        initialize_platforms();
        let properties = properties.read_pairs(CL_INVALID_PROPERTY)?;
        Context::parse_properties(&properties)?;
        // SAFETY: `devices` is null or has `num_devices` elements.
        let devices: Vec<_> = unsafe { resolve_nonempty_handles("devices", devices, num_devices) }?
            .into_iter()
            .map(Device::to_arc)
            .collect();
        check_user_data(pfn_notify.is_some(), user_data)?;
        Context::new(properties, &devices, pfn_notify.zip(Some(user_data)))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateContextFromType(
    properties: PropertiesPointer,
    device_type: cl_device_type,
    pfn_notify: Option<ErrorListener>,
    user_data: Address,
    errcode_ret: OutPointer<cl_int>,
) -> cl_context {
    run_create_entry_point("clCreateContextFromType", errcode_ret, || {
        let mut candidates = initialize_platforms().iter().map(|platform| &**platform);
        let properties = properties.read_pairs(CL_INVALID_PROPERTY)?;
        let (requested_platform, _) = Context::parse_properties(&properties)?;
        check_user_data(pfn_notify.is_some(), user_data)?;
        let platform = requested_platform
            .or_else(|| {
                candidates.clone().find(|platform| platform.find_devices(device_type).is_ok())
            })
            .or_else(|| candidates.next());
        let platform =
            platform.ok_or_else(|| error!(CL_INVALID_PLATFORM, "no vendor driver was found"))?;
        Context::new(
            properties,
            &platform.find_devices(device_type)?,
            pfn_notify.zip(Some(user_data)),
        )
    })
}

define_retain_release!(Context, clRetainContext, clReleaseContext);

define_info_query!(clGetContextInfo(context: Handle<Context>, param_name: cl_context_info) => context.get()?.get_info(param_name));

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clSetContextDestructorCallback(
    context: Handle<Context>,
    pfn_notify: Option<ObjectCallback>,
    user_data: Address,
) -> cl_int {
    run_entry_point("clSetContextDestructorCallback", || {
        let context = context.get()?;
        let callback = require_callback(pfn_notify)?;
        // SAFETY: this call registers `callback` for `context` and `user_data`.
        context.add_destructor(unsafe { bind_callback(callback, context, user_data) });
        Ok(())
    })
}
