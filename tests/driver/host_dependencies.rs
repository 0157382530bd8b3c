//! Host memory that one command writes and the next reads, or the reverse. A command is complete
//! only when its access to host memory is.

use std::thread;

use clutch_client::Enqueue;

use crate::harness::process::BlockedThread;
use crate::harness::*;

/// One size for each transfer path: polled, bounced and staged.
const WORD_COUNTS: [usize; 3] = [16, 1024, MIB / 4];
const MAX_ROW_WORDS: usize = 256;

/// The pair of commands that moves data between the device and the host.
#[derive(Clone, Copy, Debug, PartialEq)]
enum TransferKind {
    Buffer,
    Rectangle,
    Image,
    Svm,
    /// Map and unmap of a `CL_MEM_USE_HOST_PTR` buffer.
    Map,
}

/// A memory object, and the host memory that its transfers use.
struct Endpoint {
    kind: TransferKind,
    memory: Option<Memory>,
    svm: Option<Svm>,
    host: HostMemory,
}

impl Endpoint {
    /// Creates an object that contains `contents`. Leaves `host` unchanged, except where the device
    /// uses the memory of a `CL_MEM_USE_HOST_PTR` buffer directly.
    fn new(
        fixture: &Fixture,
        kind: TransferKind,
        contents: &[u32],
        host: HostMemory,
    ) -> Result<Self> {
        let mut endpoint = Self { kind, memory: None, svm: None, host };
        match kind {
            TransferKind::Buffer | TransferKind::Rectangle => {
                endpoint.memory = Some(fixture.create_buffer(contents)?.0);
            }
            TransferKind::Image => {
                fixture.require_images()?;
                endpoint.memory = Some(fixture.create_image_2d(endpoint.get_extent(), contents)?.0);
            }
            TransferKind::Svm => {
                fixture.require_svm();
                let (svm, size) =
                    (fixture.allocate_svm(size_of_val(contents))?, size_of_val(contents));
                // SAFETY: both sides have `size` bytes.
                unsafe {
                    fixture.queue.enqueue().copy_svm(as_void_ptr(contents), svm.raw(), size)
                }?;
                endpoint.svm = Some(svm);
            }
            TransferKind::Map => {
                let buffer = fixture.create_host_buffer(host)?;
                fixture.queue.write(&buffer, contents)?;
                endpoint.memory = Some(buffer.0);
            }
        }
        fixture.queue.finish()?;
        Ok(endpoint)
    }

    fn get_extent(&self) -> [usize; 3] {
        let width = self.host.word_count().min(MAX_ROW_WORDS);
        [width, self.host.word_count() / width, 1]
    }

    /// Copies the object to the host memory if `is_read`, and otherwise the reverse.
    fn enqueue_transfer(
        &self,
        enqueue: Enqueue<Event>,
        is_read: bool,
        blocking: cl_bool,
    ) -> Result<Event> {
        let memory = self.memory.as_ref().map_or(null_mut(), Memory::raw);
        let svm = self.svm.as_ref().map_or(null_mut(), Svm::raw);
        let (host, size) = (self.host.as_ptr(), 4 * self.host.word_count());
        let (zeros, extent) = ([0; 3], self.get_extent());
        let byte_extent = [4 * extent[0], extent[1], 1];
        let (origin, region, byte_region) = (zeros.as_ptr(), extent.as_ptr(), byte_extent.as_ptr());
        match (self.kind, is_read) {
            (TransferKind::Buffer, true) => {
                cl_enqueue!(enqueue => clEnqueueReadBuffer(memory, blocking, 0, size, host))
            }
            (TransferKind::Buffer, false) => {
                cl_enqueue!(enqueue => clEnqueueWriteBuffer(memory, blocking, 0, size, host))
            }
            (TransferKind::Rectangle, true) => cl_enqueue!(enqueue => clEnqueueReadBufferRect(
                memory, blocking, origin, origin, byte_region, 0, 0, 0, 0, host
            )),
            (TransferKind::Rectangle, false) => cl_enqueue!(enqueue => clEnqueueWriteBufferRect(
                memory, blocking, origin, origin, byte_region, 0, 0, 0, 0, host
            )),
            (TransferKind::Image, true) => cl_enqueue!(enqueue =>
                clEnqueueReadImage(memory, blocking, origin, region, 0, 0, host)),
            (TransferKind::Image, false) => cl_enqueue!(enqueue =>
                clEnqueueWriteImage(memory, blocking, origin, region, 0, 0, host)),
            (TransferKind::Svm, true) => {
                cl_enqueue!(enqueue => clEnqueueSVMMemcpy(blocking, host, svm, size))
            }
            (TransferKind::Svm, false) => {
                cl_enqueue!(enqueue => clEnqueueSVMMemcpy(blocking, svm, host, size))
            }
            (TransferKind::Map, true) => {
                let flags = CL_MAP_READ | CL_MAP_WRITE;
                cl_map!(enqueue => clEnqueueMapBuffer(memory, blocking, flags, 0, size))
                    .map(|(event, _)| event)
            }
            (TransferKind::Map, false) => {
                cl_enqueue!(enqueue => clEnqueueUnmapMemObject(memory, host))
            }
        }
    }

    fn enqueue_read(&self, enqueue: Enqueue<Event>, blocking: cl_bool) -> Result<Event> {
        self.enqueue_transfer(enqueue, true, blocking)
    }

    fn enqueue_write(&self, enqueue: Enqueue<Event>, blocking: cl_bool) -> Result<Event> {
        self.enqueue_transfer(enqueue, false, blocking)
    }

    /// Reads the object through the host memory, which it clears first.
    fn read_contents(&self, queue: &Queue) -> Result<Vec<u32>> {
        if self.kind != TransferKind::Map {
            self.host.write_words(0, &vec![0; self.host.word_count()]);
        }
        self.enqueue_read(queue.enqueue_after(&[]), CL_TRUE)?;
        let contents = self.host.to_vec();
        self.unmap_if_mapped(queue)?;
        Ok(contents)
    }

    /// Reverts the state change of [`Self::enqueue_read`].
    fn unmap_if_mapped(&self, queue: &Queue) -> Result<()> {
        if self.kind == TransferKind::Map {
            self.enqueue_write(queue.enqueue_after(&[]), CL_FALSE)?.wait()?;
        }
        Ok(())
    }
}

// SAFETY: `Svm` has no `&self` method that mutates it.
unsafe impl Sync for Endpoint {}

/// A source and a destination that share host memory.
struct Relay {
    source: Endpoint,
    destination: Endpoint,
    /// The contents of the source.
    expected: Vec<u32>,
}

impl Relay {
    fn new(fixture: &Fixture, kinds: [TransferKind; 2], word_count: usize) -> Result<Self> {
        println!("kinds = {kinds:?}, word_count = {word_count}");
        let (expected, zeros) = (generate_random_data(1, word_count), vec![0; word_count]);
        let host = HostMemory::new(&zeros);
        let destination = Endpoint::new(fixture, kinds[1], &zeros, host)?;
        if kinds[1] == TransferKind::Map {
            destination.enqueue_read(fixture.queue.enqueue_after(&[]), CL_TRUE)?;
        }
        // Allocates the driver's staging memory, which could delay the enqueue of a later call.
        fixture.read_buffer::<u32>(&fixture.create_buffer(&zeros)?)?;
        Ok(Self {
            source: Endpoint::new(fixture, kinds[0], &expected, host)?,
            destination,
            expected,
        })
    }

    #[track_caller]
    fn check_destination(&self, queue: &Queue) -> TestResult {
        self.source.unmap_if_mapped(queue)?;
        let actual = if self.source.kind == TransferKind::Map {
            // The host memory belongs to the source again.
            let buffer = Buffer(self.destination.memory.clone().unwrap());
            queue.read_vec(&buffer, self.expected.len())?
        } else {
            self.destination.read_contents(queue)?
        };
        assert_slices_equal(&actual, &self.expected, "the destination");
        Ok(())
    }
}

/// Calls `first` on another thread, and `second` on this one while `first` is blocked.
fn run_during_blocking_call(
    first: impl FnOnce() -> Result<Event> + Send,
    second: impl FnOnce() -> TestResult,
) -> TestResult {
    thread::scope(|scope| {
        let blocked_thread = BlockedThread::spawn(scope, first);
        // No query reports that a blocking call has enqueued its command. A thread that still
        // sleeps after this delay is not waiting for a lock.
        sleep_for_state_change();
        blocked_thread.wait_until_blocked();
        second().unwrap();
        blocked_thread.join()?;
        Ok(())
    })
}

fn check_write_after_blocking_read(fixture: &Fixture, relay: &Relay) -> TestResult {
    let (queue, user_event) = (&fixture.queue, fixture.create_user_event()?);
    run_during_blocking_call(
        || relay.source.enqueue_read(queue.enqueue_after(&[&user_event]), CL_TRUE),
        || {
            relay.destination.enqueue_write(queue.enqueue_after(&[]), CL_FALSE)?;
            user_event.complete()?;
            Ok(queue.finish()?)
        },
    )?;
    relay.check_destination(queue)
}

fn check_write_after_blocking_read_behind_kernel(fixture: &Fixture, relay: &Relay) -> TestResult {
    let (queue, data) = (&fixture.queue, fixture.create_counters()?);
    queue.launch(&fixture.create_delayed_advance_kernel(&data, 1, 150)?, COUNTER_COUNT)?;
    run_during_blocking_call(
        || relay.source.enqueue_read(queue.enqueue_after(&[]), CL_TRUE),
        || Ok(relay.destination.enqueue_write(queue.enqueue_after(&[]), CL_FALSE)?.wait()?),
    )?;
    relay.check_destination(queue)
}

fn check_finish_after_blocking_read(fixture: &Fixture, relay: &Relay) -> TestResult {
    let (queue, user_event) = (&fixture.queue, fixture.create_user_event()?);
    let mut actual = Vec::new();
    run_during_blocking_call(
        || relay.source.enqueue_read(queue.enqueue_after(&[&user_event]), CL_TRUE),
        || {
            user_event.complete()?;
            queue.finish()?;
            actual = relay.source.host.to_vec();
            Ok(())
        },
    )?;
    assert_slices_equal(&actual, &relay.expected, "the host memory after clFinish");
    relay.source.unmap_if_mapped(queue)?;
    Ok(relay.destination.unmap_if_mapped(queue)?)
}

fn check_read_after_blocking_write(fixture: &Fixture, relay: &Relay) -> TestResult {
    let (queue, user_event) = (&fixture.queue, fixture.create_user_event()?);
    let written = generate_random_data(2, relay.expected.len());
    relay.source.host.write_words(0, &written);
    run_during_blocking_call(
        || relay.destination.enqueue_write(queue.enqueue_after(&[&user_event]), CL_TRUE),
        || {
            let read = relay.source.enqueue_read(queue.enqueue_after(&[]), CL_FALSE)?;
            user_event.complete()?;
            Ok(read.wait()?)
        },
    )?;
    assert_slices_equal(&relay.source.host.to_vec(), &relay.expected, "the host memory");
    assert_slices_equal(&relay.destination.read_contents(queue)?, &written, "the destination");
    Ok(())
}

fn check_write_after_read_on_another_queue(fixture: &Fixture, relay: &Relay) -> TestResult {
    let (read_queue, user_event) = (fixture.create_in_order_queue()?, fixture.create_user_event()?);
    let read = relay.source.enqueue_read(read_queue.enqueue_after(&[&user_event]), CL_FALSE)?;
    let write = relay.destination.enqueue_write(fixture.queue.enqueue_after(&[&read]), CL_FALSE)?;
    read_queue.flush()?;
    user_event.complete()?;
    write.wait()?;
    relay.check_destination(&fixture.queue)
}

fn assert_host_accesses_are_ordered(kinds: [TransferKind; 2]) {
    run_plain_and_discrete(|fixture| {
        fixture.compute_iteration_count(1)?;
        set_timeout(60);
        let create_relay = |word_count| Relay::new(fixture, kinds, word_count);
        for word_count in WORD_COUNTS {
            check_write_after_read_on_another_queue(fixture, &create_relay(word_count)?)?;
            check_write_after_blocking_read(fixture, &create_relay(word_count)?)?;
            check_finish_after_blocking_read(fixture, &create_relay(word_count)?)?;
            if !kinds.contains(&TransferKind::Map) {
                check_read_after_blocking_write(fixture, &create_relay(word_count)?)?;
            }
        }
        check_write_after_blocking_read_behind_kernel(fixture, &create_relay(1024)?)
    });
}

#[test]
fn buffer_write_follows_buffer_read() {
    assert_host_accesses_are_ordered([TransferKind::Buffer; 2]);
}

#[test]
fn rectangle_write_follows_rectangle_read() {
    assert_host_accesses_are_ordered([TransferKind::Rectangle; 2]);
}

#[test]
fn image_write_follows_image_read() {
    assert_host_accesses_are_ordered([TransferKind::Image; 2]);
}

#[test]
fn svm_copy_from_host_follows_svm_copy_to_host() {
    assert_host_accesses_are_ordered([TransferKind::Svm; 2]);
}

#[test]
fn buffer_write_follows_map() {
    assert_host_accesses_are_ordered([TransferKind::Map, TransferKind::Buffer]);
}

#[test]
fn unmap_follows_buffer_read_into_mapped_memory() {
    assert_host_accesses_are_ordered([TransferKind::Buffer, TransferKind::Map]);
}
