//! Resource usage, forks and threads of this process.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::thread::{Scope, ScopedJoinHandle};
use std::time::Duration;

use super::wait_until;

fn read_clock(clock_id: libc::clockid_t) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    assert_eq!(unsafe { libc::clock_gettime(clock_id, &mut time) }, 0);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

pub fn get_cpu_time() -> Duration {
    read_clock(libc::CLOCK_PROCESS_CPUTIME_ID)
}

pub fn get_thread_cpu_time() -> Duration {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID)
}

/// Counts the threads named `clutch*`. Vendors' threads have unpredictable lifetimes.
pub fn count_driver_threads() -> usize {
    let tasks = fs::read_dir("/proc/self/task").unwrap().flatten();
    let names = tasks.filter_map(|task| fs::read_to_string(task.path().join("comm")).ok());
    names.filter(|name| name.starts_with("clutch")).count()
}

/// The bytes currently allocated with `malloc`.
pub fn get_heap_bytes() -> usize {
    // SAFETY: takes no pointer.
    let heap = unsafe { libc::mallinfo2() };
    heap.uordblks + heap.hblkhd
}

/// The page faults of this process that needed no I/O.
pub fn count_minor_page_faults() -> usize {
    let mut usage = std::mem::MaybeUninit::<libc::rusage>::uninit();
    // SAFETY: `usage` is writable, and a successful call initialises it.
    unsafe {
        assert_eq!(libc::getrusage(libc::RUSAGE_SELF, usage.as_mut_ptr()), 0);
        usage.assume_init().ru_minflt as usize
    }
}

/// Runs `body` in a forked child, which then calls `exit`, and waits for it.
pub fn run_in_fork(body: impl FnOnce()) -> ExitStatus {
    // SAFETY: glibc's `malloc` is fork-safe; the caller tests whether the driver is.
    let child_id = unsafe { libc::fork() };
    assert!(child_id >= 0, "fork failed");
    if child_id == 0 {
        super::child::set_timeout(300);
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body));
        std::process::exit(outcome.is_err().into());
    }
    let mut status = 0;
    // SAFETY: `status` is writable.
    assert_eq!(unsafe { libc::waitpid(child_id, &mut status, 0) }, child_id);
    ExitStatus::from_raw(status)
}

/// A thread that makes a blocking call.
pub struct BlockedThread<'scope, T> {
    handle: ScopedJoinHandle<'scope, T>,
    thread_id: libc::pid_t,
}

impl<'scope, T: Send + 'scope> BlockedThread<'scope, T> {
    /// Runs `call` on a new thread, and returns once that thread is blocked.
    pub fn spawn(
        scope: &'scope Scope<'scope, '_>,
        call: impl FnOnce() -> T + Send + 'scope,
    ) -> Self {
        let thread_id = Arc::new(AtomicI32::new(0));
        let handle = scope.spawn({
            let thread_id = thread_id.clone();
            move || {
                // SAFETY: takes no pointer.
                thread_id.store(unsafe { libc::gettid() }, Ordering::Release);
                call()
            }
        });
        wait_until("the thread starts", || thread_id.load(Ordering::Acquire) != 0);
        let thread = Self { handle, thread_id: thread_id.load(Ordering::Acquire) };
        thread.wait_until_blocked();
        thread
    }

    /// Waits until the thread sleeps or has returned. It may sleep on a lock inside the call.
    pub fn wait_until_blocked(&self) {
        let path = format!("/proc/self/task/{}/status", self.thread_id);
        let is_sleeping = || fs::read_to_string(&path).is_ok_and(|text| text.contains("State:\tS"));
        wait_until("the thread blocks", || self.handle.is_finished() || is_sleeping());
    }

    pub fn join(self) -> T {
        self.handle.join().expect("the blocked thread panicked")
    }
}
