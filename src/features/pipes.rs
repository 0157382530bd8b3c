//! Device queries for Clutch's pipes.

use crate::cl::*;
use crate::info::Info;

pub const FEATURE: &str = "__opencl_c_pipes";

/// Every program that uses the feature references one of these identifiers.
pub const FEATURE_IDENTIFIERS: &str = "pipe reserve_id_t is_valid_reserve_id CLK_NULL_RESERVE_ID";

/// A pipe is a pointer argument, and this many fit in the smallest `CL_DEVICE_MAX_PARAMETER_SIZE`
/// beside other arguments.
const MAX_PIPE_ARGS: cl_uint = 64;
/// Only a pipe's capacity limits the reservations, but applications allocate for the maximum.
const MAX_ACTIVE_RESERVATIONS: cl_uint = 1024;
const MAX_PACKET_SIZE: cl_uint = 4096;

pub fn get_device_info(query: cl_device_info) -> Option<Info> {
    Some(match query {
        CL_DEVICE_PIPE_SUPPORT => Info::from_bool(true),
        CL_DEVICE_MAX_PIPE_ARGS => Info::from_value(MAX_PIPE_ARGS),
        CL_DEVICE_PIPE_MAX_ACTIVE_RESERVATIONS => Info::from_value(MAX_ACTIVE_RESERVATIONS),
        CL_DEVICE_PIPE_MAX_PACKET_SIZE => Info::from_value(MAX_PACKET_SIZE),
        _ => return None,
    })
}
