//! The test harness. `use crate::harness::*` also imports the client and the OpenCL constants.

#[macro_use]
mod raw;
#[macro_use]
pub mod log;
#[macro_use]
mod usm;

mod bytes;
mod child;
mod fixture;
mod host_memory;
mod pixels;
pub mod process;
pub mod runner;
mod setup;
pub mod timers;

use std::ffi::c_void;
use std::panic::Location;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fmt, thread};

pub use std::ptr::{null, null_mut};

pub use bytes::{RegionLayout, assert_slices_equal, copy_region, generate_random_data};
pub use child::{isolate_test, parse_variable, set_timeout};
pub use clutch_client::sys::*;
pub use clutch_client::{
    Buffer, CommandBuffer, Context, Device, Event, Image, Info, Kernel, LocalMemory, Memory,
    NdRange, Platform, Program, Queue, Rect, Result, Svm, UserEvent,
};
pub use fixture::{
    COUNTER_COUNT, Fixture, GPU_MARKER, KERNEL_SOURCE, compute_advanced_counters, list_devices,
};
pub use host_memory::HostMemory;
pub use pixels::{PIXEL_FORMAT, PIXEL_SIZE, create_image_descriptor};
pub use runner::{skip_test, skip_unless};
pub use setup::{Setup, get_driver_path, is_bare};
pub use usm::{DEVICE_ADDRESS_EXTENSION, USM_EXTENSION, UsmKind, allow_indirect_access};

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// The return type of a test body.
pub type TestResult<T = ()> = std::result::Result<T, CallError>;

/// A failed call and its location in the test.
pub struct CallError(clutch_client::Error, &'static Location<'static>);

impl From<clutch_client::Error> for CallError {
    #[track_caller]
    fn from(error: clutch_client::Error) -> Self {
        Self(error, Location::caller())
    }
}

impl fmt::Debug for CallError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} at {}", self.0, self.1)
    }
}

/// Runs `body` with the default settings.
pub fn run_plain(body: impl FnOnce(&Fixture) -> TestResult) {
    run_with_setups([Setup::plain()], body);
}

/// Runs `body` on the test backend's emulation of a discrete GPU.
pub fn run_on_discrete_backend(body: impl FnOnce(&Fixture) -> TestResult) {
    run_with_setups([Setup::with_test_backend("discrete")], body);
}

/// Runs `body` with the default settings and then, unless the device is a GPU, on an emulated
/// discrete GPU.
pub fn run_plain_and_discrete(body: impl FnOnce(&Fixture) -> TestResult) {
    let test = isolate_test(|| Fixture::run_with_fixture(body));
    if !test.run(&Setup::plain()).contains(GPU_MARKER) && !is_bare() {
        test.run(&Setup::with_test_backend("discrete"));
    }
}

/// Runs `body` once for each setup.
pub fn run_with_setups(
    setups: impl IntoIterator<Item = Setup>,
    body: impl FnOnce(&Fixture) -> TestResult,
) {
    isolate_test(|| Fixture::run_with_fixture(body)).run_each(setups);
}

/// Polls until `condition` is true. The timeout allows for a heavily loaded machine.
#[track_caller]
pub fn wait_until(condition_text: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed().as_secs() < 30, "timed out waiting until {condition_text}");
        thread::sleep(Duration::from_millis(2));
    }
}

/// Sleeps long enough for an incorrect state change to become visible.
pub fn sleep_for_state_change() {
    thread::sleep(Duration::from_millis(50));
}

/// Asserts that the command of `event` does not start.
#[track_caller]
pub fn assert_blocked(event: &Event) {
    sleep_for_state_change();
    let status = event.get_status().unwrap();
    assert!(status > CL_RUNNING, "a blocked command has status {status}");
}

/// Waits for `event`, and asserts that its status is negative.
#[track_caller]
pub fn assert_fails(event: &Event) {
    let code = event.wait().err().and_then(|error| error.code());
    assert_eq!(code, Some(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST));
    assert!(event.get_status().unwrap() < 0);
}

/// Registers a callback that sends the final status of `event`.
pub fn subscribe_to_completion(event: &Event) -> Result<mpsc::Receiver<cl_int>> {
    let (sender, receiver) = mpsc::channel();
    event.set_callback(CL_COMPLETE, move |status| _ = sender.send(status))?;
    Ok(receiver)
}

/// Registers a destructor callback that sends a message.
pub fn subscribe_to_destruction(memory: &Memory) -> Result<mpsc::Receiver<()>> {
    let (sender, receiver) = mpsc::channel();
    memory.set_destructor_callback(move || _ = sender.send(()))?;
    Ok(receiver)
}

/// Queries a handle or pointer.
pub fn query_handle(object: &impl Info, name: cl_uint) -> Result<*mut c_void> {
    object.get_info::<usize>(name).map(|address| address as _)
}

/// Casts `value` to a C pointer.
pub fn as_void_ptr<T: ?Sized>(value: &T) -> *const c_void {
    std::ptr::from_ref(value).cast()
}

pub fn as_mut_void_ptr<T: ?Sized>(value: &mut T) -> *mut c_void {
    std::ptr::from_mut(value).cast()
}
