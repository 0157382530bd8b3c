//! Reads and writes: transfers between the host and a memory object.

use super::prelude::*;

/// A pointer to an origin or a region.
pub type Size3Pointer = InPointer<[usize; 3]>;

pub fn read_rect(
    parameter_name: &str,
    origin: Size3Pointer,
    row_pitch: usize,
    slice_pitch: usize,
) -> Result<Rect> {
    Ok(Rect { origin: origin.get(parameter_name)?, pitch: [row_pitch, slice_pitch] })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueReadBuffer(
    command_queue: Handle<Queue>,
    buffer: Handle<Memory>,
    blocking_read: cl_bool,
    offset: usize,
    size: usize,
    ptr: HostPointer,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
) -> cl_int {
    // SAFETY: the application keeps `ptr` valid for the range given by `size`.
    let host_data = unsafe { ptr.to_host_data() };
    // SAFETY: `event_wait_list` is null or has `num_events_in_wait_list` elements.
    let event_args = unsafe { EventArgs::new(num_events_in_wait_list, event_wait_list, event) };
    build_and_enqueue_command(
        "clEnqueueReadBuffer",
        command_queue,
        event_args,
        CL_COMMAND_READ_BUFFER,
        blocking_read,
        |builder| {
            builder.transfer_buffer(
                buffer.get()?,
                Rect::from_offset(offset),
                [size, 1, 1],
                HostOperand::from_destination(host_data, Rect::PACKED),
            )
        },
    )
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueWriteBuffer(
    command_queue: Handle<Queue>,
    buffer: Handle<Memory>,
    blocking_write: cl_bool,
    offset: usize,
    size: usize,
    ptr: HostPointer,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
) -> cl_int {
    // SAFETY: the application keeps `ptr` valid for the range given by `size`.
    let host_data = unsafe { ptr.to_host_data() };
    // SAFETY: `event_wait_list` is null or has `num_events_in_wait_list` elements.
    let event_args = unsafe { EventArgs::new(num_events_in_wait_list, event_wait_list, event) };
    build_and_enqueue_command(
        "clEnqueueWriteBuffer",
        command_queue,
        event_args,
        CL_COMMAND_WRITE_BUFFER,
        blocking_write,
        |builder| {
            builder.transfer_buffer(
                buffer.get()?,
                Rect::from_offset(offset),
                [size, 1, 1],
                HostOperand::from_source(host_data, Rect::PACKED),
            )
        },
    )
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueReadBufferRect(
    command_queue: Handle<Queue>,
    buffer: Handle<Memory>,
    blocking_read: cl_bool,
    buffer_origin: Size3Pointer,
    host_origin: Size3Pointer,
    region: Size3Pointer,
    buffer_row_pitch: usize,
    buffer_slice_pitch: usize,
    host_row_pitch: usize,
    host_slice_pitch: usize,
    ptr: HostPointer,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
) -> cl_int {
    // SAFETY: the application keeps `ptr` valid for the range given by `region` and the host
    // layout.
    let host_data = unsafe { ptr.to_host_data() };
    // SAFETY: `event_wait_list` is null or has `num_events_in_wait_list` elements.
    let event_args = unsafe { EventArgs::new(num_events_in_wait_list, event_wait_list, event) };
    build_and_enqueue_command(
        "clEnqueueReadBufferRect",
        command_queue,
        event_args,
        CL_COMMAND_READ_BUFFER_RECT,
        blocking_read,
        |builder| {
            let host_operand = HostOperand::from_destination(
                host_data,
                read_rect("host_origin", host_origin, host_row_pitch, host_slice_pitch)?,
            );
            builder.transfer_buffer(
                buffer.get()?,
                read_rect("buffer_origin", buffer_origin, buffer_row_pitch, buffer_slice_pitch)?,
                region.get("region")?,
                host_operand,
            )
        },
    )
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueWriteBufferRect(
    command_queue: Handle<Queue>,
    buffer: Handle<Memory>,
    blocking_write: cl_bool,
    buffer_origin: Size3Pointer,
    host_origin: Size3Pointer,
    region: Size3Pointer,
    buffer_row_pitch: usize,
    buffer_slice_pitch: usize,
    host_row_pitch: usize,
    host_slice_pitch: usize,
    ptr: HostPointer,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
) -> cl_int {
    // SAFETY: the application keeps `ptr` valid for the range given by `region` and the host
    // layout.
    let host_data = unsafe { ptr.to_host_data() };
    // SAFETY: `event_wait_list` is null or has `num_events_in_wait_list` elements.
    let event_args = unsafe { EventArgs::new(num_events_in_wait_list, event_wait_list, event) };
    build_and_enqueue_command(
        "clEnqueueWriteBufferRect",
        command_queue,
        event_args,
        CL_COMMAND_WRITE_BUFFER_RECT,
        blocking_write,
        |builder| {
            let host_operand = HostOperand::from_source(
                host_data,
                read_rect("host_origin", host_origin, host_row_pitch, host_slice_pitch)?,
            );
            builder.transfer_buffer(
                buffer.get()?,
                read_rect("buffer_origin", buffer_origin, buffer_row_pitch, buffer_slice_pitch)?,
                region.get("region")?,
                host_operand,
            )
        },
    )
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueReadImage(
    command_queue: Handle<Queue>,
    image: Handle<Memory>,
    blocking_read: cl_bool,
    origin: ImageOriginPointer,
    region: Size3Pointer,
    row_pitch: usize,
    slice_pitch: usize,
    ptr: HostPointer,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
) -> cl_int {
    // SAFETY: the application keeps `ptr` valid for the range given by `region` and the host
    // layout.
    let host_data = unsafe { ptr.to_host_data() };
    // SAFETY: `event_wait_list` is null or has `num_events_in_wait_list` elements.
    let event_args = unsafe { EventArgs::new(num_events_in_wait_list, event_wait_list, event) };
    build_and_enqueue_command(
        "clEnqueueReadImage",
        command_queue,
        event_args,
        CL_COMMAND_READ_IMAGE,
        blocking_read,
        |builder| {
            let host_operand = HostOperand::from_destination(
                host_data,
                Rect { pitch: [row_pitch, slice_pitch], ..Rect::PACKED },
            );
            let (image, origin) = origin.resolve_level(image.get()?, "origin")?;
            builder.transfer_image(image, origin, region.get("region")?, host_operand)
        },
    )
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueWriteImage(
    command_queue: Handle<Queue>,
    image: Handle<Memory>,
    blocking_write: cl_bool,
    origin: ImageOriginPointer,
    region: Size3Pointer,
    input_row_pitch: usize,
    input_slice_pitch: usize,
    ptr: HostPointer,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
) -> cl_int {
    // SAFETY: the application keeps `ptr` valid for the range given by `region` and the host
    // layout.
    let host_data = unsafe { ptr.to_host_data() };
    // SAFETY: `event_wait_list` is null or has `num_events_in_wait_list` elements.
    let event_args = unsafe { EventArgs::new(num_events_in_wait_list, event_wait_list, event) };
    build_and_enqueue_command(
        "clEnqueueWriteImage",
        command_queue,
        event_args,
        CL_COMMAND_WRITE_IMAGE,
        blocking_write,
        |builder| {
            let host_operand = HostOperand::from_source(
                host_data,
                Rect { pitch: [input_row_pitch, input_slice_pitch], ..Rect::PACKED },
            );
            let (image, origin) = origin.resolve_level(image.get()?, "origin")?;
            builder.transfer_image(image, origin, region.get("region")?, host_operand)
        },
    )
}
