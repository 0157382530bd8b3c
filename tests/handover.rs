//! The hand-over of commands between callers and the submit worker, under the model checker loom.
//!
//! `handover.rs` and `notifier.rs` are the driver's own files, compiled against loom's locks. Only
//! the commands are mocked: they are numbers, and submitting one appends it to a list. Each scenario
//! must submit every command once and in order, with one worker at a time. No timeout can make up
//! for a lost wake-up, so one shows as a deadlock.

#[expect(dead_code, reason = "the exit handling is not modelled")]
#[path = "../src/scheduler/handover.rs"]
mod handover;
#[path = "../src/scheduler/notifier.rs"]
mod notifier;

use std::cell::Cell;
use std::collections::VecDeque;
use std::io::Write;
use std::process::{self, Command};
use std::rc::Rc;
use std::time::Duration;
use std::{env, io, panic};

use handover::{Guard, Handover, Submitter, WorkerHandover, dispatch_queue};
use loom::cell::UnsafeCell;
use loom::sync::{Condvar, Mutex, atomic};
use loom::thread;
use notifier::IdleAction;

/// Loom has no clock: a timeout expires either at any moment, or never.
const ANY_TIME: Duration = Duration::ZERO;
const NEVER: Duration = Duration::MAX;

/// Loom's locks with the interface of `parking_lot`.
mod sync {
    use std::ops::{Deref, DerefMut};
    use std::time::Duration;

    #[derive(Default)]
    pub struct Mutex<T>(loom::sync::Mutex<T>);

    pub struct MutexGuard<'a, T>(&'a Mutex<T>, Option<loom::sync::MutexGuard<'a, T>>);

    #[derive(Default)]
    pub struct Condvar(loom::sync::Condvar);

    impl<T> Mutex<T> {
        pub fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub fn lock(&self) -> MutexGuard<'_, T> {
            MutexGuard(self, self.0.lock().ok())
        }

        pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
            self.0.try_lock().ok().map(|guard| MutexGuard(self, Some(guard)))
        }
    }

    impl<T> Deref for MutexGuard<'_, T> {
        type Target = T;

        fn deref(&self) -> &T {
            self.1.as_ref().unwrap()
        }
    }

    impl<T> DerefMut for MutexGuard<'_, T> {
        fn deref_mut(&mut self) -> &mut T {
            self.1.as_mut().unwrap()
        }
    }

    impl Condvar {
        pub fn notify_one(&self) {
            self.0.notify_one();
        }

        pub fn wait_for<T>(&self, guard: &mut MutexGuard<T>, timeout: Duration) {
            let locked = guard.1.take().unwrap();
            if timeout == super::NEVER {
                guard.1 = self.0.wait(locked).ok();
            } else {
                drop(locked);
                *guard = guard.0.lock();
            }
        }
    }
}

/// What an idle worker does in successive steps. The last entry repeats.
type IdlePolicy = &'static [IdleStep];

#[derive(Clone, Copy, PartialEq)]
enum IdleStep {
    Spin,
    TimedWait(Duration),
    Sleep(Duration),
    Exit,
}

const SLEEP: IdlePolicy = &[IdleStep::Sleep(NEVER)];
const WAIT_THEN_SLEEP: IdlePolicy = &[IdleStep::Spin, IdleStep::TimedWait(ANY_TIME), SLEEP[0]];
const ENDLESS_TIMED_WAIT: IdlePolicy = &[IdleStep::TimedWait(NEVER)];
const SLEEP_THEN_EXIT: IdlePolicy = &[IdleStep::Sleep(ANY_TIME), IdleStep::Exit];
const EXIT: IdlePolicy = &[IdleStep::Exit];

/// Loom runs at most five threads, so the last worker sleeps instead of exiting.
const MAX_WORKER_COUNT: usize = 3;

/// A deliberate bug, which the checker must find.
#[derive(Clone, Copy, PartialEq)]
enum Bug {
    DispatchBeforeAppend,
    NoNotificationOnUnlock,
    NonUrgentNotificationOnUnlock,
    SleepAfterFailedTryLock,
    SecondWorker,
}

#[derive(Default)]
struct PendingList {
    commands: VecDeque<usize>,
    last_sequence: usize,
}

#[derive(Default)]
struct State {
    incoming: VecDeque<usize>,
    is_ready: bool,
    is_closed: bool,
    hides_ready_queue: bool,
}

/// A scheduler with one queue. Loom runs its threads on one real thread, so `Rc` and `Cell` are
/// sufficient where nothing is checked.
struct MockScheduler {
    handover: Handover<State, ()>,
    pending: Mutex<PendingList>,
    submitted: Mutex<Vec<usize>>,
    submitted_changed: Condvar,
    /// Loom fails if two threads access this without synchronisation.
    worker_step: UnsafeCell<()>,
    worker_count: Cell<usize>,
    policy: IdlePolicy,
    bug: Option<Bug>,
}

impl Submitter for MockScheduler {
    type State = State;
    type Queue = ();
    type Garbage = ();
    const MAX_TRY_LOCK_FAILURES: u32 = 1;

    fn handover(&self) -> &Handover<State, ()> {
        &self.handover
    }

    fn mark_ready(state: &mut State, (): &()) {
        state.is_ready = true;
    }

    fn has_ready_queues(state: &State) -> bool {
        state.is_ready && !state.hides_ready_queue
    }

    /// A batch is one command.
    fn submit_next_batch(&self, state: &mut State) -> usize {
        if state.is_ready && state.incoming.is_empty() {
            std::mem::swap(&mut self.pending.lock().unwrap().commands, &mut state.incoming);
        }
        let Some(sequence) = state.incoming.pop_front_if(|_| state.is_ready) else {
            state.is_ready = false;
            return 0;
        };
        self.submitted.lock().unwrap().push(sequence);
        self.submitted_changed.notify_one();
        1
    }

    fn prepare_unlock(&self, state: &mut State, _: bool) {
        if state.is_ready && self.bug == Some(Bug::NonUrgentNotificationOnUnlock) {
            self.handover.worker.notify_worker(false);
        }
    }

    fn lock_contended<'a>(&self, mutex: &'a sync::Mutex<State>) -> sync::MutexGuard<'a, State> {
        mutex.lock()
    }
}

impl MockScheduler {
    fn new(policy: IdlePolicy, bug: Option<Bug>) -> Rc<Self> {
        let hides_ready_queue =
            matches!(bug, Some(Bug::NoNotificationOnUnlock | Bug::NonUrgentNotificationOnUnlock));
        Rc::new(Self {
            handover: Handover::new(State { hides_ready_queue, ..State::default() }),
            pending: Mutex::default(),
            submitted: Mutex::default(),
            submitted_changed: Condvar::new(),
            worker_step: UnsafeCell::new(()),
            worker_count: Cell::new(0),
            policy,
            bug,
        })
    }

    /// Returns the command, and whether the pending list was empty.
    fn append_command(&self) -> (usize, bool) {
        let pending = &mut *self.pending.lock().unwrap();
        pending.last_sequence += 1;
        pending.commands.push_back(pending.last_sequence);
        (pending.last_sequence, pending.commands.len() == 1)
    }

    fn enqueue_in_burst(self: &Rc<Self>) {
        if self.bug == Some(Bug::DispatchBeforeAppend) {
            dispatch_queue(&**self, &(), true, false);
            self.append_command();
        } else {
            dispatch_queue(&**self, &(), self.append_command().1, false);
        }
    }

    fn enqueue_directly(self: &Rc<Self>) {
        dispatch_queue(&**self, &(), self.append_command().1, true);
    }

    /// A blocking call notifies nobody of its own command, and submits up to it.
    fn enqueue_blocking(self: &Rc<Self>) {
        let (sequence, _) = self.append_command();
        let mut state = Guard::lock_as_caller(&**self);
        while !self.submitted.lock().unwrap().contains(&sequence) {
            state.is_ready = true;
            self.submit_next_batch(&mut state);
        }
    }

    /// Unblocks more than a batch, as setting a user event may. Only the unlock notifies the worker.
    fn unblock_commands(self: &Rc<Self>) {
        let mut state = Guard::lock(&**self);
        (0..2).for_each(|_| _ = self.append_command());
        state.is_ready = true;
        self.submit_next_batch(&mut state);
    }

    /// Holds the lock for another purpose, as the monitor does.
    fn hold_lock(self: &Rc<Self>) {
        let _state = Guard::lock(&**self);
        drop(self.pending.lock());
    }

    /// Publishes a command as the scheduler publishes a host task, whose worker starts on demand.
    fn enqueue_for_on_demand_worker(self: &Rc<Self>) {
        self.append_command();
        if self.bug == Some(Bug::SecondWorker) && self.worker_count.get() == 1 {
            self.spawn_worker();
        } else {
            self.handover.worker.notify_or_start_worker(false, || self.spawn_worker());
        }
    }

    fn spawn_worker(self: &Rc<Self>) -> bool {
        self.worker_count.update(|count| count + 1);
        let policy = if self.worker_count.get() >= MAX_WORKER_COUNT { SLEEP } else { self.policy };
        let (scheduler, handover) = (self.clone(), WorkerHandover::default());
        let mut worker = MockWorker { handover, policy, idle_step_count: 0 };
        thread::spawn(move || {
            scheduler.handover.worker.run_worker_loop(|_| {
                scheduler.worker_step.with_mut(|_| ());
                let action = worker.run_step(&scheduler);
                scheduler.worker_step.with_mut(|_| ());
                action
            })
        });
        true
    }

    /// Waits without submitting, like a program that only has a callback, and then stops the
    /// worker. Loom fails if a worker remains.
    fn close(&self) {
        let expected = Vec::from_iter(1..=self.pending.lock().unwrap().last_sequence);
        let mut submitted = self.submitted.lock().unwrap();
        while submitted.len() < expected.len() {
            submitted = self.submitted_changed.wait(submitted).unwrap();
        }
        drop(submitted);
        let mut state = Guard::lock(self);
        (state.is_closed, state.is_ready) = (true, false);
        self.handover.worker.notify_worker(true);
        assert_eq!(*self.submitted.lock().unwrap(), expected);
    }
}

struct MockWorker {
    handover: WorkerHandover<MockScheduler>,
    policy: IdlePolicy,
    idle_step_count: usize,
}

impl MockWorker {
    fn run_step(&mut self, scheduler: &MockScheduler) -> IdleAction {
        self.handover.collect_queues(scheduler);
        let Some(mut state) = self.handover.try_lock(scheduler) else {
            if scheduler.bug == Some(Bug::SleepAfterFailedTryLock) {
                return IdleAction::Sleep(NEVER);
            }
            // Loom must be told that the worker is waiting for another thread.
            thread::yield_now();
            return IdleAction::TimedWait(ANY_TIME);
        };
        if state.is_closed {
            return IdleAction::ExitThread;
        }
        // An on-demand worker has no announcements.
        state.is_ready |= scheduler.policy.contains(&IdleStep::Exit);
        if self.handover.submit_next_batch(&mut state) > 0 {
            self.idle_step_count = 0;
            return IdleAction::Continue;
        }
        drop(state);
        self.idle_step_count += 1;
        self.select_idle_action(scheduler, self.idle_step_count - 1)
    }

    fn select_idle_action(&self, scheduler: &MockScheduler, index: usize) -> IdleAction {
        match self.policy[index.min(self.policy.len() - 1)] {
            IdleStep::Spin if scheduler.handover.worker.is_notified() => IdleAction::Continue,
            IdleStep::Spin => self.select_idle_action(scheduler, index + 1),
            IdleStep::TimedWait(timeout) => IdleAction::TimedWait(timeout),
            IdleStep::Sleep(timeout) => IdleAction::Sleep(timeout),
            IdleStep::Exit => IdleAction::ExitThread,
        }
    }
}

type Call = fn(&Rc<MockScheduler>);

/// Explores the interleavings of one thread's `calls`, another thread's `concurrent_call` and the
/// worker, with up to `LOOM_MAX_PREEMPTIONS` preemptions (default 2).
fn check_model(
    policy: IdlePolicy,
    bug: Option<Bug>,
    calls: &'static [Call],
    concurrent_call: Option<Call>,
) {
    // Loom's locks abort when a deadlock unwinds through them, and the message would be lost.
    panic::set_hook(Box::new(|failure| {
        // Loom also ends its coroutines with a panic, which has no message.
        if failure.payload_as_str().is_some() {
            let test = std::thread::current();
            let _ = writeln!(io::stderr(), "{}: {failure}", test.name().unwrap_or_default());
            process::exit(1);
        }
    }));
    let mut checker = loom::model::Builder::new();
    checker.preemption_bound.get_or_insert(2);
    checker.check(move || {
        let scheduler = MockScheduler::new(policy, bug);
        if !policy.contains(&IdleStep::Exit) {
            scheduler.handover.worker.notify_or_start_worker(false, || scheduler.spawn_worker());
        }
        let other_thread = concurrent_call.map(|call| {
            let scheduler = scheduler.clone();
            thread::spawn(move || call(&scheduler))
        });
        calls.iter().for_each(|call| call(&scheduler));
        other_thread.into_iter().for_each(|thread| thread.join().unwrap());
        scheduler.close();
    });
}

fn check_permanent_worker(calls: &'static [Call], concurrent_call: Option<Call>) {
    for policy in [SLEEP, WAIT_THEN_SLEEP] {
        check_model(policy, None, calls, concurrent_call);
    }
}

/// Runs the current test again in a child process, where `check` must fail with `message`.
fn assert_detected(message: &str, check: impl FnOnce()) {
    const CHILD_VARIABLE: &str = "HANDOVER_TEST_CHILD";
    if env::var_os(CHILD_VARIABLE).is_some() {
        return check();
    }
    let mut child = Command::new(env::current_exe().unwrap());
    child.args([std::thread::current().name().unwrap(), "--exact"]);
    let output = child.env(CHILD_VARIABLE, "1").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains(message), "{output:?}");
}

const IN_BURST: Call = MockScheduler::enqueue_in_burst;
const DIRECT: Call = MockScheduler::enqueue_directly;
const BLOCKING: Call = MockScheduler::enqueue_blocking;
const ON_DEMAND: Call = MockScheduler::enqueue_for_on_demand_worker;
const UNBLOCK: Call = MockScheduler::unblock_commands;

#[test]
fn burst_reaches_waiting_or_sleeping_worker() {
    check_permanent_worker(&[IN_BURST; 3], None);
}

#[test]
fn on_demand_worker_exits_and_restarts() {
    for policy in [SLEEP_THEN_EXIT, EXIT] {
        check_model(policy, None, &[ON_DEMAND; 3], None);
        check_model(policy, None, &[ON_DEMAND], Some(ON_DEMAND));
    }
}

#[test]
fn two_threads_enqueue_concurrently() {
    check_permanent_worker(&[IN_BURST], Some(IN_BURST));
}

#[test]
fn direct_submission_falls_back_to_worker() {
    check_permanent_worker(&[DIRECT; 2], None);
    check_permanent_worker(&[IN_BURST], Some(DIRECT));
}

#[test]
fn worker_yields_to_blocking_caller() {
    check_permanent_worker(&[IN_BURST, BLOCKING, IN_BURST], None);
    check_permanent_worker(&[IN_BURST], Some(BLOCKING));
}

#[test]
fn worker_retries_after_failed_try_lock() {
    check_permanent_worker(&[IN_BURST], Some(MockScheduler::hold_lock));
}

#[test]
fn pending_commands_wake_worker_from_timed_wait() {
    check_permanent_worker(&[DIRECT, IN_BURST, UNBLOCK], None);
    check_model(ENDLESS_TIMED_WAIT, None, &[DIRECT, IN_BURST, UNBLOCK], None);
}

#[test]
fn dispatch_before_append_is_detected() {
    assert_detected("deadlock", || {
        check_model(SLEEP, Some(Bug::DispatchBeforeAppend), &[IN_BURST; 3], None)
    });
}

#[test]
fn missing_notification_on_unlock_is_detected() {
    assert_detected("deadlock", || {
        check_model(SLEEP, Some(Bug::NoNotificationOnUnlock), &[UNBLOCK], None)
    });
}

#[test]
fn non_urgent_notification_on_unlock_is_detected() {
    let bug = Some(Bug::NonUrgentNotificationOnUnlock);
    assert_detected("deadlock", || check_model(ENDLESS_TIMED_WAIT, bug, &[UNBLOCK], None));
}

#[test]
fn sleep_after_failed_try_lock_is_detected() {
    let (bug, hold_lock) = (Some(Bug::SleepAfterFailedTryLock), MockScheduler::hold_lock);
    assert_detected("deadlock", || check_model(SLEEP, bug, &[IN_BURST], Some(hold_lock)));
}

#[test]
fn second_worker_is_detected() {
    assert_detected("Concurrent write accesses", || {
        check_model(EXIT, Some(Bug::SecondWorker), &[ON_DEMAND], Some(ON_DEMAND))
    });
}
