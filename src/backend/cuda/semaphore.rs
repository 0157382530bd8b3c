//! Binary semaphores.

use std::sync::Arc;

use cudarc::driver::sys::*;
use parking_lot::Mutex;

use super::allocation::import_descriptor;
use super::device::{CurrentContext, Owned};
use super::stream::{Event, EventPool, Stream};
use crate::backend::Property;
use crate::cl::*;
use crate::command::{NativeHandle, Registry, Resource, SemaphoreAction};
use crate::error::Result;

static SEMAPHORES: Registry<Semaphore> = Registry::new();

pub enum Semaphore {
    /// The event of the signal that no wait has consumed. The scheduler submits each signal before
    /// its wait.
    Private(Mutex<Option<Event>>),
    Imported(Owned<CUexternalSemaphore>),
}

pub fn create_semaphore(current: &CurrentContext, properties: &[Property]) -> Result<Resource> {
    const OPAQUE_FD: cl_properties = CL_SEMAPHORE_HANDLE_OPAQUE_FD_KHR as _;
    const SYNC_FD: cl_properties = CL_SEMAPHORE_HANDLE_SYNC_FD_KHR as _;
    let mut descriptor = None;
    for property in properties {
        match *property {
            Property::Value(OPAQUE_FD, value) => descriptor = Some(value),
            Property::Value(SYNC_FD, _) => bail!(
                CL_INVALID_PROPERTY,
                "the cuda backend cannot import CL_SEMAPHORE_HANDLE_SYNC_FD_KHR"
            ),
            Property::List(CL_SEMAPHORE_EXPORT_HANDLE_TYPES_KHR, ref types) => ensure!(
                types.is_empty(),
                CL_INVALID_PROPERTY,
                "the cuda backend cannot export a semaphore as handle type {:#x}",
                types[0]
            ),
            _ => {}
        }
    }
    let import = |fd| {
        let description = CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC {
            type_: CUexternalSemaphoreHandleType::CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD,
            handle: CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC_st__bindgen_ty_1 { fd },
            flags: 0,
            reserved: [0; _],
        };
        // SAFETY: the description is a local.
        unsafe {
            create_owned!(current, cuImportExternalSemaphore(&description) => cuDestroyExternalSemaphore)
        }
    };
    let semaphore = match descriptor {
        Some(descriptor) => Semaphore::Imported(import_descriptor(descriptor, import, Ok)?),
        None => Semaphore::Private(Mutex::default()),
    };
    Ok(SEMAPHORES.register(NativeHandle::default(), semaphore))
}

pub fn get_semaphore(resource: &Resource) -> Result<Arc<Semaphore>> {
    SEMAPHORES.get(resource)
}

impl Semaphore {
    pub fn get_payload(&self, current: &CurrentContext) -> Result<cl_semaphore_payload_khr> {
        let Self::Private(signal) = self else {
            bail!(CL_INVALID_VALUE, "the cuda backend cannot read an imported semaphore's payload")
        };
        let signal = signal.lock();
        signal.as_ref().map_or(Ok(false), |event| event.is_complete(current)).map(Into::into)
    }

    /// # Safety
    /// `self` must stay alive until the stream has executed the operation.
    pub unsafe fn enqueue(
        &self,
        current: &CurrentContext,
        stream: &Stream,
        events: &Arc<EventPool>,
        action: SemaphoreAction,
    ) -> Result<()> {
        match (self, action) {
            (Self::Private(signal), SemaphoreAction::Signal) => {
                *signal.lock() = Some(events.record_event(current, stream)?);
                Ok(())
            }
            (Self::Private(signal), SemaphoreAction::Wait) => {
                let mut signal = signal.lock();
                let Some(event) = &*signal else {
                    bail!(CL_INVALID_OPERATION, "the semaphore has no submitted signal")
                };
                // SAFETY: the event is live.
                unsafe { stream.wait_for_event(current, event.handle()) }.map(|()| *signal = None)
            }
            // SAFETY: each list has one entry, and a binary semaphore's parameters are all zero.
            (Self::Imported(semaphore), action) => unsafe {
                let (handle, stream) = (semaphore.handle(), stream.handle());
                match action {
                    SemaphoreAction::Signal => cuda!(
                        current,
                        cuSignalExternalSemaphoresAsync(&handle, &std::mem::zeroed(), 1, stream)
                    ),
                    SemaphoreAction::Wait => cuda!(
                        current,
                        cuWaitExternalSemaphoresAsync(&handle, &std::mem::zeroed(), 1, stream)
                    ),
                }
            },
        }
    }
}
