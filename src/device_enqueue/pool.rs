//! The entry point for nested launches, and the storage that they reuse.

use std::sync::Arc;

use clutch_device_abi::LogCounters;
use parking_lot::Mutex;

use super::executor::NestedLaunchExecutor;
use super::storage::DeviceQueueStorage;
use crate::backend::{Context, ProfilingFences, QueueClass, Throttle};
use crate::command::NestedLaunch;
use crate::error::Result;

pub struct DeviceQueuePool {
    context: Arc<dyn Context>,
    idle_storages: Mutex<Vec<DeviceQueueStorage>>,
}

impl DeviceQueuePool {
    pub fn new(context: Arc<dyn Context>) -> Self {
        Self { context, idle_storages: Mutex::default() }
    }

    /// Runs a launch whose dependencies have completed. Blocks in the vendor if `polling` is
    /// `None`.
    pub fn run_nested_launch(
        &self,
        nested_launch: &NestedLaunch,
        class: QueueClass,
        polling: Option<Throttle>,
        is_profiled: bool,
    ) -> Result<Option<ProfilingFences>> {
        let mut storage = self.take_storage(class, nested_launch.queue_size)?;
        let mut executor = NestedLaunchExecutor::new(nested_launch, &mut storage, polling);
        let fences = executor.run_all_levels(is_profiled)?;
        let status = executor.check_status();
        // After any other error the counters are unknown, so the storage is not reused.
        self.return_storage(storage);
        status.map(|()| fences)
    }

    fn take_storage(&self, class: QueueClass, queue_size: usize) -> Result<DeviceQueueStorage> {
        let size = size_of::<LogCounters>() + queue_size;
        let candidate =
            self.idle_storages.lock().extract_if(.., |storage| storage.queue.class == class).next();
        match candidate.filter(|storage| storage.get_current_log().memory.size >= size) {
            Some(storage) => Ok(storage),
            None => DeviceQueueStorage::new(self.context.clone(), class, size),
        }
    }

    fn return_storage(&self, storage: DeviceQueueStorage) {
        self.idle_storages.lock().push(storage);
    }
}
