//! The part of a scheduler that needs no lock.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;

use super::callbacks::CallbackQueue;
use super::pending::QueuedCommand;
use crate::backend::{Capabilities, Context, DedicatedQueue, GraphCompiler, Throttle, Tuning};
use crate::command::{AccessSet, Command, SemaphoreAction};
use crate::device_enqueue::DeviceQueuePool;
use crate::error::Result;
use crate::memory::{AllocationTable, Pool, RangeSet, Staging};
use crate::process;
use crate::settings::{GraphMode, settings};

pub struct SchedulerShared {
    pub capabilities: Capabilities,
    pub tuning: Tuning,
    pub pool: Option<Arc<Pool>>,
    /// Only a discrete device has staging.
    pub staging: Option<Staging>,
    /// Host memory that an incomplete command writes. Tracked only for a discrete device.
    pub pending_host_writes: RangeSet,
    pub allocations: AllocationTable,
    pub callbacks: CallbackQueue,
    /// Incomplete commands that call a function of the application.
    pub(super) host_function_count: Counter,
    /// Incomplete commands that may delay the submission of others until they complete.
    pub(super) host_task_count: Counter,
    pub(super) semaphore_wait_count: Counter,
    pub(super) unset_user_event_count: Counter,
    /// Callbacks of commands that have not reached the requested status.
    pub(super) registered_callback_count: Arc<Counter>,
    pub(super) graphs: Option<Arc<dyn GraphCompiler>>,
    pub(super) device_queues: DeviceQueuePool,
    pub(super) idle_dedicated_queues: Mutex<Vec<DedicatedQueue>>,
    pub(super) backend: Arc<dyn Context>,
}

#[derive(Default)]
pub struct Counter(AtomicUsize);

impl Counter {
    pub(super) fn increment(&self) {
        self.0.fetch_add(1, SeqCst);
    }

    pub(super) fn decrement(&self) {
        self.0.fetch_sub(1, SeqCst);
    }

    pub fn is_positive(&self) -> bool {
        self.0.load(SeqCst) > 0
    }
}

impl SchedulerShared {
    pub(super) fn new(backend: &Arc<dyn Context>) -> Result<Self> {
        let (capabilities, tuning) = (backend.capabilities(), backend.tuning());
        Ok(Self {
            capabilities,
            tuning,
            pool: Pool::for_device(&capabilities, tuning.pool_retention),
            staging: capabilities.is_discrete.then(|| Staging::new(backend.clone())),
            pending_host_writes: RangeSet::default(),
            allocations: AllocationTable::default(),
            callbacks: CallbackQueue::start()?,
            host_function_count: Counter::default(),
            host_task_count: Counter::default(),
            semaphore_wait_count: Counter::default(),
            unset_user_event_count: Counter::default(),
            registered_callback_count: Arc::default(),
            graphs: backend
                .create_graph_compiler()
                .filter(|_| settings().graphs != GraphMode::Never),
            device_queues: DeviceQueuePool::new(backend.clone()),
            idle_dedicated_queues: Mutex::default(),
            backend: backend.clone(),
        })
    }

    pub(super) fn compute_access_set(&self, command: &Command) -> Option<AccessSet> {
        AccessSet::from_command(command, |address| self.allocations.find_device_range(address))
    }

    /// Whether some command may be waiting for a user event or a semaphore.
    pub fn may_wait_for_application(&self) -> bool {
        self.unset_user_event_count.is_positive() || self.semaphore_wait_count.is_positive()
    }

    /// With few cores, or with kernels on them, a spinning thread slows the work itself.
    pub(super) fn has_spare_cores(&self) -> bool {
        self.capabilities.is_accelerator && process::get_core_count() >= 4
    }

    /// Whether a wait polls a fence instead of blocking in the vendor.
    pub(super) fn uses_polling(&self, throttle: Throttle) -> bool {
        self.capabilities.is_accelerator && throttle != Throttle::High
    }

    /// Calls `update` for each counter that includes `queued` from its enqueue to its retirement.
    pub(super) fn update_counters(&self, queued: &QueuedCommand, update: impl Fn(&Counter)) {
        let may_be_host_task = match &queued.command {
            Command::HostFunction(_) | Command::NestedLaunch(_) => true,
            Command::OwnershipTransfer(transfer) => transfer.host_function.is_some(),
            Command::Graph(_) => self.graphs.is_some(),
            Command::Copy(copy) => {
                copy.source.is_pageable()
                    || copy.destination.is_pageable()
                    || queued.copy_out.is_some()
            }
            _ => false,
        };
        if may_be_host_task {
            update(&self.host_task_count);
        }
        match &queued.command {
            Command::HostFunction(_) | Command::NativeKernel(_) => {
                update(&self.host_function_count)
            }
            Command::Semaphore(call) if call.action == SemaphoreAction::Wait => {
                update(&self.semaphore_wait_count)
            }
            _ => {}
        }
    }
}
