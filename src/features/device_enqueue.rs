//! Device queries for Clutch's device-side enqueue.

use super::QUEUE_PROPERTIES;
use crate::cl::*;
use crate::info::Info;
use clutch_device_abi::MAX_EVENT_COUNT;

pub const FEATURE: &str = "__opencl_c_device_enqueue";

pub const PREFERRED_DEVICE_QUEUE_SIZE: cl_uint = 4 << 20;
pub const MAX_DEVICE_QUEUE_SIZE: cl_uint = 32 << 20;
/// More queues work but give no speedup, and applications create as many as are reported.
const MAX_DEVICE_QUEUE_COUNT: cl_uint = 4;

/// Every program that uses the feature references one of these identifiers.
pub const FEATURE_IDENTIFIERS: &str =
    "queue_t clk_event_t ndrange_t enqueue_kernel enqueue_marker get_default_queue
    create_user_event get_kernel_work_group_size get_kernel_preferred_work_group_size_multiple
    get_kernel_sub_group_count_for_ndrange get_kernel_max_sub_group_size_for_ndrange";

pub fn get_device_info(query: cl_device_info) -> Option<Info> {
    Some(match query {
        CL_DEVICE_DEVICE_ENQUEUE_CAPABILITIES => Info::from_value::<cl_bitfield>(
            CL_DEVICE_QUEUE_SUPPORTED | CL_DEVICE_QUEUE_REPLACEABLE_DEFAULT,
        ),
        CL_DEVICE_QUEUE_ON_DEVICE_PROPERTIES => Info::from_value(QUEUE_PROPERTIES),
        CL_DEVICE_QUEUE_ON_DEVICE_PREFERRED_SIZE => Info::from_value(PREFERRED_DEVICE_QUEUE_SIZE),
        CL_DEVICE_QUEUE_ON_DEVICE_MAX_SIZE => Info::from_value(MAX_DEVICE_QUEUE_SIZE),
        CL_DEVICE_MAX_ON_DEVICE_QUEUES => Info::from_value(MAX_DEVICE_QUEUE_COUNT),
        CL_DEVICE_MAX_ON_DEVICE_EVENTS => Info::from_value(MAX_EVENT_COUNT),
        _ => return None,
    })
}
