//! Executes a plan on the driver, and compares every result that the host sees with the model.

mod concurrent;

use std::collections::HashMap;
use std::ptr::NonNull;

use clutch_client::{Argument, Enqueue, MutableCommand, MutableDispatchUpdate, SyncPoint};

use self::concurrent::EarlyCommand;
use super::hazards::{QUEUE_COUNT, is_in_order};
use super::host_command::{HostCommand, HostCommandKind};
use super::launch::Launch;
use super::model::*;
use super::plan::{ExpectedOutcome, Plan, Step};
use crate::harness::*;

pub fn execute_plan(
    fixture: &Fixture,
    plan: &Plan,
    queues: [Queue; QUEUE_COUNT],
    iteration_count: u32,
) -> TestResult {
    let model = Model::new(plan.seed);
    let buffers = (0..BUFFER_COUNT).map(|area| {
        let uses_host_pointer = (plan.seed + area as u64).is_multiple_of(2);
        create_buffer_parts(fixture, area, &model.0[area], uses_host_pointer)
    });
    let host = model.0[BUFFER_COUNT..]
        .iter()
        .map(|words| Box::leak(words.clone().into_boxed_slice()).into());
    let mut executor = PlanExecutor {
        fixture,
        queues,
        iteration_count,
        buffers: buffers.collect::<Result<_>>()?,
        host: host.collect(),
        model,
        recordings: Vec::new(),
        events: Vec::new(),
        user_events: Vec::new(),
    };
    for steps in &plan.recordings {
        let recording = executor.record_steps(steps)?;
        executor.recordings.push(recording);
    }
    let mut early_commands = HashMap::new();
    for (index, step) in plan.steps.iter().enumerate() {
        for (later_index, later_step) in plan.steps.iter().enumerate().skip(index) {
            if later_step.enqueue_index == Some(index) {
                early_commands.insert(later_index, executor.enqueue_early(&later_step.operation)?);
            }
        }
        let event = executor.execute_step(step, early_commands.remove(&index))?;
        executor.events.push(event);
    }
    executor.finish_and_check()
}

/// Creates a buffer and its sub-buffers.
fn create_buffer_parts(
    fixture: &Fixture,
    area: usize,
    contents: &[u32],
    uses_host_pointer: bool,
) -> Result<Vec<Buffer>> {
    let root = if uses_host_pointer {
        let (host, allocation) = HostMemory::allocate(contents);
        let root = fixture.create_host_buffer(host)?;
        root.set_destructor_callback(move || drop(allocation))?;
        root
    } else {
        fixture.create_buffer(contents)?
    };
    let mut parts = vec![root];
    for part in 1..PART_COUNT {
        let words = View { area, part }.get_word_range();
        let flags = if part == READ_ONLY_PART { CL_MEM_READ_ONLY } else { 0 };
        parts.push(parts[0].create_sub_buffer(flags, 4 * words.start, 4 * words.len())?);
    }
    Ok(parts)
}

struct PlanExecutor<'a> {
    fixture: &'a Fixture,
    queues: [Queue; QUEUE_COUNT],
    iteration_count: u32,
    model: Model,
    /// Each command buffer, and the handles of its launches by step index.
    recordings: Vec<(CommandBuffer, Vec<Option<MutableCommand>>)>,
    buffers: Vec<Vec<Buffer>>,
    /// Freed only by `finish_and_check`, because transfers may still use it after a failure.
    host: Vec<NonNull<[u32]>>,
    events: Vec<Option<Event>>,
    user_events: Vec<UserEvent>,
}

impl PlanExecutor<'_> {
    fn get_buffer(&self, view: View) -> &Buffer {
        &self.buffers[view.area][view.part]
    }

    fn get_buffer_and_offset(&self, span: Span) -> (&Buffer, usize) {
        (self.get_buffer(span.view), 4 * span.offset)
    }

    fn get_host_memory(&self, span: Span) -> HostMemory {
        let start = self.host[span.view.area - BUFFER_COUNT].cast::<u32>();
        // SAFETY: `span` is inside its area, which lives until `finish_and_check`.
        unsafe { HostMemory::from_raw(start.add(span.offset).as_ptr().cast(), span.length) }
    }

    fn create_span_command(&self, kind: HostCommandKind, span: Span) -> HostCommand {
        let buffer = self.get_buffer(span.view).clone();
        HostCommand { kind, buffer, offset: span.offset, word_count: span.length }
    }

    /// Returns `None` unless `operation` is a read, a write or a map.
    fn create_host_command(&self, operation: &Operation) -> Option<HostCommand> {
        let (kind, span) = match *operation {
            Operation::Transfer { source, destination, .. } if source.view.is_host() => {
                (HostCommandKind::Write(self.get_host_memory(source)), destination)
            }
            Operation::Transfer { source, destination, .. } if destination.view.is_host() => {
                (HostCommandKind::Read(self.get_host_memory(destination)), source)
            }
            Operation::HostAccess { span, seed, .. } if operation.is_map() => (
                HostCommandKind::Map(seed.map_or(CL_MAP_READ, |_| CL_MAP_READ | CL_MAP_WRITE)),
                span,
            ),
            _ => return None,
        };
        Some(self.create_span_command(kind, span))
    }

    fn create_arguments(&self, launch: &Launch) -> Vec<Box<dyn Argument>> {
        let [destination, source] =
            [launch.destination, launch.source].map(|view| self.get_buffer(view).clone());
        launch.create_arguments(destination, source, self.iteration_count)
    }

    fn create_kernel(&self, launch: &Launch) -> Result<Kernel> {
        let arguments = self.create_arguments(launch);
        let arguments: Vec<_> = arguments.iter().map(Box::as_ref).collect();
        self.fixture.create_kernel(&launch.get_kernel_name(), &arguments)
    }

    fn record_steps(&self, steps: &[Step]) -> Result<(CommandBuffer, Vec<Option<MutableCommand>>)> {
        let flags = CL_COMMAND_BUFFER_MUTABLE_KHR | CL_COMMAND_BUFFER_SIMULTANEOUS_USE_KHR;
        let commands = CommandBuffer::new(&[&self.queues[steps[0].queue]], flags)?;
        let (mut recorded_points, mut handles) = (Vec::<SyncPoint>::new(), vec![None; steps.len()]);
        for (step, handle) in steps.iter().zip(&mut handles) {
            let sync_points: Vec<_> =
                step.waits.iter().map(|&dependency| recorded_points[dependency]).collect();
            recorded_points.push(match step.operation {
                Operation::Launch(launch) => {
                    let kernel = self.create_kernel(&launch)?;
                    let (point, command) =
                        commands.launch_mutable(&kernel, launch.to_range(), &sync_points)?;
                    *handle = Some(command);
                    point
                }
                Operation::Fill(destination, pattern) => commands.fill(
                    self.get_buffer(destination.view),
                    pattern,
                    4 * destination.offset,
                    4 * destination.length,
                    &sync_points,
                )?,
                Operation::Transfer { source, destination, .. } => commands.copy(
                    self.get_buffer_and_offset(source),
                    self.get_buffer_and_offset(destination),
                    4 * destination.length,
                    &sync_points,
                )?,
                _ => commands.barrier(&sync_points)?,
            });
        }
        commands.finalize()?;
        Ok((commands, handles))
    }

    fn execute_step(
        &mut self,
        step: &Step,
        early_command: Option<EarlyCommand>,
    ) -> TestResult<Option<Event>> {
        if step.sets_user_events {
            self.set_user_events()?;
        }
        let get_event = |&dependency: &usize| self.events[dependency].clone().unwrap();
        let mut wait_list: Vec<_> = step.waits.iter().map(get_event).collect();
        if step.outcome != ExpectedOutcome::Runs {
            self.user_events.push(self.fixture.create_user_event()?);
            wait_list.extend(self.user_events.last().map(|user_event| Event::clone(user_event)));
        }
        let queue = self.queues[step.queue].clone();
        let enqueue = queue.enqueue_after(&wait_list.iter().collect::<Vec<_>>());
        let event = match step.operation {
            _ if let Some(command) = early_command => {
                Some(self.run_early_command(command, step, enqueue)?)
            }
            Operation::HostAccess { span, seed, .. } => {
                Some(self.access_on_host(step, enqueue, span, seed)?)
            }
            Operation::Relay { source, host, destination } => {
                Some(self.relay_through_host(step, enqueue, [source, host, destination])?)
            }
            Operation::Recreate { area, seed, uses_host_pointer } => {
                self.buffers[area].clear();
                let contents = generate_random_data(seed, AREA_WORD_COUNTS[area]);
                self.buffers[area] =
                    create_buffer_parts(self.fixture, area, &contents, uses_host_pointer)?;
                None
            }
            _ if step.has_event => Some(self.enqueue_operation(enqueue, &step.operation)?),
            _ => self.enqueue_operation(enqueue.without_event(), &step.operation).map(|()| None)?,
        };
        if step.outcome == ExpectedOutcome::Cancelled {
            self.cancel_command(event.as_ref().unwrap(), &self.queues[1 - step.queue])?;
        } else {
            self.model.apply(&step.operation);
        }
        if let Operation::Transfer { destination, blocking: true, .. } = step.operation
            && destination.view.is_host()
        {
            self.check_and_overwrite(step, destination, self.get_host_memory(destination), None);
        }
        if step.flushes {
            queue.flush()?;
        }
        Ok(event)
    }

    fn enqueue_operation<O: clutch_client::EnqueueOutput>(
        &self,
        enqueue: Enqueue<O>,
        operation: &Operation,
    ) -> Result<O> {
        match *operation {
            Operation::Launch(launch) => {
                enqueue.launch(&self.create_kernel(&launch)?, launch.to_range())
            }
            Operation::Fill(destination, pattern) => enqueue.fill(
                self.get_buffer(destination.view),
                pattern,
                4 * destination.offset,
                4 * destination.length,
            ),
            Operation::Transfer { source, destination, blocking } => {
                match self.create_host_command(operation) {
                    Some(command) => Ok(command.enqueue(enqueue, blocking)?.0),
                    None => enqueue.copy(
                        self.get_buffer_and_offset(source),
                        self.get_buffer_and_offset(destination),
                        4 * destination.length,
                    ),
                }
            }
            Operation::Replay { recording, updated, ref operations } => {
                let (commands, handles) = &self.recordings[recording];
                if let Some(index) = updated
                    && let Operation::Launch(launch) = &operations[index]
                {
                    let values = self.create_arguments(launch);
                    let arguments: Vec<_> = (0..).zip(values.iter().map(Box::as_ref)).collect();
                    commands.update(&[MutableDispatchUpdate {
                        command: handles[index].unwrap(),
                        arguments: &arguments,
                        range: Some(launch.to_range()),
                    }])?;
                }
                enqueue.replay(commands)
            }
            _ => enqueue.barrier(),
        }
    }

    /// Fails the newest user event, which must fail `event` and a dependent command on
    /// `other_queue`.
    fn cancel_command(&self, event: &Event, other_queue: &Queue) -> Result<()> {
        let buffer = self.fixture.create_counters()?;
        let dependent = other_queue.enqueue_after(&[event]).fill(&buffer, 1u32, 0, 4)?;
        self.user_events.last().unwrap().set_status(-1)?;
        assert_fails(&dependent);
        assert_fails(event);
        Ok(())
    }

    fn access_on_host(
        &mut self,
        step: &Step,
        enqueue: Enqueue<Event>,
        span: Span,
        seed: Option<u64>,
    ) -> Result<Event> {
        let Some(map) = self.create_host_command(&step.operation) else {
            let marker = enqueue.marker()?;
            marker.wait()?;
            self.check_and_overwrite(step, span, self.get_host_memory(span), seed);
            return Ok(marker);
        };
        let is_blocking = step.operation.has_blocking_flag();
        let (event, mapping) = map.enqueue(enqueue, is_blocking)?;
        if !is_blocking {
            self.set_user_events()?;
            event.wait()?;
        }
        self.check_and_unmap(step, span, mapping, seed)
    }

    fn check_and_unmap(
        &mut self,
        step: &Step,
        span: Span,
        mapping: HostMemory,
        seed: Option<u64>,
    ) -> Result<Event> {
        self.check_and_overwrite(step, span, mapping, seed);
        let (buffer, enqueue) =
            (self.get_buffer(span.view), self.queues[step.queue].enqueue_after(&[]));
        cl_enqueue!(enqueue => clEnqueueUnmapMemObject(buffer.raw(), mapping.as_ptr()))
    }

    /// Compares `memory` with the model's `span`, and overwrites it if there is a seed.
    fn check_and_overwrite(
        &mut self,
        step: &Step,
        span: Span,
        memory: HostMemory,
        seed: Option<u64>,
    ) {
        assert_slices_equal(
            &memory.to_vec(),
            self.model.get_span_mut(span),
            (self.events.len(), step),
        );
        if let Some(seed) = seed {
            memory.write_words(0, &generate_random_data(seed, span.length));
        }
    }

    fn set_user_events(&mut self) -> Result<()> {
        // In reverse, so that commands become ready out of enqueue order.
        for user_event in self.user_events.drain(..).rev() {
            if user_event.get_status()? >= 0 {
                user_event.complete()?;
            }
        }
        Ok(())
    }

    fn finish_and_check(mut self) -> TestResult {
        self.set_user_events()?;
        self.queues.iter().try_for_each(Queue::finish)?;
        for (area, expected) in self.model.0.iter().enumerate() {
            let actual = match area.checked_sub(BUFFER_COUNT) {
                None => self.queues[0].read_vec(&self.buffers[area][0], expected.len())?,
                Some(host_index) => {
                    // SAFETY: the box that `execute_plan` leaked, which no command uses any more.
                    unsafe { Box::from_raw(self.host[host_index].as_ptr()) }.into_vec()
                }
            };
            assert_slices_equal(&actual, expected, ("the final contents of area", area));
        }
        Ok(())
    }
}
