//! Kernel workloads of any duration whose result the host can compute.

use anyhow::{Result, bail, ensure};
use clutch_client::sys::*;
use clutch_client::{Buffer, Enqueue, EnqueueOutput, Info, Kernel, NdRange, Queue};

use crate::fixture::{Fixture, generate_unique_name};
use crate::protocol::Calibration;

/// Work-items in a work-group, and in a small launch.
pub const WORK_GROUP_SIZE: usize = 64;
pub const WORD_SIZE: usize = size_of::<u32>();

/// The index of the kernel argument that changes with each launch.
pub const ADDEND_ARGUMENT_INDEX: u32 = 2;

/// The map `x → x * factor + offset`, modulo 2³².
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Affine {
    factor: u32,
    offset: u32,
}

impl Affine {
    pub const IDENTITY: Self = Self { factor: 1, offset: 0 };
    /// One step of `apply_steps` in `kernels.cl`.
    pub const STEP: Self = Self { factor: 1_664_525, offset: 1_013_904_223 };

    pub fn apply(self, word: u32) -> u32 {
        word.wrapping_mul(self.factor).wrapping_add(self.offset)
    }

    pub fn then(self, next: Self) -> Self {
        Self { factor: self.factor.wrapping_mul(next.factor), offset: next.apply(self.offset) }
    }

    fn add_offset(self, addend: u32) -> Self {
        Self { offset: self.offset.wrapping_add(addend), ..self }
    }

    fn repeat(self, count: u32) -> Self {
        if count == 0 {
            return Self::IDENTITY;
        }
        let even = self.then(self).repeat(count / 2);
        if count % 2 == 1 { even.then(self) } else { even }
    }

    /// Verifies that `words` is this map applied to 0, 1, 2, …
    pub fn verify(self, words: &[u32]) -> Result<()> {
        let pairs =
            || words.iter().enumerate().map(|(index, &word)| (word, self.apply(index as u32)));
        // Without an early exit the loop vectorises, which matters for a 1 GiB buffer.
        if pairs().fold(0, |bits, (word, expected)| bits | (word ^ expected)) != 0 {
            let mismatch_count = pairs().filter(|(word, expected)| word != expected).count();
            bail!("wrong result: {mismatch_count} of {} words differ", words.len());
        }
        Ok(())
    }
}

/// The words 0, 1, 2, … that are the initial contents of every buffer.
pub fn generate_sequence(count: usize) -> Vec<u32> {
    (0..count as u32).collect()
}

pub fn create_range(item_count: usize) -> NdRange {
    NdRange::new([item_count]).with_local_size([WORK_GROUP_SIZE])
}

/// A buffer, a kernel that advances it, and the buffer's expected contents.
pub struct Workload {
    pub buffer: Buffer,
    pub kernel: Kernel,
    item_count: usize,
    step_count: u32,
    per_launch: Affine,
    addend: u32,
    expected: Affine,
}

impl Workload {
    /// The shortest possible kernel.
    pub fn minimal(fixture: &Fixture) -> Result<Self> {
        Self::new(fixture, WORK_GROUP_SIZE, 1)
    }

    /// One work-group that runs for `seconds`.
    pub fn with_duration(fixture: &Fixture, seconds: f64) -> Result<Self> {
        Self::new(
            fixture,
            WORK_GROUP_SIZE,
            compute_step_count(seconds, fixture.config.calibration.one_group_rate),
        )
    }

    /// As [`Self::with_duration`], with a kernel that no driver has compiled or launched before.
    pub fn with_unique_kernel(fixture: &Fixture, seconds: f64) -> Result<Self> {
        let mut workload = Self::with_duration(fixture, seconds)?;
        workload.replace_kernel(fixture.build_renamed_kernel(&generate_unique_name()?)?)?;
        Ok(workload)
    }

    /// A kernel that occupies the whole device for `seconds`.
    pub fn saturating(fixture: &Fixture, seconds: f64) -> Result<Self> {
        let step_count = compute_step_count(seconds, fixture.config.calibration.whole_device_rate);
        Self::new(fixture, compute_saturating_item_count(fixture)?, step_count)
    }

    fn new(fixture: &Fixture, item_count: usize, step_count: u32) -> Result<Self> {
        let workload = Self {
            buffer: Buffer::from_slice(&fixture.context, &generate_sequence(item_count))?,
            kernel: fixture.program.create_kernel("advance")?,
            item_count,
            step_count,
            per_launch: Affine::STEP.repeat(step_count),
            addend: 0,
            expected: Affine::IDENTITY,
        };
        workload.set_arguments()?;
        Ok(workload)
    }

    /// Uses `kernel` for later launches.
    pub fn replace_kernel(&mut self, kernel: Kernel) -> Result<()> {
        self.kernel = kernel;
        self.set_arguments()
    }

    fn set_arguments(&self) -> Result<()> {
        Ok(self.kernel.set_args(&[&self.buffer, &self.step_count])?)
    }

    pub fn range(&self) -> NdRange {
        create_range(self.item_count)
    }

    /// Sets one argument and launches.
    #[inline]
    pub fn launch<O: EnqueueOutput>(&mut self, enqueue: Enqueue<O>) -> Result<O> {
        self.addend = self.addend.wrapping_add(1);
        self.kernel.set_arg(ADDEND_ARGUMENT_INDEX, &self.addend)?;
        self.expect_launch(self.addend);
        Ok(enqueue.launch(&self.kernel, self.range())?)
    }

    /// Updates the expected contents for a launch that was enqueued without [`Self::launch`].
    #[inline]
    pub fn expect_launch(&mut self, addend: u32) {
        self.expected = self.expected.then(self.per_launch).add_offset(addend);
    }

    /// Reads and verifies the first word only.
    pub fn verify_first_word(&self, queue: &Queue) -> Result<()> {
        let mut first = [0];
        queue.enqueue().read(&self.buffer, 0, &mut first)?;
        self.expected.verify(&first)
    }

    pub fn verify(&self, queue: &Queue) -> Result<()> {
        self.expected.verify(&queue.read_vec(&self.buffer, self.item_count)?)
    }
}

fn compute_step_count(seconds: f64, steps_per_second: f64) -> u32 {
    ((seconds * steps_per_second) as u32).max(1)
}

/// Four times the 2,048 work-items that can be resident on a compute unit of current GPUs.
pub fn compute_saturating_item_count(fixture: &Fixture) -> Result<usize> {
    Ok(fixture.device.get_info::<u32>(CL_DEVICE_MAX_COMPUTE_UNITS)? as usize * 4 * 2048)
}

pub fn calibrate(fixture: &Fixture) -> Result<Calibration> {
    // The heavier workload runs first, to raise the device's clock frequency.
    let whole_device_rate = measure_step_rate(fixture, compute_saturating_item_count(fixture)?)?;
    Ok(Calibration {
        one_group_rate: measure_step_rate(fixture, WORK_GROUP_SIZE)?,
        whole_device_rate,
    })
}

/// Doubles the step count until the fastest of five profiled launches takes 10 ms.
fn measure_step_rate(fixture: &Fixture, item_count: usize) -> Result<f64> {
    let queue = fixture.create_queue(CL_QUEUE_PROFILING_ENABLE)?;
    let measure_min_seconds = |step_count| -> Result<f64> {
        let mut workload = Workload::new(fixture, item_count, step_count)?;
        let mut min_nanoseconds = u64::MAX;
        for _ in 0..5 {
            let launch = workload.launch(queue.enqueue_after(&[]))?;
            launch.wait()?;
            let start = launch.get_profiling_time(CL_PROFILING_COMMAND_START)?;
            min_nanoseconds = min_nanoseconds
                .min(launch.get_profiling_time(CL_PROFILING_COMMAND_END)?.saturating_sub(start));
        }
        workload.verify(&queue)?;
        Ok(min_nanoseconds as f64 * 1e-9)
    };
    let mut step_count = 256;
    loop {
        let seconds = measure_min_seconds(step_count)?;
        if seconds >= 0.01 {
            return Ok(f64::from(step_count) / seconds);
        }
        ensure!(step_count < 1 << 31, "the kernel takes only {seconds} s for {step_count} steps");
        step_count *= 2;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_map_equals_iteration() {
        let expected = (0..1001).fold(7, |word, _| Affine::STEP.apply(word));
        assert_eq!(Affine::STEP.repeat(1001).apply(7), expected);
    }

    #[test]
    fn verify_detects_reordered_launches_and_corrupt_word() {
        let (first, second) = (Affine::STEP.add_offset(1), Affine::STEP.add_offset(2));
        let mut words: Vec<_> = (0..100).map(|word| second.apply(first.apply(word))).collect();
        assert!(first.then(second).verify(&words).is_ok());
        assert!(second.then(first).verify(&words).is_err());
        words[99] ^= 1;
        assert!(first.then(second).verify(&words).is_err());
    }
}
