//! The `clCommand…KHR` calls, which record into a command buffer.

use super::copy::{build_fill_image, read_pattern};
use super::launch::read_work_sizes;
use super::prelude::*;
use super::transfer::{Size3Pointer, read_rect};
use crate::command::Command;

/// The arguments shared by all `clCommand…KHR` entry points.
struct RecordArgs<'a> {
    command_buffer: Handle<'a, CommandBuffer>,
    command_queue: Handle<'a, Queue>,
    properties: PropertiesPointer,
    sync_point_wait_list: Result<&'a [cl_sync_point_khr]>,
    sync_point: OutPointer<cl_sync_point_khr>,
    mutable_handle: OutPointer<cl_mutable_command_khr>,
}

impl<'a> RecordArgs<'a> {
    /// # Safety
    /// `sync_point_wait_list` is null or has `num_sync_points_in_wait_list` elements.
    unsafe fn new(
        command_buffer: Handle<'a, CommandBuffer>,
        command_queue: Handle<'a, Queue>,
        properties: PropertiesPointer,
        num_sync_points_in_wait_list: cl_uint,
        sync_point_wait_list: *const cl_sync_point_khr,
        sync_point: OutPointer<cl_sync_point_khr>,
        mutable_handle: OutPointer<cl_mutable_command_khr>,
    ) -> Self {
        // SAFETY: guaranteed by the caller.
        let sync_point_wait_list = unsafe {
            to_checked_slice(
                "sync_point_wait_list",
                sync_point_wait_list,
                num_sync_points_in_wait_list,
                CL_INVALID_SYNC_POINT_WAIT_LIST_KHR,
            )
        };
        Self {
            command_buffer,
            command_queue,
            properties,
            sync_point_wait_list,
            sync_point,
            mutable_handle,
        }
    }

    fn validate_args(&self) -> Result<(&'a CommandBuffer, RecordTarget<'a>, Vec<cl_properties>)> {
        let command_buffer = self.command_buffer.get()?;
        let target = RecordTarget {
            queue: self.command_queue.get_optional()?,
            sync_points: self.sync_point_wait_list.clone()?,
        };
        Ok((command_buffer, target, self.properties.read_pairs(CL_INVALID_VALUE)?))
    }

    fn record_node(
        self,
        function_name: &'static str,
        is_barrier: bool,
        build: impl FnOnce(&mut CommandBuilder) -> Result<Command>,
    ) -> cl_int {
        run_entry_point(function_name, || {
            let (command_buffer, target, properties) = self.validate_args()?;
            ensure!(
                properties.len() <= 1,
                CL_INVALID_VALUE,
                "properties must be empty, but is {properties:x?}"
            );
            ensure!(
                !self.mutable_handle.is_requested(),
                CL_INVALID_VALUE,
                "mutable_handle must be NULL for this command type"
            );
            command_buffer
                .record_command(&target, is_barrier, build)
                .map(|sync_point| self.sync_point.set(sync_point))
        })
    }

    fn record_command(
        self,
        function_name: &'static str,
        build: impl FnOnce(&mut CommandBuilder) -> Result<Command>,
    ) -> cl_int {
        self.record_node(function_name, false, build)
    }
}

pub unsafe extern "C" fn clCommandNDRangeKernelKHR(
    command_buffer: Handle<CommandBuffer>,
    command_queue: Handle<Queue>,
    properties: PropertiesPointer,
    kernel: Handle<Kernel>,
    work_dim: cl_uint,
    global_work_offset: *const usize,
    global_work_size: *const usize,
    local_work_size: *const usize,
    num_sync_points_in_wait_list: cl_uint,
    sync_point_wait_list: *const cl_sync_point_khr,
    sync_point: OutPointer<cl_sync_point_khr>,
    mutable_handle: OutPointer<cl_mutable_command_khr>,
) -> cl_int {
    // SAFETY: `sync_point_wait_list` is null or has `num_sync_points_in_wait_list` elements.
    let args = unsafe {
        RecordArgs::new(
            command_buffer,
            command_queue,
            properties,
            num_sync_points_in_wait_list,
            sync_point_wait_list,
            sync_point,
            mutable_handle,
        )
    };
    run_entry_point("clCommandNDRangeKernelKHR", || {
        let (command_buffer, target, properties) = args.validate_args()?;
        // SAFETY: each size array is null or has `work_dim` elements.
        let (kernel, sizes) = (kernel.get()?, unsafe {
            read_work_sizes(work_dim, global_work_offset, global_work_size, local_work_size)
        }?);
        let (new_sync_point, handle_address) = command_buffer.record_launch(
            &target,
            properties,
            kernel,
            sizes,
            mutable_handle.is_requested(),
        )?;
        sync_point.set(new_sync_point);
        mutable_handle.set(Address(handle_address).as_pointer());
        Ok(())
    })
}

pub unsafe extern "C" fn clCommandBarrierWithWaitListKHR(
    command_buffer: Handle<CommandBuffer>,
    command_queue: Handle<Queue>,
    properties: PropertiesPointer,
    num_sync_points_in_wait_list: cl_uint,
    sync_point_wait_list: *const cl_sync_point_khr,
    sync_point: OutPointer<cl_sync_point_khr>,
    mutable_handle: OutPointer<cl_mutable_command_khr>,
) -> cl_int {
    // SAFETY: `sync_point_wait_list` is null or has `num_sync_points_in_wait_list` elements.
    let args = unsafe {
        RecordArgs::new(
            command_buffer,
            command_queue,
            properties,
            num_sync_points_in_wait_list,
            sync_point_wait_list,
            sync_point,
            mutable_handle,
        )
    };
    args.record_node("clCommandBarrierWithWaitListKHR", true, |_| Ok(Command::MARKER))
}

pub unsafe extern "C" fn clCommandCopyBufferKHR(
    command_buffer: Handle<CommandBuffer>,
    command_queue: Handle<Queue>,
    properties: PropertiesPointer,
    src_buffer: Handle<Memory>,
    dst_buffer: Handle<Memory>,
    src_offset: usize,
    dst_offset: usize,
    size: usize,
    num_sync_points_in_wait_list: cl_uint,
    sync_point_wait_list: *const cl_sync_point_khr,
    sync_point: OutPointer<cl_sync_point_khr>,
    mutable_handle: OutPointer<cl_mutable_command_khr>,
) -> cl_int {
    // SAFETY: `sync_point_wait_list` is null or has `num_sync_points_in_wait_list` elements.
    let args = unsafe {
        RecordArgs::new(
            command_buffer,
            command_queue,
            properties,
            num_sync_points_in_wait_list,
            sync_point_wait_list,
            sync_point,
            mutable_handle,
        )
    };
    args.record_command("clCommandCopyBufferKHR", |builder| {
        builder.copy_buffer(
            src_buffer.get()?,
            Rect::from_offset(src_offset),
            dst_buffer.get()?,
            Rect::from_offset(dst_offset),
            [size, 1, 1],
        )
    })
}

pub unsafe extern "C" fn clCommandCopyBufferRectKHR(
    command_buffer: Handle<CommandBuffer>,
    command_queue: Handle<Queue>,
    properties: PropertiesPointer,
    src_buffer: Handle<Memory>,
    dst_buffer: Handle<Memory>,
    src_origin: Size3Pointer,
    dst_origin: Size3Pointer,
    region: Size3Pointer,
    src_row_pitch: usize,
    src_slice_pitch: usize,
    dst_row_pitch: usize,
    dst_slice_pitch: usize,
    num_sync_points_in_wait_list: cl_uint,
    sync_point_wait_list: *const cl_sync_point_khr,
    sync_point: OutPointer<cl_sync_point_khr>,
    mutable_handle: OutPointer<cl_mutable_command_khr>,
) -> cl_int {
    // SAFETY: `sync_point_wait_list` is null or has `num_sync_points_in_wait_list` elements.
    let args = unsafe {
        RecordArgs::new(
            command_buffer,
            command_queue,
            properties,
            num_sync_points_in_wait_list,
            sync_point_wait_list,
            sync_point,
            mutable_handle,
        )
    };
    args.record_command("clCommandCopyBufferRectKHR", |builder| {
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
    })
}

pub unsafe extern "C" fn clCommandCopyBufferToImageKHR(
    command_buffer: Handle<CommandBuffer>,
    command_queue: Handle<Queue>,
    properties: PropertiesPointer,
    src_buffer: Handle<Memory>,
    dst_image: Handle<Memory>,
    src_offset: usize,
    dst_origin: ImageOriginPointer,
    region: Size3Pointer,
    num_sync_points_in_wait_list: cl_uint,
    sync_point_wait_list: *const cl_sync_point_khr,
    sync_point: OutPointer<cl_sync_point_khr>,
    mutable_handle: OutPointer<cl_mutable_command_khr>,
) -> cl_int {
    // SAFETY: `sync_point_wait_list` is null or has `num_sync_points_in_wait_list` elements.
    let args = unsafe {
        RecordArgs::new(
            command_buffer,
            command_queue,
            properties,
            num_sync_points_in_wait_list,
            sync_point_wait_list,
            sync_point,
            mutable_handle,
        )
    };
    args.record_command("clCommandCopyBufferToImageKHR", |builder| {
        let (dst_image, dst_origin) = dst_origin.resolve_level(dst_image.get()?, "dst_origin")?;
        let region = region.get("region")?;
        builder.copy_to_image(dst_image, dst_origin, region, src_buffer.get()?, src_offset)
    })
}

pub unsafe extern "C" fn clCommandCopyImageKHR(
    command_buffer: Handle<CommandBuffer>,
    command_queue: Handle<Queue>,
    properties: PropertiesPointer,
    src_image: Handle<Memory>,
    dst_image: Handle<Memory>,
    src_origin: ImageOriginPointer,
    dst_origin: ImageOriginPointer,
    region: Size3Pointer,
    num_sync_points_in_wait_list: cl_uint,
    sync_point_wait_list: *const cl_sync_point_khr,
    sync_point: OutPointer<cl_sync_point_khr>,
    mutable_handle: OutPointer<cl_mutable_command_khr>,
) -> cl_int {
    // SAFETY: `sync_point_wait_list` is null or has `num_sync_points_in_wait_list` elements.
    let args = unsafe {
        RecordArgs::new(
            command_buffer,
            command_queue,
            properties,
            num_sync_points_in_wait_list,
            sync_point_wait_list,
            sync_point,
            mutable_handle,
        )
    };
    args.record_command("clCommandCopyImageKHR", |builder| {
        let (src_image, src_origin) = src_origin.resolve_level(src_image.get()?, "src_origin")?;
        let (dst_image, dst_origin) = dst_origin.resolve_level(dst_image.get()?, "dst_origin")?;
        builder.copy_image(src_image, src_origin, dst_image, dst_origin, region.get("region")?)
    })
}

pub unsafe extern "C" fn clCommandCopyImageToBufferKHR(
    command_buffer: Handle<CommandBuffer>,
    command_queue: Handle<Queue>,
    properties: PropertiesPointer,
    src_image: Handle<Memory>,
    dst_buffer: Handle<Memory>,
    src_origin: ImageOriginPointer,
    region: Size3Pointer,
    dst_offset: usize,
    num_sync_points_in_wait_list: cl_uint,
    sync_point_wait_list: *const cl_sync_point_khr,
    sync_point: OutPointer<cl_sync_point_khr>,
    mutable_handle: OutPointer<cl_mutable_command_khr>,
) -> cl_int {
    // SAFETY: `sync_point_wait_list` is null or has `num_sync_points_in_wait_list` elements.
    let args = unsafe {
        RecordArgs::new(
            command_buffer,
            command_queue,
            properties,
            num_sync_points_in_wait_list,
            sync_point_wait_list,
            sync_point,
            mutable_handle,
        )
    };
    args.record_command("clCommandCopyImageToBufferKHR", |builder| {
        let (src_image, src_origin) = src_origin.resolve_level(src_image.get()?, "src_origin")?;
        let region = region.get("region")?;
        builder.copy_from_image(src_image, src_origin, region, dst_buffer.get()?, dst_offset)
    })
}

pub unsafe extern "C" fn clCommandFillBufferKHR(
    command_buffer: Handle<CommandBuffer>,
    command_queue: Handle<Queue>,
    properties: PropertiesPointer,
    buffer: Handle<Memory>,
    pattern: *const u8,
    pattern_size: usize,
    offset: usize,
    size: usize,
    num_sync_points_in_wait_list: cl_uint,
    sync_point_wait_list: *const cl_sync_point_khr,
    sync_point: OutPointer<cl_sync_point_khr>,
    mutable_handle: OutPointer<cl_mutable_command_khr>,
) -> cl_int {
    // SAFETY: `sync_point_wait_list` is null or has `num_sync_points_in_wait_list` elements.
    let args = unsafe {
        RecordArgs::new(
            command_buffer,
            command_queue,
            properties,
            num_sync_points_in_wait_list,
            sync_point_wait_list,
            sync_point,
            mutable_handle,
        )
    };
    args.record_command("clCommandFillBufferKHR", |builder| {
        builder.fill_buffer(
            buffer.get()?,
            // SAFETY: `pattern` is null or has `pattern_size` bytes.
            unsafe { read_pattern(pattern, pattern_size) },
            offset,
            size,
        )
    })
}

pub unsafe extern "C" fn clCommandFillImageKHR(
    command_buffer: Handle<CommandBuffer>,
    command_queue: Handle<Queue>,
    properties: PropertiesPointer,
    image: Handle<Memory>,
    fill_color: *const u8,
    origin: ImageOriginPointer,
    region: Size3Pointer,
    num_sync_points_in_wait_list: cl_uint,
    sync_point_wait_list: *const cl_sync_point_khr,
    sync_point: OutPointer<cl_sync_point_khr>,
    mutable_handle: OutPointer<cl_mutable_command_khr>,
) -> cl_int {
    // SAFETY: `sync_point_wait_list` is null or has `num_sync_points_in_wait_list` elements.
    let args = unsafe {
        RecordArgs::new(
            command_buffer,
            command_queue,
            properties,
            num_sync_points_in_wait_list,
            sync_point_wait_list,
            sync_point,
            mutable_handle,
        )
    };
    // SAFETY: `fill_color` has the channel count that the image's format requires.
    args.record_command("clCommandFillImageKHR", |builder| unsafe {
        build_fill_image(builder, image, fill_color, origin, region)
    })
}

pub unsafe extern "C" fn clCommandSVMMemcpyKHR(
    command_buffer: Handle<CommandBuffer>,
    command_queue: Handle<Queue>,
    properties: PropertiesPointer,
    dst_ptr: HostPointer,
    src_ptr: HostPointer,
    size: usize,
    num_sync_points_in_wait_list: cl_uint,
    sync_point_wait_list: *const cl_sync_point_khr,
    sync_point: OutPointer<cl_sync_point_khr>,
    mutable_handle: OutPointer<cl_mutable_command_khr>,
) -> cl_int {
    // SAFETY: only `size` bytes are accessed, which the application keeps valid for the command.
    let (dst_data, src_data) = unsafe { (dst_ptr.to_host_data(), src_ptr.to_host_data()) };
    // SAFETY: `sync_point_wait_list` is null or has `num_sync_points_in_wait_list` elements.
    let args = unsafe {
        RecordArgs::new(
            command_buffer,
            command_queue,
            properties,
            num_sync_points_in_wait_list,
            sync_point_wait_list,
            sync_point,
            mutable_handle,
        )
    };
    args.record_command("clCommandSVMMemcpyKHR", |builder| {
        builder.copy_svm(dst_data, src_data, size)
    })
}

pub unsafe extern "C" fn clCommandSVMMemFillKHR(
    command_buffer: Handle<CommandBuffer>,
    command_queue: Handle<Queue>,
    properties: PropertiesPointer,
    svm_ptr: Address,
    pattern: *const u8,
    pattern_size: usize,
    size: usize,
    num_sync_points_in_wait_list: cl_uint,
    sync_point_wait_list: *const cl_sync_point_khr,
    sync_point: OutPointer<cl_sync_point_khr>,
    mutable_handle: OutPointer<cl_mutable_command_khr>,
) -> cl_int {
    // SAFETY: `sync_point_wait_list` is null or has `num_sync_points_in_wait_list` elements.
    let args = unsafe {
        RecordArgs::new(
            command_buffer,
            command_queue,
            properties,
            num_sync_points_in_wait_list,
            sync_point_wait_list,
            sync_point,
            mutable_handle,
        )
    };
    args.record_command("clCommandSVMMemFillKHR", |builder| {
        // SAFETY: `pattern` is null or has `pattern_size` bytes.
        builder.fill_svm(svm_ptr, unsafe { read_pattern(pattern, pattern_size) }, size)
    })
}
