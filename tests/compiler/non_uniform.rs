//! Launches from the host whose local size does not divide the global size.

use std::ffi::CStr;
use std::fs;

use clutch_client::MutableDispatchUpdate;

use crate::harness::*;
use crate::programs::{compile_object, link_programs};
use crate::tools::{
    build_from_spirv, compile_to_spirv, has_sub_groups, include_kernel, require_emulated_pointers,
    run_kernel,
};

const SOURCE: &str = include_kernel!(non_uniform);
const CLANG_MESSAGE: &str = "compiling a program with clang";
const COPY_MESSAGE: &str = "building a copy of a program for non-uniform work-groups";

/// The offset, global size and local size of each axis.
type Axes = [[usize; 3]; 3];

const UNUSED_AXIS: [usize; 3] = [0, 1, 1];
const RANGES: [(usize, Axes); 5] = [
    (1, [[0, 70, 32], UNUSED_AXIS, UNUSED_AXIS]),
    (1, [[5, 3, 8], UNUSED_AXIS, UNUSED_AXIS]),
    (2, [[0, 8, 4], [9, 7, 3], UNUSED_AXIS]),
    (3, [[1, 5, 2], [20, 7, 3], [300, 6, 4]]),
    (3, [[1, 4, 2], [2, 6, 3], [3, 4, 4]]),
];

fn create_range(dimensions: usize, axes: Axes) -> NdRange {
    fn create<const N: usize>(axes: Axes) -> NdRange {
        let select = |field: usize| std::array::from_fn::<_, N, _>(|axis| axes[axis][field]);
        NdRange::new(select(1)).with_offset(select(0)).with_local_size(select(2))
    }
    [create::<1>, create::<2>, create::<3>][dimensions - 1](axes)
}

/// The output of `store_ids`, by the specification's formulas.
fn compute_expected_ids(dimensions: usize, axes: Axes) -> Vec<u32> {
    let mut expected = Vec::new();
    for mut index in 0..axes.iter().map(|axis| axis[1]).product() {
        let (mut local_linear_id, mut item_count) = (0, 1);
        for [offset, size, enqueued_size] in axes {
            let id = index % size;
            index /= size;
            let (group_id, local_id) = (id / enqueued_size, id % enqueued_size);
            let local_size = enqueued_size.min(size - group_id * enqueued_size);
            expected.extend([offset + id, size, offset, local_id, local_size, enqueued_size]);
            expected.extend([group_id, size.div_ceil(enqueued_size)]);
            local_linear_id += local_id * item_count;
            item_count *= local_size;
        }
        expected.extend([dimensions, local_linear_id, item_count]);
    }
    expected.into_iter().map(|value| value as u32).collect()
}

fn create_id_kernel(fixture: &Fixture, program: &Program) -> Result<(Kernel, Buffer)> {
    let (kernel, out) = (program.create_kernel("store_ids")?, fixture.create_buffer(&[0; 8192])?);
    kernel.set_args(&[&out, &LocalMemory(4)]).map(|()| (kernel, out))
}

fn assert_ids(fixture: &Fixture, out: &Buffer, (dimensions, axes): (usize, Axes)) -> TestResult {
    let expected = compute_expected_ids(dimensions, axes);
    assert_slices_equal(&fixture.queue.read_vec(out, expected.len())?, &expected, axes);
    Ok(())
}

fn check_work_item_functions(fixture: &Fixture, program: &Program) -> TestResult {
    let (kernel, out) = create_id_kernel(fixture, program)?;
    for (dimensions, axes) in RANGES {
        // The second launch finds the range among those that were accepted.
        for _ in 0..2 {
            fixture.queue.launch(&kernel, create_range(dimensions, axes))?;
            assert_ids(fixture, &out, (dimensions, axes))?;
        }
    }
    assert_eq!(launch_six_items(fixture, program, "store_local_size")?, [4, 4, 4, 4, 2, 2]);
    Ok(())
}

/// Launches six work-items in work-groups of four, and returns one value for each.
fn launch_six_items(fixture: &Fixture, program: &Program, name: &str) -> Result<Vec<i32>> {
    let (kernel, out) = (program.create_kernel(name)?, fixture.create_buffer(&[0; 6])?);
    kernel.set_arg(0, &out)?;
    fixture.queue.launch(&kernel, NdRange::new([6]).with_local_size([4]))?;
    fixture.read_buffer(&out)
}

fn build_source(fixture: &Fixture, source: &str) -> Result<Program> {
    Program::build_from_source(&fixture.context, source, "-cl-std=CL3.0")
}

fn load_binary(fixture: &Fixture, program: &Program) -> Result<Program> {
    Program::from_binary(&fixture.context, fixture.device, &program.get_binaries()?[0])
}

fn rebuild_from_binary(fixture: &Fixture, program: &Program) -> Result<Program> {
    let program = load_binary(fixture, program)?;
    program.build("").map(|()| program)
}

fn request_feature(setup: Setup) -> Setup {
    setup.with_variable("CLUTCH_EXTENSIONS", "+non_uniform_work_groups")
}

fn run_with_feature(body: impl FnOnce(&Fixture) -> TestResult) {
    let translated =
        Setup::with_test_backend("discrete").with_variable("CLUTCH_SPIRV", "translate-all");
    run_with_setups([Setup::plain(), translated].map(request_feature), |fixture| {
        if fixture.device.get_info(CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT) != Ok(CL_TRUE) {
            require_added_feature(fixture)?;
        }
        body(fixture)
    });
}

fn require_added_feature(fixture: &Fixture) -> Result<()> {
    require_emulated_pointers(fixture)?;
    let vendor_has_spirv = fixture.device.get_info_string(CL_DRIVER_VERSION)?.starts_with("7.");
    skip_unless(!vendor_has_spirv, "non-uniform work-groups are not added on PoCL 7");
    Ok(())
}

/// Runs `body` on a device to which Clutch adds the feature, and returns the log.
fn run_and_read_log(body: impl FnOnce(&Fixture) -> TestResult) -> String {
    let test = isolate_test(|| {
        Fixture::run_with_fixture(|fixture| {
            require_added_feature(fixture)?;
            body(fixture)
        })
    });
    test.run(&request_feature(Setup::with_vendor_platforms()).with_variable("CLUTCH_LOG", "info"))
}

#[test]
fn work_item_functions_describe_whole_range_from_source_and_binary() {
    run_with_feature(|fixture| {
        let program = build_source(fixture, SOURCE)?;
        check_work_item_functions(fixture, &rebuild_from_binary(fixture, &program)?)?;
        check_work_item_functions(fixture, &program)
    });
}

#[test]
fn work_item_functions_describe_whole_range_from_spirv() {
    run_with_feature(|fixture| {
        let module = compile_to_spirv(SOURCE, "-O0 -cl-std=CL2.0");
        check_work_item_functions(fixture, &build_from_spirv(fixture, &module)?)
    });
}

#[test]
fn linked_program_is_non_uniform_only_if_every_input_is() {
    const CALLER: &str =
        "int get_id(void); kernel void test(global int *out) { out[get_global_id(0)] = get_id(); }";
    const CALLEE: &str = "int get_id(void) { return get_group_id(0); }";
    run_with_feature(|fixture| {
        let compile = |source, options| {
            compile_object(Program::from_source(&fixture.context, source)?, options)
        };
        let caller = load_binary(fixture, &compile(CALLER, c"-cl-std=CL3.0")?)?;
        let link_and_launch = |options: &'static CStr| {
            let (program, code) =
                link_programs(fixture, &[&caller, &compile(CALLEE, options)?], c"");
            assert_eq!(code, CL_SUCCESS);
            launch_six_items(fixture, &program, "test")
        };
        assert_eq!(link_and_launch(c"-cl-std=CL3.0")?, [0, 0, 0, 0, 1, 1]);
        assert_rejected! {
            CL_INVALID_WORK_GROUP_SIZE: link_and_launch(c"-cl-std=CL1.2");
            CL_INVALID_WORK_GROUP_SIZE: link_and_launch(c"-cl-std=CL3.0 -cl-uniform-work-group-size");
        }
        Ok(())
    });
}

#[test]
fn uniform_programs_reject_non_uniform_ranges() {
    const SOURCE: &str = "kernel void test(global int *out) { out[get_global_id(0)] = 1; }";
    run_and_read_log(|fixture| {
        for options in ["", "-cl-std=CL1.2", "-cl-std=CL3.0 -cl-uniform-work-group-size"] {
            let program = Program::build_from_source(&fixture.context, SOURCE, options)?;
            let reloaded = rebuild_from_binary(fixture, &program)?;
            assert_rejected! {
                CL_INVALID_WORK_GROUP_SIZE: launch_six_items(fixture, &program, "test");
                CL_INVALID_WORK_GROUP_SIZE: launch_six_items(fixture, &reloaded, "test");
            }
        }
        Ok(())
    });
}

#[test]
fn uniform_launches_and_binaries_need_no_second_build() {
    let log = run_and_read_log(|fixture| {
        let program = build_source(fixture, SOURCE)?;
        let (vendor, uniform_range) = (fixture.create_vendor_fixture()?, RANGES[4]);
        let reloaded =
            [fixture, &vendor].map(|fixture| (fixture, rebuild_from_binary(fixture, &program)));
        for (fixture, program) in reloaded.into_iter().chain([(fixture, Ok(program))]) {
            let (kernel, out) = create_id_kernel(fixture, &program?)?;
            fixture.queue.launch(&kernel, create_range(uniform_range.0, uniform_range.1))?;
            assert_ids(fixture, &out, uniform_range)?;
        }
        Ok(())
    });
    assert!(!log.contains(CLANG_MESSAGE) && !log.contains(COPY_MESSAGE), "{log}");
}

#[test]
fn kernel_that_reads_only_its_ids_needs_no_second_build() {
    const SOURCE: &str = "kernel void test(global int *out) { /* a private remark */
        out[get_global_id(0)] = 10 * get_local_size(0) + get_local_id(0); }";
    let log = run_and_read_log(|fixture| {
        let program = build_source(fixture, SOURCE)?;
        let binary = program.get_binaries()?.remove(0);
        assert!(!String::from_utf8_lossy(&binary).contains("a private remark"));
        for program in [rebuild_from_binary(fixture, &program)?, program] {
            assert_eq!(launch_six_items(fixture, &program, "test")?, [40, 41, 42, 43, 20, 21]);
        }
        Ok(())
    });
    assert!(!log.contains(CLANG_MESSAGE) && !log.contains(COPY_MESSAGE), "{log}");
}

#[test]
fn names_formed_by_preprocessor_get_one_second_build() {
    let calls = [
        ("", "CALL"),
        ("#define JOIN(a, b) a##b\n", "JOIN(get_gro, up_id)"),
        ("", "get_gro\\\r\nup_id"),
    ];
    let log = run_and_read_log(|fixture| {
        for (definition, name) in calls {
            let source = format!(
                "{definition}kernel void test(global int *out) {{ out[get_global_id(0)] = {name}(0); }}"
            );
            let option = if name == "CALL" { "-DCALL=get_group_id" } else { "" };
            let program = Program::build_from_source(
                &fixture.context,
                &source,
                &format!("-cl-std=CL2.0 {option}"),
            )?;
            for _ in 0..2 {
                assert_eq!(launch_six_items(fixture, &program, "test")?, [0, 0, 0, 0, 1, 1]);
            }
        }
        Ok(())
    });
    assert_eq!(log.matches(COPY_MESSAGE).count(), calls.len(), "{log}");
}

#[test]
fn second_build_uses_included_files_as_of_first() {
    const SOURCE: &str = "#include <nested/first.h>\r\n#include \"second.h\"
        kernel void test(global int *out) { out[get_global_id(0)] = get_value(); }";
    run_and_read_log(|fixture| {
        let directory = tempfile::tempdir().unwrap();
        let write_file = |name, text: &str| fs::write(directory.path().join(name), text).unwrap();
        fs::create_dir(directory.path().join("nested")).unwrap();
        write_file("nested/first.h", "#include \"../second.h\"\n");
        write_file("second.h", "#pragma once\nint get_value(void) { return 7 + get_group_id(0); }");
        let options = format!("-cl-std=CL3.0 -I {}", directory.path().display());
        let program = Program::build_from_source(&fixture.context, SOURCE, &options)?;
        write_file("second.h", "#error the file has changed");
        for program in [rebuild_from_binary(fixture, &program)?, program] {
            assert_eq!(launch_six_items(fixture, &program, "test")?, [7, 7, 7, 7, 8, 8]);
        }
        Ok(())
    });
}

#[test]
fn corrupt_source_in_binary_is_rejected() {
    run_and_read_log(|fixture| {
        let mut binary = build_source(fixture, SOURCE)?.get_binaries()?.remove(0);
        // The length field, and the source.
        for distance in [9, 100] {
            let index = binary.len() - distance;
            binary[index] ^= 0x80;
            assert_rejected! {
                CL_INVALID_BINARY: Program::from_binary(&fixture.context, fixture.device, &binary);
            }
            binary[index] ^= 0x80;
        }
        Ok(())
    });
}

#[test]
fn uniform_and_non_uniform_launches_share_variables() {
    const SOURCE: &str = "global int total = 100;
        kernel void add(global int *out) { atomic_add(&total, 1 + get_group_id(0)); }
        kernel void load(global int *out) { out[get_global_id(0)] = total; }";
    run_with_feature(|fixture| {
        let program = build_source(fixture, SOURCE)?;
        run_kernel(fixture, &program, "add", 1)?;
        launch_six_items(fixture, &program, "add")?;
        assert_eq!(run_kernel(fixture, &program, "load", 1)?, [109]);
        assert_eq!(launch_six_items(fixture, &program, "load")?, [109; 6]);
        Ok(())
    });
}

#[test]
fn read_only_variables_stay_with_nvidia_compiler() {
    const SOURCE: &str = "const int values[2] = {5, 6};
        kernel void test(global int *out) { out[get_global_id(0)] = values[get_group_id(0)]; }";
    run_and_read_log(|fixture| {
        let is_nvidia = fixture.device.get_info_string(CL_DEVICE_VERSION)?.contains("CUDA");
        skip_unless(is_nvidia, "only NVIDIA's compiler gets program-scope variables");
        let program = build_source(fixture, SOURCE)?;
        assert!(!program.get_binaries()?[0].starts_with(b"CLUTCHIL"));
        assert_eq!(launch_six_items(fixture, &program, "test")?, [5, 5, 5, 5, 6, 6]);
        Ok(())
    });
}

#[test]
fn non_uniform_parent_enqueues_children() {
    const SOURCE: &str = "kernel void test(global int *out) {
        global int *own = out + get_global_id(0);
        int group_id = get_group_id(0);
        enqueue_kernel(get_default_queue(), CLK_ENQUEUE_FLAGS_WAIT_KERNEL, ndrange_1D(3, 2),
                       ^{ atomic_add(own, 10 * group_id + get_group_id(0)); }); }";
    run_with_feature(|fixture| {
        let flags = CL_QUEUE_ON_DEVICE
            | CL_QUEUE_ON_DEVICE_DEFAULT
            | CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
        skip_unless(
            fixture.device.get_info::<cl_uint>(CL_DEVICE_MAX_ON_DEVICE_QUEUES)? > 0,
            "the device has no device-side enqueue",
        );
        let properties = [[CL_QUEUE_PROPERTIES.into(), flags]];
        let _device_queue = Queue::with_properties(&fixture.context, fixture.device, &properties)?;
        let actual = launch_six_items(fixture, &build_source(fixture, SOURCE)?, "test")?;
        assert_eq!(actual, [1, 1, 1, 1, 31, 31]);
        Ok(())
    });
}

#[test]
fn partial_work_group_reports_enqueued_sub_groups() {
    const SOURCE: &str = "kernel void test(global int2 *out) {
        out[get_global_id(0)] = (int2)(get_enqueued_num_sub_groups(), get_num_sub_groups()); }";
    run_with_feature(|fixture| {
        skip_unless(has_sub_groups(fixture)?, "the device lacks sub-groups");
        let kernel = build_source(fixture, SOURCE)?.create_kernel("test")?;
        let out = fixture.create_buffer(&[[0; 2]; 129])?;
        kernel.set_arg(0, &out)?;
        fixture.queue.launch(&kernel, NdRange::new([129]).with_local_size([128]))?;
        let counts = fixture.read_buffer::<[i32; 2]>(&out)?;
        let full_count = counts[0][1];
        assert_eq!([counts[0], counts[128]], [[full_count; 2], [full_count, 1]]);
        Ok(())
    });
}

#[test]
fn event_covers_all_regions() {
    const SOURCE: &str = "kernel void test(global uint *out, uint count) {
        uint value = 1;
        if (get_global_id(0) == 0) while (count--) value = value * value + 3;
        out[get_global_id(0)] = value | 1; }";
    run_with_feature(|fixture| {
        let queue = fixture.create_queue(CL_QUEUE_PROFILING_ENABLE)?;
        let kernel = build_source(fixture, SOURCE)?.create_kernel("test")?;
        let (out, iteration_count) = (fixture.create_buffer(&[0u32; 6])?, 1_000_000u32);
        kernel.set_args(&[&out, &iteration_count])?;
        let (user_event, range) =
            (fixture.create_user_event()?, NdRange::new([6]).with_local_size([4]));
        let event = queue.enqueue_after(&[&user_event]).launch(&kernel, range)?;
        assert_blocked(&event);
        assert_eq!(fixture.read_buffer::<u32>(&out)?, [0; 6]);
        user_event.complete()?;
        event.wait()?;
        assert!(!fixture.read_buffer::<u32>(&out)?.contains(&0));
        let duration = event.get_profiling_time(CL_PROFILING_COMMAND_END)?
            - event.get_profiling_time(CL_PROFILING_COMMAND_START)?;
        // Only the first region runs the loop, whose iterations take over 0.2 ns each.
        assert!(duration > u64::from(iteration_count) / 5, "{duration} ns");
        Ok(())
    });
}

#[test]
fn command_buffer_records_and_updates_non_uniform_launch() {
    run_with_feature(|fixture| {
        let (kernel, out) = create_id_kernel(fixture, &build_source(fixture, SOURCE)?)?;
        let commands = CommandBuffer::new(&[&fixture.queue], CL_COMMAND_BUFFER_MUTABLE_KHR)?;
        let (recorded, updated) = (RANGES[3], (3, [[0, 9, 4], [0, 2, 2], [1, 3, 1]]));
        let (_, command) = commands.launch_mutable(&kernel, create_range(3, recorded.1), &[])?;
        commands.finalize()?;
        commands.enqueue()?;
        assert_ids(fixture, &out, recorded)?;
        let range = Some(create_range(3, updated.1));
        commands.update(&[MutableDispatchUpdate { command, arguments: &[], range }])?;
        commands.enqueue()?;
        assert_ids(fixture, &out, updated)
    });
}
