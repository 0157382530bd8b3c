//! The application's process: background threads, `exit` and `fork`.
//!
//! The vendor's static destructors must not run during a call into the vendor, so an exit handler
//! pauses background work. The application's own exit handlers may run later and still use OpenCL,
//! so such a call resumes it and registers the handler again.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::*};
use std::sync::{LazyLock, Once};

use nix::libc;

use crate::cl::*;
use crate::clock::{self, MICRO, MILLI, Nanos, SECOND};
use crate::error::Result;

/// How long `exit` waits for one callback, or for background threads to return from the vendor.
const EXIT_TIMEOUT: Nanos = 5 * SECOND;
/// A process that is still exiting after this long is assumed to be waiting for the driver.
const EXIT_PAUSE: Nanos = 2 * SECOND;

static IS_EXITING: AtomicBool = AtomicBool::new(false);
static IS_FORKED: AtomicBool = AtomicBool::new(false);
/// When background work was paused, or 0.
static PAUSE_TIME: AtomicU64 = AtomicU64::new(0);
static ACTIVE_STEP_COUNT: AtomicUsize = AtomicUsize::new(0);
static POSTED_CALLBACK_COUNT: AtomicU64 = AtomicU64::new(0);
static RETURNED_CALLBACK_COUNT: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static IS_DRIVER_THREAD: Cell<bool> = const { Cell::new(false) };
    static IS_EXITING_THREAD: Cell<bool> = const { Cell::new(false) };
}

/// The number of cores that this process may use.
pub fn get_core_count() -> usize {
    static CORE_COUNT: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORE_COUNT
}

/// Starts a background thread with precise sleeps.
pub fn spawn_thread(name: &str, body: impl FnOnce() + Send + 'static) -> Result<()> {
    let spawned = std::thread::Builder::new().name(name.to_owned()).spawn(|| {
        let _ = nix::sys::prctl::set_timerslack(MICRO);
        IS_DRIVER_THREAD.set(true);
        body();
    });
    spawned.map(drop).map_err(|error| error!(CL_OUT_OF_HOST_MEMORY, "cannot start {name}: {error}"))
}

pub fn is_driver_thread() -> bool {
    IS_DRIVER_THREAD.get()
}

/// Runs one step of a background thread. While `exit` has paused background work, it first waits
/// until the work is resumed, or until [`EXIT_PAUSE`] has passed and `is_awaited` holds.
pub fn run_background_step<T>(is_awaited: impl Fn() -> bool, step: impl FnOnce() -> T) -> T {
    loop {
        ACTIVE_STEP_COUNT.fetch_add(1, SeqCst);
        let active = scopeguard::guard((), |()| _ = ACTIVE_STEP_COUNT.fetch_sub(1, SeqCst));
        let pause_time = PAUSE_TIME.load(SeqCst);
        if pause_time == 0 || (clock::elapsed_since(pause_time) > EXIT_PAUSE && is_awaited()) {
            return step();
        }
        drop(active);
        clock::sleep(MILLI);
    }
}

pub fn is_paused() -> bool {
    PAUSE_TIME.load(Relaxed) != 0
}

/// Called while work is paused, by each API call that is not a release.
pub fn resume_background_work() {
    if IS_EXITING_THREAD.get() {
        // A handler that is registered during `exit` runs as soon as the current one returns.
        register_exit_handler();
        PAUSE_TIME.store(0, SeqCst);
    }
}

/// Whether `exit` has begun, after which the vendor may have destroyed its own objects.
pub fn is_exiting() -> bool {
    IS_EXITING.load(Relaxed)
}

/// Makes `exit` wait until the returned guard, which belongs to a due callback, has been dropped.
pub fn track_callback() -> impl Send {
    POSTED_CALLBACK_COUNT.fetch_add(1, SeqCst);
    scopeguard::guard((), |()| _ = RETURNED_CALLBACK_COUNT.fetch_add(1, SeqCst))
}

/// On the main thread, makes `exit` deliver due callbacks before the application's static
/// destructors run: it runs thread-local destructors first.
pub fn deliver_callbacks_before_exit() {
    struct Delivery(bool);
    impl Drop for Delivery {
        fn drop(&mut self) {
            if self.0 {
                wait_for_callbacks();
            }
        }
    }
    thread_local! {
        static DELIVERY: Delivery = Delivery(nix::unistd::gettid() == nix::unistd::getpid());
    }
    let _ = DELIVERY.try_with(|_| ());
}

fn wait_for_callbacks() {
    // A callback that calls `exit` would wait for itself.
    if is_driver_thread() {
        return;
    }
    let posted_count = POSTED_CALLBACK_COUNT.load(SeqCst);
    while let returned_count = RETURNED_CALLBACK_COUNT.load(SeqCst)
        && returned_count < posted_count
        && wait_during_exit(|| RETURNED_CALLBACK_COUNT.load(SeqCst) > returned_count)
    {}
}

/// Returns whether `condition` became true within [`EXIT_TIMEOUT`].
fn wait_during_exit(condition: impl Fn() -> bool) -> bool {
    let start = clock::now();
    while !condition() {
        if is_forked() || clock::elapsed_since(start) > EXIT_TIMEOUT {
            return false;
        }
        clock::sleep(200 * MICRO);
    }
    true
}

fn register_exit_handler() {
    extern "C" fn pause_background_work() {
        IS_EXITING.store(true, SeqCst);
        IS_EXITING_THREAD.set(true);
        wait_for_callbacks();
        PAUSE_TIME.store(clock::now(), SeqCst);
        wait_during_exit(|| ACTIVE_STEP_COUNT.load(SeqCst) == 0);
    }
    // SAFETY: the handler is a plain function of a library that is never unloaded.
    unsafe { libc::atexit(pause_background_work) };
}

/// Exit handlers run newest first, and vendors register some only when they build a program. So
/// the handler is registered a second time once commands run.
pub fn renew_exit_handler() {
    static RENEWAL: Once = Once::new();
    RENEWAL.call_once(register_exit_handler);
}

/// Installs the handlers of `exit` and `fork`.
pub fn install_hooks() {
    extern "C" fn mark_forked() {
        IS_FORKED.store(true, Relaxed);
    }
    static INSTALLATION: Once = Once::new();
    INSTALLATION.call_once(|| {
        register_exit_handler();
        // SAFETY: the handler only stores to an atomic, which is allowed between fork and exec.
        unsafe { libc::pthread_atfork(None, None, Some(mark_forked)) };
    });
}

/// Whether this process was forked from one that had a context. Its locks may never be released.
pub fn is_forked() -> bool {
    IS_FORKED.load(Relaxed)
}
