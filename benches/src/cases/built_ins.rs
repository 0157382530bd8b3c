//! Built-in functions that Clutch adds, against equivalent OpenCL C 1.2 code on the vendor and
//! against CUDA's intrinsics.

use std::array;

use anyhow::{Result, ensure};
use clutch_client::sys::*;
use clutch_client::{Buffer, Program};

use super::cuda::{CudaProgram, Trial, require_nvidia};
use crate::case::{Case, NEAR_PARITY_RATIO};
use crate::fixture::{Fixture, measure_until_finished};
use crate::protocol::require_feature;
use crate::workload::{WORD_SIZE, WORK_GROUP_SIZE, compute_saturating_item_count, create_range};

const WARP_SIZE: usize = 32;
/// Inputs repeat after this many work-items, so that the host can compute every result.
const PERIOD: usize = 256;
const SUB_GROUP_EXTENSION: &str = "cl_khr_subgroups";

#[derive(Clone, Copy)]
struct Operation {
    name: &'static str,
    /// The technique that replaces the built-in function on the vendor.
    baseline: &'static str,
    target_ratio: f64,
    extension: &'static str,
    /// The build options that select the kernel in `built_ins.cl`.
    options: &'static str,
    /// A work-item's result after a number of steps.
    model: fn(usize, u32) -> u32,
}

const REDUCTION: Operation = Operation {
    name: "sub-group reduction of ints",
    baseline: "local memory",
    target_ratio: 2.0,
    extension: SUB_GROUP_EXTENSION,
    options: "-DREDUCTION -DT=int -DT4=int4",
    model: |item, step_count| sum_lanes(item, WARP_SIZE, step_count),
};
const SCAN: Operation = Operation {
    name: "sub-group scan of ints",
    options: "-DSCAN -DT=int",
    model: |item, step_count| sum_lanes(item, item % WARP_SIZE + 1, step_count),
    ..REDUCTION
};
const CUDA_OPERATIONS: [Operation; 5] = [
    REDUCTION,
    Operation {
        name: "sub-group reduction of floats",
        options: "-DREDUCTION -DT=float -DT4=float4",
        ..REDUCTION
    },
    SCAN,
    Operation { name: "sub-group scan of floats", options: "-DSCAN -DT=float", ..SCAN },
    Operation {
        name: "dot of packed bytes",
        baseline: "arithmetic",
        target_ratio: 2.0,
        extension: "cl_khr_integer_dot_product",
        options: "-DDOT",
        model: compute_tile_digest,
    },
];
const HALF_MULTIPLY_ADD: Operation = Operation {
    name: "multiply-adds of halves",
    baseline: "floats",
    // The hardware's limit is 2.
    target_ratio: 1.5,
    extension: "cl_khr_fp16",
    options: "-DMULTIPLY_ADD",
    model: simulate_oscillators,
};

pub fn create_vendor_cases() -> Vec<Case> {
    let case = |operation: Operation| {
        let Operation { name, baseline, target_ratio, .. } = operation;
        Case::timed(format!("{name}, against {baseline}"), target_ratio, move |fixture| {
            match fixture.device.platform()?.is_clutch()? {
                true => prepare_built_in_trial(fixture, operation),
                false => prepare_opencl_trial(fixture, operation, "-DBASELINE"),
            }
        })
    };
    CUDA_OPERATIONS.into_iter().chain([HALF_MULTIPLY_ADD]).map(case).collect()
}

pub fn create_cuda_cases() -> Vec<Case> {
    let cuda = CudaProgram::new(include_str!("built_ins.cu"), format_size_macros());
    let case = |(kernel, operation): (u32, Operation)| {
        let request = move |fixture: &Fixture| {
            let LaunchConfig { item_count, step_count, launch_count } =
                LaunchConfig::for_device(fixture)?;
            Ok([
                &[kernel, item_count as u32, step_count, launch_count][..],
                &operation.compute_results(step_count),
            ]
            .concat())
        };
        let name = format!("{}, against CUDA", operation.name);
        cuda.create_comparison_case(name, NEAR_PARITY_RATIO, request, move |fixture| {
            prepare_built_in_trial(fixture, operation)
        })
    };
    (0..).zip(CUDA_OPERATIONS).map(case).collect()
}

struct LaunchConfig {
    item_count: usize,
    step_count: u32,
    launch_count: u32,
}

impl LaunchConfig {
    fn for_device(fixture: &Fixture) -> Result<Self> {
        Ok(match fixture.device.is_gpu()? && !fixture.config.quick {
            // More steps would take the sums of floats beyond 2²⁴.
            true => Self {
                item_count: compute_saturating_item_count(fixture)?,
                step_count: 1000,
                launch_count: 4,
            },
            false => Self { item_count: 2 * PERIOD, step_count: 100, launch_count: 1 },
        })
    }
}

fn format_size_macros() -> [String; 2] {
    [format!("-DWORK_GROUP_SIZE={WORK_GROUP_SIZE}"), format!("-DPERIOD={PERIOD}")]
}

fn prepare_built_in_trial(fixture: &'static Fixture, operation: Operation) -> Result<Trial> {
    require_feature(fixture.device.has_extension(operation.extension)?, operation.extension)?;
    if operation.extension == SUB_GROUP_EXTENSION {
        // Other vendors implement sub-groups natively, and their size may not be 32.
        require_nvidia(fixture)?;
    }
    prepare_opencl_trial(fixture, operation, "")
}

fn prepare_opencl_trial(
    fixture: &'static Fixture,
    operation: Operation,
    variant: &str,
) -> Result<Trial> {
    let (context, queue) = (&fixture.context, &fixture.queue);
    let LaunchConfig { item_count, step_count, launch_count } = LaunchConfig::for_device(fixture)?;
    let options = format!("{} {} {variant}", format_size_macros().join(" "), operation.options);
    let program = Program::build_from_source(context, include_str!("built_ins.cl"), &options)?;
    let kernel = program.create_kernel("run_operation")?;
    let output = Buffer::new(context, CL_MEM_READ_WRITE, item_count * WORD_SIZE)?;
    kernel.set_args(&[&output, &step_count])?;
    let expected = operation.compute_results(step_count);
    let trial = move || {
        queue.enqueue().fill(&output, 0u32, 0, item_count * WORD_SIZE)?;
        queue.finish()?;
        let seconds = measure_until_finished(queue, launch_count, || {
            Ok(queue.launch(&kernel, create_range(item_count))?)
        })?;
        let actual = queue.read_vec::<u32>(&output, item_count)?;
        ensure!(
            actual.chunks(PERIOD).all(|period| period == expected),
            "the {} differs from the host's model",
            operation.name
        );
        Ok(seconds)
    };
    // Verifies this worker's result even if the other worker cannot run the case.
    trial()?;
    Ok(Box::new(trial))
}

impl Operation {
    fn compute_results(self, step_count: u32) -> [u32; PERIOD] {
        array::from_fn(|item| (self.model)(item, step_count))
    }
}

fn compute_seed(item: usize) -> u32 {
    (item as u32).wrapping_mul(2_654_435_761)
}

/// Sums over all steps and over the first `lane_count` lanes of the warp that contains `item`.
fn sum_lanes(item: usize, lane_count: usize, step_count: u32) -> u32 {
    let warp_items = (item / WARP_SIZE * WARP_SIZE..).take(lane_count);
    warp_items
        .map(|warp_item| {
            step_count * (compute_seed(warp_item) >> 28) + step_count * (step_count - 1) / 2
        })
        .sum()
}

fn compute_tile_digest(item: usize, step_count: u32) -> u32 {
    let bytes = |word: usize, step: u32| {
        let word = (compute_seed(item) >> word).wrapping_add(step.wrapping_mul(0x9e37_79b9));
        word.to_le_bytes().map(|byte| i32::from(byte as i8))
    };
    (0..16).fold(0, |digest: u32, cell| {
        let pairs = |step| bytes(cell / 4, step).into_iter().zip(bytes(4 + cell % 4, step));
        let sum = (0..step_count).flat_map(pairs).map(|(a, b)| a * b).sum();
        digest.wrapping_mul(31).wrapping_add_signed(sum)
    })
}

fn simulate_oscillators(item: usize, step_count: u32) -> u32 {
    let step_oscillator = |(position, velocity): (i32, i32), _| (position + velocity, -position);
    let compute_final_position =
        |start: u32| (0..8 * step_count).fold((start as i32, 1), step_oscillator).0;
    (compute_final_position(compute_seed(item) >> 28) * 256
        + compute_final_position(compute_seed(item) >> 24 & 15)) as u32
}
