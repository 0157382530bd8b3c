//! Command buffers: recording, replay, mutable dispatch and remapping.

use std::ffi::c_void;
use std::ptr;

use bytemuck::Pod;

use crate::ffi::to_raw_list;
use crate::sys::*;
use crate::{
    Argument, Buffer, CommandBufferApi, Device, Enqueue, EnqueueOutput, Error, Info, Kernel,
    NdRange, Queue, Result, check_status, create,
};

/// The first version with the current signatures. Calling an older draft's functions would crash.
const MIN_VERSION: (u32, u32, u32) = (0, 9, 5);

pub type SyncPoint = cl_sync_point_khr;

/// A recorded launch that [`CommandBuffer::update`] can change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MutableCommand(pub cl_mutable_command_khr);

/// The changes to one recorded launch.
#[derive(Clone, Copy)]
pub struct MutableDispatchUpdate<'a> {
    pub command: MutableCommand,
    /// New values, by argument index.
    pub arguments: &'a [(cl_uint, &'a dyn Argument)],
    pub range: Option<NdRange>,
}

#[derive(Debug)]
pub struct CommandBuffer {
    raw: cl_command_buffer_khr,
    api: CommandBufferApi,
    /// The queue that commands are recorded to; null when there is only one.
    recording_queue: cl_command_queue,
}

// SAFETY: the extension's calls are thread-safe.
unsafe impl Send for CommandBuffer {}
// SAFETY: as above.
unsafe impl Sync for CommandBuffer {}

macro_rules! get_function {
    ($api:expr, $name:ident) => {
        match $api.$name {
            Some(function) => function,
            None => return Err(Error::Unavailable(stringify!($name))),
        }
    };
}

macro_rules! call_extension {
    ($api:expr, $name:ident($($argument:expr),* $(,)?)) => {
        check_status(stringify!($name), get_function!($api, $name)($($argument),*))
    };
}

/// Calls a `clCommand*KHR` function, adding the common arguments, and returns the new sync point.
macro_rules! record {
    ($this:ident, $wait_list:ident, $handle:expr, $name:ident($($argument:expr),*)) => {{
        let (count, wait_list) = to_raw_list($wait_list);
        let mut sync_point = 0;
        call_extension!($this.api, $name(
            $this.raw, $this.recording_queue, ptr::null(), $($argument,)* count, wait_list, &mut sync_point, $handle
        ))
        .map(|()| sync_point)
    }};
}

impl CommandBuffer {
    /// Whether `device` has command buffers in a version that this client can call.
    pub fn is_supported(device: Device) -> Result<bool> {
        const NAME: &str = "cl_khr_command_buffer";
        Ok(device.has_extension(NAME)? && device.get_extension_version(NAME)? >= Some(MIN_VERSION))
    }

    /// `flags` is 0 or `CL_COMMAND_BUFFER_*_KHR` bits.
    pub fn new(queues: &[&Queue], flags: cl_command_buffer_flags_khr) -> Result<Self> {
        let first = queues.first().ok_or(Error::NoDevice)?;
        // SAFETY: a live queue's device is live.
        let device = unsafe { Device::from_raw(first.get_info::<usize>(CL_QUEUE_DEVICE)? as _) };
        if !Self::is_supported(device)? {
            return Err(Error::Unavailable("cl_khr_command_buffer 0.9.5 or later"));
        }
        let api = CommandBufferApi::load(device.platform()?)?;
        let properties = [CL_COMMAND_BUFFER_FLAGS_KHR, flags, 0];
        Self::create_for_queues(api, queues, "clCreateCommandBufferKHR", |count, queues, code| {
            let function = get_function!(api, clCreateCommandBufferKHR);
            // SAFETY: the queues are live and the property list ends in 0.
            Ok(unsafe { function(count, queues, properties.as_ptr(), code) })
        })
    }

    /// A copy for other queues, and its handles for `commands`.
    pub fn remap(
        &self,
        automatic: bool,
        queues: &[&Queue],
        commands: &[MutableCommand],
    ) -> Result<(Self, Vec<MutableCommand>)> {
        let old_handles: Vec<_> = commands.iter().map(|command| command.0).collect();
        let mut new = old_handles.clone();
        let (handles, old_handles) = to_raw_list(&old_handles);
        let destination = if new.is_empty() { ptr::null_mut() } else { new.as_mut_ptr() };
        let copy = Self::create_for_queues(
            self.api,
            queues,
            "clRemapCommandBufferKHR",
            |count, queues, code| {
                let function = get_function!(self.api, clRemapCommandBufferKHR);
                // SAFETY: both handle lists have the stated length.
                Ok(unsafe {
                    function(
                        self.raw,
                        automatic.into(),
                        count,
                        queues,
                        handles,
                        old_handles,
                        destination,
                        code,
                    )
                })
            },
        )?;
        Ok((copy, new.into_iter().map(MutableCommand).collect()))
    }

    fn create_for_queues(
        api: CommandBufferApi,
        queues: &[&Queue],
        call: &'static str,
        run: impl FnOnce(cl_uint, *const cl_command_queue, *mut cl_int) -> Result<cl_command_buffer_khr>,
    ) -> Result<Self> {
        let queues: Vec<_> = queues.iter().map(|queue| queue.raw()).collect();
        let (count, handles) = to_raw_list(&queues);
        let raw = create(call, |code| run(count, handles, code))?;
        let recording_queue = if count > 1 { queues[0] } else { ptr::null_mut() };
        Ok(Self { raw, api, recording_queue })
    }

    pub fn raw(&self) -> cl_command_buffer_khr {
        self.raw
    }

    pub fn api(&self) -> &CommandBufferApi {
        &self.api
    }

    /// Chooses which of several queues the next commands are recorded to; initially the first
    /// queue.
    pub fn set_recording_queue(&mut self, queue: &Queue) {
        self.recording_queue = queue.raw();
    }

    pub fn launch(
        &self,
        kernel: &Kernel,
        range: impl Into<NdRange>,
        wait_list: &[SyncPoint],
    ) -> Result<SyncPoint> {
        self.record_launch(kernel, range.into(), wait_list, None)
    }

    pub fn launch_mutable(
        &self,
        kernel: &Kernel,
        range: impl Into<NdRange>,
        wait_list: &[SyncPoint],
    ) -> Result<(SyncPoint, MutableCommand)> {
        let mut command = MutableCommand(ptr::null_mut());
        let sync_point = self.record_launch(kernel, range.into(), wait_list, Some(&mut command))?;
        Ok((sync_point, command))
    }

    fn record_launch(
        &self,
        kernel: &Kernel,
        range: NdRange,
        wait_list: &[SyncPoint],
        command: Option<&mut MutableCommand>,
    ) -> Result<SyncPoint> {
        let handle = command.map_or(ptr::null_mut(), |command| &raw mut command.0);
        let (dimensions, offset, global, local) = range.as_raw_parts();
        // SAFETY: the sizes outlive the call, and `handle` is null or writable.
        unsafe {
            record!(
                self,
                wait_list,
                handle,
                clCommandNDRangeKernelKHR(kernel.raw(), dimensions, offset, global, local)
            )
        }
    }

    pub fn barrier(&self, wait_list: &[SyncPoint]) -> Result<SyncPoint> {
        // SAFETY: no argument points to host memory.
        unsafe { record!(self, wait_list, ptr::null_mut(), clCommandBarrierWithWaitListKHR()) }
    }

    pub fn fill<T: Pod>(
        &self,
        buffer: &Buffer,
        pattern: T,
        offset: usize,
        size: usize,
        wait_list: &[SyncPoint],
    ) -> Result<SyncPoint> {
        let pattern = ptr::from_ref(&pattern).cast();
        // SAFETY: the pattern is copied during the call.
        unsafe {
            record!(
                self,
                wait_list,
                ptr::null_mut(),
                clCommandFillBufferKHR(buffer.raw(), pattern, size_of::<T>(), offset, size)
            )
        }
    }

    /// Copies `size` bytes; each side is a buffer and an offset.
    pub fn copy(
        &self,
        source: (&Buffer, usize),
        destination: (&Buffer, usize),
        size: usize,
        wait_list: &[SyncPoint],
    ) -> Result<SyncPoint> {
        // SAFETY: no argument points to host memory.
        unsafe {
            record!(
                self,
                wait_list,
                ptr::null_mut(),
                clCommandCopyBufferKHR(
                    source.0.raw(),
                    destination.0.raw(),
                    source.1,
                    destination.1,
                    size
                )
            )
        }
    }

    pub fn finalize(&self) -> Result<()> {
        // SAFETY: the command buffer is live.
        unsafe { call_extension!(self.api, clFinalizeCommandBufferKHR(self.raw)) }
    }

    /// Replays on the queues it was created with. For an event, see [`Enqueue::replay`].
    #[inline]
    pub fn enqueue(&self) -> Result<()> {
        let (queues, wait_events, event) = (ptr::null_mut(), ptr::null(), ptr::null_mut());
        // SAFETY: every list is empty.
        unsafe {
            call_extension!(
                self.api,
                clEnqueueCommandBufferKHR(0, queues, self.raw, 0, wait_events, event)
            )
        }
    }

    /// Applies all of `updates` in one call.
    pub fn update(&self, updates: &[MutableDispatchUpdate]) -> Result<()> {
        let arguments = updates.iter().flat_map(|update| update.arguments);
        let arguments: Vec<_> = arguments
            .map(|&(arg_index, value)| {
                let (arg_size, arg_value) = value.as_raw_parts();
                cl_mutable_dispatch_arg_khr { arg_index, arg_size, arg_value }
            })
            .collect();
        let mut remaining = &arguments[..];
        let configs: Vec<_> = updates
            .iter()
            .map(|update| {
                let update_arguments;
                (update_arguments, remaining) = remaining.split_at(update.arguments.len());
                update.build_config(update_arguments)
            })
            .collect();
        let mut pointers: Vec<_> =
            configs.iter().map(|config| ptr::from_ref(config).cast()).collect();
        let types = vec![CL_STRUCTURE_TYPE_MUTABLE_DISPATCH_CONFIG_KHR; configs.len()];
        let (count, types) = to_raw_list(&types);
        let pointers = if count == 0 { ptr::null_mut() } else { pointers.as_mut_ptr() };
        // SAFETY: everything that the configurations point at outlives the call.
        unsafe {
            call_extension!(self.api, clUpdateMutableCommandsKHR(self.raw, count, types, pointers))
        }
    }

    /// The `clGetMutableCommandInfoKHR` queries.
    pub fn command_info(&self, command: MutableCommand) -> impl Info {
        CommandInfo(self, command)
    }
}

impl MutableDispatchUpdate<'_> {
    fn build_config(
        &self,
        arguments: &[cl_mutable_dispatch_arg_khr],
    ) -> cl_mutable_dispatch_config_khr {
        let (num_args, arg_list) = to_raw_list(arguments);
        let unchanged = (0, ptr::null(), ptr::null(), ptr::null());
        let (work_dim, global_work_offset, global_work_size, local_work_size) =
            self.range.as_ref().map_or(unchanged, NdRange::as_raw_parts);
        cl_mutable_dispatch_config_khr {
            command: self.command.0,
            num_args,
            num_svm_args: 0,
            num_exec_infos: 0,
            work_dim,
            arg_list,
            arg_svm_list: ptr::null(),
            exec_info_list: ptr::null(),
            global_work_offset,
            global_work_size,
            local_work_size,
        }
    }
}

impl<O: EnqueueOutput> Enqueue<'_, O> {
    /// Replays a single-queue command buffer on this queue, which may be a substitute.
    pub fn replay(self, commands: &CommandBuffer) -> Result<O> {
        // SAFETY: a list of one queue; the other arguments are forwarded.
        unsafe {
            self.enqueue_raw(|mut queue, count, wait_events, event| {
                call_extension!(
                    commands.api,
                    clEnqueueCommandBufferKHR(
                        1,
                        &mut queue,
                        commands.raw,
                        count,
                        wait_events,
                        event
                    )
                )
            })
        }
    }
}

impl Info for CommandBuffer {
    unsafe fn query(
        &self,
        name: cl_uint,
        size: usize,
        value: *mut c_void,
        size_ret: *mut usize,
    ) -> Result<()> {
        // SAFETY: the caller guarantees that the pointers are valid.
        unsafe {
            call_extension!(
                self.api,
                clGetCommandBufferInfoKHR(self.raw, name, size, value, size_ret)
            )
        }
    }
}

struct CommandInfo<'a>(&'a CommandBuffer, MutableCommand);

impl Info for CommandInfo<'_> {
    unsafe fn query(
        &self,
        name: cl_uint,
        size: usize,
        value: *mut c_void,
        size_ret: *mut usize,
    ) -> Result<()> {
        // SAFETY: the caller guarantees that the pointers are valid.
        unsafe {
            call_extension!(
                self.0.api,
                clGetMutableCommandInfoKHR(self.1.0, name, size, value, size_ret)
            )
        }
    }
}

impl Drop for CommandBuffer {
    fn drop(&mut self) {
        if let Some(release) = self.api.clReleaseCommandBufferKHR {
            // SAFETY: releases the reference that `self` holds.
            unsafe { release(self.raw) };
        }
    }
}
