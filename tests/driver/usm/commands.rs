//! Queries, copies, fills, hints and launches.

use super::*;

#[test]
fn queries_describe_interior_and_unknown_pointers() {
    run_plain(|fixture| {
        let query_all = |pointer: *mut c_void| -> Result<Vec<usize>> {
            let names = [
                CL_MEM_ALLOC_TYPE_INTEL,
                CL_MEM_ALLOC_BASE_PTR_INTEL,
                CL_MEM_ALLOC_SIZE_INTEL,
                CL_MEM_ALLOC_DEVICE_INTEL,
                CL_MEM_ALLOC_FLAGS_INTEL as cl_uint,
            ];
            names.into_iter().map(|name| get_allocation_info(fixture, pointer, name)).collect()
        };
        let unknown = [CL_MEM_TYPE_UNKNOWN_INTEL as usize, 0, 0, 0, 0];
        for kind in fixture.require_usm()? {
            let flags = CL_MEM_ALLOC_WRITE_COMBINED_INTEL;
            let properties = [CL_MEM_ALLOC_FLAGS_INTEL, flags, 0];
            let start = fixture.allocate_usm_with(kind, &properties, 100, 16)?;
            assert!(start.addr().is_multiple_of(128));
            let (expected_type, device) = match kind {
                UsmKind::Host => (CL_MEM_TYPE_HOST_INTEL, 0),
                UsmKind::Device => (CL_MEM_TYPE_DEVICE_INTEL, fixture.device.raw().addr()),
                UsmKind::Shared => (CL_MEM_TYPE_SHARED_INTEL, fixture.device.raw().addr()),
            };
            let expected = [expected_type as usize, start.addr(), 100, device, flags as usize];
            assert_eq!(query_all(start)?, expected);
            assert_eq!(query_all(start.wrapping_byte_add(99))?, expected);
            assert_eq!(query_all(start.wrapping_byte_add(100))?, unknown);
            fixture.free_usm(start)?;
            assert_eq!(query_all(start)?, unknown);
        }
        assert_eq!(query_all(null_mut())?, unknown);
        assert_eq!(query_all(fixture.allocate_svm(4)?.raw())?, unknown);
        Ok(())
    });
}

#[test]
fn allocations_have_requested_alignment() {
    run_plain_and_discrete(|fixture| {
        for kind in fixture.require_usm()? {
            for alignment in [256, 4096, 64 << 10] {
                let start = fixture.allocate_usm_with(kind, &[0], SIZE, alignment)?;
                assert!(start.addr().is_multiple_of(alignment as usize));
                ext_enqueue!(fixture, fixture.queue.enqueue() => clEnqueueMemsetINTEL(start, 0, SIZE))?;
                fixture
                    .queue
                    .launch(&create_kernel(fixture, "advance", start, &[1])?, COUNTER_COUNT)?;
                assert_advanced(fixture, start, [1]);
                fixture.free_usm(start)?;
            }
        }
        Ok(())
    });
}

#[test]
fn copies_between_all_kinds_preserve_offsets() {
    run_plain_and_discrete(|fixture| {
        let kinds = fixture.require_usm()?;
        // The sizes take the paths for a snapshot, a bounce buffer and staging.
        for size in [100, 40 * KIB, 3 * MIB] {
            let data = generate_random_data::<u8>(1, size);
            for &source_kind in &kinds {
                let source = fixture.create_usm(source_kind, &data)?;
                for &destination_kind in &kinds {
                    let destination = fixture.create_usm(destination_kind, &vec![0u8; size])?;
                    let (to, from) =
                        (destination.wrapping_byte_add(3), source.wrapping_byte_add(7));
                    ext_enqueue!(fixture, fixture.queue.enqueue() => clEnqueueMemcpyINTEL(CL_FALSE, to, from, size - 7))?;
                    let expected = [&[0; 3], &data[7..], &[0; 4]].concat();
                    assert_slices_equal(
                        &fixture.read_usm::<u8>(destination, size)?,
                        &expected,
                        (source_kind, destination_kind, size),
                    );
                    fixture.free_usm(destination)?;
                }
                fixture.free_usm(source)?;
            }
            assert_slices_equal(
                &fixture.read_usm::<u8>(as_void_ptr(&data[..]), size)?,
                &data,
                size,
            );
        }
        Ok(())
    });
}

#[test]
fn fills_and_hints_have_their_command_types() {
    run_plain_and_discrete(|fixture| {
        for kind in fixture.require_usm()? {
            let start = fixture.create_usm(kind, &[1u8; 512])?;
            let (enqueue, pattern) =
                (|| fixture.queue.enqueue_after(&[]), generate_random_data::<u8>(1, 128));
            let (middle, pattern_ptr) = (start.wrapping_byte_add(128), as_void_ptr(&pattern[..]));
            let to_host = CL_MIGRATE_MEM_OBJECT_HOST;
            let events = [
                ext_enqueue!(fixture, enqueue() => clEnqueueMemFillINTEL(middle, pattern_ptr, 128, 256))?,
                ext_enqueue!(fixture, enqueue() => clEnqueueMemsetINTEL(start, 0x107, 5))?,
                ext_enqueue!(fixture, enqueue() => clEnqueueMemcpyINTEL(CL_FALSE, start, middle, 0))?,
                ext_enqueue!(fixture, enqueue() => clEnqueueMigrateMemINTEL(middle, 256, 0))?,
                ext_enqueue!(fixture, enqueue() => clEnqueueMigrateMemINTEL(start, 512, to_host))?,
                ext_enqueue!(fixture, enqueue() => clEnqueueMemAdviseINTEL(start, 512, 0))?,
            ];
            Event::wait_all(&events)?;
            assert_eq!(
                events.map(|event| event.get_info::<cl_uint>(CL_EVENT_COMMAND_TYPE).unwrap()),
                [
                    CL_COMMAND_MEMFILL_INTEL,
                    CL_COMMAND_MEMFILL_INTEL,
                    CL_COMMAND_MEMCPY_INTEL,
                    CL_COMMAND_MIGRATEMEM_INTEL,
                    CL_COMMAND_MIGRATEMEM_INTEL,
                    CL_COMMAND_MEMADVISE_INTEL
                ]
            );
            let expected = [&[7; 5][..], &[1; 123], &pattern, &pattern, &[1; 128]].concat();
            assert_eq!(fixture.read_usm::<u8>(start, 512)?, expected);
        }
        Ok(())
    });
}

#[test]
fn kernels_take_interior_pointers_and_host_needs_no_map() {
    run_plain_and_discrete(|fixture| {
        const HALF: usize = COUNTER_COUNT / 2;
        for kind in fixture.require_usm()? {
            let start = create_counters(fixture, kind)?;
            let kernel =
                create_kernel(fixture, "advance", start.wrapping_byte_add(SIZE / 2), &[2])?;
            fixture.queue.launch(&kernel, HALF)?;
            assert_eq!(
                fixture.read_usm::<u32>(start, COUNTER_COUNT)?,
                [[0; HALF], [2; HALF]].concat()
            );
            if kind != UsmKind::Device {
                let words = start.cast::<[[u32; HALF]; 2]>();
                // SAFETY: the host may access this kind, and no command is running.
                unsafe { words.write([[1; HALF]; 2]) };
                fixture.queue.launch(&kernel, HALF)?;
                fixture.queue.finish()?;
                // SAFETY: as above.
                assert_eq!(unsafe { words.read() }, [[1; HALF], [5; HALF]]);
            }
        }
        Ok(())
    });
}

#[test]
fn null_and_foreign_pointers_are_valid_arguments() {
    run_plain(|fixture| {
        fixture.require_usm()?;
        let output = fixture.allocate_usm(UsmKind::Device, 16)?;
        let kernel = create_kernel(fixture, "store_value", output, &[])?;
        kernel.set_arg(1, &9u64)?;
        for (pointer, expected) in [(null(), 0), (as_void_ptr(&0u32), 1)] {
            fixture.set_usm_arg(&kernel, 2, pointer)?;
            fixture.queue.launch(&kernel, 1)?;
            assert_eq!(fixture.read_usm::<u64>(output, 2)?, [9, expected]);
        }
        Ok(())
    });
}

#[test]
fn indirect_and_direct_accesses_stay_ordered() {
    run_plain_and_discrete(|fixture| {
        let iteration_count = fixture.compute_iteration_count(5)?;
        for kind in fixture.require_usm()? {
            for uses_list in [false, true] {
                let counters = create_counters(fixture, kind)?;
                let address = fixture.create_usm(UsmKind::Device, &[counters])?;
                let indirect =
                    create_kernel(fixture, "advance_indirect", address, &[1, iteration_count])?;
                let list = CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL;
                match uses_list {
                    true => {
                        cl!(clSetKernelExecInfo(indirect.raw(), list, 8, as_void_ptr(&counters)))?
                    }
                    false => allow_indirect_access(&indirect)?,
                }
                let direct = create_kernel(fixture, "advance", counters, &[2])?;
                for _ in 0..3 {
                    fixture.queue.launch(&indirect, COUNTER_COUNT)?;
                    fixture.queue.launch(&direct, COUNTER_COUNT)?;
                }
                assert_advanced(fixture, counters, [1, 2].repeat(3));
            }
        }
        Ok(())
    });
}

#[test]
fn different_pointers_into_one_allocation_conflict() {
    run_on_discrete_backend(|fixture| {
        fixture.require_usm()?;
        let start = fixture.create_usm(UsmKind::Device, &[0u32; 2 * COUNTER_COUNT])?;
        let (second_half, rounds) =
            (start.wrapping_byte_add(SIZE), fixture.compute_iteration_count(20)?);
        let slow = create_kernel(fixture, "advance_delayed", second_half, &[1, rounds])?;
        let fast = create_kernel(fixture, "advance", start, &[2])?;
        for _ in 0..3 {
            fixture.queue.launch(&slow, COUNTER_COUNT)?;
            fixture.queue.launch(&fast, 2 * COUNTER_COUNT)?;
        }
        assert_advanced(fixture, second_half, [1, 2].repeat(3));
        Ok(())
    });
}

#[test]
fn command_buffer_replays_usm_commands() {
    run_plain_and_discrete(|fixture| {
        for kind in fixture.require_usm()? {
            let (counters, copy) =
                (create_counters(fixture, kind)?, create_counters(fixture, kind)?);
            let commands = CommandBuffer::new(&[&fixture.queue], 0)?;
            let kernel = create_kernel(fixture, "advance", counters, &[4])?;
            allow_indirect_access(&kernel)?;
            let (raw, pattern) = (commands.raw(), as_void_ptr(&0u32));
            ext!(fixture => clCommandSVMMemFillKHR(
                raw, null_mut(), null(), copy, pattern, 4, SIZE, 0, null(), null_mut(), null_mut()
            ))?;
            commands.launch(&kernel, COUNTER_COUNT, &[])?;
            ext!(fixture => clCommandSVMMemcpyKHR(
                raw, null_mut(), null(), copy, counters, SIZE, 0, null(), null_mut(), null_mut()
            ))?;
            commands.finalize()?;
            for count in 1..4 {
                commands.enqueue()?;
                assert_advanced(fixture, copy, vec![4; count]);
            }
        }
        Ok(())
    });
}
