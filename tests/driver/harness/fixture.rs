//! A context, a queue and the shared kernels.

use std::sync::OnceLock;

use clutch_client::{Argument, Pod};

use super::*;

pub const KERNEL_SOURCE: &str = include_str!("kernels.cl");
/// The element count of a counter buffer, and the global size of the kernels that update it.
pub const COUNTER_COUNT: usize = 16;
pub const GPU_MARKER: &str = "the device is a GPU";

/// The contents of a counter buffer after the `advance` kernel has run with each of `keys`.
pub fn compute_advanced_counters(keys: impl IntoIterator<Item = u32>) -> Vec<u32> {
    let advance = |value: u32, key| value.wrapping_mul(3).wrapping_add(key);
    vec![keys.into_iter().fold(0, advance); COUNTER_COUNT]
}

/// The devices of Clutch's platforms if `is_clutch`, and otherwise those of the vendors' platforms.
pub fn list_devices(is_clutch: bool) -> Result<Vec<Device>> {
    let mut devices = Vec::new();
    for platform in Platform::list_all()? {
        if platform.is_clutch()? == (is_clutch && !is_bare()) {
            devices.extend(platform.devices()?);
        }
    }
    Ok(devices)
}

pub struct Fixture {
    pub device: Device,
    pub context: Context,
    pub queue: Queue,
    program: OnceLock<Program>,
    iterations_per_second: OnceLock<f64>,
}

impl Fixture {
    pub fn new() -> Result<Self> {
        Self::with_devices(&[Device::select_preferred(&list_devices(true)?)?])
    }

    /// A context of `devices`, with a queue on the first.
    pub fn with_devices(devices: &[Device]) -> Result<Self> {
        Self::with_context(Context::new(devices)?)
    }

    pub fn with_context(context: Context) -> Result<Self> {
        let device = context.devices()?[0];
        Ok(Self {
            device,
            queue: Queue::new(&context, device, 0)?,
            context,
            program: OnceLock::new(),
            iterations_per_second: OnceLock::new(),
        })
    }

    /// A fixture for the same device on the vendor's platform, which the setup must expose.
    pub fn create_vendor_fixture(&self) -> Result<Self> {
        let has_same_name = |device: &Device| device.name() == self.device.name();
        let vendor_device = list_devices(false)?.into_iter().find(has_same_name);
        Self::with_devices(&[
            vendor_device.expect("the vendor's platform has no device with the same name")
        ])
    }

    /// Runs `body` on a new fixture, and checks that it leaks nothing.
    pub fn run_with_fixture(body: impl FnOnce(&Self) -> TestResult) -> TestResult {
        let fixture = Self::new()?;
        println!("running on {}", fixture.device.name()?);
        if !fixture.is_cpu_device()? {
            println!("{GPU_MARKER}");
        }
        body(&fixture)?;
        fixture.release_and_check_leaks()
    }

    /// Releases everything, and waits for the context's destructor callback, which proves that no
    /// object leaked.
    pub fn release_and_check_leaks(self) -> TestResult {
        if !is_bare() {
            let (sender, destroyed) = mpsc::channel();
            self.context.set_destructor_callback(move || _ = sender.send(()))?;
            drop(self);
            wait_until("the context is destroyed", || destroyed.try_recv().is_ok());
        }
        Ok(())
    }

    /// Whether kernels consume this process's CPU time. A simulator also reports the GPU type.
    pub fn is_cpu_device(&self) -> Result<bool> {
        Ok(self.device.get_info::<cl_device_type>(CL_DEVICE_TYPE)? & CL_DEVICE_TYPE_CPU != 0)
    }

    /// Skips the test on Rusticl's llvmpipe device. This is for defects that no query reports, and
    /// for which a probe would crash, hang or repeat the test.
    pub fn skip_on_llvmpipe(&self, defect: &str) -> Result<()> {
        let reason = format!("Rusticl on llvmpipe {defect}, without Clutch too");
        skip_unless(!self.device.name()?.starts_with("llvmpipe"), &reason);
        Ok(())
    }

    pub fn create_queue(&self, properties: cl_command_queue_properties) -> Result<Queue> {
        Queue::new(&self.context, self.device, properties)
    }

    pub fn create_in_order_queue(&self) -> Result<Queue> {
        self.create_queue(0)
    }

    pub fn create_out_of_order_queue(&self) -> Result<Queue> {
        self.create_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
    }

    /// Creates an unset user event.
    pub fn create_user_event(&self) -> Result<UserEvent> {
        UserEvent::new(&self.context)
    }

    pub fn create_buffer<T: Pod>(&self, contents: &[T]) -> Result<Buffer> {
        Buffer::from_slice(&self.context, contents)
    }

    pub fn create_uninitialized_buffer(&self, bytes: usize) -> Result<Buffer> {
        Buffer::new(&self.context, CL_MEM_READ_WRITE, bytes)
    }

    /// Creates a counter buffer of zeros.
    pub fn create_counters(&self) -> Result<Buffer> {
        self.create_buffer(&[0u32; COUNTER_COUNT])
    }

    pub fn read_buffer<T: Pod>(&self, buffer: &Buffer) -> Result<Vec<T>> {
        self.queue.read_vec(buffer, buffer.size()? / size_of::<T>())
    }

    /// Asserts that `counters` have been advanced by exactly `keys`.
    #[track_caller]
    pub fn assert_advanced(&self, counters: &Buffer, keys: impl IntoIterator<Item = u32>) {
        let actual = self.queue.read_vec::<u32>(counters, COUNTER_COUNT);
        assert_eq!(actual.unwrap(), compute_advanced_counters(keys));
    }

    /// The alignment of a sub-buffer's origin, in bytes.
    pub fn get_sub_buffer_alignment(&self) -> Result<usize> {
        Ok(self.device.get_info::<cl_uint>(CL_DEVICE_MEM_BASE_ADDR_ALIGN)? as usize / 8)
    }

    /// Whether the device has shared virtual memory. Asserts that an allocation fails otherwise.
    pub fn has_svm(&self) -> bool {
        let capabilities = self.device.get_info::<cl_bitfield>(CL_DEVICE_SVM_CAPABILITIES);
        let supported = capabilities.is_ok_and(|bits| bits != 0);
        assert_eq!(self.allocate_svm(4).is_ok(), supported);
        supported
    }

    /// Skips the test unless the device has shared virtual memory.
    pub fn require_svm(&self) {
        skip_unless(self.has_svm(), "the device has no shared virtual memory");
    }

    pub fn allocate_svm(&self, bytes: usize) -> Result<Svm> {
        Svm::new(&self.context, CL_MEM_READ_WRITE, bytes)
    }

    pub fn get_program(&self) -> Result<&Program> {
        if let Some(program) = self.program.get() {
            return Ok(program);
        }
        let program = Program::build_from_source(&self.context, KERNEL_SOURCE, "")?;
        Ok(self.program.get_or_init(|| program))
    }

    /// A kernel of `kernels.cl`, with its leading arguments set.
    pub fn create_kernel(&self, name: &str, arguments: &[&dyn Argument]) -> Result<Kernel> {
        let kernel = self.get_program()?.create_kernel(name)?;
        kernel.set_args(arguments)?;
        Ok(kernel)
    }

    pub fn create_advance_kernel(&self, counters: &Buffer, key: u32) -> Result<Kernel> {
        self.create_kernel("advance", &[counters, &key])
    }

    /// An `advance` kernel whose launch first loops for about `milliseconds`.
    pub fn create_delayed_advance_kernel(
        &self,
        counters: &Buffer,
        key: u32,
        milliseconds: u32,
    ) -> Result<Kernel> {
        let iteration_count = self.compute_iteration_count(milliseconds)?;
        self.create_kernel("advance_delayed", &[counters, &key, &iteration_count])
    }

    /// The `iteration_count` argument that delays a launch over a counter buffer by about
    /// `milliseconds`.
    pub fn compute_iteration_count(&self, milliseconds: u32) -> Result<u32> {
        let rate = match self.iterations_per_second.get() {
            Some(rate) => *rate,
            None => self.measure_iteration_rate()?,
        };
        let rate = self.iterations_per_second.get_or_init(|| rate);
        Ok((rate * f64::from(milliseconds) / 1e3) as u32)
    }

    fn measure_iteration_rate(&self) -> Result<f64> {
        let (queue, data) =
            (self.create_queue(CL_QUEUE_PROFILING_ENABLE)?, self.create_counters()?);
        let measure_seconds = |iteration_count: u32| -> Result<f64> {
            let kernel =
                self.create_kernel("advance_delayed", &[&data, &0u32, &iteration_count])?;
            let launch = queue.enqueue_after(&[]).launch(&kernel, COUNTER_COUNT)?;
            launch.wait()?;
            let start = launch.get_profiling_time(CL_PROFILING_COMMAND_START)?;
            Ok((launch.get_profiling_time(CL_PROFILING_COMMAND_END)? - start) as f64 / 1e9)
        };
        let mut iteration_count = 16;
        loop {
            // System load can only increase a measurement.
            let min_seconds = measure_seconds(iteration_count)?
                .min(measure_seconds(iteration_count)?)
                .min(measure_seconds(iteration_count)?);
            if min_seconds > 0.004 {
                return Ok(f64::from(iteration_count) / min_seconds);
            }
            iteration_count *= 4;
        }
    }
}
