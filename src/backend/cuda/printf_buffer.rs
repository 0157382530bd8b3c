//! The buffer that the kernels of one queue print into.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use clutch_ptx::printf;
use nix::libc;
use parking_lot::Mutex;

use super::allocation::{DeviceMemory, PinnedMemory};
use super::copy::{BoxCopy, Endpoint};
use super::device::CurrentContext;
use super::node::KernelNode;
use super::stream::Stream;
use super::transfer_kernels::TransferKernels;
use crate::command::Address;
use crate::error::Result;

/// For one launch. Later output is dropped.
const BUFFER_SIZE: usize = 8 << 20;

unsafe extern "C" {
    static mut stdout: *mut libc::FILE;
}

/// Stream order lets every launch use the same memory.
pub struct PrintfBuffer {
    device_memory: DeviceMemory,
    host_copy: PinnedMemory,
    /// The format strings of each launch whose output has not been printed, in order.
    pending_formats: Mutex<VecDeque<Arc<[Vec<u8>]>>>,
}

impl PrintfBuffer {
    pub fn allocate(current: &CurrentContext) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            device_memory: DeviceMemory::allocate(current, BUFFER_SIZE)?,
            host_copy: PinnedMemory::allocate(current, BUFFER_SIZE)?,
            pending_formats: Mutex::default(),
        }))
    }

    pub fn address(&self) -> Address {
        self.device_memory.address()
    }

    /// The node that empties the buffer before a launch.
    pub fn create_reset_node(&self, kernels: &TransferKernels) -> KernelNode {
        let header = printf::create_header(BUFFER_SIZE as _);
        kernels.create_fill_node(self.address(), header.len(), &header)
    }

    /// Prints the output of the preceding launch before the stream continues.
    ///
    /// # Safety
    /// `self` must not be dropped until `stream` has been synchronised.
    pub unsafe fn enqueue_output(
        self: &Arc<Self>,
        current: &CurrentContext,
        stream: &Stream,
        formats: Arc<[Vec<u8>]>,
    ) -> Result<()> {
        let copy = BoxCopy {
            source: Endpoint::from_device_address(self.address(), [0; 2]),
            destination: Endpoint::from_device_address(self.host_copy.address(), [0; 2]),
            extent: [BUFFER_SIZE, 1, 1],
        };
        // SAFETY: both allocations have that size, and this function's contract keeps them valid.
        unsafe { copy.enqueue(current, stream) }?;
        self.pending_formats.lock().push_back(formats);
        // The function owns no reference, because CUDA does not call it after a fault.
        let buffer = Arc::as_ptr(self).cast_mut().cast();
        // SAFETY: this function's contract.
        unsafe { cuda!(current, cuLaunchHostFunc(stream.handle(), Some(print_output), buffer)) }
            .inspect_err(|_| drop(self.pending_formats.lock().pop_back()))
    }
}

/// Runs on a thread of CUDA, where it must not call CUDA.
unsafe extern "C" fn print_output(buffer: *mut c_void) {
    // SAFETY: the contract of `enqueue_output`.
    let buffer = unsafe { &*buffer.cast::<PrintfBuffer>() };
    let Some(formats) = buffer.pending_formats.lock().pop_front() else { return };
    let start = buffer.host_copy.address().as_pointer().cast();
    // SAFETY: the copy has completed, and the next one starts after this function returns.
    let records = unsafe { std::slice::from_raw_parts(start, BUFFER_SIZE) };
    let mut output = Vec::new();
    // A panic must not unwind into CUDA; its message has been printed.
    let _ =
        catch_unwind(AssertUnwindSafe(|| printf::format_buffer(records, &formats, &mut output)));
    // SAFETY: the pointer comes with its length. The C library's stream keeps the output in order
    // with the application's.
    unsafe {
        libc::fwrite(output.as_ptr().cast(), 1, output.len(), stdout);
        libc::fflush(stdout);
    }
}
