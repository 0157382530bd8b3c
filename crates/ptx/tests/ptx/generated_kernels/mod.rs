//! Compares the escape analysis with the accesses of interpreted random kernels.
//! `PTX_GENERATED_KERNELS` sets their number.

mod interpreter;
mod program;

use clutch_ptx::access::{Access, analyse_kernel};
use fastrand::Rng;
use interpreter::{BUFFER_COUNT, Interpreter};
use program::{BUFFER_PARAMETER_COUNT, Program};

use super::*;

const RUNS_PER_KERNEL: usize = 24;

#[test]
fn analysis_never_omits_accessed_buffer() {
    let kernel_count =
        std::env::var("PTX_GENERATED_KERNELS").map_or(2_000, |count| count.parse().unwrap());
    let (mut writer_count, mut escape_count) = (0, 0);
    for seed in 0..kernel_count {
        let mut random = Rng::with_seed(seed);
        let program = Program::generate(&mut random);
        let module = index_items(&program.to_ptx());
        assert_round_trip(module.module());
        let mut observed = [Access::default(); BUFFER_COUNT];
        for _ in 0..RUNS_PER_KERNEL {
            let run = Interpreter::run_kernel(&program, &mut random);
            for (index, access) in observed.iter_mut().enumerate() {
                access.is_read |= run.is_read[index];
                access.is_written |= run.is_written[index];
            }
        }
        escape_count += u64::from(observed[BUFFER_PARAMETER_COUNT] != Access::default());
        let Ok(reported) = analyse_kernel(&module, "f0") else { continue };
        writer_count += u64::from(observed.iter().any(|access| access.is_written));
        // The buffer that is not an argument is compared with the scalar, which has no access.
        let is_covered = observed.iter().zip(&reported).all(|(observed, reported)| {
            observed.is_read <= reported.is_read && observed.is_written <= reported.is_written
        });
        assert!(
            is_covered,
            "seed {seed}: observed {observed:?}, reported {reported:?}\n{}",
            module.module()
        );
    }
    // Rejecting every kernel would be sound, and so would accepting every one if none escaped.
    assert!(writer_count > kernel_count / 10, "only {writer_count} bounded kernels write");
    assert!(escape_count > kernel_count / 50, "only {escape_count} kernels escape");
}
