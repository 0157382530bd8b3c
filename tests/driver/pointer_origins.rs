//! Commands of an in-order queue stay ordered when a kernel's PTX hides which buffer it writes.
//!
//! Only kernels on an NVIDIA GPU are analysed and can overlap. On other vendors these tests check
//! that the kernels still run in order.

use crate::harness::*;

const SOURCE: &str = include_str!("pointer_origins.cl");
const ITERATION_COUNT: u32 = 24;
const WRITER_MILLISECONDS: u32 = 4;

fn require_nvidia(fixture: &Fixture) -> Result<()> {
    const NVIDIA_VENDOR_ID: cl_uint = 0x10de;
    let vendor_id = fixture.device.get_info::<cl_uint>(CL_DEVICE_VENDOR_ID)?;
    skip_unless(vendor_id == NVIDIA_VENDOR_ID, "the device does not run PTX");
    Ok(())
}

/// Alternates the slow kernel `writer_name` with a faster kernel that reads its target.
fn assert_reads_follow_writes(fixture: &Fixture, writer_name: &str, options: &str) -> TestResult {
    let (queue, program) =
        (&fixture.queue, Program::build_from_source(&fixture.context, SOURCE, options)?);
    let (table, target) = (fixture.create_buffer(&[0u64; 4])?, fixture.create_buffer(&[0u64; 2])?);
    let results = fixture.create_buffer(&[0u32; ITERATION_COUNT as usize])?;
    let save_address = program.create_kernel("save_address")?;
    save_address.set_args(&[&table, &target])?;
    queue.launch(&save_address, 1)?;
    let address = fixture.read_buffer::<u64>(&table)?[0];

    let (writer, reader) =
        (program.create_kernel(writer_name)?, program.create_kernel("read_value")?);
    let first_argument = if writer_name == "store_to_argument" { &target } else { &table };
    let rounds = fixture.compute_iteration_count(WRITER_MILLISECONDS)?;
    let launch_writer = |value: u32| {
        writer.set_args(&[first_argument, &address, &1u32, &value, &rounds])?;
        queue.launch(&writer, 1)
    };
    let launch_reader = |index: u32| {
        reader.set_args(&[&results, &target, &index, &(rounds / 8)])?;
        queue.launch(&reader, 1)
    };
    // The scheduler overlaps kernels only after it has timed them.
    for _ in 0..8 {
        launch_writer(0)?;
        queue.finish()?;
        launch_reader(0)?;
        queue.finish()?;
    }
    for index in 0..ITERATION_COUNT {
        launch_writer(index + 1)?;
        launch_reader(index)?;
        queue.finish()?;
    }
    let expected = Vec::from_iter(1..=ITERATION_COUNT);
    assert_eq!(fixture.read_buffer::<u32>(&results)?, expected, "stale reads after {writer_name}");
    Ok(())
}

#[test]
fn linked_list_walk_precedes_next_kernel() {
    run_plain(|fixture| {
        fixture.skip_on_llvmpipe("loads through the null pointer after a loop's last iteration")?;
        assert_reads_follow_writes(fixture, "walk_list", "")
    });
}

#[test]
fn store_through_selected_pointer_precedes_next_kernel() {
    run_plain(|fixture| {
        ["select_loaded", "select_scalar", "select_in_helper"]
            .into_iter()
            .try_for_each(|writer_name| assert_reads_follow_writes(fixture, writer_name, ""))
    });
}

#[test]
fn store_through_computed_address_precedes_next_kernel() {
    run_plain(|fixture| {
        ["add_loaded_distance", "add_pointer_bits"]
            .into_iter()
            .try_for_each(|writer_name| assert_reads_follow_writes(fixture, writer_name, ""))
    });
}

#[test]
fn inline_assembly_store_precedes_next_kernel() {
    run_plain(|fixture| {
        require_nvidia(fixture)?;
        ["store_without_space", "store_after_label", "store_to_argument"].into_iter().try_for_each(
            |writer_name| assert_reads_follow_writes(fixture, writer_name, "-DINLINE_PTX"),
        )
    });
}

/// `%tid.x` is not a use of `x`, so it must not keep `add_index` out of a graph.
#[test]
fn variable_named_x_does_not_match_thread_index() {
    const SOURCE: &str = "global uint x;
        kernel void set_x(uint value) { x = value; }
        kernel void add_index(global uint *data) { data[get_global_id(0)] += get_global_id(0); }";
    let test = isolate_test(|| {
        Fixture::run_with_fixture(|fixture| {
            require_nvidia(fixture)?;
            let program = Program::build_from_source(&fixture.context, SOURCE, "-cl-std=CL2.0")?;
            let (kernel, data) = (program.create_kernel("add_index")?, fixture.create_counters()?);
            kernel.set_args(&[&data])?;
            let commands = CommandBuffer::new(&[&fixture.queue], 0)?;
            for _ in 0..5 {
                commands.launch(&kernel, COUNTER_COUNT, &[])?;
            }
            commands.finalize()?;
            (0..3).try_for_each(|_| commands.enqueue())?;
            let expected = Vec::from_iter((0..COUNTER_COUNT as u32).map(|index| 15 * index));
            assert_eq!(fixture.read_buffer::<u32>(&data)?, expected);
            Ok(())
        })
    });
    let log = test.run(
        &Setup::plain()
            .with_variable("CLUTCH_GRAPHS", "always")
            .with_variable("CLUTCH_LOG", "debug"),
    );
    let (message, expected_count) = match log.contains("backend: cuda") {
        true => ("built a graph of 5 kernels", 1),
        false => ("replays as a graph", 3),
    };
    assert_eq!(log.matches(message).count(), expected_count, "{log}");
}
