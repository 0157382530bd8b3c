//! A call returns while a command that it need not wait for is running.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::Duration;

use crate::harness::*;

/// How long a command waits for its flag. Only a failing test waits this long.
const FLAG_TIMEOUT: Duration = Duration::from_secs(10);
/// The duration of a kernel on a device that cannot read host memory.
const GPU_KERNEL_MILLISECONDS: u32 = 4000;
const LARGE_WORD_COUNT: usize = 2 * MIB;

const SPIN_SOURCE: &str = "kernel void spin(global uint *data, ulong flag_address) {
    while (*(volatile global uint *)flag_address == 0) {}
    data[get_global_id(0)] = 1;
}";

/// A host flag that a command waits for. A watchdog sets it after [`FLAG_TIMEOUT`].
#[derive(Clone, Copy)]
struct HostFlag(&'static AtomicU32);

impl HostFlag {
    fn new() -> Self {
        let flag = Self(Box::leak(Box::default()));
        thread::spawn(move || {
            thread::sleep(FLAG_TIMEOUT);
            flag.0.store(1, Ordering::SeqCst);
        });
        flag
    }

    fn get_address(self) -> u64 {
        self.0.as_ptr().expose_provenance() as u64
    }

    /// Sets the flag, and asserts that the watchdog has not set it.
    #[track_caller]
    fn set_before_timeout(self) {
        let has_timed_out = self.0.swap(1, Ordering::SeqCst) != 0;
        assert!(!has_timed_out, "a call blocked until the running command completed");
    }
}

/// Enqueues a native kernel that waits for the returned flag.
fn enqueue_native_kernel(fixture: &Fixture, queue: &Queue) -> Result<HostFlag> {
    unsafe extern "C" fn wait_for_flag(arguments: *mut c_void) {
        // SAFETY: the argument block is a copy of a `HostFlag`.
        let flag = unsafe { arguments.cast::<HostFlag>().read_unaligned() };
        while flag.0.load(Ordering::SeqCst) == 0 {
            thread::sleep(Duration::from_millis(1));
        }
    }
    let capabilities = fixture.device.get_info::<cl_bitfield>(CL_DEVICE_EXECUTION_CAPABILITIES)?;
    skip_unless(capabilities & CL_EXEC_NATIVE_KERNEL != 0, "the device has no native kernels");
    let mut flag = HostFlag::new();
    cl_enqueue!(queue.enqueue() => clEnqueueNativeKernel(
        Some(wait_for_flag), as_mut_void_ptr(&mut flag), size_of::<HostFlag>(), 0, null(), null()
    ))?;
    queue.flush()?;
    Ok(flag)
}

/// A kernel whose launches are short until [`Self::run_during_launch`].
struct LongKernel {
    kernel: Kernel,
    _data: Buffer,
    /// The loop count of a long launch, if the device cannot read a [`HostFlag`].
    iteration_count: Option<u32>,
}

impl LongKernel {
    fn new(fixture: &Fixture) -> Result<Self> {
        let data = fixture.create_counters()?;
        // A simulator reports several types, and has its own address space.
        let device_type = fixture.device.get_info::<cl_device_type>(CL_DEVICE_TYPE)?;
        if device_type & !CL_DEVICE_TYPE_DEFAULT == CL_DEVICE_TYPE_CPU {
            let kernel = Program::build_from_source(&fixture.context, SPIN_SOURCE, "")?
                .create_kernel("spin")?;
            static SET_FLAG: AtomicU32 = AtomicU32::new(1);
            kernel.set_args(&[&data, &HostFlag(&SET_FLAG).get_address()])?;
            return Ok(Self { kernel, _data: data, iteration_count: None });
        }
        // `copy_delayed` has no duration history from the calibration.
        let kernel = fixture.create_kernel("copy_delayed", &[&data, &data, &0u32])?;
        let iteration_count = Some(fixture.compute_iteration_count(GPU_KERNEL_MILLISECONDS)?);
        Ok(Self { kernel, _data: data, iteration_count })
    }

    /// Asserts that `action` returns before a long launch on `queue` completes.
    fn run_during_launch(
        &self,
        queue: Queue,
        action: impl FnOnce(Queue) -> TestResult,
    ) -> TestResult {
        let flag = self.iteration_count.is_none().then(HostFlag::new);
        match flag {
            Some(flag) => self.kernel.set_arg(1, &flag.get_address())?,
            None => self.kernel.set_arg(2, &self.iteration_count.unwrap())?,
        }
        let launch = queue.enqueue_after(&[]).launch(&self.kernel, COUNTER_COUNT)?;
        queue.flush()?;
        action(queue)?;
        match flag {
            Some(flag) => flag.set_before_timeout(),
            None => {
                assert!(
                    launch.get_status()? > CL_COMPLETE,
                    "a call blocked until the kernel completed"
                )
            }
        }
        Ok(launch.wait()?)
    }
}

/// Asserts that `action` returns while a native kernel on the fixture's queue waits for it.
fn assert_returns_during_native_kernel(action: impl FnOnce(&Fixture, &Buffer) -> TestResult) {
    run_plain_and_discrete(|fixture| {
        let buffer = fixture.create_uninitialized_buffer(4 * LARGE_WORD_COUNT)?;
        fixture.get_program()?;
        let flag = enqueue_native_kernel(fixture, &fixture.queue)?;
        action(fixture, &buffer)?;
        flag.set_before_timeout();
        Ok(fixture.queue.finish()?)
    });
}

fn enqueue_18_000_fills(queue: &Queue, buffer: &Buffer) -> TestResult {
    Ok((0..18_000u32).try_for_each(|value| queue.enqueue().fill(buffer, value, 0, 4))?)
}

fn enqueue_large_write(queue: &Queue, buffer: &Buffer) -> Result<()> {
    let host = HostMemory::new(&vec![1; LARGE_WORD_COUNT]).as_ptr();
    cl_enqueue!(queue.enqueue() =>
        clEnqueueWriteBuffer(buffer.raw(), CL_FALSE, 0, 4 * LARGE_WORD_COUNT, host))
}

#[test]
fn queue_release_returns_during_native_kernel() {
    run_plain_and_discrete(|fixture| {
        let flag = enqueue_native_kernel(fixture, &fixture.create_in_order_queue()?)?;
        flag.set_before_timeout();
        Ok(())
    });
}

#[test]
fn queue_release_returns_during_kernel() {
    run_plain_and_discrete(|fixture| {
        let is_nvidia = fixture.device.has_extension("cl_nv_device_attribute_query")?;
        skip_unless(!is_nvidia, "on NVIDIA, the release of a queue waits for its commands");
        LongKernel::new(fixture)?.run_during_launch(fixture.create_in_order_queue()?, |queue| {
            drop(queue);
            Ok(())
        })
    });
}

#[test]
fn context_release_returns_during_native_kernel() {
    run_plain_and_discrete(|fixture| {
        let released = Fixture::with_devices(&[fixture.device])?;
        let (sender, receiver) = std::sync::mpsc::channel();
        released.context.set_destructor_callback(move || _ = sender.send(()))?;
        let flag = enqueue_native_kernel(&released, &released.queue)?;
        drop(released);
        flag.set_before_timeout();
        wait_until("the context is destroyed", || receiver.try_recv().is_ok());
        Ok(())
    });
}

#[test]
fn enqueue_of_18_000_commands_returns_during_native_kernel() {
    assert_returns_during_native_kernel(|fixture, buffer| {
        enqueue_18_000_fills(&fixture.queue, buffer)
    });
}

#[test]
fn enqueue_of_18_000_commands_returns_during_kernel() {
    run_plain_and_discrete(|fixture| {
        let buffer = fixture.create_counters()?;
        LongKernel::new(fixture)?.run_during_launch(fixture.queue.clone(), |queue| {
            enqueue_18_000_fills(&queue, &buffer)
        })?;
        assert_eq!(fixture.read_buffer::<u32>(&buffer)?[0], 17_999);
        Ok(())
    });
}

#[test]
fn out_of_order_enqueue_of_18_000_commands_returns_during_native_kernel() {
    run_plain_and_discrete(|fixture| {
        let (queue, buffer) = (fixture.create_out_of_order_queue()?, fixture.create_counters()?);
        let flag = enqueue_native_kernel(fixture, &queue)?;
        enqueue_18_000_fills(&queue, &buffer)?;
        flag.set_before_timeout();
        Ok(queue.finish()?)
    });
}

#[test]
fn non_blocking_map_after_large_write_returns_during_native_kernel() {
    assert_returns_during_native_kernel(|fixture, buffer| {
        enqueue_large_write(&fixture.queue, buffer)?;
        let ((), address) = cl_map!(fixture.queue.enqueue() =>
            clEnqueueMapBuffer(buffer.raw(), CL_FALSE, CL_MAP_READ, 0, 64))?;
        Ok(cl_enqueue!(fixture.queue.enqueue() => clEnqueueUnmapMemObject(buffer.raw(), address))?)
    });
}

#[test]
fn first_launch_and_user_event_return_during_native_kernel() {
    assert_returns_during_native_kernel(|fixture, buffer| {
        let user_event = fixture.create_user_event()?;
        enqueue_large_write(&fixture.queue, buffer)?;
        fixture.queue.launch(&fixture.create_advance_kernel(buffer, 1)?, COUNTER_COUNT)?;
        fixture.queue.enqueue_after(&[&user_event]).marker()?;
        user_event.complete()?;
        Ok(fixture.queue.flush()?)
    });
}

#[test]
fn buffer_creation_and_release_return_during_native_kernel() {
    assert_returns_during_native_kernel(|fixture, destination| {
        let contents = vec![1u32; LARGE_WORD_COUNT];
        let host_buffer = fixture.create_host_buffer(HostMemory::new(&contents))?;
        for source in [fixture.create_buffer(&contents)?, host_buffer] {
            fixture.queue.enqueue().copy((&source, 0), (destination, 0), 64)?;
        }
        Ok(())
    });
}

/// Asserts that `wait` for a fill returns while the next command, a kernel that was short in 4,000
/// launches, is running.
fn assert_wait_excludes_later_kernel(wait: impl Fn(&Fixture, &Event) -> TestResult) {
    run_plain_and_discrete(|fixture| {
        fixture.skip_on_llvmpipe("completes a fill only with the kernel that follows it")?;
        let (long_kernel, queue) = (LongKernel::new(fixture)?, &fixture.queue);
        let buffer = fixture.create_counters()?;
        for _ in 0..20 {
            queue.enqueue().fill(&buffer, 0u32, 0, 4)?;
            (0..200).try_for_each(|_| queue.launch(&long_kernel.kernel, COUNTER_COUNT))?;
            queue.finish()?;
        }
        let fill = queue.enqueue_after(&[]).fill(&buffer, 1u32, 0, 4)?;
        long_kernel.run_during_launch(queue.clone(), |_| wait(fixture, &fill))
    });
}

#[test]
fn wait_for_events_excludes_later_kernel() {
    assert_wait_excludes_later_kernel(|_, fill| Ok(fill.wait()?));
}

#[test]
fn status_polling_excludes_later_kernel() {
    assert_wait_excludes_later_kernel(|_, fill| {
        wait_until("the fill completes", || fill.get_status() == Ok(CL_COMPLETE));
        Ok(())
    });
}

#[test]
fn callback_excludes_later_kernel() {
    assert_wait_excludes_later_kernel(|_, fill| {
        assert_eq!(subscribe_to_completion(fill)?.recv(), Ok(CL_COMPLETE));
        Ok(())
    });
}

#[test]
fn dependency_from_another_queue_excludes_later_kernel() {
    assert_wait_excludes_later_kernel(|fixture, fill| {
        Ok(fixture.create_in_order_queue()?.enqueue_after(&[fill]).marker()?.wait()?)
    });
}
