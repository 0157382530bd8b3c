//! Buffers that are created, used and released.

use clutch_client::Buffer;
use clutch_client::sys::*;

use super::create_verified_trial;
use crate::case::{Case, KIB, MIB, PARITY_RATIO, format_size};
use crate::fixture::{measure_seconds, measure_until_finished};
use crate::workload::{
    Affine, WORD_SIZE, WORK_GROUP_SIZE, Workload, create_range, generate_sequence,
};

pub fn create_cases() -> Vec<Case> {
    let mut cases =
        Vec::from([4 * KIB, 256 * KIB, 4 * MIB, 64 * MIB].map(create_temporary_buffer_case));
    let copy_targets =
        [(4 * KIB, PARITY_RATIO), (MIB, PARITY_RATIO), (16 * MIB, 3.0), (256 * MIB, 10.0)];
    cases.extend(copy_targets.map(|(size, ratio)| create_copy_host_ptr_case(size, ratio)));
    cases.extend([64 * KIB, 16 * MIB].map(create_use_host_ptr_case));
    cases
}

fn create_temporary_buffer_case(size: usize) -> Case {
    let name = format!("create buffer + launch + release, {}", format_size(size));
    Case::timed(name, 12.0, move |fixture| {
        let mut workload = Workload::minimal(fixture)?;
        workload.replace_kernel(fixture.program.create_kernel("advance_via_temporary")?)?;
        Ok(create_verified_trial(fixture, workload, move |workload| {
            measure_until_finished(&fixture.queue, 100, || {
                let temporary = Buffer::new(&fixture.context, CL_MEM_READ_WRITE, size)?;
                workload.kernel.set_arg(3, &temporary)?;
                workload.launch(fixture.queue.enqueue())
            })
        }))
    })
    .with_data_size(size)
}

fn create_copy_host_ptr_case(size: usize, ratio: f64) -> Case {
    let name = format!("create with COPY_HOST_PTR + first use, {}", format_size(size));
    Case::timed(name, ratio, move |fixture| {
        let (queue, kernel) = (&fixture.queue, fixture.program.create_kernel("advance")?);
        let mut data = generate_sequence(size / WORD_SIZE);
        let mut expected = Affine::IDENTITY;
        Ok(move || {
            let start = std::time::Instant::now();
            let buffer = Buffer::from_slice(&fixture.context, &data)?;
            // With zero steps, the first use is minimal and does not modify the buffer.
            kernel.set_args(&[&buffer, &0u32, &0u32])?;
            queue.launch(&kernel, create_range(WORK_GROUP_SIZE))?;
            queue.finish()?;
            let seconds = start.elapsed().as_secs_f64();

            // The device's copy ends one step ahead, so reusing a stale one fails verification.
            kernel.set_arg(1, &1u32)?;
            queue.launch(&kernel, create_range(data.len()))?;
            queue.enqueue().read(&buffer, 0, &mut data)?;
            queue.launch(&kernel, create_range(data.len()))?;
            queue.finish()?;
            expected = expected.then(Affine::STEP);
            expected.verify(&data)?;
            Ok(seconds)
        })
    })
    .with_data_size(size)
}

fn create_use_host_ptr_case(size: usize) -> Case {
    let name = format!("create with USE_HOST_PTR + launch + map + release, {}", format_size(size));
    Case::timed(name, PARITY_RATIO, move |fixture| {
        let (queue, kernel) = (&fixture.queue, fixture.program.create_kernel("advance")?);
        let mut data = generate_sequence(size / WORD_SIZE);
        let mut expected = Affine::IDENTITY;
        Ok(move || {
            let seconds = measure_seconds(|| {
                let (flags, host) = (CL_MEM_USE_HOST_PTR, data.as_mut_ptr().cast());
                // SAFETY: the buffer's commands finish, and it is released, while `data` is alive.
                let buffer = unsafe { Buffer::with_host_ptr(&fixture.context, flags, size, host) }?;
                kernel.set_args(&[&buffer, &1u32, &0u32])?;
                queue.launch(&kernel, create_range(data.len()))?;
                drop(queue.map::<u32>(&buffer, CL_MAP_READ, 0, data.len())?);
                Ok(queue.finish()?)
            })?;
            expected = expected.then(Affine::STEP);
            expected.verify(&data)?;
            Ok(seconds)
        })
    })
    .with_data_size(size)
}
