//! Images.

use std::sync::Arc;

use super::prelude::*;

/// `cl_image_desc` with a typed `mem_object` handle.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ImageDescriptor<'a> {
    image_type: cl_mem_object_type,
    size: [usize; 3],
    array_size: usize,
    pitch: [usize; 2],
    num_mip_levels: cl_uint,
    num_samples: cl_uint,
    mem_object: Handle<'a, Memory>,
}

fn create_image(
    context: Handle<Context>,
    properties: Vec<cl_properties>,
    flags: cl_mem_flags,
    image_format: InPointer<[cl_uint; 2]>,
    image_desc: InPointer<ImageDescriptor>,
    host_data: HostData,
) -> Result<Arc<Memory>> {
    let context = context.get()?;
    let image_format = image_format
        .get("image_format")
        .map_err(|error| error.with_code(CL_INVALID_IMAGE_FORMAT_DESCRIPTOR))?;
    let map_descriptor_error =
        |error: crate::error::Error| error.with_code(CL_INVALID_IMAGE_DESCRIPTOR);
    let ImageDescriptor {
        image_type,
        size,
        array_size,
        pitch,
        num_mip_levels,
        num_samples,
        mem_object,
    } = image_desc.get("image_desc").map_err(map_descriptor_error)?;
    ensure!(num_samples == 0, CL_INVALID_IMAGE_DESCRIPTOR, "num_samples {num_samples} must be 0");
    let request = ImageRequest {
        format: image_format,
        image_type,
        size,
        array_size,
        pitch,
        parent: mem_object.get_optional().map_err(map_descriptor_error)?,
        mip_level_count: num_mip_levels,
    };
    Memory::new_image(context, properties, flags, &request, host_data)
}

/// Implements the OpenCL 1.1 entry points, which have no `image_desc` and so report an invalid
/// descriptor as `CL_INVALID_IMAGE_SIZE`.
fn create_legacy_image(
    context: Handle<Context>,
    flags: cl_mem_flags,
    image_format: InPointer<[cl_uint; 2]>,
    image_type: cl_mem_object_type,
    size: [usize; 3],
    pitch: [usize; 2],
    host_data: HostData,
) -> Result<Arc<Memory>> {
    let context = context.get()?;
    let image_format = image_format
        .get("image_format")
        .map_err(|error| error.with_code(CL_INVALID_IMAGE_FORMAT_DESCRIPTOR))?;
    ensure!(
        image_type != CL_MEM_OBJECT_IMAGE3D || size[2] > 1,
        CL_INVALID_IMAGE_SIZE,
        "image_depth {} must be greater than 1",
        size[2]
    );
    let request = ImageRequest {
        format: image_format,
        image_type,
        size,
        array_size: 0,
        pitch,
        parent: None,
        mip_level_count: 0,
    };
    Memory::new_image(context, Vec::new(), flags, &request, host_data).map_err(|error| {
        if error.code == CL_INVALID_IMAGE_DESCRIPTOR {
            error.with_code(CL_INVALID_IMAGE_SIZE)
        } else {
            error
        }
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateImage(
    context: Handle<Context>,
    flags: cl_mem_flags,
    image_format: InPointer<[cl_uint; 2]>,
    image_desc: InPointer<ImageDescriptor>,
    host_ptr: HostPointer,
    errcode_ret: OutPointer<cl_int>,
) -> cl_mem {
    // SAFETY: the application keeps `host_ptr` valid for the range given by the image size and
    // pitches.
    let host_data = unsafe { host_ptr.to_host_data() };
    run_create_entry_point("clCreateImage", errcode_ret, || {
        create_image(context, Vec::new(), flags, image_format, image_desc, host_data)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateImageWithProperties(
    context: Handle<Context>,
    properties: PropertiesPointer,
    flags: cl_mem_flags,
    image_format: InPointer<[cl_uint; 2]>,
    image_desc: InPointer<ImageDescriptor>,
    host_ptr: HostPointer,
    errcode_ret: OutPointer<cl_int>,
) -> cl_mem {
    // SAFETY: the application keeps `host_ptr` valid for the range given by the image size and
    // pitches.
    let host_data = unsafe { host_ptr.to_host_data() };
    run_create_entry_point("clCreateImageWithProperties", errcode_ret, || {
        create_image(
            context,
            // SAFETY: the specification defines the nested lists of `properties`.
            unsafe { properties.read_with_nested_lists() }?,
            flags,
            image_format,
            image_desc,
            host_data,
        )
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateImage2D(
    context: Handle<Context>,
    flags: cl_mem_flags,
    image_format: InPointer<[cl_uint; 2]>,
    image_width: usize,
    image_height: usize,
    image_row_pitch: usize,
    host_ptr: HostPointer,
    errcode_ret: OutPointer<cl_int>,
) -> cl_mem {
    // SAFETY: the application keeps `host_ptr` valid for the range given by the image size and
    // pitches.
    let host_data = unsafe { host_ptr.to_host_data() };
    run_create_entry_point("clCreateImage2D", errcode_ret, || {
        create_legacy_image(
            context,
            flags,
            image_format,
            CL_MEM_OBJECT_IMAGE2D,
            [image_width, image_height, 1],
            [image_row_pitch, 0],
            host_data,
        )
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateImage3D(
    context: Handle<Context>,
    flags: cl_mem_flags,
    image_format: InPointer<[cl_uint; 2]>,
    image_width: usize,
    image_height: usize,
    image_depth: usize,
    image_row_pitch: usize,
    image_slice_pitch: usize,
    host_ptr: HostPointer,
    errcode_ret: OutPointer<cl_int>,
) -> cl_mem {
    // SAFETY: the application keeps `host_ptr` valid for the range given by the image size and
    // pitches.
    let host_data = unsafe { host_ptr.to_host_data() };
    run_create_entry_point("clCreateImage3D", errcode_ret, || {
        create_legacy_image(
            context,
            flags,
            image_format,
            CL_MEM_OBJECT_IMAGE3D,
            [image_width, image_height, image_depth],
            [image_row_pitch, image_slice_pitch],
            host_data,
        )
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clGetSupportedImageFormats(
    context: Handle<Context>,
    flags: cl_mem_flags,
    image_type: cl_mem_object_type,
    num_entries: cl_uint,
    image_formats: *mut [cl_uint; 2],
    num_image_formats: OutPointer<cl_uint>,
) -> cl_int {
    // SAFETY: `image_formats` is null or writable for `num_entries` elements.
    let output = unsafe { OutArray::new(num_entries, image_formats, num_image_formats) };
    run_entry_point("clGetSupportedImageFormats", || {
        let context = context.get()?;
        output.check_capacity(1)?;
        context
            .get_image_formats(flags, image_type)
            .map(|image_formats| output.write_elements(image_formats.into_iter()))
    })
}

define_info_query!(clGetImageInfo(image: Handle<Memory>, param_name: cl_image_info) => image.get()?.get_image_info(param_name));

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueMapImage(
    command_queue: Handle<Queue>,
    image: Handle<Memory>,
    blocking_map: cl_bool,
    map_flags: cl_map_flags,
    origin: ImageOriginPointer,
    region: InPointer<[usize; 3]>,
    image_row_pitch: OutPointer<usize>,
    image_slice_pitch: OutPointer<usize>,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
    errcode_ret: OutPointer<cl_int>,
) -> *mut c_void {
    // SAFETY: `event_wait_list` is null or has `num_events_in_wait_list` elements.
    let event_args = unsafe { EventArgs::new(num_events_in_wait_list, event_wait_list, event) };
    run_pointer_entry_point("clEnqueueMapImage", errcode_ret, || {
        let mut address = Address::default();
        event_args.enqueue_command(command_queue.get()?, CL_COMMAND_MAP_IMAGE, |builder| {
            let image = image.get()?;
            let has_slices = image.get_image_layout()?.has_slices();
            // If both errors apply, the CTS expects this one, and Rusticl returns it too.
            if map_flags & (CL_MAP_WRITE | CL_MAP_WRITE_INVALIDATE_REGION) != 0 {
                image.ensure_mutable()?;
            }
            ensure!(
                image_row_pitch.is_requested() && (image_slice_pitch.is_requested() || !has_slices),
                CL_INVALID_VALUE,
                "image_row_pitch or image_slice_pitch is NULL"
            );
            let (image, origin) = origin.resolve_level(image, "origin")?;
            let (mapped, enqueued) = builder.map_image(
                image,
                blocking_map != CL_FALSE,
                map_flags,
                origin,
                region.get("region")?,
            )?;
            address = mapped.address;
            image_row_pitch.set(mapped.pitch[0]);
            image_slice_pitch.set(if has_slices { mapped.pitch[1] } else { 0 });
            Ok(enqueued)
        })?;
        Ok(address.as_pointer())
    })
}
