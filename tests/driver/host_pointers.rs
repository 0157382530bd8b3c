//! `CL_MEM_USE_HOST_PTR`: the host memory is synchronized when a command runs, not when it is
//! enqueued, and has the layout that the application specified.

mod image_layouts;

use std::ffi::c_void;
use std::thread;

use clutch_client::Enqueue;

use crate::harness::process::BlockedThread;
use crate::harness::*;

const SIZE: usize = 4 * COUNTER_COUNT;
const INITIAL_VALUE: u32 = 7;
const KEY: u32 = 5000;
/// The result of the `advance` kernel with [`KEY`] on [`INITIAL_VALUE`].
const UPDATED_VALUE: u32 = 3 * INITIAL_VALUE + KEY;

/// A buffer of [`COUNTER_COUNT`] times [`INITIAL_VALUE`] that no command has used, and its host memory.
struct HostBuffer {
    buffer: Buffer,
    host: HostMemory,
}

impl HostBuffer {
    fn new(fixture: &Fixture, is_sub_buffer: bool) -> Result<Self> {
        let origin = if is_sub_buffer { fixture.get_sub_buffer_alignment()? } else { 0 };
        let root_host = HostMemory::new(&vec![INITIAL_VALUE; origin / 4 + COUNTER_COUNT]);
        let root = fixture.create_host_buffer(root_host)?;
        let buffer = if is_sub_buffer { root.create_sub_buffer(0, origin, SIZE)? } else { root };
        // SAFETY: the last `WORDS` words of a leaked array.
        let host =
            unsafe { HostMemory::from_raw(root_host.as_ptr().byte_add(origin), COUNTER_COUNT) };
        Ok(Self { buffer, host })
    }

    fn enqueue_map(
        &self,
        enqueue: Enqueue<Event>,
        blocking: cl_bool,
        flags: cl_map_flags,
    ) -> Result<Event> {
        let (event, address) =
            cl_map!(enqueue => clEnqueueMapBuffer(self.buffer.raw(), blocking, flags, 0, SIZE))?;
        assert_eq!(address, self.host.as_ptr());
        Ok(event)
    }

    fn enqueue_unmap(&self, enqueue: Enqueue<Event>) -> Result<Event> {
        cl_enqueue!(enqueue => clEnqueueUnmapMemObject(self.buffer.raw(), self.host.as_ptr()))
    }
}

/// Runs `body` on a buffer and on a sub-buffer, with a second queue and an unset user event.
fn run_on_host_buffers(body: impl Fn(&Fixture, &HostBuffer, &Queue, &UserEvent) -> TestResult) {
    run_plain_and_discrete(|fixture| {
        fixture.get_program()?;
        set_timeout(30);
        for is_sub_buffer in [false, true] {
            println!("is_sub_buffer = {is_sub_buffer}");
            let (queue, user_event) =
                (fixture.create_in_order_queue()?, fixture.create_user_event()?);
            body(fixture, &HostBuffer::new(fixture, is_sub_buffer)?, &queue, &user_event)?;
            queue.finish()?;
        }
        Ok(())
    });
}

/// Changes [`INITIAL_VALUE`] to [`UPDATED_VALUE`] on the fixture's queue, and waits.
fn update_with_kernel(fixture: &Fixture, buffer: &Buffer) -> Result<()> {
    fixture
        .queue
        .enqueue_after(&[])
        .launch(&fixture.create_advance_kernel(buffer, KEY)?, COUNTER_COUNT)?
        .wait()
}

fn assert_deferred_map_sees(update: fn(&Fixture, &Buffer) -> Result<()>) {
    run_on_host_buffers(|fixture, memory, queue, user_event| {
        let map = memory.enqueue_map(queue.enqueue_after(&[user_event]), CL_FALSE, CL_MAP_READ)?;
        update(fixture, &memory.buffer)?;
        user_event.complete()?;
        map.wait()?;
        assert_eq!(memory.host.to_vec(), [UPDATED_VALUE; COUNTER_COUNT]);
        memory.enqueue_unmap(queue.enqueue_after(&[]))?;
        Ok(())
    });
}

#[test]
fn deferred_map_sees_kernel_output_from_another_queue() {
    assert_deferred_map_sees(update_with_kernel);
}

#[test]
fn deferred_map_sees_fill_from_another_queue() {
    assert_deferred_map_sees(|fixture, buffer| {
        fixture.queue.enqueue_after(&[]).fill(buffer, UPDATED_VALUE, 0, SIZE)?.wait()
    });
}

#[test]
fn deferred_map_sees_write_from_another_queue() {
    assert_deferred_map_sees(|fixture, buffer| {
        fixture.queue.enqueue_after(&[]).write(buffer, 0, &[UPDATED_VALUE; COUNTER_COUNT])?.wait()
    });
}

#[test]
fn blocking_map_sees_kernel_output_from_another_thread() {
    run_on_host_buffers(|fixture, memory, queue, user_event| {
        thread::scope(|scope| -> TestResult {
            let map =
                || memory.enqueue_map(queue.enqueue_after(&[user_event]), CL_TRUE, CL_MAP_READ);
            let mapping_thread = BlockedThread::spawn(scope, map);
            let result = update_with_kernel(fixture, &memory.buffer);
            user_event.complete()?;
            mapping_thread.join()?;
            Ok(result?)
        })?;
        assert_eq!(memory.host.to_vec(), [UPDATED_VALUE; COUNTER_COUNT]);
        memory.enqueue_unmap(queue.enqueue_after(&[]))?;
        Ok(())
    });
}

#[test]
fn unmap_of_deferred_write_map_preserves_kernel_output() {
    run_on_host_buffers(|fixture, memory, queue, user_event| {
        let map = memory.enqueue_map(queue.enqueue_after(&[user_event]), CL_FALSE, CL_MAP_WRITE)?;
        update_with_kernel(fixture, &memory.buffer)?;
        user_event.complete()?;
        map.wait()?;
        memory.host.write_words(1, &[1]);
        memory.enqueue_unmap(queue.enqueue_after(&[]))?.wait()?;
        let mut expected = [UPDATED_VALUE; COUNTER_COUNT];
        expected[1] = 1;
        assert_eq!(fixture.read_buffer::<u32>(&memory.buffer)?, expected);
        Ok(())
    });
}

#[test]
fn kernel_before_deferred_map_and_unmap_sees_initial_contents() {
    run_on_host_buffers(|fixture, memory, queue, user_event| {
        memory.enqueue_map(queue.enqueue_after(&[user_event]), CL_FALSE, CL_MAP_WRITE)?;
        let unmap = memory.enqueue_unmap(queue.enqueue_after(&[]))?;
        update_with_kernel(fixture, &memory.buffer)?;
        assert_eq!(
            fixture.read_buffer::<u32>(&memory.buffer)?,
            [UPDATED_VALUE; COUNTER_COUNT],
            "before the map"
        );
        user_event.complete()?;
        unmap.wait()?;
        assert_eq!(
            fixture.read_buffer::<u32>(&memory.buffer)?,
            [UPDATED_VALUE; COUNTER_COUNT],
            "after the unmap"
        );
        Ok(())
    });
}

#[test]
fn cancelled_map_and_unmap_preserve_initial_contents() {
    skip_unless(!is_bare(), "vendors hang or crash after a failed user event");
    run_on_host_buffers(|fixture, memory, queue, user_event| {
        let flags = CL_MAP_WRITE_INVALIDATE_REGION;
        let map = memory.enqueue_map(queue.enqueue_after(&[user_event]), CL_FALSE, flags)?;
        let unmap = memory.enqueue_unmap(queue.enqueue_after(&[&map]))?;
        user_event.set_status(-1)?;
        assert_fails(&unmap);
        assert_eq!(fixture.read_buffer::<u32>(&memory.buffer)?, [INITIAL_VALUE; COUNTER_COUNT]);
        Ok(())
    });
}

#[test]
fn deferred_kernel_sees_host_writes_made_after_its_enqueue() {
    run_on_host_buffers(|fixture, memory, queue, user_event| {
        let kernel = fixture.create_advance_kernel(&memory.buffer, KEY)?;
        let launch = queue.enqueue_after(&[user_event]).launch(&kernel, COUNTER_COUNT)?;
        memory.enqueue_map(fixture.queue.enqueue_after(&[]), CL_TRUE, CL_MAP_WRITE)?;
        memory.host.write_words(0, &[1; COUNTER_COUNT]);
        memory.enqueue_unmap(fixture.queue.enqueue_after(&[]))?.wait()?;
        user_event.complete()?;
        launch.wait()?;
        assert_eq!(fixture.read_buffer::<u32>(&memory.buffer)?, [3 + KEY; COUNTER_COUNT]);
        Ok(())
    });
}

#[test]
fn deferred_unmap_transfers_host_writes_made_after_its_enqueue() {
    run_on_host_buffers(|fixture, memory, queue, user_event| {
        memory.enqueue_map(queue.enqueue_after(&[]), CL_TRUE, CL_MAP_WRITE)?;
        memory.enqueue_unmap(queue.enqueue_after(&[user_event]))?;
        let launch = queue
            .enqueue_after(&[])
            .launch(&fixture.create_advance_kernel(&memory.buffer, KEY)?, COUNTER_COUNT)?;
        memory.host.write_words(0, &[1; COUNTER_COUNT]);
        user_event.complete()?;
        launch.wait()?;
        assert_eq!(fixture.read_buffer::<u32>(&memory.buffer)?, [3 + KEY; COUNTER_COUNT]);
        Ok(())
    });
}

/// The specification allows a read or write whose `ptr` is the buffer's own `host_ptr`.
#[test]
fn deferred_transfers_synchronize_the_buffer_with_its_host_pointer() {
    run_on_host_buffers(|fixture, memory, queue, user_event| {
        let (buffer, host): (_, *mut c_void) = (memory.buffer.raw(), memory.host.as_ptr());
        let read = cl_enqueue!(queue.enqueue_after(&[user_event]) =>
            clEnqueueReadBuffer(buffer, CL_FALSE, 0, SIZE, host))?;
        update_with_kernel(fixture, &memory.buffer)?;
        user_event.complete()?;
        read.wait()?;
        assert_eq!(memory.host.to_vec(), [UPDATED_VALUE; COUNTER_COUNT]);

        memory.host.write_words(0, &[1; COUNTER_COUNT]);
        cl_enqueue!(queue.enqueue_after(&[]) => clEnqueueWriteBuffer(buffer, CL_FALSE, 0, SIZE, host))?
            .wait()?;
        assert_eq!(fixture.read_buffer::<u32>(&memory.buffer)?, [1; COUNTER_COUNT]);
        Ok(())
    });
}

#[test]
fn deferred_map_of_parent_sees_kernel_output_in_sub_buffer() {
    run_on_host_buffers(|fixture, _, queue, user_event| {
        let parent = HostBuffer::new(fixture, false)?;
        let map = parent.enqueue_map(queue.enqueue_after(&[user_event]), CL_FALSE, CL_MAP_READ)?;
        update_with_kernel(fixture, &parent.buffer.create_sub_buffer(0, 0, SIZE)?)?;
        user_event.complete()?;
        map.wait()?;
        assert_eq!(parent.host.to_vec(), [UPDATED_VALUE; COUNTER_COUNT]);
        parent.enqueue_unmap(queue.enqueue_after(&[]))?.wait()?;
        Ok(())
    });
}

#[test]
fn disjoint_write_maps_preserve_each_other() {
    run_on_host_buffers(|fixture, memory, queue, _| {
        let mut first_half =
            queue.map::<u32>(&memory.buffer, CL_MAP_WRITE, 0, COUNTER_COUNT / 2)?;
        first_half.fill(1);
        queue.map::<u32>(&memory.buffer, CL_MAP_WRITE, SIZE / 2, COUNTER_COUNT / 2)?.fill(2);
        drop(first_half);
        queue.finish()?;
        assert_eq!(
            fixture.read_buffer::<u32>(&memory.buffer)?,
            [[1; COUNTER_COUNT / 2], [2; COUNTER_COUNT / 2]].concat()
        );
        Ok(())
    });
}
