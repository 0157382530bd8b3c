//! Copies between memory objects, and fills.

use super::prelude::*;
use super::transfer::{Size3Pointer, read_rect};
use crate::command::Command;

/// # Safety
/// `pattern` is null or has `size` bytes.
pub unsafe fn read_pattern<'a>(pattern: *const u8, size: usize) -> &'a [u8] {
    // SAFETY: guaranteed by the caller. A pattern over 128 bytes is rejected without being read.
    unsafe { to_slice(pattern, size.min(129)) }
}

/// # Safety
/// `fill_color` is null, or has one channel for a depth image and four for any other.
pub unsafe fn build_fill_image(
    builder: &mut CommandBuilder,
    image: Handle<Memory>,
    fill_color: *const u8,
    origin: ImageOriginPointer,
    region: Size3Pointer,
) -> Result<Command> {
    let image = image.get()?;
    let channel_count = if image.get_image_layout()?.channel_order == CL_DEPTH { 1 } else { 4 };
    ensure!(!fill_color.is_null(), CL_INVALID_VALUE, "fill_color is NULL");
    // SAFETY: guaranteed by the caller.
    let fill_color = unsafe { to_slice(fill_color, channel_count * size_of::<cl_float>()) };
    let (image, origin) = origin.resolve_level(image, "origin")?;
    builder.fill_image(image, fill_color, origin, region.get("region")?)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueCopyBuffer(
    command_queue: Handle<Queue>,
    src_buffer: Handle<Memory>,
    dst_buffer: Handle<Memory>,
    src_offset: usize,
    dst_offset: usize,
    size: usize,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
) -> cl_int {
    // SAFETY: `event_wait_list` is null or has `num_events_in_wait_list` elements.
    let event_args = unsafe { EventArgs::new(num_events_in_wait_list, event_wait_list, event) };
    build_and_enqueue_command(
        "clEnqueueCopyBuffer",
        command_queue,
        event_args,
        CL_COMMAND_COPY_BUFFER,
        CL_FALSE,
        |builder| {
            builder.copy_buffer(
                src_buffer.get()?,
                Rect::from_offset(src_offset),
                dst_buffer.get()?,
                Rect::from_offset(dst_offset),
                [size, 1, 1],
            )
        },
    )
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueCopyBufferRect(
    command_queue: Handle<Queue>,
    src_buffer: Handle<Memory>,
    dst_buffer: Handle<Memory>,
    src_origin: Size3Pointer,
    dst_origin: Size3Pointer,
    region: Size3Pointer,
    src_row_pitch: usize,
    src_slice_pitch: usize,
    dst_row_pitch: usize,
    dst_slice_pitch: usize,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
) -> cl_int {
    // SAFETY: `event_wait_list` is null or has `num_events_in_wait_list` elements.
    let event_args = unsafe { EventArgs::new(num_events_in_wait_list, event_wait_list, event) };
    build_and_enqueue_command(
        "clEnqueueCopyBufferRect",
        command_queue,
        event_args,
        CL_COMMAND_COPY_BUFFER_RECT,
        CL_FALSE,
        |builder| {
            let (src_rect, dst_rect) = (
                read_rect("src_origin", src_origin, src_row_pitch, src_slice_pitch)?,
                read_rect("dst_origin", dst_origin, dst_row_pitch, dst_slice_pitch)?,
            );
            builder.copy_buffer(
                src_buffer.get()?,
                src_rect,
                dst_buffer.get()?,
                dst_rect,
                region.get("region")?,
            )
        },
    )
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueCopyImage(
    command_queue: Handle<Queue>,
    src_image: Handle<Memory>,
    dst_image: Handle<Memory>,
    src_origin: ImageOriginPointer,
    dst_origin: ImageOriginPointer,
    region: Size3Pointer,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
) -> cl_int {
    // SAFETY: `event_wait_list` is null or has `num_events_in_wait_list` elements.
    let event_args = unsafe { EventArgs::new(num_events_in_wait_list, event_wait_list, event) };
    build_and_enqueue_command(
        "clEnqueueCopyImage",
        command_queue,
        event_args,
        CL_COMMAND_COPY_IMAGE,
        CL_FALSE,
        |builder| {
            let (src_image, src_origin) =
                src_origin.resolve_level(src_image.get()?, "src_origin")?;
            let (dst_image, dst_origin) =
                dst_origin.resolve_level(dst_image.get()?, "dst_origin")?;
            builder.copy_image(src_image, src_origin, dst_image, dst_origin, region.get("region")?)
        },
    )
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueCopyImageToBuffer(
    command_queue: Handle<Queue>,
    src_image: Handle<Memory>,
    dst_buffer: Handle<Memory>,
    src_origin: ImageOriginPointer,
    region: Size3Pointer,
    dst_offset: usize,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
) -> cl_int {
    // SAFETY: `event_wait_list` is null or has `num_events_in_wait_list` elements.
    let event_args = unsafe { EventArgs::new(num_events_in_wait_list, event_wait_list, event) };
    build_and_enqueue_command(
        "clEnqueueCopyImageToBuffer",
        command_queue,
        event_args,
        CL_COMMAND_COPY_IMAGE_TO_BUFFER,
        CL_FALSE,
        |builder| {
            let (src_image, src_origin) =
                src_origin.resolve_level(src_image.get()?, "src_origin")?;
            let region = region.get("region")?;
            builder.copy_from_image(src_image, src_origin, region, dst_buffer.get()?, dst_offset)
        },
    )
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueCopyBufferToImage(
    command_queue: Handle<Queue>,
    src_buffer: Handle<Memory>,
    dst_image: Handle<Memory>,
    src_offset: usize,
    dst_origin: ImageOriginPointer,
    region: Size3Pointer,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
) -> cl_int {
    // SAFETY: `event_wait_list` is null or has `num_events_in_wait_list` elements.
    let event_args = unsafe { EventArgs::new(num_events_in_wait_list, event_wait_list, event) };
    build_and_enqueue_command(
        "clEnqueueCopyBufferToImage",
        command_queue,
        event_args,
        CL_COMMAND_COPY_BUFFER_TO_IMAGE,
        CL_FALSE,
        |builder| {
            let (dst_image, dst_origin) =
                dst_origin.resolve_level(dst_image.get()?, "dst_origin")?;
            let region = region.get("region")?;
            builder.copy_to_image(dst_image, dst_origin, region, src_buffer.get()?, src_offset)
        },
    )
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueFillBuffer(
    command_queue: Handle<Queue>,
    buffer: Handle<Memory>,
    pattern: *const u8,
    pattern_size: usize,
    offset: usize,
    size: usize,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
) -> cl_int {
    // SAFETY: `event_wait_list` is null or has `num_events_in_wait_list` elements, and `pattern` is
    // null or has `pattern_size` bytes.
    let (event_args, pattern) = unsafe {
        (
            EventArgs::new(num_events_in_wait_list, event_wait_list, event),
            read_pattern(pattern, pattern_size),
        )
    };
    build_and_enqueue_command(
        "clEnqueueFillBuffer",
        command_queue,
        event_args,
        CL_COMMAND_FILL_BUFFER,
        CL_FALSE,
        |builder| builder.fill_buffer(buffer.get()?, pattern, offset, size),
    )
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueFillImage(
    command_queue: Handle<Queue>,
    image: Handle<Memory>,
    fill_color: *const u8,
    origin: ImageOriginPointer,
    region: Size3Pointer,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
) -> cl_int {
    // SAFETY: `event_wait_list` is null or has `num_events_in_wait_list` elements.
    let event_args = unsafe { EventArgs::new(num_events_in_wait_list, event_wait_list, event) };
    // SAFETY: `fill_color` has the channel count that the image's format requires.
    build_and_enqueue_command(
        "clEnqueueFillImage",
        command_queue,
        event_args,
        CL_COMMAND_FILL_IMAGE,
        CL_FALSE,
        |builder| unsafe { build_fill_image(builder, image, fill_color, origin, region) },
    )
}
