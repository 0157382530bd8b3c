//! Block captures, child ranges and recursion.

use super::{
    KernelRunner, create_setups, require_device_enqueue, run_with_device_enqueue, run_with_program,
};
use crate::harness::*;
use crate::tools::include_kernel;

#[test]
fn blocks_preserve_captured_values() {
    run_with_program(include_kernel!(children), |runner| {
        assert_eq!(
            runner.launch_and_read("capture_values", 1, 7, &[])?,
            [3, 20, 601, 15, 8, 42, 42]
        );
        let constants = runner.fixture.create_buffer(&[10, 20])?;
        assert_eq!(
            runner.launch_and_read("capture_constant_pointer", 1, 2, &[&constants])?,
            [29, 29]
        );
        Ok(())
    });
}

#[test]
fn blocks_capture_images_and_samplers() {
    run_with_program(include_kernel!(images), |runner| {
        let create_filled_image = |width, value: u32| -> Result<Image> {
            let format = (CL_RGBA, CL_UNSIGNED_INT32);
            let image =
                Image::new_2d(&runner.fixture.context, CL_MEM_READ_WRITE, format, [width, 1])?;
            runner
                .fixture
                .queue
                .launch(&runner.create_kernel("fill_image", &[&image, &value])?, 1)?;
            Ok(image)
        };
        let (first, second) = (create_filled_image(4, 100)?, create_filled_image(6, 200)?);
        assert_eq!(
            runner.launch_and_read("sample_images", 1, 6, &[&first, &second])?,
            [6, 205, 0, 4, 103, 0]
        );
        Ok(())
    });
}

#[test]
fn children_have_local_memory_and_barriers() {
    run_with_program(include_kernel!(children), |runner| {
        let compute_reversed_ids = |parent: i32| {
            let size = 8 + parent % 3;
            (0..10).map(move |id| if id < size { size - 1 - id + 100 * parent } else { 0 })
        };
        assert_eq!(
            runner.launch_and_read("reverse_in_local_memory", 20, 200, &[])?,
            Vec::from_iter((0..20).flat_map(compute_reversed_ids))
        );
        assert_eq!(
            runner.launch_and_read("use_conditional_barrier", 1, 16, &[&4])?,
            [4, 1, 1, 1].repeat(4)
        );
        Ok(())
    });
}

/// Returns what `store_work_item_info` writes for a range with this offset, global size and local
/// size.
fn compute_work_item_info(dimensions: u64, [offset, size, local_size]: [[u64; 3]; 3]) -> Vec<u64> {
    const UNUSED_AXIS_INFO: [u64; 8] = [0, 1, 0, 0, 1, 1, 0, 1];
    let compute_item_info = |linear: u64| {
        let id = [linear % size[0], linear / size[0] % size[1], linear / size[0] / size[1]];
        let local = [0, 1, 2].map(|axis| id[axis] % local_size[axis]);
        let actual_size =
            [0, 1, 2].map(|axis| local_size[axis].min(size[axis] - (id[axis] - local[axis])));
        let compute_axis_info = move |axis: usize| {
            let (group_id, group_count) =
                (id[axis] / local_size[axis], size[axis].div_ceil(local_size[axis]));
            [
                offset[axis] + id[axis],
                size[axis],
                offset[axis],
                local[axis],
                actual_size[axis],
                local_size[axis],
                group_id,
                group_count,
            ]
        };
        let local_linear = (local[2] * actual_size[1] + local[1]) * actual_size[0] + local[0];
        [dimensions, local_linear]
            .into_iter()
            .chain((0..3).flat_map(compute_axis_info))
            .chain(UNUSED_AXIS_INFO)
    };
    (0..size.iter().product()).flat_map(compute_item_info).collect()
}

#[test]
fn work_item_functions_return_child_range() {
    const RANGES: [(u64, [[u64; 3]; 3]); 9] = [
        (1, [[0, 0, 0], [12, 1, 1], [4, 1, 1]]),
        (1, [[1 << 40, 0, 0], [23, 1, 1], [4, 1, 1]]),
        (1, [[5, 0, 0], [3, 1, 1], [8, 1, 1]]),
        (2, [[1, 2, 0], [8, 3, 1], [4, 1, 1]]),
        (2, [[0, 9, 0], [7, 5, 1], [3, 2, 1]]),
        (3, [[3, 2, 1], [5, 7, 8], [2, 3, 3]]),
        (3, [[0, 0, 0], [4, 2, 5], [4, 1, 1]]),
        (3, [[1, 1, 1], [4, 6, 2], [2, 3, 1]]),
        (3, [[1, 2, 3], [3, 2, 150], [2, 1, 70]]),
    ];
    run_with_program(include_kernel!(children), |runner @ KernelRunner { fixture, .. }| {
        let (mut range_table, mut expected) = (Vec::new(), Vec::new());
        for (dimensions, range) in RANGES {
            range_table
                .extend([dimensions, expected.len() as u64].iter().chain(range.as_flattened()));
            expected.extend(compute_work_item_info(dimensions, range));
        }
        let (out, range_table) = (
            fixture.create_buffer(&vec![0_u64; expected.len()])?,
            fixture.create_buffer::<u64>(&range_table)?,
        );
        fixture.queue.launch(
            &runner.create_kernel("enqueue_ranges", &[&out, &range_table])?,
            RANGES.len(),
        )?;
        assert_eq!(fixture.read_buffer::<u64>(&out)?, expected);

        // The same function, in a kernel that the host launches.
        let expected = compute_work_item_info(3, RANGES[7].1);
        let out = fixture.create_buffer(&vec![0_u64; expected.len()])?;
        let range = NdRange::new([4, 6, 2]).with_local_size([2, 3, 1]).with_offset([1, 1, 1]);
        fixture.queue.launch(&runner.create_kernel("store_host_range", &[&out])?, range)?;
        assert_eq!(fixture.read_buffer::<u64>(&out)?, expected);
        Ok(())
    });
}

#[test]
fn child_local_size_is_selected_and_queryable() {
    run_with_device_enqueue(|fixture| {
        for options in ["", "-cl-uniform-work-group-size"] {
            let runner = KernelRunner::new(fixture, include_kernel!(children), options, MIB)?;
            assert_eq!(
                runner.launch_and_read("enqueue_growing_ranges", 600, 600, &[])?,
                Vec::from_iter((0..600).rev())
            );
            let [invocation_count, size, max_size, preferred_multiple] =
                runner.launch_and_read("use_max_work_group_size", 1, 4, &[])?[..]
            else {
                unreachable!()
            };
            assert_eq!([invocation_count, size], [2 * max_size, max_size]);
            assert!((1..=max_size).contains(&preferred_multiple));
        }
        Ok(())
    });
}

#[test]
fn compatible_children_are_coalesced() {
    let test = isolate_test(|| {
        Fixture::run_with_fixture(require_device_enqueue(|fixture| {
            let runner = KernelRunner::new(fixture, include_kernel!(children), "", MIB)?;
            assert_eq!(
                runner.launch_and_read("reverse_in_local_memory", 3000, 30_000, &[])?[29_990],
                299_909
            );
            Ok(())
        }))
    });
    let [setup, _] = create_setups();
    let log = test.run(&setup.with_variable("CLUTCH_LOG", "debug"));
    let launches: Vec<_> =
        log.lines().filter(|line| line.contains("coalesced into one launch")).collect();
    assert!(
        launches.len() == 3 && launches.iter().all(|line| line.contains("1000 children")),
        "{launches:?}"
    );
}

#[test]
fn nesting_depth_is_not_limited_by_queue_size() {
    run_with_device_enqueue(|fixture| {
        let runner = KernelRunner::new(fixture, include_kernel!(children), "", KIB)?;
        assert_eq!(runner.launch_and_read("enqueue_chain", 1, 1, &[&2000])?, [2001]);
        Ok(())
    });
}

#[test]
fn recursive_algorithms_compute_expected_results() {
    run_with_program(include_kernel!(recursion), |runner| {
        assert_eq!(runner.launch_and_read("count_queens_solutions", 1, 1, &[&9])?, [352]);

        let mut keys: Vec<u32> =
            (0..3000_u32).map(|i| i.wrapping_mul(2_654_435_761) >> 21).collect();
        let (sorted, copy) =
            (runner.fixture.create_buffer(&keys)?, runner.fixture.create_buffer(&keys)?);
        runner
            .fixture
            .queue
            .launch(&runner.create_kernel("merge_sort", &[&sorted, &copy, &3000])?, 1)?;
        keys.sort_unstable();
        assert_eq!(runner.fixture.read_buffer::<u32>(&sorted)?, keys);
        Ok(())
    });
}

#[test]
fn speculative_chain_handles_deviation_at_any_depth() {
    const DEPTH: usize = 12;
    let compute_expected = |deviation_depth: usize, deviation| {
        let mut counts = [8; DEPTH + 1];
        counts[0] = 0;
        match deviation {
            1 => counts[1..=deviation_depth].fill(16),
            2 => counts[deviation_depth] = 12,
            3 => {
                counts[1..=deviation_depth].fill(0);
                counts[0] = 8 * (2 * deviation_depth as i32 + 3);
            }
            4 => counts[0] = 8,
            5 => counts[deviation_depth] = 9,
            _ => {}
        }
        counts
    };
    let test = isolate_test(|| {
        Fixture::run_with_fixture(require_device_enqueue(|fixture| {
            // The queue's capacity is one link, or the two commands of a deviation.
            let runner = KernelRunner::new(fixture, include_kernel!(chains), "", 288)?;
            let run_chain = |depth: usize, deviation_depth: usize, deviation: i32| {
                runner.launch_and_read(
                    "enqueue_chain",
                    1,
                    depth + 1,
                    &[&(depth as i32), &(deviation_depth as i32), &deviation],
                )
            };
            for (deviation, deviation_depth) in (1..=6)
                .flat_map(|kind| (1..=DEPTH).map(move |deviation_depth| (kind, deviation_depth)))
            {
                assert_eq!(run_chain(DEPTH, 0, 0)?, compute_expected(0, 0));
                assert_eq!(
                    run_chain(DEPTH, deviation_depth, deviation)?,
                    compute_expected(deviation_depth, deviation),
                    "deviation {deviation} at depth {deviation_depth}"
                );
            }
            for depth in [100, 1, 2, 71, 70, 3] {
                assert_eq!(run_chain(depth, 0, 0)?[1..], vec![8; depth]);
            }
            Ok(())
        }))
    });
    for setup in create_setups() {
        let log = test.run(&setup.with_variable("CLUTCH_LOG", "debug"));
        assert!(log.contains("submitting 11 speculative launches"));
    }
}
