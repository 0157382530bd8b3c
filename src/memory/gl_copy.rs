//! Shares OpenGL objects with any backend, by copying through host memory.

use std::sync::Arc;

use parking_lot::Mutex;

use super::staging::Staging;
use crate::backend::{Context, GlImport};
use crate::command::{CopyCommand, HostRegion, HostSpan, Mem, MemoryLocation, OwnershipDirection};
use crate::error::Result;
use crate::opengl::GlObject;

pub struct GlCopier {
    staging: Staging,
    /// As large as the largest object that has been copied.
    host_buffer: Mutex<Option<HostSpan>>,
}

impl GlCopier {
    pub fn new(context: Arc<dyn Context>) -> Arc<Self> {
        Arc::new(Self { staging: Staging::new(context), host_buffer: Mutex::default() })
    }

    /// `replica` comes from `allocate_gl_replica`.
    pub fn create_import(self: &Arc<Self>, object: &GlObject, replica: Mem) -> GlImport {
        let (copier, object, root) = (self.clone(), object.clone(), replica.get_root().clone());
        let transfer = move |direction| copier.copy_contents(&object, &root, direction);
        GlImport { memory: replica, transfer: Box::new(transfer) }
    }

    fn copy_contents(
        &self,
        object: &GlObject,
        replica: &Mem,
        direction: OwnershipDirection,
    ) -> Result<()> {
        let (size, mut host_buffer) = (object.storage.size, self.host_buffer.lock());
        let span = match host_buffer.take().filter(|span| span.len() >= size) {
            Some(span) => span,
            None => HostSpan::allocate(size)?,
        };
        let span = host_buffer.insert(span).subspan(0, size);
        let (device, extent, element_size) = match replica.image {
            Some(layout) => {
                let location = MemoryLocation::Image { memory: replica.clone(), origin: [0; 3] };
                (location, layout.extent, layout.pixel_size)
            }
            None => (MemoryLocation::from_buffer_offset(replica.clone(), 0), [size, 1, 1], 1),
        };
        let host = HostRegion::new_packed(span.clone(), extent[0] * element_size, extent[1], true);
        let host = MemoryLocation::Host(host);
        match direction {
            OwnershipDirection::Acquire => {
                // SAFETY: the lock excludes other users, and no transfer is in flight.
                object.read_contents(unsafe {
                    std::slice::from_raw_parts_mut(span.start().as_pointer().cast(), size)
                })?;
                self.staging.run_transfer(&CopyCommand {
                    source: host,
                    destination: device,
                    extent,
                })
            }
            OwnershipDirection::Release => {
                let copy = CopyCommand { source: device, destination: host, extent };
                self.staging.run_transfer(&copy)?;
                // SAFETY: as above.
                object.write_contents(unsafe { span.as_bytes() })
            }
        }
    }
}
