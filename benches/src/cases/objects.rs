//! Object creation, info queries and program builds.

use anyhow::{Result, ensure};
use clutch_client::sys::*;
use clutch_client::{Info, Program};

use super::{create_minimal_kernel_case, create_verified_trial};
use crate::case::{Case, PARITY_RATIO};
use crate::fixture::{
    Fixture, SOURCE, generate_unique_name, measure_per_call, measure_seconds,
    measure_until_finished,
};
use crate::workload::{WORD_SIZE, WORK_GROUP_SIZE, Workload};

/// Calls functions that the device-side library overloads, with none of the types that it adds.
const MATH_KERNEL_BODY: &str = "float4 light = normalize(convert_float4(vload4(0, x)));
    float shade = pow(fmax(dot(light, light.wzyx), 0.0f), exp(light.x)) + sqrt(fabs(sin(light.y)));
    *x = convert_int_sat(clamp(shade, 0.0f, 1.0f) * 255);";

pub fn create_cases() -> Vec<Case> {
    vec![
        create_minimal_kernel_case(
            "create kernel + set arguments + launch + release",
            PARITY_RATIO,
            |fixture, workload| {
                measure_until_finished(&fixture.queue, 500, || {
                    workload.replace_kernel(fixture.program.create_kernel("advance")?)?;
                    workload.launch(fixture.queue.enqueue())
                })
            },
        ),
        create_minimal_kernel_case(
            "6 info queries: device, queue, buffer, kernel",
            PARITY_RATIO,
            |fixture, workload| measure_per_call(500, || run_info_queries(fixture, workload)),
        ),
        create_minimal_kernel_case(
            "create queue + launch + finish + release",
            PARITY_RATIO,
            |fixture, workload| {
                measure_per_call(10, || {
                    let queue = fixture.create_queue(0)?;
                    workload.launch(queue.enqueue())?;
                    Ok(queue.finish()?)
                })
            },
        ),
        create_minimal_kernel_case(
            "build a program seen before + first launch",
            PARITY_RATIO,
            |fixture, workload| {
                measure_seconds(|| {
                    run_first_launch(
                        fixture,
                        workload,
                        &Program::build_from_source(&fixture.context, SOURCE, "")?,
                    )
                })
            },
        ),
        create_uncached_build_case("build a new program + first launch", "*x = 1;"),
        create_uncached_build_case(
            "build a new program with maths + first launch",
            MATH_KERNEL_BODY,
        ),
        create_binary_build_case(),
    ]
}

/// The queries that libraries typically make before a launch.
fn run_info_queries(fixture: &Fixture, workload: &Workload) -> Result<()> {
    let device = fixture.device;
    let is_correct = [
        device.name()? == fixture.config.device,
        device.get_info::<usize>(CL_DEVICE_MAX_WORK_GROUP_SIZE)? >= WORK_GROUP_SIZE,
        fixture.queue.get_info::<usize>(CL_QUEUE_CONTEXT)? == fixture.context.raw() as usize,
        workload.buffer.size()? == WORK_GROUP_SIZE * WORD_SIZE,
        workload.kernel.get_info::<u32>(CL_KERNEL_NUM_ARGS)? == 3,
        workload.kernel.work_group_info(device).get_info::<usize>(CL_KERNEL_WORK_GROUP_SIZE)?
            >= WORK_GROUP_SIZE,
    ];
    ensure!(
        is_correct == [true; 6],
        "wrong info query results; correctness of each query: {is_correct:?}"
    );
    Ok(())
}

/// Included in the build time, because some drivers defer compilation until the first launch.
fn run_first_launch(fixture: &Fixture, workload: &mut Workload, program: &Program) -> Result<()> {
    workload.replace_kernel(program.create_kernel("advance")?)?;
    workload.launch(fixture.queue.enqueue())?;
    Ok(fixture.queue.finish()?)
}

fn create_uncached_build_case(name: &str, body: &'static str) -> Case {
    create_minimal_kernel_case(name, PARITY_RATIO, move |fixture, workload| {
        let name = generate_unique_name()?;
        let source = format!("{SOURCE}\nkernel void {name}(global int *x) {{ {body} }}");
        measure_seconds(|| {
            run_first_launch(
                fixture,
                workload,
                &Program::build_from_source(&fixture.context, &source, "")?,
            )
        })
    })
}

fn create_binary_build_case() -> Case {
    Case::timed("build from a binary + first launch", PARITY_RATIO, |fixture| {
        let binary = fixture.program.get_binaries()?.concat();
        Ok(create_verified_trial(fixture, Workload::minimal(fixture)?, move |workload| {
            measure_seconds(|| {
                let program = Program::from_binary(&fixture.context, fixture.device, &binary)?;
                program.build("")?;
                run_first_launch(fixture, workload, &program)
            })
        }))
    })
}
