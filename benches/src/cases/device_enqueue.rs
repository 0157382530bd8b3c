//! Device-side enqueue on Clutch, against CUDA dynamic parallelism and a vendor's native support.

use anyhow::{Result, ensure};
use clutch_client::sys::*;
use clutch_client::{Buffer, Info, NdRange, Program, Queue};

use super::cuda::{CudaProgram, Trial};
use crate::case::Case;
use crate::fixture::{Fixture, measure_per_call};
use crate::protocol::require_feature;

/// The number of work-items of each child kernel.
const CHILD_ITEM_COUNT: usize = 64;
/// Parent launches per trial. Each is timed until its last descendant completes.
const RUN_COUNT: u32 = 4;

#[derive(Clone, Copy)]
struct NestedLaunch {
    child_count: usize,
    /// Each child is enqueued by the previous child.
    is_chain: bool,
}

const FAN_OUT: NestedLaunch = NestedLaunch { child_count: 4096, is_chain: false };

pub fn create_cuda_cases() -> Vec<Case> {
    let rows = [
        ("4,096 children, against CUDA", 3.0, FAN_OUT),
        ("256 children, against CUDA", 1.5, NestedLaunch { child_count: 256, ..FAN_OUT }),
        ("20 nesting levels, against CUDA", 0.7, NestedLaunch { child_count: 20, is_chain: true }),
    ];
    let cuda = CudaProgram::new(include_str!("device_enqueue.cu"), ["-rdc=true", "-lcudadevrt"]);
    let case = |(name, ratio, nested_launch): (&str, f64, NestedLaunch)| {
        let request = move |_: &Fixture| {
            Ok(vec![nested_launch.child_count as u32, nested_launch.is_chain.into(), RUN_COUNT])
        };
        cuda.create_comparison_case(name, ratio, request, move |fixture| {
            prepare_opencl_trial(fixture, nested_launch)
        })
    };
    rows.map(case).into()
}

pub fn create_native_cases() -> Vec<Case> {
    vec![Case::timed("4,096 children, against the vendor's own", 2.0, |fixture| {
        // Otherwise Clutch forwards to the vendor, and both workers would measure the same code.
        let is_translated =
            std::env::var("CLUTCH_SPIRV").is_ok_and(|value| value == "translate-all");
        require_feature(is_translated, "CLUTCH_SPIRV=translate-all")?;
        prepare_opencl_trial(fixture, FAN_OUT)
    })]
}

fn prepare_opencl_trial(
    fixture: &'static Fixture,
    NestedLaunch { child_count, is_chain }: NestedLaunch,
) -> Result<Trial> {
    let (context, queue) = (&fixture.context, &fixture.queue);
    let max_queue_size =
        fixture.device.get_info::<cl_uint>(CL_DEVICE_QUEUE_ON_DEVICE_MAX_SIZE).unwrap_or(0);
    require_feature(max_queue_size > 0, "device-side enqueue")?;
    let flags =
        CL_QUEUE_ON_DEVICE | CL_QUEUE_ON_DEVICE_DEFAULT | CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
    let properties = [
        [CL_QUEUE_PROPERTIES.into(), flags],
        [CL_QUEUE_SIZE.into(), max_queue_size.min(4 << 20).into()],
    ];
    let device_queue = Queue::with_properties(context, fixture.device, &properties)?;
    let kernel =
        Program::build_from_source(context, include_str!("device_enqueue.cl"), "-cl-std=CL3.0")?
            .create_kernel(if is_chain { "enqueue_chain" } else { "enqueue_fan_out" })?;
    let counts =
        Buffer::new(context, CL_MEM_READ_WRITE, child_count * CHILD_ITEM_COUNT * size_of::<u32>())?;
    kernel.set_arg(0, &counts)?;
    let range = if is_chain {
        kernel.set_arg(1, &(child_count as u32))?;
        NdRange::new([1]).with_local_size([1])
    } else {
        NdRange::new([child_count]).with_local_size([CHILD_ITEM_COUNT])
    };
    Ok(Box::new(move || {
        let _device_queue = &device_queue;
        queue.enqueue().fill(&counts, 0u32, 0, counts.size()?)?;
        queue.finish()?;
        let seconds = measure_per_call(RUN_COUNT, || {
            Ok(queue.launch(&kernel, range).and_then(|()| queue.finish())?)
        })?;
        let actual_counts = queue.read_vec::<u32>(&counts, child_count * CHILD_ITEM_COUNT)?;
        ensure!(
            actual_counts.iter().all(|&count| count == RUN_COUNT),
            "a count differs from the expected {RUN_COUNT}"
        );
        Ok(seconds)
    }))
}
