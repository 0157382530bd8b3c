//! Pipes.

use clutch_client::Argument;

use crate::harness::*;
use crate::tools::{
    build_from_spirv, compile_to_spirv, has_sub_groups, include_kernel, require_emulated_pointers,
};

/// Larger than every value that a test writes.
const VALUE_LIMIT: usize = 4096;

struct PipeRunner<'a> {
    fixture: &'a Fixture,
    program: Program,
}

impl<'a> PipeRunner<'a> {
    fn new(fixture: &'a Fixture, options: &str) -> Result<Self> {
        let options = format!("-cl-std=CL3.0 {options}");
        let program =
            Program::build_from_source(&fixture.context, include_kernel!(pipes), &options);
        Ok(Self { fixture, program: program? })
    }

    fn create_pipe(&self, packet_size: u32, max_packets: u32) -> Result<Memory> {
        cl_new!(Memory: clCreatePipe(self.fixture.context.raw(), 0, packet_size, max_packets, null()))
    }

    fn create_values(&self) -> Result<Buffer> {
        self.fixture.create_buffer(&[0; VALUE_LIMIT])
    }

    fn create_kernel(&self, name: &str, pipe: &Memory, args: &[&dyn Argument]) -> Result<Kernel> {
        let kernel = self.program.create_kernel(name)?;
        kernel.set_args(&[&[&(pipe.raw() as u64) as _], args].concat()).map(|()| kernel)
    }

    fn launch(
        &self,
        name: &str,
        range: impl Into<NdRange>,
        pipe: &Memory,
        args: &[&dyn Argument],
    ) -> Result<()> {
        self.fixture.queue.launch(&self.create_kernel(name, pipe, args)?, range)
    }

    /// Launches a kernel whose second argument is a zeroed buffer, and returns that buffer.
    fn launch_and_read(
        &self,
        name: &str,
        range: impl Into<NdRange>,
        pipe: &Memory,
    ) -> Result<Vec<i32>> {
        let values = self.create_values()?;
        self.launch(name, range, pipe, &[&values])?;
        self.fixture.read_buffer(&values)
    }

    fn count_packets(&self, pipe: &Memory) -> Result<i32> {
        Ok(self.launch_and_read("query", 1, pipe)?[0])
    }
}

fn create_default_setup() -> Setup {
    Setup::plain().with_variable("CLUTCH_EXTENSIONS", "+pipes")
}

fn create_translating_setup() -> Setup {
    Setup::with_test_backend("discrete")
        .with_variable("CLUTCH_SPIRV", "translate-all")
        .with_variable("CLUTCH_EXTENSIONS", "+pipes")
}

fn require_pipes(body: impl FnOnce(&Fixture) -> TestResult) -> impl FnOnce(&Fixture) -> TestResult {
    |fixture| {
        if fixture.device.get_info(CL_DEVICE_PIPE_SUPPORT) != Ok(CL_TRUE) {
            require_emulated_pointers(fixture)?;
        }
        body(fixture)
    }
}

/// On a vendor that has pipes, this also checks the expected values against its implementation.
fn run_with_pipes(body: impl FnOnce(&Fixture) -> TestResult) {
    run_with_setups([create_default_setup(), create_translating_setup()], require_pipes(body));
}

/// For tests that Intel's pipes fail: they lack the sub-group forms, and after a work-item's write to
/// a full pipe, no packet can be read.
fn run_with_emulated_pipes(body: impl FnOnce(&Fixture) -> TestResult) {
    run_with_setups([create_translating_setup()], require_pipes(body));
}

fn sum_values(values: &[i32]) -> i32 {
    values.iter().sum()
}

/// The capacity is not a power of two, and the ring wraps at a different packet in each round.
fn check_overflow_and_underflow(runner: &PipeRunner) -> TestResult {
    let (pipe, written) = (runner.create_pipe(4, 301)?, runner.create_values()?);
    let counts = runner.create_values()?;
    for round in 0..8 {
        runner.launch("write_one", 512, &pipe, &[&written, &(512 * round)])?;
        assert_eq!(runner.launch_and_read("query", 1, &pipe)?[..3], [301, 301, 0]);
        runner.launch("read_one", 200, &pipe, &[&counts])?;
        assert_eq!(runner.count_packets(&pipe)?, 101);
    }
    runner.launch("read_one", 512, &pipe, &[&counts])?;
    let written = runner.fixture.read_buffer(&written)?;
    assert_eq!((sum_values(&written), runner.count_packets(&pipe)?), (301 + 7 * 200, 0));
    assert_slices_equal(&runner.fixture.read_buffer::<i32>(&counts)?, &written, "packet counts");
    Ok(())
}

#[test]
fn full_and_empty_pipes_fail_without_losing_packets() {
    run_with_emulated_pipes(|fixture| check_overflow_and_underflow(&PipeRunner::new(fixture, "")?));
}

#[test]
fn pipes_work_from_spirv_and_binary() {
    run_with_emulated_pipes(|fixture| {
        let module = compile_to_spirv(include_kernel!(pipes), "-O0 -cl-std=CL2.0");
        let program = build_from_spirv(fixture, &module)?;
        let binary = program.get_binaries()?.remove(0);
        let reloaded = Program::from_binary(&fixture.context, fixture.device, &binary)?;
        reloaded.build("")?;
        [program, reloaded]
            .into_iter()
            .try_for_each(|program| check_overflow_and_underflow(&PipeRunner { fixture, program }))
    });
}

#[test]
fn reservations_are_contiguous_and_fail_only_without_capacity() {
    run_with_emulated_pipes(|fixture| {
        let runner = PipeRunner::new(fixture, "")?;
        let pipe = runner.create_pipe(4, 1000)?;
        for _ in 0..4 {
            let written = runner.launch_and_read("write_mixed_sizes", 512, &pipe)?;
            let packet_count = sum_values(&written) as usize;
            for work_item in (0..512).filter(|work_item| written[8 * work_item] == 0) {
                assert!(packet_count + work_item % 7 + 1 > 1000, "{work_item} of {packet_count}");
            }
            let values = runner.launch_and_read("read_in_order", 1, &pipe)?;
            let mut actual = vec![0; VALUE_LIMIT];
            for (index, &value) in values[..packet_count].iter().enumerate() {
                assert!(value % 8 == 0 || values[index - 1] == value - 1, "packet {index}");
                actual[value as usize] += 1;
            }
            assert_slices_equal(&actual, &written, "packet counts");
        }
        Ok(())
    });
}

#[test]
fn packets_follow_reservation_order_and_keep_their_layout() {
    run_with_pipes(|fixture| {
        let runner = PipeRunner::new(fixture, "")?;
        let pipe = runner.create_pipe(4, 3)?;
        runner.launch("commit_in_reverse", 1, &pipe, &[])?;
        assert_eq!(runner.launch_and_read("read_in_order", 1, &pipe)?[..3], [0, 1, 2]);
        let pipe = runner.create_pipe(64, 5)?;
        runner.launch_and_read("write_structs", 1, &pipe)?;
        assert_eq!(runner.launch_and_read("read_structs", 1, &pipe)?[..4], [4, 108, 212, 0]);
        Ok(())
    });
}

#[test]
fn concurrent_writer_and_reader_transfer_each_packet_once() {
    run_with_emulated_pipes(|fixture| {
        let runner = PipeRunner::new(fixture, "")?;
        let pipe = runner.create_pipe(4, 37)?;
        let (written, counts) = (runner.create_values()?, runner.create_values()?);
        let reader_queue = fixture.create_in_order_queue()?;
        let reader = runner.create_kernel("read_one", &pipe, &[&counts])?;
        for round in 0..32 {
            runner.launch("write_one", 128, &pipe, &[&written, &(128 * round)])?;
            reader_queue.launch(&reader, 128)?;
        }
        fixture.queue.finish()?;
        reader_queue.launch(&reader, 128)?;
        reader_queue.finish()?;
        let written = fixture.read_buffer(&written)?;
        assert!(sum_values(&written) >= 37);
        assert_slices_equal(&fixture.read_buffer::<i32>(&counts)?, &written, "packet counts");
        Ok(())
    });
}

/// Work-groups of 32 are whole sub-groups on every device, and 12 of the 16 fit.
fn check_group_reservations(runner: &PipeRunner, group: &str) -> TestResult {
    let (pipe, range) = (runner.create_pipe(4, 385)?, NdRange::new([512]).with_local_size([32]));
    for _ in 0..2 {
        let written = runner.launch_and_read(&format!("write_{group}"), range, &pipe)?;
        assert_eq!((sum_values(&written), runner.count_packets(&pipe)?), (384, 384));
        let counts = runner.launch_and_read(&format!("read_{group}"), range, &pipe)?;
        assert_slices_equal(&counts, &written, "packet counts");
    }
    Ok(())
}

#[test]
fn work_groups_share_reservations() {
    run_with_pipes(|fixture| {
        check_group_reservations(&PipeRunner::new(fixture, "")?, "work_group")
    });
}

#[test]
fn sub_groups_share_reservations() {
    run_with_emulated_pipes(|fixture| {
        skip_unless(has_sub_groups(fixture)?, "the device lacks sub-groups");
        check_group_reservations(&PipeRunner::new(fixture, "-DSUB_GROUPS")?, "sub_group")
    });
}

#[test]
fn children_access_captured_pipes() {
    run_with_pipes(|fixture| {
        let flags = CL_QUEUE_ON_DEVICE
            | CL_QUEUE_ON_DEVICE_DEFAULT
            | CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
        let properties = [[CL_QUEUE_PROPERTIES.into(), flags]];
        let _device_queue = Queue::with_properties(&fixture.context, fixture.device, &properties)?;
        let runner = PipeRunner::new(fixture, "-DCHILDREN")?;
        let (input, output) = (runner.create_pipe(4, 100)?, runner.create_pipe(4, 100)?);
        let written = runner.create_values()?;
        runner.launch("write_one", 100, &input, &[&written, &0])?;
        runner.launch("forward_in_children", 4, &input, &[&(output.raw() as u64)])?;
        let counts = runner.launch_and_read("read_one", 100, &output)?;
        assert_slices_equal(&counts, &fixture.read_buffer(&written)?, "packet counts");
        assert_eq!(sum_values(&counts), 100);
        Ok(())
    });
}

#[test]
fn invalid_pipes_and_arguments_are_rejected() {
    run_with_setups([create_default_setup()], |fixture| {
        require_emulated_pointers(fixture)?;
        let runner = PipeRunner::new(fixture, "-DINVALID_RESERVATIONS")?;
        let (pipe, buffer) = (runner.create_pipe(2, 8)?, runner.create_values()?);
        let max_size = fixture.device.get_info::<cl_uint>(CL_DEVICE_PIPE_MAX_PACKET_SIZE)?;
        let kernel = runner.program.create_kernel("read_one")?;
        assert_rejected! {
            CL_INVALID_PIPE_SIZE: runner.create_pipe(max_size + 1, 1);
            CL_INVALID_PIPE_SIZE: runner.create_pipe(4, 0);
            CL_MEM_OBJECT_ALLOCATION_FAILURE: runner.create_pipe(max_size, u32::MAX);
            CL_INVALID_MEM_OBJECT: kernel.set_arg(0, &buffer);
            CL_INVALID_MEM_OBJECT: kernel.set_arg(1, &(pipe.raw() as u64));
        }
        // The kernel's packets are larger than the pipe's, and would overrun it.
        runner.launch("write_one", 8, &pipe, &[&buffer, &0])?;
        assert_eq!(sum_values(&fixture.read_buffer(&buffer)?), 0);
        let pipe = runner.create_pipe(4, 8)?;
        let results = runner.launch_and_read("use_invalid_reservations", 1, &pipe)?;
        assert_eq!((&results[..4], runner.count_packets(&pipe)?), (&[0, 0, -1, -1][..], 1));
        Ok(())
    });
}

#[test]
fn nvidia_reports_pipes_and_non_uniform_groups_only_on_request() {
    run_plain(|fixture| {
        require_emulated_pointers(fixture)?;
        let expected = !fixture.device.has_extension("cl_nv_device_attribute_query")?;
        assert_eq!(fixture.device.get_info(CL_DEVICE_PIPE_SUPPORT) == Ok(CL_TRUE), expected);
        if !expected {
            assert_eq!(
                fixture.device.get_info(CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT),
                Ok(CL_FALSE)
            );
            let source = "kernel void test(global int *out) { *out = get_group_id(0); }";
            let program = Program::build_from_source(&fixture.context, source, "-cl-std=CL3.0")?;
            assert!(!program.get_binaries()?[0].ends_with(b"CLUTCHS1"));
        }
        Ok(())
    });
}
