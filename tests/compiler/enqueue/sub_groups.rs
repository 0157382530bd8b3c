//! Blocks that use sub-groups, and sub-group queries on blocks.

use super::{KernelRunner, run_with_device_enqueue};
use crate::extensions::translate_with_clang;
use crate::harness::*;
use crate::tools::{
    assemble_module, build_from_spirv, has_sub_groups, include_assembly, include_kernel,
    require_build,
};

#[test]
fn axes_are_swapped_only_if_unobservable() {
    let cases = [
        ("barrier(CLK_LOCAL_MEM_FENCE); *out = get_local_id(2)", true),
        ("run(^{ *out = get_sub_group_id(); })", true),
        ("*out = get_sub_group_local_id()", false),
        ("*out = get_sub_group_eq_mask().x", false),
        ("sub_group_barrier(0)", false),
        ("*out = scan(1)", false),
    ];
    for (code, expected) in cases {
        let source = format!(
            "#define run(block) enqueue_kernel(get_default_queue(), 0, ndrange_1D(1), block)
            int scan(int x) {{ return work_group_scan_inclusive_add(x); }}
            kernel void test(global int *out) {{ *out = scan(2); run(^{{ {code}; }}); }}"
        );
        let translation = translate_with_clang(&source, "-cl-std=CL3.0", 300).unwrap();
        let blocks = &translation.kernels[0].child_kernels.as_ref().unwrap().blocks;
        assert_eq!(blocks.iter().any(|block| block.can_swap_axes), expected, "{code}");
    }
}

#[test]
fn parent_and_partial_work_groups_report_enqueued_sub_groups() {
    let translation =
        translate_with_clang(include_kernel!(sub_groups), "-cl-std=CL3.0", 300).unwrap();
    assert!(translation.kernels[0].child_kernels.as_ref().unwrap().uses_sub_group_limits);
    run_with_device_enqueue(|fixture| {
        let runner = KernelRunner::new(fixture, include_kernel!(sub_groups), "", MIB);
        let runner = require_build(has_sub_groups(fixture)?, "sub-groups", runner)?;
        for [width, height] in [[70, 1], [3, 1], [5, 7], [33, 3]] {
            let work_item_count = (2 * width + 1) * (height + 1);
            let size = [width, height].map(|side| side as i32);
            let actual = runner.launch_and_read(
                "enqueue_non_uniform",
                1,
                3 * (1 + work_item_count),
                &[&size[0], &size[1]],
            )?;

            let out = fixture.create_buffer(&vec![0; 3 * width * height])?;
            let range = NdRange::new([width, height]).with_local_size([width, height]);
            fixture
                .queue
                .launch(&runner.create_kernel("store_host_sub_group_info", &[&out])?, range)?;
            let expected = fixture.queue.read_vec::<i32>(&out, 3)?;
            assert_eq!(expected[2], 1);
            assert_slices_equal(&actual, &expected.repeat(1 + work_item_count), size);
        }
        Ok(())
    });
}

#[test]
fn spirv_module_queries_block_sub_group_count() {
    run_with_device_enqueue(|fixture| {
        let program = build_from_spirv(fixture, &assemble_module(include_assembly!(dispatch)));
        let program = require_build(has_sub_groups(fixture)?, "sub-groups", program)?;
        let (kernel, out) = (program.create_kernel("test")?, fixture.create_buffer(&[0_u32; 5])?);
        kernel.set_arg(0, &out)?;
        fixture.queue.launch(&kernel, 1)?;
        let [max_size, max_count, size_for_one, size_for_max, size_for_excess] =
            fixture.read_buffer::<u32>(&out)?[..]
        else {
            unreachable!()
        };
        assert_eq!(
            [max_count, size_for_max, size_for_excess],
            [max_size.div_ceil(size_for_one), max_size, 0]
        );
        Ok(())
    });
}
