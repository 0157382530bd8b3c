//! Large transfers on a discrete device, which go through pinned memory in chunks.

use std::thread;

use crate::buffers::assert_rectangle_round_trips;
use crate::harness::*;
use crate::images::assert_region_round_trips;

/// Sizes at and around the staging thresholds and chunk boundaries.
const SIZES: [usize; 7] =
    [64 * KIB + 1, MIB - 1, MIB, 4 * MIB, 4 * MIB + 1, 8 * MIB - 3, 37 * MIB + 12_345];

#[test]
fn odd_sizes_and_offsets_round_trip() {
    run_on_discrete_backend(|fixture| {
        for (seed, size) in (0..).zip(SIZES) {
            let (mut expected, source) = (
                generate_random_data::<u8>(seed, size + 99),
                generate_random_data::<u8>(seed + 50, size + 3),
            );
            let data = fixture.create_buffer(&expected)?;
            fixture.queue.enqueue().write(&data, 37, &source[3..])?;
            expected[37..][..size].copy_from_slice(&source[3..]);
            assert_slices_equal(&fixture.read_buffer(&data)?, &expected, size);

            let mut actual = vec![0xee_u8; size + 2];
            fixture.queue.enqueue().read(&data, 51, &mut actual[1..=size])?;
            assert_slices_equal(&actual[1..=size], &expected[51..][..size], size);
            assert_eq!([actual[0], actual[size + 1]], [0xee; 2]);
        }
        Ok(())
    });
}

#[test]
fn rectangles_with_short_rows_long_rows_and_many_slices_round_trip() {
    run_on_discrete_backend(|fixture| {
        for region in [[1001, 9001, 1], [5 * MIB + 3, 2, 1], [333, 77, 401]] {
            let get_pitches =
                |padding| [region[0] + padding, (region[0] + padding) * (region[1] + 1)];
            let rect = Rect {
                buffer_origin: [5, 1, 0],
                host_origin: [2, 0, 0],
                region,
                buffer_pitch: get_pitches(7),
                host_pitch: get_pitches(2),
            };
            assert_rectangle_round_trips(fixture, &rect)?;
        }
        Ok(())
    });
}

#[test]
fn images_round_trip() {
    run_on_discrete_backend(|fixture| {
        fixture.require_images()?;
        assert_region_round_trips(fixture, CL_MEM_OBJECT_IMAGE2D, [1921, 1283, 1])?;
        assert_region_round_trips(fixture, CL_MEM_OBJECT_IMAGE2D_ARRAY, [1201, 1003, 4])?;
        assert_region_round_trips(fixture, CL_MEM_OBJECT_IMAGE3D, [211, 101, 127])?;
        Ok(())
    });
}

#[test]
fn host_memory_is_reusable_after_blocking_copy() {
    run_on_discrete_backend(|fixture| {
        let (expected, other_queue) =
            (generate_random_data::<u8>(1, 21 * MIB + 5), fixture.create_in_order_queue()?);
        let mut host = expected.clone();
        let created = fixture.create_buffer(&host)?;
        host.fill(0);
        assert_slices_equal(&other_queue.read_vec(&created, host.len())?, &expected, "created");

        let written = fixture.create_uninitialized_buffer(host.len())?;
        host.copy_from_slice(&expected);
        fixture.queue.write(&written, &host)?;
        host.fill(0);
        assert_slices_equal(&other_queue.read_vec(&written, host.len())?, &expected, "written");
        Ok(())
    });
}

#[test]
fn host_pointer_buffers_and_maps_round_trip() {
    run_on_discrete_backend(|fixture| {
        let (size, context) = (13 * MIB + 7, fixture.context.raw());
        let (mut host, patch) =
            (generate_random_data::<u8>(1, size + 4), generate_random_data::<u8>(2, 9 * MIB + 1));
        let (mut expected, address) = (host[4..].to_vec(), as_mut_void_ptr(&mut host[4..]));
        let host_buffer =
            cl_new!(Memory: clCreateBuffer(context, CL_MEM_USE_HOST_PTR, size, address));
        let (host_buffer, device_buffer) =
            (Buffer(host_buffer?), fixture.create_uninitialized_buffer(size)?);
        let destroyed = subscribe_to_destruction(&host_buffer)?;
        fixture.queue.enqueue().copy((&host_buffer, 0), (&device_buffer, 0), size)?;
        let mut mapped =
            fixture.queue.map(&device_buffer, CL_MAP_READ | CL_MAP_WRITE, 3, patch.len())?;
        assert_slices_equal(&mapped, &expected[3..][..patch.len()], "the device buffer");
        mapped.copy_from_slice(&patch);
        expected[3..][..patch.len()].copy_from_slice(&patch);
        drop(mapped);

        fixture.queue.enqueue().copy((&device_buffer, 0), (&host_buffer, 0), size)?;
        let mapped = fixture.queue.map(&host_buffer, CL_MAP_READ, 0, size)?;
        assert_eq!(as_void_ptr(&*mapped), address);
        assert_slices_equal(&mapped, &expected, "the host memory");
        // Pinned or mapped memory as the host side of a transfer.
        fixture.queue.enqueue().write(&device_buffer, 0, &mapped[1..])?;
        assert_slices_equal(
            &fixture.queue.read_vec(&device_buffer, size - 1)?,
            &expected[1..],
            "the write from a mapping",
        );
        drop((mapped, host_buffer));
        fixture.queue.finish()?;
        destroyed.recv().unwrap();
        Ok(())
    });
}

#[test]
fn svm_copies_round_trip() {
    run_on_discrete_backend(|fixture| {
        fixture.require_svm();
        let (size, enqueue) = (11 * MIB + 3, || fixture.queue.enqueue());
        let (source, mut actual) = (generate_random_data::<u8>(1, size + 1), vec![0u8; size]);
        let (first, second) = (fixture.allocate_svm(size + 5)?, fixture.allocate_svm(size)?);
        let (interior_pointer, destination) =
            (first.raw().wrapping_byte_add(5), as_mut_void_ptr(&mut actual[..]));
        cl_enqueue!(enqueue() => clEnqueueSVMMemcpy(CL_FALSE, interior_pointer, as_void_ptr(&source[1..]), size))?;
        cl_enqueue!(enqueue() => clEnqueueSVMMemcpy(CL_FALSE, second.raw(), interior_pointer, size))?;
        cl_enqueue!(enqueue() => clEnqueueSVMMemcpy(CL_TRUE, destination, second.raw(), size))?;
        assert_slices_equal(&actual, &source[1..], "the round trip");
        Ok(())
    });
}

/// Calls `before`, enqueues a non-blocking 20 MiB write and read, calls `during`, and checks the
/// bytes.
fn run_round_trip<B, T>(
    fixture: &Fixture,
    before: impl FnOnce() -> Result<B>,
    during: impl FnOnce(B) -> Result<T>,
) -> TestResult<T> {
    let (source, mut actual) =
        (generate_random_data::<u8>(1, 20 * MIB + 1), vec![0u8; 20 * MIB + 1]);
    // Created first, because a vendor that serializes calls cannot create it during a kernel.
    let (data, queue) = (fixture.create_uninitialized_buffer(source.len())?, &fixture.queue);
    let state = before()?;
    // SAFETY: both arrays outlive the `finish` below.
    unsafe {
        queue.enqueue().write_async(&data, 0, &source)?;
        queue.enqueue().read_async(&data, 0, &mut actual)?;
    }
    let result = during(state);
    queue.finish()?;
    assert_slices_equal(&actual, &source, "the round trip");
    Ok(result?)
}

#[test]
fn non_blocking_transfers_return_during_kernel() {
    run_on_discrete_backend(|fixture| {
        let data = fixture.create_counters()?;
        // Retries with longer kernels, because a loaded machine may delay the calls.
        for milliseconds in [300, 1500, 8000] {
            let kernel = fixture.create_delayed_advance_kernel(&data, 1, milliseconds)?;
            let launch = || fixture.queue.enqueue_after(&[]).launch(&kernel, COUNTER_COUNT);
            if run_round_trip(fixture, launch, |launch| launch.get_status())? > CL_COMPLETE {
                return Ok(());
            }
        }
        panic!("the transfers blocked the caller until the kernel completed");
    });
}

#[test]
fn blocked_transfers_do_not_starve_other_queues() {
    run_on_discrete_backend(|fixture| {
        let (user_event, source) =
            (fixture.create_user_event()?, generate_random_data::<u8>(2, 20 * MIB));
        let (data, blocked_queue) = (
            fixture.create_uninitialized_buffer(source.len())?,
            fixture.create_out_of_order_queue()?,
        );
        // The total exceeds the pinned memory limit.
        let mut last = Event::clone(&user_event);
        for _ in 0..8 {
            // SAFETY: `source` outlives the wait below.
            last = unsafe { blocked_queue.enqueue_after(&[&last]).write_async(&data, 0, &source) }?;
        }
        run_round_trip(fixture, || Ok(()), Ok)?;
        assert_blocked(&last);
        user_event.complete()?;
        last.wait()?;
        assert_slices_equal(&fixture.read_buffer(&data)?, &source, "the blocked writes");
        Ok(())
    });
}

#[test]
fn several_threads_share_the_staging_memory() {
    run_with_setups([Setup::with_test_backend("discrete,delay=1")], |fixture| {
        let transfer = |seed| -> TestResult {
            let (queue, source) =
                (fixture.create_in_order_queue()?, generate_random_data::<u8>(seed, 17 * MIB + 9));
            let data = fixture.create_uninitialized_buffer(source.len())?;
            queue.write(&data, &source)?;
            assert_slices_equal(&queue.read_vec(&data, source.len())?, &source, seed);
            Ok(())
        };
        thread::scope(|scope| {
            for seed in 0..8 {
                scope.spawn(move || transfer(seed).unwrap());
            }
        });
        Ok(())
    });
}
