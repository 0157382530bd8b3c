//! Device-side enqueue.

mod children;
mod events;
mod host;
mod sub_groups;

use clutch_client::Argument;

use crate::harness::*;

const DEVICE_QUEUE_FLAGS: cl_bitfield = CL_QUEUE_ON_DEVICE | CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
const DEFAULT_QUEUE_FLAGS: cl_bitfield = DEVICE_QUEUE_FLAGS | CL_QUEUE_ON_DEVICE_DEFAULT;

/// Setups that force Clutch's device-side enqueue even if the vendor has it, with the plain and the
/// simulated discrete backend.
fn create_setups() -> [Setup; 2] {
    [Setup::plain(), Setup::with_test_backend("discrete")]
        .map(|setup| setup.with_variable("CLUTCH_SPIRV", "translate-all"))
}

fn create_device_queue(fixture: &Fixture, flags: cl_bitfield, size: usize) -> Result<Queue> {
    let properties = [[CL_QUEUE_PROPERTIES.into(), flags], [CL_QUEUE_SIZE.into(), size as u64]];
    Queue::with_properties(&fixture.context, fixture.device, &properties)
}

/// Launches the kernels of one program, and owns the default device queue.
struct KernelRunner<'a> {
    fixture: &'a Fixture,
    program: Program,
    _queue: Queue,
}

impl<'a> KernelRunner<'a> {
    fn new(fixture: &'a Fixture, source: &str, options: &str, queue_size: usize) -> Result<Self> {
        let program = Program::build_from_source(
            &fixture.context,
            source,
            &format!("-cl-std=CL3.0 {options}"),
        )?;
        Ok(Self {
            fixture,
            program,
            _queue: create_device_queue(fixture, DEFAULT_QUEUE_FLAGS, queue_size)?,
        })
    }

    fn create_kernel(&self, name: &str, args: &[&dyn Argument]) -> Result<Kernel> {
        let kernel = self.program.create_kernel(name)?;
        kernel.set_args(args).map(|()| kernel)
    }

    /// Launches the kernel `name`, whose first argument is a zeroed buffer of `word_count` words,
    /// and returns the buffer's contents.
    fn launch_and_read(
        &self,
        name: &str,
        work_item_count: usize,
        word_count: usize,
        other_args: &[&dyn Argument],
    ) -> Result<Vec<i32>> {
        let out = self.fixture.create_buffer(&vec![0; word_count])?;
        let kernel = self.create_kernel(name, &[&[&out as _], other_args].concat())?;
        self.fixture.queue.launch(&kernel, work_item_count)?;
        self.fixture.read_buffer(&out)
    }
}

fn run_with_program(source: &str, body: impl FnOnce(&KernelRunner) -> TestResult) {
    run_with_device_enqueue(|fixture| body(&KernelRunner::new(fixture, source, "", MIB)?));
}

fn run_with_device_enqueue(body: impl FnOnce(&Fixture) -> TestResult) {
    run_with_setups(create_setups(), require_device_enqueue(body));
}

/// Wraps `body` so that it is skipped on a vendor that lacks device-side enqueue and for which
/// Clutch does not add it. The query alone would also skip a regression on PoCL or NVIDIA.
fn require_device_enqueue(
    body: impl FnOnce(&Fixture) -> TestResult,
) -> impl FnOnce(&Fixture) -> TestResult {
    |fixture| {
        skip_unless(expects_device_enqueue(fixture)?, "the device has no device-side enqueue");
        body(fixture)
    }
}

fn expects_device_enqueue(fixture: &Fixture) -> Result<bool> {
    let version = fixture.device.get_info_string(CL_DEVICE_VERSION)?;
    let is_emulated = version.contains("PoCL") || version.contains("CUDA");
    let is_native = fixture.device.get_info_string(CL_DEVICE_VENDOR)?.starts_with("Intel")
        && fixture.is_cpu_device()?;
    Ok(version.starts_with("OpenCL 3.") && (is_emulated || is_native))
}
