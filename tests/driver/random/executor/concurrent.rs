//! Steps that are enqueued ahead of their turn, or by two threads.

use std::thread::{self, JoinHandle};

use super::*;
use crate::harness::process::BlockedThread;

/// A command that waits for a user event on a queue of its own; see [`Step::enqueue_index`].
pub(super) struct EarlyCommand {
    user_event: UserEvent,
    call: EnqueueCall,
    _queue: Queue,
}

type EnqueueResult = Result<(Event, Option<HostMemory>)>;

enum EnqueueCall {
    Returned(EnqueueResult),
    Blocked(JoinHandle<EnqueueResult>),
}

impl PlanExecutor<'_> {
    pub(super) fn enqueue_early(&self, operation: &Operation) -> Result<EarlyCommand> {
        let (queue, user_event) =
            (self.fixture.create_in_order_queue()?, self.fixture.create_user_event()?);
        let call = match self.create_host_command(operation) {
            Some(command) => {
                let (queue, user_event) = (queue.clone(), user_event.clone());
                let is_blocking = operation.has_blocking_flag();
                let call = move || {
                    let (event, host) =
                        command.enqueue(queue.enqueue_after(&[&user_event]), is_blocking)?;
                    Ok((event, Some(host)))
                };
                match is_blocking {
                    true => EnqueueCall::Blocked(thread::spawn(call)),
                    false => EnqueueCall::Returned(call()),
                }
            }
            None => {
                let event = self.enqueue_operation(queue.enqueue_after(&[&user_event]), operation);
                EnqueueCall::Returned(event.map(|event| (event, None)))
            }
        };
        queue.flush()?;
        Ok(EarlyCommand { user_event, call, _queue: queue })
    }

    /// Waits for the dependencies in `enqueue`, and then runs `command` to completion.
    pub(super) fn run_early_command(
        &mut self,
        command: EarlyCommand,
        step: &Step,
        enqueue: Enqueue<Event>,
    ) -> Result<Event> {
        enqueue.marker()?.wait()?;
        command.user_event.complete()?;
        let (event, host) = match command.call {
            EnqueueCall::Returned(result) => result,
            EnqueueCall::Blocked(thread) => thread.join().unwrap(),
        }?;
        event.wait()?;
        match step.operation {
            Operation::HostAccess { span, seed, .. } => {
                self.check_and_unmap(step, span, host.unwrap(), seed)
            }
            _ => Ok(event),
        }
    }

    /// Another thread does a blocking read of `source` into `host` behind a user event, and this
    /// thread enqueues a write from `host` after it on the same queue.
    pub(super) fn relay_through_host(
        &mut self,
        step: &Step,
        enqueue: Enqueue<Event>,
        [source, host, destination]: [Span; 3],
    ) -> Result<Event> {
        let (queue, user_event) =
            (self.queues[step.queue].clone(), self.fixture.create_user_event()?);
        let memory = self.get_host_memory(host);
        let read = self.create_span_command(HostCommandKind::Read(memory), source);
        let write = self.create_span_command(HostCommandKind::Write(memory), destination);
        let first_word = self.model.get_span_mut(source)[0];
        let order_commands = || match is_in_order(step.queue) {
            true => Ok(()),
            false => queue.enqueue().barrier(),
        };
        let set_first_word = |value: u32| {
            order_commands()?;
            queue.enqueue().fill(&read.buffer, value, 4 * source.offset, 4)?;
            order_commands()
        };

        enqueue.barrier()?.wait()?;
        thread::scope(|scope| {
            let reading_thread = BlockedThread::spawn(scope, || {
                read.enqueue(queue.enqueue_after(&[&user_event]).without_event(), true)
            });
            // No query reports that the read is enqueued. If it is not, it sees this word.
            set_first_word(!first_word).unwrap();
            write.enqueue(queue.enqueue(), false).unwrap();
            user_event.complete().unwrap();
            reading_thread.join()
        })?;
        set_first_word(first_word)?;
        if memory.read_word(0) == !first_word {
            read.enqueue(queue.enqueue(), true)?;
            write.enqueue(queue.enqueue(), false)?;
        }
        order_commands()?;

        // Reports a wrong result at this step, not at the next use of `destination`.
        let mut actual = vec![0u32; destination.length];
        let event =
            queue.enqueue_after(&[]).read(&write.buffer, 4 * destination.offset, &mut actual)?;
        assert_slices_equal(&actual, self.model.get_span_mut(source), (self.events.len(), step));
        Ok(event)
    }
}
