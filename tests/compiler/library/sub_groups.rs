//! Sub-group functions in full and partial warps, compared with a per-work-item reference model.

use super::{GROUP_LIBRARY_PARTS, launch_with_input, prepend_library};
use crate::harness::*;
use crate::tools::{require_extension, require_opencl_3};

/// The inputs of one work-item. `active_lanes` holds the index and value of each active lane in its
/// group.
struct LaneInputs<'a> {
    lane: usize,
    active_lanes: &'a [(usize, i64)],
}

impl LaneInputs<'_> {
    fn select_values(&self, is_selected: impl Fn(usize) -> bool) -> impl Iterator<Item = i64> {
        self.active_lanes
            .iter()
            .filter(move |&&(lane, _)| is_selected(lane))
            .map(|&(_, value)| value)
    }

    fn get_all_values(&self) -> impl Iterator<Item = i64> {
        self.select_values(|_| true)
    }

    fn get_exclusive_prefix(&self) -> impl Iterator<Item = i64> {
        self.select_values(|lane| lane < self.lane)
    }

    fn get_inclusive_prefix(&self) -> impl Iterator<Item = i64> {
        self.select_values(|lane| lane <= self.lane)
    }

    /// Returns `None` if `lane_index` is inactive, in which case the result is undefined.
    fn get_lane_value(&self, lane_index: usize) -> Option<i64> {
        self.select_values(|lane| lane == lane_index).next()
    }
}

/// An expression in `long x`, which is within ±100, and its reference model.
type Case = (&'static str, fn(&LaneInputs) -> Option<i64>);

const UNIFORM_CASES: &[Case] = &[
    ("get_sub_group_size()", |inputs| Some(inputs.active_lanes.len() as i64)),
    ("get_sub_group_local_id()", |inputs| Some(inputs.lane as i64)),
    ("sub_group_reduce_add((int)x)", |inputs| Some(inputs.get_all_values().sum())),
    ("sub_group_reduce_add((float)x)", |inputs| Some(inputs.get_all_values().sum())),
    ("sub_group_reduce_min(x << 32) >> 32", |inputs| inputs.get_all_values().min()),
    ("sub_group_reduce_max((uchar)x)", |inputs| inputs.get_all_values().map(|x| x & 255).max()),
    ("sub_group_scan_inclusive_add((double)x)", |inputs| Some(inputs.get_inclusive_prefix().sum())),
    ("sub_group_scan_exclusive_min((char)x)", |inputs| {
        inputs.get_exclusive_prefix().min().or(Some(127))
    }),
    ("sub_group_broadcast((short3)(0, 1, (short)x), 4).z", |inputs| inputs.get_lane_value(4)),
    ("!!sub_group_all(x > -95)", |inputs| Some(inputs.get_all_values().all(|x| x > -95).into())),
    ("!!sub_group_any(x > 95)", |inputs| Some(inputs.get_all_values().any(|x| x > 95).into())),
];

const NON_UNIFORM_CASES: &[Case] = &[
    ("sub_group_shuffle_xor(x, 5)", |inputs| inputs.get_lane_value(inputs.lane ^ 5)),
    ("sub_group_shuffle_down((char)x, 3)", |inputs| inputs.get_lane_value(inputs.lane + 3)),
    ("sub_group_rotate((int)x, -3)", |inputs| inputs.get_lane_value((inputs.lane + 29) % 32)),
    ("sub_group_clustered_rotate((int)x, 3, 4)", |inputs| {
        inputs.get_lane_value(inputs.lane & !3 | (inputs.lane + 3) & 3)
    }),
    ("sub_group_broadcast_first(x)", |inputs| inputs.get_all_values().next()),
    ("!!sub_group_elect()", |inputs| Some(inputs.get_exclusive_prefix().next().is_none().into())),
    ("!!sub_group_non_uniform_all_equal(x > -95)", |inputs| {
        Some(inputs.get_all_values().all(|x| x > -95).into())
    }),
    ("sub_group_ballot_exclusive_scan(sub_group_ballot(x > 0))", |inputs| {
        Some(inputs.get_exclusive_prefix().filter(|&x| x > 0).count() as i64)
    }),
    ("sub_group_ballot_find_msb(sub_group_ballot(1))", |inputs| {
        Some(inputs.active_lanes.last()?.0 as i64)
    }),
    ("get_sub_group_gt_mask().x", |inputs| Some(0xffff_fffe << inputs.lane & 0xffff_ffff)),
    ("sub_group_non_uniform_reduce_max((int)x)", |inputs| inputs.get_all_values().max()),
    ("sub_group_non_uniform_reduce_mul((char)(x | 1))", |inputs| {
        Some(
            inputs
                .get_all_values()
                .fold(1i8, |product, x| product.wrapping_mul(x as i8 | 1))
                .into(),
        )
    }),
    ("sub_group_non_uniform_scan_inclusive_add((float)x)", |inputs| {
        Some(inputs.get_inclusive_prefix().sum())
    }),
    ("sub_group_non_uniform_scan_exclusive_and(x)", |inputs| {
        Some(inputs.get_exclusive_prefix().fold(-1, |a, b| a & b))
    }),
    ("!!sub_group_non_uniform_scan_inclusive_logical_xor(x > 0)", |inputs| {
        Some(inputs.get_inclusive_prefix().filter(|&x| x > 0).count() as i64 % 2)
    }),
    ("sub_group_clustered_reduce_add((int)x, 8)", |inputs| {
        Some(inputs.select_values(|lane| lane / 8 == inputs.lane / 8).sum())
    }),
];

const WORK_GROUP_CASES: &[Case] = &[
    ("work_group_reduce_min((int)x + 200)", |inputs| {
        inputs.get_all_values().map(|x| x + 200).min()
    }),
    ("work_group_reduce_add((float)x)", |inputs| Some(inputs.get_all_values().sum())),
    ("!!work_group_all(x > -101) + !!work_group_all(x > 0)", |_| Some(1)),
    ("!!work_group_any(x > 100) + !!work_group_any(x > 0)", |_| Some(1)),
    ("work_group_scan_inclusive_add(x)", |inputs| Some(inputs.get_inclusive_prefix().sum())),
    ("work_group_scan_exclusive_max((int)x)", |inputs| {
        inputs.get_exclusive_prefix().max().or(Some(i32::MIN.into()))
    }),
];

const UNIFORM_ARITHMETIC_CASES: &[Case] = &[
    ("work_group_reduce_mul(x | 1)", |inputs| {
        inputs.get_all_values().map(|x| x | 1).reduce(i64::wrapping_mul)
    }),
    ("work_group_scan_exclusive_and((int)x | 64)", |inputs| {
        Some(inputs.get_exclusive_prefix().fold(-1, |bits, x| bits & (x | 64)))
    }),
    ("work_group_scan_inclusive_logical_xor((int)x & 6)", |inputs| {
        Some(inputs.get_inclusive_prefix().filter(|x| x & 6 != 0).count() as i64 % 2)
    }),
];

/// Runs `cases` in one work-group of `local_size`, with the lanes in `active_mask` active.
fn assert_cases_match_model(
    fixture: &Fixture,
    cases: &[Case],
    local_size: [usize; 2],
    active_mask: u32,
) -> TestResult {
    // The library's group functions always have `double` overloads.
    require_extension(fixture, "cl_khr_fp64")?;
    let is_work_group_scope = cases[0].0.starts_with("work_group_");
    let work_item_count = local_size[0] * local_size[1];
    let mut source = "kernel void test(global const long *in, global long *out) {
        size_t i = get_local_id(1) * get_local_size(0) + get_local_id(0);
        long x = in[i];\n"
        .to_owned();
    for (index, (expression, _)) in cases.iter().enumerate() {
        source += &format!("WHEN_ACTIVE(out[{index} * ITEMS + i] = {expression});\n");
    }
    source += "}";

    let mut slots = [0u64; 128];
    let mut options =
        format!("-DITEMS={work_item_count} -DWIDTH={} -DACTIVE={active_mask}u", local_size[0]);
    options += if is_work_group_scope { " -cl-std=CL3.0" } else { "" };
    if fixture.device.get_info_string(CL_DEVICE_VERSION)?.contains("CUDA") {
        source
            .insert_str(0, "#define WHEN_ACTIVE(statement) if (ACTIVE >> i % 32 & 1) statement\n");
    } else {
        // The functions are renamed, because the vendor may have native sub-groups.
        let library = prepend_library(&GROUP_LIBRARY_PARTS, &source).replace("sub_group_", "warp_");
        let library =
            library.replace("work_group_", "emulated_group_").replace("__local", "__global");
        source = include_str!("warp.cl").to_owned() + &library;
        options += &format!(" -DSLOTS={}ul", slots.as_mut_ptr().expose_provenance());
    }
    let kernel =
        Program::build_from_source(&fixture.context, &source, &options)?.create_kernel("test")?;
    let mut random = fastrand::Rng::with_seed(3);
    let input: Vec<_> = (0..work_item_count).map(|_| random.i64(-100..=100)).collect();
    let range = NdRange::from(local_size).with_local_size(local_size);
    let outputs: Vec<i64> =
        launch_with_input(fixture, &kernel, range, &input, cases.len() * work_item_count)?;

    let group_size = if is_work_group_scope { work_item_count } else { 32 };
    for (warp, values) in input.chunks(group_size).enumerate() {
        let lanes = values.iter().copied().enumerate();
        let active_lanes: Vec<_> =
            lanes.filter(|(lane, _)| active_mask >> (lane % 32) & 1 == 1).collect();
        for ((expression, model), case_outputs) in cases.iter().zip(outputs.chunks(work_item_count))
        {
            for &(lane, _) in &active_lanes {
                let (actual, expected) = (
                    case_outputs[group_size * warp + lane],
                    model(&LaneInputs { lane, active_lanes: &active_lanes }),
                );
                let location = format!("lane {lane} of warp {warp} with {options}");
                assert_eq!(actual, expected.unwrap_or(actual), "{expression} in {location}");
            }
        }
    }
    Ok(())
}

#[test]
fn sub_group_functions_match_model_in_full_warps() {
    run_plain(require_opencl_3(|fixture| {
        assert_cases_match_model(fixture, UNIFORM_CASES, [16, 4], !0)?;
        assert_cases_match_model(fixture, NON_UNIFORM_CASES, [64, 1], !0)
    }));
}

#[test]
fn sub_group_functions_match_model_in_partial_warp() {
    run_plain(require_opencl_3(|fixture| {
        assert_cases_match_model(fixture, UNIFORM_CASES, [15, 5], !0)
    }));
}

#[test]
fn work_group_functions_match_model() {
    run_plain(require_opencl_3(|fixture| {
        assert_cases_match_model(fixture, WORK_GROUP_CASES, [15, 5], !0)
    }));
}

#[test]
fn work_group_products_and_bitwise_functions_match_model() {
    let setup =
        Setup::plain().with_variable("CLUTCH_EXTENSIONS", "+cl_khr_work_group_uniform_arithmetic");
    run_with_setups(
        [setup],
        require_opencl_3(|fixture| {
            assert_cases_match_model(fixture, UNIFORM_ARITHMETIC_CASES, [15, 5], !0)
        }),
    );
}

#[test]
fn source_can_require_only_supported_sub_group_size() {
    const EXTENSION: &str = "cl_intel_required_subgroup_size";
    let setup = Setup::plain().with_variable("CLUTCH_EXTENSIONS", format!("+{EXTENSION}"));
    run_with_setups([setup], |fixture| {
        require_extension(fixture, EXTENSION)?;
        let build_with_size = |size: u32| {
            let source = format!(
                "__attribute__((intel_reqd_sub_group_size({size})))
                kernel void test(global int *out) {{ *out = get_max_sub_group_size(); }}"
            );
            Program::build_from_source(&fixture.context, &source, "-cl-std=CL3.0")
        };
        let (kernel, out) =
            (build_with_size(32)?.create_kernel("test")?, fixture.create_buffer(&[0])?);
        kernel.set_arg(0, &out)?;
        fixture.queue.launch(&kernel, NdRange::new([64]).with_local_size([64]))?;
        assert_eq!(fixture.read_buffer::<i32>(&out)?, [32]);
        assert!(build_with_size(3).is_err());
        Ok(())
    });
}

#[test]
fn non_uniform_functions_match_model_with_inactive_lanes() {
    run_plain(require_opencl_3(|fixture| {
        assert_cases_match_model(fixture, NON_UNIFORM_CASES, [15, 5], 0xb6e1_4d7a)
    }));
}
