//! The backend queue and the memory of one nested launch. Created on first use, then reused.

use std::sync::Arc;

use super::host_buffer::{HostBuffer, compute_capacity};
use super::log_entry::read_value;
use crate::backend::{Allocation, Context, DedicatedQueue, QueueClass, Throttle, Tuning};
use crate::command::{Arg, Command, Mem, MemoryLocation};
use crate::error::{Error, Result};
use crate::memory;
use clutch_device_abi::{Event, LogCounters, MAX_EVENT_COUNT, Speculation};

#[derive(Clone)]
pub struct Log {
    pub memory: Mem,
    /// The values last read from the device.
    pub counters: LogCounters,
}

pub struct DeviceQueueStorage {
    pub queue: DedicatedQueue,
    pub tuning: Tuning,
    context: Arc<dyn Context>,
    /// A nesting level appends to the first, and reads its own records from the second.
    logs: [Log; 2],
    event_table: Mem,
    upload_buffer: Option<Mem>,
    /// The sequence number of the latest nesting level.
    sequence_number: u32,
    checkpoint: Option<SpeculationCheckpoint>,
    /// Host copies of the logs. The second is read only after speculative launches.
    host_logs: [HostBuffer; 2],
    host_events: HostBuffer,
    host_upload: HostBuffer,
}

/// The state before the speculative launches.
struct SpeculationCheckpoint {
    logs: [Log; 2],
    sequence_number: u32,
    units: u32,
}

impl DeviceQueueStorage {
    pub fn new(context: Arc<dyn Context>, class: QueueClass, log_size: usize) -> Result<Self> {
        let queue = DedicatedQueue::new(&*context, class)?;
        let create_log = || -> Result<Log> {
            Ok(Log {
                memory: allocate_buffer(&*context, log_size)?,
                counters: LogCounters::default(),
            })
        };
        let mut storage = Self {
            queue,
            tuning: context.tuning(),
            logs: [create_log()?, create_log()?],
            event_table: allocate_buffer(&*context, MAX_EVENT_COUNT as usize * size_of::<Event>())?,
            upload_buffer: None,
            sequence_number: 0,
            checkpoint: None,
            host_logs: Default::default(),
            host_events: HostBuffer::default(),
            host_upload: HostBuffer::default(),
            context,
        };
        for log in &storage.logs {
            let start = MemoryLocation::from_buffer_offset(log.memory.clone(), 0);
            storage.queue.submit(Command::new_fill(
                start,
                [size_of::<LogCounters>(), 1, 1],
                &[0; 4],
            ))?;
        }
        Ok(storage)
    }

    /// Waits for all submitted commands: by polling if `polling` is set, or else in the vendor.
    pub fn wait_until_idle(&mut self, polling: Option<Throttle>) -> Result<()> {
        match polling {
            Some(throttle) => self.queue.finish_by_polling(&self.tuning, throttle),
            None => self.queue.finish(),
        }?;
        for buffer in
            self.host_logs.iter_mut().chain([&mut self.host_events, &mut self.host_upload])
        {
            // SAFETY: these buffers submit only to `self.queue`, which has just finished.
            unsafe { buffer.mark_idle() };
        }
        Ok(())
    }

    pub fn get_current_log(&self) -> &Log {
        &self.logs[0]
    }

    /// The log that holds the records of the nesting level being launched.
    pub fn get_previous_log(&self) -> Mem {
        self.logs[1].memory.clone()
    }

    pub fn start_level(&mut self) -> Speculation {
        self.logs.swap(0, 1);
        self.sequence_number = self.sequence_number.wrapping_add(1);
        Speculation { sequence_number: self.sequence_number, ..Speculation::default() }
    }

    /// Starts a nesting level on the speculation that the previous one logs one record of `units`.
    pub fn start_speculative_level(&mut self, units: u32) -> Speculation {
        self.checkpoint.get_or_insert_with(|| SpeculationCheckpoint {
            logs: self.logs.clone(),
            sequence_number: self.sequence_number,
            units,
        });
        let LogCounters { unit_count: last_unit, slot_count: last_slot, .. } =
            self.add_predicted_units(units);
        Speculation {
            unit_count: units,
            expected_unit_count: last_unit,
            expected_slot_count: last_slot,
            ..self.start_level()
        }
    }

    fn add_predicted_units(&mut self, units: u32) -> LogCounters {
        let counters = &mut self.logs[0].counters;
        counters.unit_count = counters.unit_count.wrapping_add(units);
        *counters
    }

    /// Returns how many speculative levels ran, according to the fetched logs, and rolls back the
    /// rest.
    pub fn resolve_speculation(&mut self) -> u32 {
        let Some(SpeculationCheckpoint { logs, sequence_number, units }) = self.checkpoint.take()
        else {
            return 0;
        };
        let speculative_count = self.sequence_number.wrapping_sub(sequence_number);
        let last_sequence_numbers = self
            .host_logs
            .iter()
            .map(|log| read_value::<LogCounters>(log.as_bytes(), 0).sequence_number);
        let executed_counts = last_sequence_numbers
            .map(|last| last.wrapping_sub(sequence_number))
            .filter(|&executed_count| executed_count <= speculative_count);
        let executed_count = executed_counts.max().unwrap_or(0);
        self.logs = logs;
        for _ in 0..executed_count {
            self.add_predicted_units(units);
            self.logs.swap(0, 1);
        }
        self.host_logs.rotate_left((speculative_count - executed_count) as usize % 2);
        executed_count
    }

    /// Submits a read of up to `size` bytes of the log, and returns the size of that read.
    pub fn fetch_log(&mut self, size: usize) -> Result<usize> {
        let size = size.min(self.get_current_log().memory.size);
        let log_count = if self.checkpoint.is_some() { 2 } else { 1 };
        for (log, host) in self.logs.iter().zip(&mut self.host_logs).take(log_count) {
            host.submit_read(&self.context, &mut self.queue, &log.memory, size)?;
        }
        Ok(size)
    }

    pub fn get_fetched_log(&self) -> &[u8] {
        self.host_logs[0].as_bytes()
    }

    /// Stores the fetched log's counters, and returns their increase.
    pub fn advance_counters(&mut self) -> LogCounters {
        let current: LogCounters = read_value(self.get_fetched_log(), 0);
        let previous = std::mem::replace(&mut self.logs[0].counters, current);
        let (units, slots) = (
            current.unit_count.wrapping_sub(previous.unit_count),
            current.slot_count.wrapping_sub(previous.slot_count),
        );
        LogCounters { unit_count: units, slot_count: slots, ..current }
    }

    pub fn event_table(&self) -> Mem {
        self.event_table.clone()
    }

    pub fn fetch_events(&mut self, slot_count: usize) -> Result<()> {
        match slot_count * size_of::<Event>() {
            0 => Ok(()),
            size => self.host_events.submit_read(
                &self.context,
                &mut self.queue,
                &self.event_table,
                size,
            ),
        }
    }

    pub fn iter_fetched_events(&self, slot_count: usize) -> impl Iterator<Item = Event> {
        let bytes = self.host_events.as_bytes();
        (0..slot_count).map(|slot| read_value(bytes, slot * size_of::<Event>()))
    }

    pub fn store_events(&mut self, slots: &[Event]) -> Result<()> {
        let bytes = bytemuck::cast_slice(slots);
        self.host_events.submit_write(&self.context, &mut self.queue, &self.event_table, bytes)
    }

    /// Uploads `bytes`, and returns the argument that passes them to subsequent launches.
    pub fn upload_bytes(&mut self, bytes: &[u8]) -> Result<Arg> {
        if bytes.is_empty() {
            return Ok(Arg::NullBuffer);
        }
        let memory = match self.upload_buffer.take().filter(|memory| memory.size >= bytes.len()) {
            Some(memory) => memory,
            None => allocate_buffer(&*self.context, compute_capacity(bytes.len()))?,
        };
        self.host_upload.submit_write(&self.context, &mut self.queue, &memory, bytes)?;
        Ok(Arg::Memory(self.upload_buffer.insert(memory).clone()))
    }
}

fn allocate_buffer(context: &dyn Context, size: usize) -> Result<Mem> {
    let try_allocate =
        || context.allocate_memory(&Allocation::Buffer { flags: 0, size, host: None });
    memory::retry_with_empty_pools(Error::is_out_of_memory, try_allocate)
}
