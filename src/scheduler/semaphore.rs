//! Passes a binary semaphore's signals and waits to the backend in alternating order.
//!
//! Queues submit independently, and a user event or a host task can block any command. So a wait
//! could overtake its signal, or a signal the previous wait. A vendor may reject either, or block
//! in the call while the scheduler is locked.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::completion::{Completion, Dependencies, Dependency, Subscriber};
use super::enqueue::{EnqueueWaitMode, Queue};
use super::lock::SchedulerCore;
use super::wait::{WaitCondition, wait_until};
use crate::backend::Throttle;
use crate::cl::*;
use crate::clock::{self, Nanos};
use crate::command::{Command, Resource, SemaphoreAction, SemaphoreCommand};
use crate::error::Result;

pub struct Semaphore {
    core: Arc<SchedulerCore>,
    /// It was imported or can be exported, so it has signals and waits that Clutch does not see.
    is_shared: bool,
    resource: Mutex<Arc<Resource>>,
    order: Mutex<SemaphoreOrder>,
}

#[derive(Default)]
struct SemaphoreOrder {
    unpaired_signals: VecDeque<Arc<Completion>>,
    /// The next signal follows this pair's wait.
    last_pair: Option<SignalWaitPair>,
    early_waits: VecDeque<EarlyWait>,
}

struct SignalWaitPair {
    signal: Arc<Completion>,
    wait: Arc<Completion>,
}

/// A wait that was enqueued before its signal, and depends on an internal user event.
struct EarlyWait {
    user_event: Arc<Completion>,
    wait: Arc<Completion>,
}

/// What a wait is paired with on one semaphore.
enum Pairing {
    /// An index into `unpaired_signals`.
    Signal(usize),
    UserEvent(Arc<Completion>),
    /// A signal that only the vendor sees.
    External,
}

impl SemaphoreOrder {
    /// The signal for the next wait: a submitted one, if there is any.
    fn select_signal(&mut self) -> Option<usize> {
        // A failed wait has not consumed its signal.
        if let Some(pair) = self.last_pair.take_if(|pair| pair.wait.has_failed()) {
            self.unpaired_signals.push_front(pair.signal);
        }
        self.unpaired_signals.retain(|signal| !signal.has_failed());
        let submitted = self.unpaired_signals.iter().position(|signal| !signal.is_queued());
        submitted.or((!self.unpaired_signals.is_empty()).then_some(0))
    }
}

impl Semaphore {
    pub(super) fn new(core: &Arc<SchedulerCore>, resource: Resource, is_shared: bool) -> Self {
        let resource = Mutex::new(Arc::new(resource));
        Self { core: core.clone(), is_shared, resource, order: Mutex::default() }
    }

    pub fn resource(&self) -> Arc<Resource> {
        self.resource.lock().clone()
    }

    /// Resets the order. Enqueued commands keep the old resource.
    pub fn replace_resource(&self, resource: Resource) {
        let mut order = self.order.lock();
        *order = SemaphoreOrder::default();
        *self.resource.lock() = Arc::new(resource);
    }

    /// Returns once the last enqueued signal has been submitted.
    pub fn wait_for_signal_submission(&self) {
        let last_signal = self.order.lock().unpaired_signals.back().cloned();
        last_signal.inspect(|signal| wait_for_submission(&self.core, signal, None));
    }

    fn pair_wait(&self, order: &mut SemaphoreOrder, dependencies: &mut Dependencies) -> Pairing {
        match order.select_signal() {
            Some(index) => {
                let completion = order.unpaired_signals[index].clone();
                if completion.is_queued() {
                    // Nothing else can replace a private semaphore's failed signal.
                    dependencies
                        .push(Dependency { completion, propagates_failure: !self.is_shared });
                }
                Pairing::Signal(index)
            }
            None if self.is_shared => Pairing::External,
            None => {
                let completion = self.core.create_user_event();
                dependencies
                    .push(Dependency { completion: completion.clone(), propagates_failure: true });
                Pairing::UserEvent(completion)
            }
        }
    }

    /// `wait` is `None` if the enqueue has failed.
    fn record_wait(
        &self,
        order: &mut SemaphoreOrder,
        pairing: Pairing,
        wait: Option<&Arc<Completion>>,
    ) {
        match (pairing, wait.cloned()) {
            (Pairing::Signal(index), Some(wait)) => {
                let signal = order.unpaired_signals.remove(index);
                order.last_pair = signal.map(|signal| SignalWaitPair { signal, wait });
            }
            (Pairing::UserEvent(user_event), Some(wait)) => {
                order.early_waits.push_back(EarlyWait { user_event, wait })
            }
            (Pairing::UserEvent(event), None) => _ = self.core.set_user_event(&event, CL_COMPLETE),
            (Pairing::Signal(_), None) | (Pairing::External, _) => {}
        }
    }

    fn record_signal(&self, order: &mut SemaphoreOrder, signal: &Arc<Completion>) {
        // A wait that failed while it was blocked consumes no signal.
        while let Some(failed) = order.early_waits.pop_front_if(|early| early.wait.is_complete()) {
            self.core.set_user_event(&failed.user_event, CL_COMPLETE);
        }
        let Some(EarlyWait { user_event, wait }) = order.early_waits.pop_front() else {
            if self.is_shared {
                // An external wait has consumed the earlier signal.
                order.unpaired_signals.clear();
            }
            return order.unpaired_signals.push_back(signal.clone());
        };
        order.last_pair = Some(SignalWaitPair { signal: signal.clone(), wait });
        // The status changes only under the scheduler lock.
        let state = self.core.lock();
        if signal.is_queued() {
            return signal.add_subscriber(Subscriber::UserEvent(user_event));
        }
        drop(state);
        self.core.set_user_event(&user_event, signal.status().min(CL_COMPLETE));
    }
}

impl Drop for Semaphore {
    fn drop(&mut self) {
        // It cannot be signalled any more, so these would never complete.
        for early in &self.order.get_mut().early_waits {
            self.core.set_user_event(&early.user_event, CL_INVALID_SEMAPHORE_KHR);
        }
    }
}

fn wait_for_submission(
    core: &SchedulerCore,
    completion: &Arc<Completion>,
    deadline: Option<Nanos>,
) {
    wait_until(core, WaitCondition::Submitted(completion), Throttle::Balanced, deadline);
}

/// Enqueues a signal of `semaphores`, or a wait for them.
pub fn enqueue_semaphore_command(
    queue: &Queue,
    action: SemaphoreAction,
    semaphores: &[&Semaphore],
    mut dependencies: Dependencies,
    is_observed: bool,
) -> Result<Option<Arc<Completion>>> {
    // Sorted by address, so that all callers lock in the same order.
    let mut distinct = semaphores.to_vec();
    distinct.sort_by_key(|&semaphore| std::ptr::from_ref(semaphore));
    distinct.dedup_by_key(|semaphore| std::ptr::from_ref(*semaphore));
    let mut locked: Vec<_> =
        distinct.into_iter().map(|semaphore| (semaphore, semaphore.order.lock())).collect();

    let mut pairings = Vec::new();
    for (semaphore, order) in &mut locked {
        if action == SemaphoreAction::Wait {
            pairings.push(semaphore.pair_wait(order, &mut dependencies));
        } else {
            let last_wait = order.last_pair.as_ref().map(|pair| pair.wait.clone());
            dependencies
                .extend(last_wait.filter(|wait| wait.is_queued()).map(Dependency::order_after));
        }
    }
    let resources = semaphores.iter().map(|semaphore| semaphore.resource()).collect();
    let command = Command::Semaphore(Box::new(SemaphoreCommand { action, semaphores: resources }));
    let guard = queue.begin_enqueue(dependencies);
    let depends_on_user_event = guard.depends_on_user_event();
    // This thread may be the one that is going to signal that wait.
    let follows_wait = queue.core.shared.semaphore_wait_count.is_positive();
    let result = guard.enqueue_command(command, is_observed, EnqueueWaitMode::TrySubmit);

    let own = result.as_ref().ok().and_then(Option::as_ref);
    let mut pairings = pairings.into_iter();
    for (semaphore, mut order) in locked {
        match (pairings.next(), own) {
            (Some(pairing), wait) => semaphore.record_wait(&mut order, pairing, wait),
            (None, Some(signal)) => semaphore.record_signal(&mut order, signal),
            (None, None) => {}
        }
    }
    // The other API may submit the matching command as soon as this call returns.
    let is_shared = semaphores.iter().any(|semaphore| semaphore.is_shared);
    if let Some(own) = own.filter(|own| is_shared && !depends_on_user_event && own.is_queued()) {
        let timeout = queue.core.shared.tuning.semaphore_submit_timeout;
        wait_for_submission(&queue.core, own, follows_wait.then(|| clock::now() + timeout));
    }
    result
}
