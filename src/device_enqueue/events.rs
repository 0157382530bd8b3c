//! The events of a nested launch, and the commands that are blocked on them.
//!
//! Kernels own the event table while they run, and the host owns it between nesting levels. A
//! nested launch that creates no event has no overhead here.

use slab::Slab;

use super::log_entry::{LogEntry, create_corruption_error};
use crate::cl::*;
use crate::clock::{self, Nanos};
use crate::error::Result;
use clutch_device_abi::{EVENT_FREE, EVENT_PENDING, Event, NO_BLOCK, Record};

/// A command whose wait list has not completed.
pub struct BlockedCommand {
    record: Record,
    bytes: Vec<u8>,
    pending_count: usize,
    /// The error status of any event in its wait list.
    status: cl_int,
}

impl BlockedCommand {
    pub fn as_log_entry(&self) -> LogEntry<'_> {
        LogEntry { record: self.record, log: &self.bytes, offset: 0 }
    }
}

/// The host-side state of an event.
#[derive(Default)]
struct EventState {
    is_complete: bool,
    /// Counts its own command, and the descendants for which it is the nearest ancestor's event.
    incomplete_count: usize,
    /// The event of the nearest ancestor that has one, or zero.
    scope: u32,
    status: cl_int,
    start_time: Option<Nanos>,
    waiters: Vec<usize>,
}

/// The event of a command and that of its nearest ancestor. Zero means none.
#[derive(Clone, Copy)]
struct CommandEvents {
    event: u32,
    scope: u32,
}

#[derive(Default)]
pub struct EventTracker {
    slots: Vec<Event>,
    states: Vec<EventState>,
    blocked_commands: Slab<BlockedCommand>,
    /// The keys of the blocked commands whose wait lists have completed.
    unblocked_keys: Vec<usize>,
    /// The commands of the current and the next nesting level that an event depends on.
    current_level: Vec<CommandEvents>,
    next_level: Vec<CommandEvents>,
    /// The device's copy of the table is stale.
    is_dirty: bool,
    error_status: cl_int,
}

fn get_slot_index(event: u32) -> usize {
    event as usize - 1
}

fn has_work(record: &Record) -> bool {
    record.block_index != NO_BLOCK && !record.size.contains(&0)
}

impl EventTracker {
    pub fn slots(&self) -> &[Event] {
        &self.slots
    }

    /// Replaces `slots` with the table read from the device after a nesting level.
    pub fn update_slots(&mut self, slots: impl Iterator<Item = Event>) {
        self.slots.clear();
        self.slots.extend(slots);
        self.states.resize_with(self.slots.len(), EventState::default);
    }

    /// Returns whether the command is a child that is ready to run. Otherwise it is stored as
    /// blocked.
    pub fn register_command(&mut self, entry: &LogEntry) -> Result<bool> {
        let record @ Record { event, ancestor_event: scope, wait_count: waits, .. } = entry.record;
        let valid_events = 0..=self.slots.len() as u32;
        if !valid_events.contains(&event.max(scope)) {
            return Err(create_corruption_error());
        }
        if scope != 0 {
            self.states[get_slot_index(scope)].incomplete_count += 1;
        }
        if event != 0 {
            let state = &mut self.states[get_slot_index(event)];
            (state.incomplete_count, state.scope) = (1, scope);
        }
        if waits == 0 && has_work(&record) {
            self.schedule_child(&record);
            return Ok(true);
        }
        let (key, mut pending_count, mut status) =
            (self.blocked_commands.vacant_key(), 0, CL_COMPLETE);
        for dependency in entry.iter_wait_list() {
            let state = (dependency != 0).then(|| self.states.get_mut(get_slot_index(dependency)));
            let state = state.flatten().ok_or_else(create_corruption_error)?;
            if state.is_complete {
                status = status.min(state.status);
            } else {
                state.waiters.push(key);
                pending_count += 1;
            }
        }
        self.blocked_commands.insert(BlockedCommand {
            record,
            bytes: entry.to_vec(),
            pending_count,
            status,
        });
        self.unblocked_keys.extend((pending_count == 0).then_some(key));
        Ok(false)
    }

    fn schedule_child(&mut self, &Record { event, ancestor_event: scope, .. }: &Record) {
        if event != 0 || scope != 0 {
            self.next_level.push(CommandEvents { event, scope });
        }
    }

    /// Completes the nesting level that began at `start_time`, after all its records have been
    /// registered. Returns the blocked children that became ready.
    pub fn complete_level(&mut self, start_time: Nanos) -> Vec<BlockedCommand> {
        let now = clock::now();
        for command in std::mem::take(&mut self.current_level) {
            if command.event != 0 {
                self.states[get_slot_index(command.event)].start_time = Some(start_time);
                self.slots[get_slot_index(command.event)].durations[0] = now - start_time;
                self.is_dirty = true;
            }
            self.complete_command(command, CL_COMPLETE, now);
        }
        for index in 0..self.slots.len() {
            let (status, state) = (self.slots[index].status, &mut self.states[index]);
            if status < EVENT_PENDING && !state.is_complete && state.incomplete_count == 0 {
                state.status = status;
                self.complete_event(index);
            }
        }
        let mut ready = Vec::new();
        while let Some(key) = self.unblocked_keys.pop() {
            let blocked = self.blocked_commands.remove(key);
            if blocked.status == CL_COMPLETE && has_work(&blocked.record) {
                self.schedule_child(&blocked.record);
                ready.push(blocked);
            } else {
                let Record { event, ancestor_event: scope, .. } = blocked.record;
                self.complete_command(CommandEvents { event, scope }, blocked.status, now);
            }
        }
        self.current_level = std::mem::take(&mut self.next_level);
        self.free_unused_slots();
        ready
    }

    /// Completes a command, and each ancestor's event that was waiting only for it.
    fn complete_command(&mut self, command: CommandEvents, mut status: cl_int, now: Nanos) {
        self.error_status = self.error_status.min(status);
        let mut event = if command.event != 0 { command.event } else { command.scope };
        while event != 0 {
            let (index, state) = (get_slot_index(event), &mut self.states[get_slot_index(event)]);
            state.status = state.status.min(status);
            state.incomplete_count -= 1;
            if state.incomplete_count > 0 {
                return;
            }
            (event, status) = (state.scope, state.status);
            self.slots[index].status = status;
            self.slots[index].durations[1] =
                state.start_time.map_or(0, |start_time| now - start_time);
            self.is_dirty = true;
            self.complete_event(index);
        }
    }

    fn complete_event(&mut self, index: usize) {
        let state = &mut self.states[index];
        state.is_complete = true;
        for key in std::mem::take(&mut state.waiters) {
            let blocked = &mut self.blocked_commands[key];
            blocked.status = blocked.status.min(state.status);
            blocked.pending_count -= 1;
            self.unblocked_keys.extend((blocked.pending_count == 0).then_some(key));
        }
    }

    fn free_unused_slots(&mut self) {
        for (event, state) in self.slots.iter_mut().zip(&mut self.states) {
            let is_in_use = event.reference_count != 0
                || event.profiling_address != 0
                || state.incomplete_count > 0
                || !state.waiters.is_empty();
            if !is_in_use && event.status != EVENT_FREE {
                (event.status, *state) = (EVENT_FREE, EventState::default());
                self.is_dirty = true;
            }
        }
    }

    pub fn take_dirty_flag(&mut self) -> bool {
        std::mem::take(&mut self.is_dirty)
    }

    /// Whether a completed event has a pending profiling capture.
    pub fn has_captures(&self) -> bool {
        self.slots.iter().any(|event| event.status < EVENT_PENDING && event.profiling_address != 0)
    }

    /// Clears the captures in the host's table, as the profiling kernel does in the device's.
    pub fn clear_captures(&mut self) {
        let completed = self.slots.iter_mut().filter(|event| event.status < EVENT_PENDING);
        completed.for_each(|event| event.profiling_address = 0);
    }

    /// The result of the whole nested launch, once no command can run.
    pub fn check_status(&self) -> Result<()> {
        let (error_status, blocked_count) = (self.error_status, self.blocked_commands.len());
        ensure!(
            error_status == CL_COMPLETE,
            CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
            "a child waited for an event that a kernel set to the error status {error_status}"
        );
        ensure!(
            blocked_count == 0,
            CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
            "{blocked_count} device-side commands wait for events that no remaining kernel can complete"
        );
        Ok(())
    }
}
