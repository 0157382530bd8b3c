//! A command that accesses host memory, in a form that another thread can enqueue.

use std::ffi::c_void;

use clutch_client::Enqueue;

use crate::harness::*;

#[derive(Clone, Copy)]
pub enum HostCommandKind {
    Read(HostMemory),
    Write(HostMemory),
    Map(cl_map_flags),
}

/// `offset` and `word_count` are in words.
#[derive(Clone)]
pub struct HostCommand {
    pub kind: HostCommandKind,
    pub buffer: Buffer,
    pub offset: usize,
    pub word_count: usize,
}

impl HostCommand {
    /// Also returns the host memory that the command accesses.
    pub fn enqueue<O: clutch_client::EnqueueOutput>(
        &self,
        enqueue: Enqueue<O>,
        is_blocking: bool,
    ) -> Result<(O, HostMemory)> {
        let (buffer, blocking) = (self.buffer.raw(), cl_bool::from(is_blocking));
        let (offset, size) = (4 * self.offset, 4 * self.word_count);
        let (outcome, address): (O, *mut c_void) = match self.kind {
            HostCommandKind::Read(host) => {
                let host = host.as_ptr();
                (
                    cl_enqueue!(enqueue => clEnqueueReadBuffer(buffer, blocking, offset, size, host))?,
                    host,
                )
            }
            HostCommandKind::Write(host) => {
                let host = host.as_ptr();
                (
                    cl_enqueue!(enqueue => clEnqueueWriteBuffer(buffer, blocking, offset, size, host))?,
                    host,
                )
            }
            HostCommandKind::Map(flags) => {
                cl_map!(enqueue => clEnqueueMapBuffer(buffer, blocking, flags, offset, size))?
            }
        };
        // SAFETY: the executor accesses a mapping only between its map and its unmap.
        Ok((outcome, unsafe { HostMemory::from_raw(address, self.word_count) }))
    }
}
