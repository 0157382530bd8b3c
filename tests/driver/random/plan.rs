//! Generates a plan from a seed.

use std::ops::Range;

use fastrand::Rng;

use super::hazards::{HazardTracker, QUEUE_COUNT};
use super::launch::{Blend, Launch};
use super::model::*;
use crate::harness::is_bare;

/// The commands that a plan's command buffers contain.
#[derive(Clone, Copy, PartialEq)]
pub enum RecordingKind {
    None,
    Kernels,
    Anything,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExpectedOutcome {
    Runs,
    /// Waits for a user event, which is set at the next blocking step at the latest.
    Deferred,
    /// Waits for a user event that fails.
    Cancelled,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub operation: Operation,
    pub queue: usize,
    pub waits: Vec<usize>,
    pub outcome: ExpectedOutcome,
    pub sets_user_events: bool,
    pub flushes: bool,
    pub has_event: bool,
    /// If set, the command is enqueued just before the step with this index, behind a user event
    /// that is set in its own turn. It must see the effects of the steps in between.
    pub enqueue_index: Option<usize>,
}

pub struct Plan {
    pub seed: u64,
    /// The steps of one recording share a queue, and wait by sync points.
    pub recordings: Vec<Vec<Step>>,
    pub steps: Vec<Step>,
}

pub fn generate_plan(seed: u64, step_count: usize, recording_kind: RecordingKind) -> Plan {
    let mut generator = OperationGenerator { rng: Rng::with_seed(seed) };
    let recordings: Vec<_> = match recording_kind {
        RecordingKind::None => Vec::new(),
        _ => (0..QUEUE_COUNT)
            .map(|queue| generator.generate_recording(recording_kind, queue))
            .collect(),
    };
    let clone_operations =
        |steps: &Vec<Step>| steps.iter().map(|step| step.operation.clone()).collect();
    let mut recorded: Vec<_> = recordings.iter().map(clone_operations).collect();
    let mut step_list = StepList::default();
    let mut queue = 0;
    for _ in 0..step_count {
        // A driver batches consecutive commands of one queue and distributes them over backend
        // queues.
        if generator.has_chance(3) {
            queue = generator.rng.usize(..QUEUE_COUNT);
        }
        let dependent_write = step_list
            .steps
            .last()
            .and_then(|last| generator.generate_dependent_write(&last.operation));
        let operation =
            dependent_write.unwrap_or_else(|| generator.generate_operation(&mut recorded));
        let mut step = generator.generate_step(operation, queue);
        step.enqueue_index = generator.choose_enqueue_index(&step, &step_list.steps);
        step.sets_user_events |= step.enqueue_index.is_some();
        step_list.push(step);
    }
    Plan { seed, recordings, steps: step_list.steps }
}

#[derive(Default)]
struct StepList {
    hazards: HazardTracker,
    steps: Vec<Step>,
}

impl StepList {
    fn push(&mut self, mut step: Step) {
        step.waits = self.hazards.find_dependencies(&step.operation, step.queue);
        for &dependency in &step.waits {
            self.steps[dependency].has_event = true;
        }
        if step.outcome != ExpectedOutcome::Cancelled {
            self.hazards.record_step(self.steps.len(), &step.operation, step.queue);
        }
        self.steps.push(step);
    }
}

struct OperationGenerator {
    rng: Rng,
}

impl OperationGenerator {
    fn has_chance(&mut self, denominator: u32) -> bool {
        self.rng.u32(..denominator) == 0
    }

    fn generate_step(&mut self, operation: Operation, queue: usize) -> Step {
        let is_command = !matches!(operation, Operation::Recreate { .. } | Operation::Barrier);
        let is_non_blocking_map = operation.is_map() && !operation.has_blocking_flag();
        let outcome = match self.rng.u32(..30) {
            0..15 if is_non_blocking_map => ExpectedOutcome::Deferred,
            _ if operation.is_blocking() || !is_command => ExpectedOutcome::Runs,
            0..3 => ExpectedOutcome::Deferred,
            // A failure in a shared queue could cancel other threads' commands. Vendors hang or
            // crash after one.
            3 if queue < 2 && !is_bare() => ExpectedOutcome::Cancelled,
            _ => ExpectedOutcome::Runs,
        };
        Step {
            // The executor sets them after it has enqueued a non-blocking map.
            sets_user_events: (operation.is_blocking() && !is_non_blocking_map)
                || outcome == ExpectedOutcome::Cancelled
                || self.has_chance(10),
            flushes: self.has_chance(10),
            has_event: outcome == ExpectedOutcome::Cancelled || self.has_chance(10),
            waits: Vec::new(),
            enqueue_index: None,
            operation,
            queue,
            outcome,
        }
    }

    fn choose_enqueue_index(&mut self, step: &Step, earlier_steps: &[Step]) -> Option<usize> {
        let denominator = match step.operation {
            _ if step.outcome != ExpectedOutcome::Runs => return None,
            _ if step.operation.is_map() => 2,
            Operation::Transfer { blocking: true, .. } => 2,
            Operation::Launch(_) | Operation::Fill(..) | Operation::Transfer { .. } => 20,
            _ => return None,
        };
        // The buffers must exist, and two mappings of one buffer must not overlap in time.
        let accesses = step.operation.list_accesses();
        let is_accessed = |area| accesses.iter().any(|access| access.0 == area);
        let must_precede = |earlier: &Step| match earlier.operation {
            Operation::Recreate { area, .. } => is_accessed(area),
            Operation::HostAccess { span, .. } => {
                step.operation.is_map() && is_accessed(span.view.area)
            }
            _ => false,
        };
        let min_index = earlier_steps.iter().rposition(must_precede).map_or(0, |index| index + 1);
        // The minimum often makes it the first command that uses a buffer.
        let max_index = if self.has_chance(3) { earlier_steps.len() } else { min_index };
        self.has_chance(denominator).then(|| self.rng.usize(min_index..=max_index))
    }

    /// If `previous` is a read, sometimes returns a write from the same host memory.
    fn generate_dependent_write(&mut self, previous: &Operation) -> Option<Operation> {
        let Operation::Transfer { destination: host, .. } = *previous else { return None };
        let area = self.rng.usize(..BUFFER_COUNT);
        let is_possible = host.view.is_host() && host.length <= AREA_WORD_COUNTS[area];
        (is_possible && self.rng.bool()).then(|| Operation::Transfer {
            source: host,
            destination: self.generate_span(area, host.length),
            blocking: false,
        })
    }

    fn generate_relay(&mut self) -> Operation {
        let [source, destination] = self.choose_distinct_areas(0..BUFFER_COUNT, 0..BUFFER_COUNT);
        let areas = [source, self.rng.usize(BUFFER_COUNT..AREA_WORD_COUNTS.len()), destination];
        let length = self.choose_length(&areas);
        let [source, host, destination] = areas.map(|area| self.generate_span(area, length));
        Operation::Relay { source, host, destination }
    }

    fn generate_recording(&mut self, recording_kind: RecordingKind, queue: usize) -> Vec<Step> {
        let mut step_list = StepList::default();
        for index in 0..self.rng.usize(1..16) {
            let operation = match self.rng.u32(..8) {
                _ if recording_kind == RecordingKind::Kernels || index == 0 => {
                    Operation::Launch(self.generate_launch())
                }
                0 => self.generate_fill(),
                1 | 2 => self.generate_transfer(0..BUFFER_COUNT, 0..BUFFER_COUNT),
                3 => Operation::Barrier,
                _ => Operation::Launch(self.generate_launch()),
            };
            let step = self.generate_step(operation, queue);
            step_list.push(Step { outcome: ExpectedOutcome::Runs, ..step });
        }
        step_list.steps
    }

    fn generate_operation(&mut self, recorded: &mut [Vec<Operation>]) -> Operation {
        let (buffers, host) = (0..BUFFER_COUNT, BUFFER_COUNT..AREA_WORD_COUNTS.len());
        if !recorded.is_empty() && self.has_chance(2) {
            return self.generate_replay(recorded);
        }
        match self.rng.u32(..43) {
            0..3 => self.generate_fill(),
            3..7 => self.generate_transfer(buffers.clone(), buffers),
            7..13 => self.generate_transfer(buffers, host),
            13..19 => self.generate_transfer(host, buffers),
            19..24 => {
                let area = self.rng.usize(..AREA_WORD_COUNTS.len());
                let length = self.choose_length(&[area]);
                Operation::HostAccess {
                    span: self.generate_span(area, length),
                    seed: self.rng.bool().then(|| self.rng.u64(..)),
                    blocking: self.rng.bool(),
                }
            }
            // A recording's buffers must outlive it.
            24 | 25 if recorded.is_empty() => Operation::Recreate {
                area: self.rng.usize(buffers),
                seed: self.rng.u64(..),
                uses_host_pointer: self.rng.bool(),
            },
            26 => Operation::Barrier,
            27 => self.generate_relay(),
            _ => Operation::Launch(self.generate_launch()),
        }
    }

    fn generate_replay(&mut self, recorded: &mut [Vec<Operation>]) -> Operation {
        let recording = self.rng.usize(..recorded.len());
        let operations = &mut recorded[recording];
        let index = self.rng.usize(..operations.len());
        let mut updated = None;
        if let Operation::Launch(launch) = &mut operations[index]
            && self.rng.bool()
        {
            // The same areas, so that the recording's sync points still cover its conflicts.
            *launch = self.generate_launch_on(
                launch.blend,
                launch.dimensions,
                [launch.destination.area, launch.source.area],
            );
            updated = Some(index);
        }
        Operation::Replay { recording, updated, operations: operations.clone() }
    }

    fn generate_fill(&mut self) -> Operation {
        let area = self.rng.usize(..BUFFER_COUNT);
        let length = self.choose_length(&[area]);
        Operation::Fill(self.generate_span(area, length), self.rng.u32(..))
    }

    fn generate_transfer(&mut self, source: Range<usize>, destination: Range<usize>) -> Operation {
        let areas = self.choose_distinct_areas(source, destination);
        let length = self.choose_length(&areas);
        let [source, destination] = areas.map(|area| self.generate_span(area, length));
        let blocking = (destination.view.is_host()) && self.has_chance(6);
        Operation::Transfer { source, destination, blocking }
    }

    fn choose_distinct_areas(&mut self, first: Range<usize>, second: Range<usize>) -> [usize; 2] {
        loop {
            let areas = [self.rng.usize(first.clone()), self.rng.usize(second.clone())];
            if areas[0] != areas[1] {
                return areas;
            }
        }
    }

    /// A length between one word and the smallest of `areas`, biased towards both extremes.
    fn choose_length(&mut self, areas: &[usize]) -> usize {
        let max_length = areas.iter().map(|&area| AREA_WORD_COUNTS[area]).min().unwrap();
        match self.rng.u32(..4) {
            0 => self.rng.usize(1..=4),
            1 => self.rng.usize(1..=512),
            _ => self.rng.usize(max_length / 2..=max_length),
        }
    }

    fn generate_span(&mut self, area: usize, length: usize) -> Span {
        let part = if area < BUFFER_COUNT { self.rng.usize(..PART_COUNT) } else { 0 };
        let mut view = View { area, part };
        if view.get_word_range().len() < length {
            view.part = 0;
        }
        // Biased towards the start, which the kernels access.
        let max_offset = view.get_word_range().len() - length;
        let offset_limit = if self.rng.bool() { max_offset.min(32) } else { max_offset };
        Span { view, offset: self.rng.usize(..=offset_limit), length }
    }

    fn generate_launch(&mut self) -> Launch {
        use Blend::*;
        let blend = self.rng.choice([Global, Global, Const, Constant, Local, Struct]).unwrap();
        let source_count = if blend == Constant { SMALL_BUFFER_COUNT } else { BUFFER_COUNT };
        let (areas, dimensions) =
            (self.choose_distinct_areas(0..BUFFER_COUNT, 0..source_count), self.rng.usize(1..=3));
        self.generate_launch_on(blend, dimensions, areas)
    }

    fn generate_launch_on(
        &mut self,
        blend: Blend,
        dimensions: usize,
        [destination, source]: [usize; 2],
    ) -> Launch {
        let (mut groups, mut local, mut offset) = ([1; 3], [1; 3], [0; 3]);
        let has_offset = self.rng.bool();
        for axis in 0..dimensions {
            groups[axis] = self.rng.usize(1..=2);
            local[axis] = self.rng.usize(1..=[16, 4, 2][dimensions - 1]);
            offset[axis] = if has_offset { self.rng.usize(..40) } else { 0 };
        }
        let mut choose_view = |area, parts| View { area, part: self.rng.usize(..parts) };
        Launch {
            blend,
            destination: choose_view(destination, READ_ONLY_PART),
            source: choose_view(source, PART_COUNT),
            key: self.rng.u32(..),
            is_slow: self.has_chance(6),
            dimensions,
            groups,
            local,
            offset,
        }
    }
}
