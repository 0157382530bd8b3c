//! Command queues, on the host and on the device.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use super::context::Context;
use super::device::Device;
use super::object::{Object, ObjectType, create_optional_handle_info};
use super::parse_property_pairs;
use crate::backend::{QueueClass, QueuePriority, Throttle};
use crate::cl::*;
use crate::command::{NativeHandle, Resource};
use crate::error::Result;
use crate::features::{
    MAX_DEVICE_QUEUE_SIZE, PREFERRED_DEVICE_QUEUE_SIZE, PRIORITY_HINTS, QUEUE_PROPERTIES,
    THROTTLE_HINTS,
};
use crate::info::{Info, create_unknown_query_error};
use crate::memory::OwnerQueueId;
use crate::scheduler::{self, QueueMode};
use clutch_device_abi::DeviceQueueHandle;

pub type Queue = Object<QueueState>;

pub struct QueueState {
    /// Declared first so that it is dropped before `context`, whose drop waits for all commands.
    kind: QueueKind,
    pub(super) context: Arc<Context>,
    pub(super) device: Arc<Device>,
    /// The index of `device` in the context's devices.
    pub(super) device_index: usize,
    id: OwnerQueueId,
    flags: AtomicU64,
    pub(super) hints: QueueHints,
    /// The application's property list, including its terminator.
    properties: Vec<cl_properties>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct QueueHints {
    pub throttle: Throttle,
    priority: QueuePriority,
}

enum QueueKind {
    Host(scheduler::Queue),
    Device { resource: Arc<Resource>, size: cl_uint },
}

impl ObjectType for QueueState {
    const NAME: &str = "command queue";
    const INVALID_HANDLE_ERROR: cl_int = CL_INVALID_COMMAND_QUEUE;

    /// Applications release a queue and exit, and expect its commands to have completed.
    fn handle_last_release(&self) {
        if let QueueKind::Host(queue) = &self.kind {
            queue.try_finish(self.context.scheduler.tuning.release_timeout);
        }
    }
}

fn create_queue_mode(
    device: usize,
    flags: cl_command_queue_properties,
    QueueHints { throttle, priority }: QueueHints,
) -> QueueMode {
    QueueMode {
        is_in_order: flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0,
        class: QueueClass { device, is_profiled: flags & CL_QUEUE_PROFILING_ENABLE != 0, priority },
        throttle,
    }
}

impl Queue {
    pub fn with_flags(
        context: &Context,
        device: &Device,
        flags: cl_command_queue_properties,
    ) -> Result<Arc<Self>> {
        let device_index = context.find_device_index(device)?;
        ensure!(
            flags & !QUEUE_PROPERTIES == 0,
            CL_INVALID_VALUE,
            "properties {flags:#x} has bits that are invalid for a host queue"
        );
        Ok(Self::new_host_queue(context, device_index, flags, QueueHints::default(), Vec::new()))
    }

    pub fn with_properties(
        context: &Context,
        device: &Device,
        properties: Vec<cl_properties>,
    ) -> Result<Arc<Self>> {
        const ON_DEVICE_FLAGS: cl_bitfield = CL_QUEUE_ON_DEVICE | CL_QUEUE_ON_DEVICE_DEFAULT;
        let device_index = context.find_device_index(device)?;
        let (mut flags, mut size, mut throttle, mut priority) = (0, None, Throttle::Balanced, None);
        for (name, value) in parse_property_pairs(&properties, CL_INVALID_VALUE)? {
            match cl_uint::try_from(name).unwrap_or(0) {
                CL_QUEUE_PROPERTIES => flags = value,
                CL_QUEUE_SIZE => size = Some(value),
                _ if name == CL_QUEUE_THROTTLE_KHR
                    && device.features().has_extension(THROTTLE_HINTS) =>
                {
                    throttle = match cl_uint::try_from(value).unwrap_or(0) {
                        CL_QUEUE_THROTTLE_HIGH_KHR => Throttle::High,
                        CL_QUEUE_THROTTLE_MED_KHR => Throttle::Balanced,
                        CL_QUEUE_THROTTLE_LOW_KHR => Throttle::Low,
                        _ => bail!(
                            CL_INVALID_VALUE,
                            "invalid CL_QUEUE_THROTTLE_KHR value {value:#x}"
                        ),
                    }
                }
                _ if name == CL_QUEUE_PRIORITY_KHR
                    && device.features().has_extension(PRIORITY_HINTS) =>
                {
                    priority = Some(match cl_uint::try_from(value).unwrap_or(0) {
                        CL_QUEUE_PRIORITY_HIGH_KHR => QueuePriority::High,
                        CL_QUEUE_PRIORITY_MED_KHR => QueuePriority::Medium,
                        CL_QUEUE_PRIORITY_LOW_KHR => QueuePriority::Low,
                        _ => bail!(
                            CL_INVALID_VALUE,
                            "invalid CL_QUEUE_PRIORITY_KHR value {value:#x}"
                        ),
                    })
                }
                _ => bail!(CL_INVALID_VALUE, "invalid queue property {name:#x}"),
            }
        }
        ensure!(
            flags & !(QUEUE_PROPERTIES | ON_DEVICE_FLAGS) == 0,
            CL_INVALID_VALUE,
            "CL_QUEUE_PROPERTIES {flags:#x} has unknown bits"
        );
        if flags & ON_DEVICE_FLAGS == 0 {
            ensure!(
                size.is_none(),
                CL_INVALID_VALUE,
                "CL_QUEUE_SIZE is only valid for a device queue"
            );
            let hints = QueueHints { throttle, priority: priority.unwrap_or_default() };
            return Ok(Self::new_host_queue(context, device_index, flags, hints, properties));
        }
        let [preferred_size, max_size] = match device.features().compiler.emulates_device_enqueue {
            true => [PREFERRED_DEVICE_QUEUE_SIZE, MAX_DEVICE_QUEUE_SIZE],
            false => [CL_DEVICE_QUEUE_ON_DEVICE_PREFERRED_SIZE, CL_DEVICE_QUEUE_ON_DEVICE_MAX_SIZE]
                .map(|name| device.get_scalar_info(name)),
        };
        ensure!(
            max_size > 0,
            CL_INVALID_QUEUE_PROPERTIES,
            "the device does not support CL_QUEUE_ON_DEVICE"
        );
        let required_flags = CL_QUEUE_ON_DEVICE | CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
        ensure!(
            flags & required_flags == required_flags,
            CL_INVALID_VALUE,
            "CL_QUEUE_PROPERTIES {flags:#x} of a device queue must include {required_flags:#x}"
        );
        ensure!(
            throttle == Throttle::Balanced && priority.is_none(),
            CL_INVALID_QUEUE_PROPERTIES,
            "CL_QUEUE_THROTTLE_KHR and CL_QUEUE_PRIORITY_KHR are not valid for a device queue"
        );
        ensure!(
            size.is_none_or(|size| size <= max_size.into()),
            CL_INVALID_VALUE,
            "CL_QUEUE_SIZE {} exceeds the maximum {max_size}",
            size.unwrap_or(0)
        );
        let size = size.map_or(preferred_size, |size| size as cl_uint);
        Self::new_device_queue(context, device_index, flags, size, properties)
    }

    fn new_host_queue(
        context: &Context,
        device_index: usize,
        flags: cl_bitfield,
        hints: QueueHints,
        properties: Vec<cl_properties>,
    ) -> Arc<Self> {
        let kind = QueueKind::Host(context.scheduler.create_queue(create_queue_mode(
            device_index,
            flags,
            hints,
        )));
        Self::new(context, device_index, kind, flags, hints, properties)
    }

    fn new_device_queue(
        context: &Context,
        device_index: usize,
        flags: cl_bitfield,
        size: cl_uint,
        properties: Vec<cl_properties>,
    ) -> Result<Arc<Self>> {
        let is_default = flags & CL_QUEUE_ON_DEVICE_DEFAULT != 0;
        let mut default_queues = context.default_device_queues.lock();
        if let Some(existing_queue) = default_queues[device_index].upgrade().filter(|_| is_default)
        {
            return Ok(existing_queue);
        }
        // An emulated device queue only records its size. Storage is allocated when a kernel runs.
        let resource = Arc::new(
            match context.devices[device_index].features().compiler.emulates_device_enqueue {
                true => Resource::new(NativeHandle::default(), ()),
                false => context.backend.create_device_queue(device_index, &properties)?,
            },
        );
        let queue = Self::new(
            context,
            device_index,
            QueueKind::Device { resource, size },
            flags,
            QueueHints::default(),
            properties,
        );
        if is_default {
            default_queues[device_index] = Arc::downgrade(&queue);
        }
        Ok(queue)
    }

    fn new(
        context: &Context,
        device_index: usize,
        kind: QueueKind,
        flags: cl_bitfield,
        hints: QueueHints,
        properties: Vec<cl_properties>,
    ) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let (device, id) = (context.devices[device_index].clone(), NEXT_ID.fetch_add(1, Relaxed));
        Self::from_state(QueueState {
            kind,
            context: context.to_arc(),
            device,
            device_index,
            id,
            flags: flags.into(),
            hints,
            properties,
        })
    }

    pub fn get_host_queue(&self) -> Result<&scheduler::Queue> {
        match &self.kind {
            QueueKind::Host(queue) => Ok(queue),
            QueueKind::Device { .. } => bail!(
                CL_INVALID_COMMAND_QUEUE,
                "command_queue is a device queue, expected a host queue"
            ),
        }
    }

    pub(super) fn get_device_queue_resource(&self) -> Option<&Arc<Resource>> {
        match &self.kind {
            QueueKind::Host(_) => None,
            QueueKind::Device { resource, .. } => Some(resource),
        }
    }

    /// Returns the value that identifies this device queue in a translated kernel.
    pub(super) fn get_queue_name(&self) -> DeviceQueueHandle {
        match self.kind {
            QueueKind::Host(_) => DeviceQueueHandle::default(),
            QueueKind::Device { size, .. } => {
                DeviceQueueHandle { id: self.id as u32, size_bytes: size }
            }
        }
    }

    /// Returns the `QueueName` of the default device queue on this queue's device.
    pub(super) fn get_default_queue_name(&self) -> DeviceQueueHandle {
        let default_queue = self.context.default_device_queues.lock()[self.device_index].upgrade();
        default_queue.map(|queue| queue.get_queue_name()).unwrap_or_default()
    }

    pub(super) fn is_in_order(&self) -> bool {
        self.flags.load(Relaxed) & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0
    }

    /// Returns the ID that the memory pool uses for this queue, or `None` if it is out-of-order.
    pub(super) fn get_owner_queue_id(&self) -> Option<OwnerQueueId> {
        self.is_in_order().then_some(self.id)
    }

    /// Implements `clSetCommandQueueProperty`. Returns the previous flags.
    pub fn update_flags(
        &self,
        changed_flags: cl_command_queue_properties,
        enable: bool,
    ) -> Result<cl_command_queue_properties> {
        let queue = self.get_host_queue()?;
        ensure!(
            changed_flags & !QUEUE_PROPERTIES == 0,
            CL_INVALID_VALUE,
            "properties {changed_flags:#x} has unknown bits"
        );
        let old_flags = self.flags.load(Relaxed);
        let new_flags = if enable { old_flags | changed_flags } else { old_flags & !changed_flags };
        if new_flags != old_flags {
            queue.set_mode(create_queue_mode(self.device_index, new_flags, self.hints))?;
            self.flags.store(new_flags, Relaxed);
        }
        Ok(old_flags)
    }

    pub fn set_default_device_queue(
        context: &Context,
        device: &Device,
        queue: Result<&Self>,
    ) -> Result<()> {
        let device_index = context.find_device_index(device)?;
        let is_opencl_2_x =
            (make_version(2, 1, 0)..make_version(3, 0, 0)).contains(&device.limits().version);
        let capabilities =
            device.get_scalar_info::<cl_bitfield>(CL_DEVICE_DEVICE_ENQUEUE_CAPABILITIES);
        ensure!(
            is_opencl_2_x || capabilities & CL_DEVICE_QUEUE_REPLACEABLE_DEFAULT != 0,
            CL_INVALID_OPERATION,
            "the device does not support CL_DEVICE_QUEUE_REPLACEABLE_DEFAULT"
        );
        let queue = queue?;
        let resource = queue.get_device_queue_resource().filter(|_| {
            queue.context.is_same_object(context) && queue.device_index == device_index
        });
        let resource = resource.ok_or_else(|| {
            error!(
                CL_INVALID_COMMAND_QUEUE,
                "command_queue is not a device queue of the given context and device"
            )
        })?;
        if !device.features().compiler.emulates_device_enqueue {
            context.backend.set_default_device_queue(device_index, resource)?;
        }
        context.default_device_queues.lock()[device_index] = Weak::clone(queue.as_weak());
        Ok(())
    }

    pub fn get_info(&self, param_name: cl_command_queue_info) -> Result<Info> {
        Ok(match (param_name, &self.kind) {
            (CL_QUEUE_CONTEXT, _) => self.context.get_handle_info(),
            (CL_QUEUE_DEVICE, _) => self.device.get_handle_info(),
            (CL_QUEUE_REFERENCE_COUNT, _) => self.get_reference_count_info(),
            (CL_QUEUE_PROPERTIES, _) => Info::from_value(self.flags.load(Relaxed)),
            (CL_QUEUE_PROPERTIES_ARRAY, _) => Info::from_slice(&self.properties),
            (CL_QUEUE_DEVICE_DEFAULT, _) => create_optional_handle_info(
                self.context.default_device_queues.lock()[self.device_index].upgrade().as_ref(),
            ),
            (CL_QUEUE_SIZE, QueueKind::Device { size, .. }) => Info::from_value(*size),
            (CL_QUEUE_SIZE, QueueKind::Host(_)) => {
                bail!(CL_INVALID_COMMAND_QUEUE, "CL_QUEUE_SIZE is only valid for a device queue")
            }
            _ => return Err(create_unknown_query_error(param_name)),
        })
    }
}
