//! The allocation pool has no observable effect, even when the device is full.

use crate::harness::*;

const CAPACITY: usize = 64 * MIB;
/// Large enough to be pooled on a CPU device too.
const POOLED_SIZE: usize = 256 * KIB;

fn run_with_memory_limit(body: impl FnOnce(&Fixture) -> TestResult) {
    run_with_setups([Setup::with_test_backend(&format!("discrete,memory={CAPACITY}"))], body);
}

#[test]
fn reused_allocation_excludes_previous_owners_pending_writes() {
    run_plain_and_discrete(|fixture| {
        let other_queue = fixture.create_in_order_queue()?;
        let size = POOLED_SIZE;
        let buffer_factories: [&dyn Fn() -> Result<Buffer>; 4] = [
            &|| fixture.create_buffer(&[0u8; POOLED_SIZE]),
            &|| {
                fixture.create_uninitialized_buffer(size).inspect(|new_buffer| {
                    other_queue.write(new_buffer, &[0u32; COUNTER_COUNT]).unwrap()
                })
            },
            &|| {
                let new_buffer = fixture.create_uninitialized_buffer(size)?;
                other_queue.enqueue().fill(&new_buffer, 0u32, 0, size).map(|()| new_buffer)
            },
            &|| {
                let new_buffer = fixture.create_uninitialized_buffer(size)?;
                other_queue.map::<u32>(&new_buffer, CL_MAP_WRITE, 0, COUNTER_COUNT)?.fill(0);
                Ok(new_buffer)
            },
        ];
        for create_buffer in buffer_factories {
            for uses_sub_buffer in [false, true] {
                let mut old_buffer = fixture.create_uninitialized_buffer(size)?;
                if uses_sub_buffer {
                    old_buffer = old_buffer.create_sub_buffer(0, 0, size)?;
                }
                fixture.queue.launch(
                    &fixture.create_delayed_advance_kernel(&old_buffer, 1, 20)?,
                    COUNTER_COUNT,
                )?;
                fixture.queue.flush()?;
                drop(old_buffer);
                let new_buffer = create_buffer()?;
                other_queue.finish()?;
                fixture.assert_advanced(&new_buffer, []);
            }
        }
        Ok(())
    });
}

#[test]
fn new_buffer_is_independent_of_blocked_reader_of_released_buffer() {
    run_plain_and_discrete(|fixture| {
        let (other_queue, user_event, observed) = (
            fixture.create_in_order_queue()?,
            fixture.create_user_event()?,
            fixture.create_counters()?,
        );
        let old_buffer = fixture.create_uninitialized_buffer(POOLED_SIZE)?;
        fixture.queue.write(&old_buffer, &compute_advanced_counters([1]))?;
        let reader = fixture.create_kernel(
            "copy_delayed",
            &[&observed, &old_buffer, &fixture.compute_iteration_count(20)?],
        )?;
        fixture.queue.enqueue_after(&[&user_event]).launch(&reader, COUNTER_COUNT)?;
        drop(old_buffer);
        let overwrite = || {
            other_queue.write(
                &fixture.create_uninitialized_buffer(POOLED_SIZE)?,
                &compute_advanced_counters([2]),
            )
        };
        overwrite()?;
        user_event.complete()?;
        for _ in 0..20 {
            overwrite()?;
        }
        fixture.assert_advanced(&observed, [1]);
        Ok(())
    });
}

#[test]
fn reused_allocation_has_requested_size_and_extent() {
    run_on_discrete_backend(|fixture| {
        for size in [4096, 4000, 4093, 3585] {
            let data = fixture.create_uninitialized_buffer(size)?;
            assert_eq!(data.size()?, size);
            fixture.queue.enqueue().write(&data, size - 1, &[1u8])?;
            assert_rejected! {
                CL_INVALID_VALUE: fixture.queue.enqueue().write(&data, size, &[1u8]);
                CL_INVALID_VALUE: data.create_sub_buffer(0, 0, size + 1);
            }
        }
        if fixture.has_images()? {
            for (seed, extent) in (0..).zip([[8, 4, 1], [4, 8, 1], [8, 4, 1], [8, 3, 1]]) {
                let pixels = generate_random_data(seed, extent.iter().product());
                assert_eq!(
                    fixture.read_pixels(&fixture.create_image_2d(extent, &pixels)?, extent)?,
                    pixels
                );
            }
        }
        Ok(())
    });
}

/// Creates a buffer, writes to each of its pages, and releases it. A fill would add the vendor's own
/// allocations to the measurements.
fn write_temporary_buffer(fixture: &Fixture, contents: &[u8]) -> Result<()> {
    fixture.queue.write(&fixture.create_uninitialized_buffer(contents.len())?, contents)
}

#[test]
fn temporaries_on_cpu_device_reuse_their_pages() {
    // Above glibc's largest mmap threshold, so `malloc` would return new pages each time.
    const SIZE: usize = 33 * MIB;
    run_plain(|fixture| {
        skip_unless(
            fixture.is_cpu_device()? && !is_bare(),
            "only Clutch on a CPU device pools host memory",
        );
        let contents = vec![1; SIZE];
        let count_page_faults = |buffer_count| -> Result<usize> {
            let initial_count = process::count_minor_page_faults();
            (0..buffer_count).try_for_each(|_| write_temporary_buffer(fixture, &contents))?;
            fixture.queue.finish()?;
            Ok(process::count_minor_page_faults() - initial_count)
        };
        let (first_count, later_count) = (count_page_faults(1)?, count_page_faults(8)?);
        // The pool may expire between the two on a loaded machine.
        assert!(later_count < 2 * first_count + 500, "{later_count} faults after {first_count}");
        Ok(())
    });
}

#[test]
fn pool_on_cpu_device_is_proportional_to_peak_use() {
    const SIZE: usize = 4 * MIB;
    run_plain(|fixture| {
        skip_unless(fixture.is_cpu_device()?, "the device is not a CPU");
        let contents = vec![1; SIZE];
        write_temporary_buffer(fixture, &contents)?;
        let initial_bytes = process::get_heap_bytes();
        for index in 1..=16 {
            write_temporary_buffer(fixture, &contents[index..])?;
            fixture.queue.finish()?;
        }
        let retained_bytes = process::get_heap_bytes().saturating_sub(initial_bytes);
        assert!(retained_bytes < 6 * SIZE, "{retained_bytes} bytes are still allocated");
        Ok(())
    });
}

/// Creates a buffer and uses it, which forces the device allocation.
fn create_resident_buffer(fixture: &Fixture, size: usize, key: u32) -> Result<Buffer> {
    let data = fixture.create_uninitialized_buffer(size)?;
    fixture.queue.enqueue().fill(&data, 0u32, 0, 4 * COUNTER_COUNT)?;
    fixture.queue.launch(&fixture.create_advance_kernel(&data, key)?, COUNTER_COUNT)?;
    Ok(data)
}

#[test]
fn full_device_can_be_refilled_with_other_sizes() {
    run_with_memory_limit(|fixture| {
        // The driver may reserve some memory.
        let usable_capacity = CAPACITY - 2 * MIB;
        for buffer_count in [62, 7, 1, 19, 2, 300, 3, 62] {
            let size = usable_capacity / buffer_count / 4 * 4;
            let buffers =
                (0..buffer_count as u32).map(|key| create_resident_buffer(fixture, size, key));
            let buffers = buffers.collect::<Result<Vec<_>>>()?;
            for (key, data) in (0..).zip(&buffers) {
                fixture.assert_advanced(data, [key]);
            }
        }
        Ok(())
    });
}

#[test]
fn memory_released_in_flight_or_by_another_context_is_available() {
    run_with_memory_limit(|fixture| {
        for size in [40 * MIB, 50 * MIB, 35 * MIB] {
            let data = create_resident_buffer(fixture, size, 1)?;
            fixture
                .queue
                .launch(&fixture.create_delayed_advance_kernel(&data, 2, 20)?, COUNTER_COUNT)?;
        }
        fixture.queue.finish()?;
        let other_fixture = Fixture::with_devices(&[fixture.device])?;
        other_fixture.assert_advanced(&create_resident_buffer(&other_fixture, 60 * MIB, 3)?, [3]);
        other_fixture.release_and_check_leaks()
    });
}

#[test]
fn allocation_beyond_capacity_returns_error() {
    run_with_memory_limit(|fixture| {
        let mut buffers = Vec::new();
        let error = loop {
            assert!(
                buffers.len() * 10 * MIB <= CAPACITY,
                "no allocation failed within the capacity"
            );
            let result = create_resident_buffer(fixture, 10 * MIB, 7);
            match result.and_then(|data| fixture.queue.finish().map(|()| data)) {
                Ok(data) => buffers.push(data),
                Err(error) => break error,
            }
        };
        assert_eq!(error.code(), Some(CL_MEM_OBJECT_ALLOCATION_FAILURE));
        assert_eq!(buffers.len(), 6);
        for data in buffers {
            fixture.assert_advanced(&data, [7]);
        }
        fixture.assert_advanced(&create_resident_buffer(fixture, 30 * MIB, 8)?, [8]);
        Ok(())
    });
}
