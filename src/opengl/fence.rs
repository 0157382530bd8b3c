//! The application's sync objects.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use glow::{HasContext, NativeFence};

use super::functions::Gl;
use super::share_group::ShareGroup;
use crate::cl::*;
use crate::clock::{self, MICRO, MILLI};
use crate::command::Address;
use crate::error::Result;
use crate::process;

pub struct GlFence {
    group: Arc<ShareGroup>,
    application_sync: Address,
    /// OpenGL cannot retain a sync object, so this one is ordered after the application's.
    own_sync: Address,
    is_signaled: AtomicBool,
}

fn to_native_fence(sync: Address) -> NativeFence {
    NativeFence(sync.as_pointer().cast())
}

/// A deleted sync object counts as signaled.
fn poll_sync(gl: &Gl, sync: Address) -> bool {
    let sync = to_native_fence(sync);
    // SAFETY: OpenGL validates a sync object.
    unsafe { !gl.is_sync(sync) || gl.client_wait_sync(sync, 0, 0) != glow::TIMEOUT_EXPIRED }
}

impl GlFence {
    pub fn new(group: &Arc<ShareGroup>, sync: Address) -> Result<Self> {
        group.flush_caller_context();
        // SAFETY: OpenGL validates a sync object.
        let own_sync = group.run_job(|gl| unsafe {
            ensure!(
                gl.is_sync(to_native_fence(sync)),
                CL_INVALID_GL_OBJECT,
                "sync {:#x} is not a sync object of the context's share group",
                sync.0
            );
            gl.wait_sync(to_native_fence(sync), 0, glow::TIMEOUT_IGNORED);
            let own_sync = gl.fence_sync(glow::SYNC_GPU_COMMANDS_COMPLETE, 0);
            gl.flush();
            gl.check_error(CL_OUT_OF_RESOURCES, "glFenceSync")?;
            Ok(own_sync.map_or(Address(0), |sync| Address::from_pointer(sync.0.cast())))
        })?;
        let is_signaled = AtomicBool::new(false);
        Ok(Self { group: group.clone(), application_sync: sync, own_sync, is_signaled })
    }

    /// A blocking wait would keep other jobs from the share group's thread.
    pub fn poll(&self) -> Result<bool> {
        if !self.is_signaled.load(Relaxed) {
            let syncs = [self.own_sync, self.application_sync];
            let is_signaled =
                self.group.run_job(|gl| Ok(syncs.into_iter().all(|sync| poll_sync(gl, sync))))?;
            self.is_signaled.fetch_or(is_signaled, Relaxed);
        }
        Ok(self.is_signaled.load(Relaxed))
    }

    /// Calls `poll`, at increasing intervals, until it returns true.
    pub fn poll_with_backoff(mut poll: impl FnMut() -> Result<bool>) -> Result<()> {
        let mut interval = 20 * MICRO;
        while !poll()? {
            clock::sleep(interval);
            interval = (interval + interval / 4).min(MILLI);
        }
        Ok(())
    }
}

impl Drop for GlFence {
    fn drop(&mut self) {
        if !process::is_exiting() {
            // It fails only if the context, and the sync object with it, no longer exists.
            let _ = self.group.run_job(|gl| {
                // SAFETY: OpenGL validates a sync object.
                unsafe { gl.delete_sync(to_native_fence(self.own_sync)) };
                Ok(())
            });
        }
    }
}
