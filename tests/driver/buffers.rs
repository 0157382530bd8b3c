//! Buffers: transfers, sub-buffers, rectangles and maps.

use crate::harness::*;

#[test]
fn writes_copies_and_fills_modify_only_their_range() {
    fn enqueue_fill<const N: usize>(
        fixture: &Fixture,
        buffer: &Buffer,
        expected: &mut [u8],
    ) -> Result<()> {
        let pattern: [u8; N] = std::array::from_fn(|index| (N + index) as u8);
        expected[4 * N..7 * N].copy_from_slice(&pattern.repeat(3));
        cl_enqueue!(fixture.queue.enqueue() => clEnqueueFillBuffer(buffer.raw(), as_void_ptr(&pattern), N, 4 * N, 3 * N))
    }
    run_plain_and_discrete(|fixture| {
        let (mut expected, patch) =
            (generate_random_data::<u8>(1, 4099), generate_random_data::<u8>(2, 333));
        let (data, source) = (fixture.create_buffer(&expected)?, fixture.create_buffer(&patch)?);
        fixture.queue.enqueue().write(&data, 1001, &patch)?;
        expected[1001..1334].copy_from_slice(&patch);
        fixture.queue.enqueue().copy((&source, 3), (&data, 3769), 330)?;
        expected[3769..].copy_from_slice(&patch[3..]);
        fixture.queue.enqueue().copy((&data, 1000), (&data, 1500), 500)?;
        expected.copy_within(1000..1500, 1500);
        let fills = [
            enqueue_fill::<1>,
            enqueue_fill::<2>,
            enqueue_fill::<8>,
            enqueue_fill::<16>,
            enqueue_fill::<128>,
        ];
        for enqueue_fill in fills {
            enqueue_fill(fixture, &data, &mut expected)?;
        }
        assert_slices_equal(&fixture.read_buffer(&data)?, &expected, "the buffer");
        let mut slice_contents = [0u8; 7];
        fixture.queue.enqueue().read(&data, 1333, &mut slice_contents)?;
        assert_eq!(slice_contents, expected[1333..1340]);
        Ok(())
    });
}

#[test]
fn sub_buffer_aliases_parent_range() {
    run_plain_and_discrete(|fixture| {
        let alignment = fixture.get_sub_buffer_alignment()?;
        let mut expected = vec![0u32; 3 * alignment / 4];
        let parent = fixture.create_buffer(&expected)?;
        let (middle, last) = (
            parent.create_sub_buffer(0, alignment, alignment)?,
            parent.create_sub_buffer(0, 2 * alignment, alignment)?,
        );
        fixture.queue.launch(&fixture.create_advance_kernel(&middle, 5)?, COUNTER_COUNT)?;
        fixture.queue.enqueue().copy((&middle, 0), (&last, 8), 8)?;
        fixture.queue.enqueue().fill(&last, 6u32, 0, 4)?;
        expected[alignment / 4..][..COUNTER_COUNT].fill(5);
        expected[alignment / 2..][..4].copy_from_slice(&[6, 0, 5, 5]);
        assert_slices_equal(&fixture.read_buffer(&parent)?, &expected, "the parent");
        fixture.queue.enqueue().write(&parent, 2 * alignment + 4, &[7u32])?;
        drop(parent);
        assert_eq!(*fixture.queue.map::<u32>(&last, CL_MAP_READ, 4, 2)?, [7, 5]);
        Ok(fixture.queue.finish()?)
    });
}

/// Writes `rect` to a buffer and reads it back. Asserts that bytes outside it are unchanged on both
/// sides.
pub fn assert_rectangle_round_trips(fixture: &Fixture, rect: &Rect) -> TestResult {
    let device_layout = RegionLayout(rect.buffer_origin, rect.buffer_pitch);
    let host_layout = RegionLayout(rect.host_origin, rect.host_pitch);
    let get_size = |RegionLayout(origin, [_, slice])| (origin[2] + rect.region[2] + 1) * slice;
    let (mut contents, source) = (
        generate_random_data::<u8>(1, get_size(device_layout)),
        generate_random_data::<u8>(2, get_size(host_layout)),
    );
    let data = fixture.create_buffer(&contents)?;
    // SAFETY: `source` is sized to hold the rectangle.
    unsafe { fixture.queue.enqueue().write_rect(&data, rect, &source) }?;
    copy_region((&source, host_layout), (&mut contents, device_layout), rect.region);
    assert_slices_equal(&fixture.read_buffer(&data)?, &contents, rect);

    let mut actual = generate_random_data::<u8>(3, source.len());
    let mut expected = actual.clone();
    // SAFETY: `actual` is as large as `source`.
    unsafe { fixture.queue.enqueue().read_rect(&data, rect, &mut actual) }?;
    copy_region((&source, host_layout), (&mut expected, host_layout), rect.region);
    assert_slices_equal(&actual, &expected, rect);
    Ok(())
}

#[test]
fn rectangles_are_read_written_and_copied() {
    run_plain_and_discrete(|fixture| {
        let rect = Rect {
            buffer_origin: [3, 2, 1],
            host_origin: [1, 0, 2],
            region: [13, 5, 3],
            buffer_pitch: [17, 17 * 8],
            host_pitch: [20, 20 * 6],
        };
        assert_rectangle_round_trips(fixture, &rect)?;

        // Two columns of one buffer interleave without overlapping.
        let mut expected = generate_random_data::<u8>(4, 32 * 10);
        let (data, region) = (fixture.create_buffer(&expected)?, [16, 9, 1]);
        let (left, right) = (RegionLayout([0, 1, 0], [32, 0]), RegionLayout([16, 0, 0], [32, 0]));
        cl_enqueue!(fixture.queue.enqueue() => clEnqueueCopyBufferRect(
            data.raw(), data.raw(), left.0.as_ptr(), right.0.as_ptr(), region.as_ptr(), 32, 0, 32, 0
        ))?;
        copy_region((&expected.clone(), left), (&mut expected, right), region);
        assert_slices_equal(&fixture.read_buffer(&data)?, &expected, "the copy");
        Ok(())
    });
}

#[test]
fn maps_read_and_write_buffer_contents() {
    run_plain_and_discrete(|fixture| {
        for flags in [0, CL_MEM_ALLOC_HOST_PTR] {
            let data = Buffer::new(&fixture.context, flags, 8 * COUNTER_COUNT)?;
            let map = |flags, offset| fixture.queue.map::<u32>(&data, flags, offset, COUNTER_COUNT);
            map(CL_MAP_WRITE_INVALIDATE_REGION, 0)?.fill(0);
            map(CL_MAP_WRITE, 4 * COUNTER_COUNT)?.fill(9);
            fixture
                .queue
                .launch(&fixture.create_delayed_advance_kernel(&data, 4, 5)?, COUNTER_COUNT)?;
            let (first, second) = (map(CL_MAP_READ, 0)?, map(CL_MAP_READ, 4 * COUNTER_COUNT)?);
            assert_eq!((&*first, &*second), (&[4; COUNTER_COUNT][..], &[9; COUNTER_COUNT][..]));
            assert_eq!(data.get_info::<cl_uint>(CL_MEM_MAP_COUNT)?, 2);
            drop((first, second));
            map(CL_MAP_READ | CL_MAP_WRITE, 0)?[1] += 1;
            assert_eq!(fixture.read_buffer::<u32>(&data)?[..3], [4, 5, 4]);
            assert_eq!(data.get_info::<cl_uint>(CL_MEM_MAP_COUNT)?, 0);
        }
        Ok(())
    });
}

#[test]
fn deferred_map_returns_address_before_completion() {
    run_plain_and_discrete(|fixture| {
        let (data, user_event) = (fixture.create_counters()?, fixture.create_user_event()?);
        fixture
            .queue
            .enqueue_after(&[&user_event])
            .launch(&fixture.create_advance_kernel(&data, 6)?, COUNTER_COUNT)?;
        let (map, address) = cl_map!(fixture.queue.enqueue_after(&[]) => clEnqueueMapBuffer(
            data.raw(), CL_FALSE, CL_MAP_READ | CL_MAP_WRITE, 0, 4 * COUNTER_COUNT
        ))?;
        assert_blocked(&map);
        user_event.complete()?;
        map.wait()?;
        // SAFETY: the map is complete, and lasts until the unmap below.
        let mapped =
            unsafe { std::slice::from_raw_parts_mut(address.cast::<u32>(), COUNTER_COUNT) };
        assert_eq!(mapped, compute_advanced_counters([6]));
        mapped.copy_from_slice(&compute_advanced_counters([6, 7]));
        let other_queue = fixture.create_in_order_queue()?;
        cl_enqueue!(other_queue.enqueue_after(&[]) => clEnqueueUnmapMemObject(data.raw(), address))?
            .wait()?;
        fixture.assert_advanced(&data, [6, 7]);
        Ok(())
    });
}

#[test]
fn host_pointer_buffer_maps_to_host_pointer() {
    run_plain_and_discrete(|fixture| {
        let (alignment, context) = (fixture.get_sub_buffer_alignment()?, fixture.context.raw());
        let mut host = vec![1u32; alignment / 2];
        let address = as_mut_void_ptr(&mut host[..]);
        let parent =
            cl_new!(Memory: clCreateBuffer(context, CL_MEM_USE_HOST_PTR, 2 * alignment, address));
        let parent = Buffer(parent?);
        let (sub_buffer, destroyed) = (
            parent.create_sub_buffer(0, alignment, alignment)?,
            subscribe_to_destruction(&parent)?,
        );
        assert_eq!(query_handle(&*parent, CL_MEM_HOST_PTR)?, address);
        assert_eq!(
            query_handle(&*sub_buffer, CL_MEM_HOST_PTR)?,
            address.wrapping_byte_add(alignment)
        );
        fixture.queue.launch(&fixture.create_advance_kernel(&sub_buffer, 2)?, COUNTER_COUNT)?;
        let mapped = fixture.queue.map::<u32>(&sub_buffer, CL_MAP_READ, 8, 2)?;
        assert_eq!(as_void_ptr(&*mapped), address.wrapping_byte_add(alignment + 8));
        assert_eq!(*mapped, [5, 5]);
        drop((mapped, sub_buffer, parent));
        fixture.queue.finish()?;
        destroyed.recv().unwrap();
        Ok(())
    });
}

/// Returns the value that a buffer receives if the host memory changes from 1 to 2 right after a
/// non-blocking write.
fn write_then_overwrite_host(fixture: &Fixture, user_event: Option<UserEvent>) -> Result<u32> {
    let (data, mut host) = (fixture.create_counters()?, [1u32; COUNTER_COUNT]);
    let address = as_mut_void_ptr(&mut host);
    cl_enqueue!(fixture.queue.enqueue() => clEnqueueWriteBuffer(data.raw(), CL_FALSE, 0, 64, address))?;
    // SAFETY: the pointer is to `host`; the write is volatile since the driver reads it.
    unsafe { address.cast::<[u32; COUNTER_COUNT]>().write_volatile([2; COUNTER_COUNT]) };
    user_event.map_or(Ok(()), |user_event| user_event.complete())?;
    Ok(fixture.read_buffer(&data)?[0])
}

#[test]
fn small_write_snapshots_host_memory_like_vendor() {
    // Behind a running kernel, the buffer receives 1 only if the enqueue call copied the host
    // memory.
    fn copies_at_enqueue(fixture: &Fixture) -> Result<bool> {
        let scratch = fixture.create_counters()?;
        for milliseconds in [50, 100, 200] {
            fixture.queue.launch(
                &fixture.create_delayed_advance_kernel(&scratch, 0, milliseconds)?,
                COUNTER_COUNT,
            )?;
            if write_then_overwrite_host(fixture, None)? == 2 {
                return Ok(false);
            }
        }
        Ok(true)
    }
    run_with_setups([Setup::with_vendor_platforms()], |fixture| {
        let vendor_copies_at_enqueue = copies_at_enqueue(&fixture.create_vendor_fixture()?)?;
        assert_eq!(copies_at_enqueue(fixture)?, vendor_copies_at_enqueue);
        if vendor_copies_at_enqueue {
            for _ in 0..100 {
                assert_eq!(write_then_overwrite_host(fixture, None)?, 1);
            }
        }
        // Behind a user event, even on another queue, every vendor reads the host memory when the
        // write runs.
        let (user_event, other_queue) =
            (fixture.create_user_event()?, fixture.create_in_order_queue()?);
        fixture
            .queue
            .enqueue_after(&[&other_queue.enqueue_after(&[&user_event]).marker()?])
            .marker()?;
        assert_eq!(write_then_overwrite_host(fixture, Some(user_event))?, 2);
        Ok(())
    });
}

#[test]
fn small_write_transfers_result_of_preceding_read() {
    run_plain_and_discrete(|fixture| {
        let (source, destination, mut host) =
            (fixture.create_counters()?, fixture.create_counters()?, [0u32; COUNTER_COUNT]);
        fixture
            .queue
            .launch(&fixture.create_delayed_advance_kernel(&source, 3, 20)?, COUNTER_COUNT)?;
        // SAFETY: `host` outlives the blocking read below.
        unsafe {
            fixture.queue.enqueue().read_async(&source, 0, &mut host)?;
            fixture.queue.enqueue().write_async(&destination, 0, &host)?;
        }
        fixture.assert_advanced(&destination, [3]);
        Ok(())
    });
}
