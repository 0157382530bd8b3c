//! Enqueues copies on a discrete device, where pageable host memory needs special handling.

use std::sync::Arc;

use super::completion::{Completion, Dependencies};
use super::enqueue::{EnqueueWaitMode, Queue};
use super::pending::CopyOut;
use crate::command::{
    Command, CopyCommand, HostRegion, HostSpan, MAX_SNAPSHOT_SIZE, MemoryLocation, ReadSentinel,
};
use crate::error::Result;

/// The vendor sends a smaller write inside its command, so a bounce buffer gains nothing.
const MIN_BOUNCED_WRITE_SIZE: usize = 16 << 10;

type EnqueueResult = Result<Option<Arc<Completion>>>;

pub struct Transfer<'a> {
    pub queue: &'a Queue,
    pub copy: Box<CopyCommand>,
    pub dependencies: Dependencies,
    pub is_observed: bool,
    pub is_blocking: bool,
    /// Kernels can write any host memory.
    pub has_system_svm: bool,
}

impl Transfer<'_> {
    pub fn enqueue(mut self) -> EnqueueResult {
        let (shared, copy) = (&self.queue.core.shared, &mut self.copy);
        let MemoryLocation::Host(destination) = &mut copy.destination else {
            return self.enqueue_write();
        };
        let range = destination.span.to_range();
        if !self.is_blocking {
            destination.span =
                destination.span.clone().with_guard(shared.pending_host_writes.insert(range));
            return self.enqueue_write();
        }
        // Another thread may enqueue a write from this memory while the call blocks.
        let _pending_write = shared.pending_host_writes.insert_scoped(range);
        let (destination, size) = (destination.clone(), copy.get_byte_count());
        let staging = shared.staging.as_ref().filter(|_| destination.is_pageable);
        let Some(buffer) = staging.and_then(|staging| staging.take_bounce_buffer(size)) else {
            return self.enqueue_unchanged();
        };
        let bounce_buffer =
            HostRegion::new_packed(buffer.span.clone(), copy.get_row_size(), copy.extent[1], false);
        copy.destination = MemoryLocation::Host(bounce_buffer.clone());
        // Only a linear, aligned read from a buffer is known to write whole words.
        let writes_words = shared.capabilities.supports_read_sentinel
            && copy.is_linear()
            && matches!(copy.source, MemoryLocation::Buffer { .. })
            && copy.source.get_byte_offset().is_multiple_of(size_of::<u32>());
        // SAFETY: this call has the bounce buffer to itself, and only the read writes it.
        let sentinel =
            writes_words.then(|| unsafe { ReadSentinel::try_new(&buffer.span, size) }).flatten();
        let copy_out = Box::new(CopyOut { bounce_buffer, destination });
        let mut guard = self.queue.begin_enqueue(self.dependencies);
        (guard.copy_out, guard.sentinel) = (Some(copy_out), sentinel.as_ref());
        guard.enqueue_command(Command::Copy(self.copy), self.is_observed, EnqueueWaitMode::Complete)
    }

    /// Copies a small pageable source before returning. A blocking write is faster from pinned
    /// memory, and programs rely on vendors copying a small non-blocking one at once.
    fn enqueue_write(mut self) -> EnqueueResult {
        let (shared, copy, is_blocking) =
            (&self.queue.core.shared, &mut *self.copy, self.is_blocking);
        let (row_size, extent, size) = (copy.get_row_size(), copy.extent, copy.get_byte_count());
        let MemoryLocation::Host(source @ HostRegion { is_pageable: true, .. }) = &mut copy.source
        else {
            return self.enqueue_unchanged();
        };
        let staging =
            shared.staging.as_ref().filter(|_| is_blocking && size >= MIN_BOUNCED_WRITE_SIZE);
        let buffer = staging.and_then(|staging| staging.take_bounce_buffer(size));
        if buffer.is_none() && (is_blocking || size > MAX_SNAPSHOT_SIZE) {
            return self.enqueue_unchanged();
        }
        // With the guard held, these checks see every command that the write follows.
        let guard = self.queue.begin_enqueue(self.dependencies);
        let may_change = self.has_system_svm
            || shared.pending_host_writes.overlaps(&source.span.to_range())
            || shared.host_function_count.is_positive()
            || guard.depends_on_user_event();
        if !may_change {
            let span = buffer
                .as_ref()
                .map_or_else(|| HostSpan::allocate(size), |buffer| Ok(buffer.span.clone()))?;
            let snapshot = HostRegion::new_packed(span, row_size, extent[1], buffer.is_none());
            // SAFETY: this call has `snapshot` to itself, and no earlier command writes `source`.
            unsafe {
                match buffer {
                    Some(_) => snapshot.stream_from(source, row_size, extent),
                    None => snapshot.copy_from(source, row_size, extent),
                }
            }
            *source = snapshot;
        }
        let wait_mode = match may_change && !is_blocking {
            true => EnqueueWaitMode::TrySubmit,
            false => EnqueueWaitMode::from_blocking(is_blocking),
        };
        guard.enqueue_command(Command::Copy(self.copy), self.is_observed, wait_mode)
    }

    fn enqueue_unchanged(self) -> EnqueueResult {
        let wait_mode = EnqueueWaitMode::from_blocking(self.is_blocking);
        let guard = self.queue.begin_enqueue(self.dependencies);
        guard.enqueue_command(Command::Copy(self.copy), self.is_observed, wait_mode)
    }
}
