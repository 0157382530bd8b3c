//! Devices.

use super::platform::get_platform_or_default;
use super::prelude::*;

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clGetDeviceIDs(
    platform: Handle<Platform>,
    device_type: cl_device_type,
    num_entries: cl_uint,
    devices: *mut cl_device_id,
    num_devices: OutPointer<cl_uint>,
) -> cl_int {
    // SAFETY: `devices` is null or writable for `num_entries` elements.
    let output = unsafe { OutArray::new(num_entries, devices, num_devices) };
    run_entry_point("clGetDeviceIDs", || {
        let platform = get_platform_or_default(platform)?;
        output.check_outputs()?;
        let found_devices =
            platform.find_devices(device_type).inspect_err(|_| num_devices.set(0))?;
        output.write_elements(found_devices.into_iter().map(Handle::into_raw));
        Ok(())
    })
}

define_info_query!(clGetDeviceInfo(device: Handle<Device>, param_name: cl_device_info) => device.get()?.get_info(param_name));

define_retain_release!(Device, clRetainDevice, clReleaseDevice);

/// Reads a partition property list, including its terminator.
///
/// # Safety
/// `properties` is null or a list in the format that `clCreateSubDevices` specifies.
unsafe fn read_partition_properties(
    properties: *const cl_device_partition_property,
) -> Result<Vec<cl_device_partition_property>> {
    /// Exceeds the compute unit count of any device.
    const MAX_PROPERTY_COUNT: usize = 1 << 16;
    ensure!(!properties.is_null(), CL_INVALID_VALUE, "properties is NULL");
    // SAFETY: no element after the scheme's values is read.
    let mut elements = (0..MAX_PROPERTY_COUNT).map(|index| unsafe { *properties.add(index) });
    let mut scheme = Vec::from_iter(elements.next());
    match scheme[0] {
        CL_DEVICE_PARTITION_EQUALLY | CL_DEVICE_PARTITION_BY_AFFINITY_DOMAIN => {
            scheme.extend(elements.next())
        }
        CL_DEVICE_PARTITION_BY_COUNTS => {
            scheme.extend(elements.take_while(|&count| count != 0).chain([0]))
        }
        PARTITION_BY_NAMES => scheme.extend(elements.take_while(|&unit| unit != -1).chain([-1])),
        _ => {}
    }
    scheme.push(0);
    Ok(scheme)
}

const PARTITION_BY_NAMES: cl_device_partition_property = CL_DEVICE_PARTITION_BY_NAMES_INTEL as _;

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateSubDevices(
    in_device: Handle<Device>,
    properties: *const cl_device_partition_property,
    num_devices: cl_uint,
    out_devices: *mut cl_device_id,
    num_devices_ret: OutPointer<cl_uint>,
) -> cl_int {
    // SAFETY: `out_devices` is null or writable for `num_devices` elements, and `properties` is
    // null or a partition property list.
    let (output, scheme) = unsafe {
        (
            OutArray::new(num_devices, out_devices, num_devices_ret),
            read_partition_properties(properties),
        )
    };
    run_entry_point("clCreateSubDevices", || {
        let in_device = in_device.get()?;
        output.check_capacity(1)?;
        let sub_devices = in_device.create_sub_devices(&scheme?)?;
        output.check_capacity(sub_devices.len())?;
        output.write_elements(sub_devices.into_iter().map(Handle::into_raw));
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clGetDeviceAndHostTimer(
    device: Handle<Device>,
    device_timestamp: OutPointer<cl_ulong>,
    host_timestamp: OutPointer<cl_ulong>,
) -> cl_int {
    run_entry_point("clGetDeviceAndHostTimer", || {
        let [device_time_ns, host_time_ns] = device.get()?.get_device_and_host_time()?;
        ensure!(
            device_timestamp.is_requested() && host_timestamp.is_requested(),
            CL_INVALID_VALUE,
            "device_timestamp or host_timestamp is NULL"
        );
        device_timestamp.set(device_time_ns);
        host_timestamp.set(host_time_ns);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clGetHostTimer(
    device: Handle<Device>,
    host_timestamp: OutPointer<cl_ulong>,
) -> cl_int {
    run_entry_point("clGetHostTimer", || {
        let host_time_ns = device.get()?.get_host_time()?;
        ensure!(host_timestamp.is_requested(), CL_INVALID_VALUE, "host_timestamp is NULL");
        host_timestamp.set(host_time_ns);
        Ok(())
    })
}
