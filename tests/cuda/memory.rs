//! Buffers, fills, copies, maps and SVM.

use std::process::Command;

use crate::harness::*;
use crate::interop_api::create_nv_buffer;
use crate::mock::*;

fn create_bytes(size: usize) -> Vec<u8> {
    (0..size).map(|index| (index % 251) as u8).collect()
}

#[test]
fn fills_of_every_pattern_size_and_alignment() {
    run_mocked(|fixture| {
        let pattern = create_bytes(128);
        for pattern_size in (0..8).map(|exponent| 1 << exponent) {
            for (first, count) in [(0, 16), (1, 5), (4, 300)] {
                let mut expected = vec![0xEEu8; 320 * pattern_size];
                let buffer = fixture.create_buffer(&expected)?;
                let (offset, size) = (first * pattern_size, count * pattern_size);
                cl_enqueue!(fixture.queue.enqueue() => clEnqueueFillBuffer(
                    buffer.raw(), pattern.as_ptr().cast(), pattern_size, offset, size
                ))?;
                expected[offset..][..size].copy_from_slice(&pattern[..pattern_size].repeat(count));
                assert_slices_equal(
                    &fixture.read_buffer::<u8>(&buffer)?,
                    &expected,
                    (offset, size),
                );
            }
        }
        Ok(())
    });
}

#[test]
fn writes_and_copies_of_every_size_class_reach_sub_buffers() {
    run_mocked(|fixture| {
        let origin = fixture.get_sub_buffer_alignment()?;
        for (offset, size) in [(0, 1), (3, 127), (16, 128), (4, 132), (1, MIB), (0, 9 * MIB)] {
            let (bytes, total_size) = (create_bytes(size), origin + offset + size);
            let source = fixture.create_uninitialized_buffer(offset + size)?;
            let parent = fixture.create_buffer(&vec![0u8; total_size])?;
            let destination = parent.create_sub_buffer(0, origin, offset + size)?;
            fixture.queue.enqueue().write(&source, offset, &bytes)?;
            fixture.queue.enqueue().copy((&source, offset), (&destination, offset), size)?;
            let expected = [vec![0; origin + offset], bytes].concat();
            assert_slices_equal(&fixture.read_buffer::<u8>(&parent)?, &expected, (offset, size));
        }
        Ok(())
    });
}

#[test]
fn rectangle_round_trips_with_different_pitches() {
    run_mocked(|fixture| {
        let (bytes, buffer) = (create_bytes(24), fixture.create_buffer(&[0u8; 200])?);
        let rect = Rect {
            buffer_origin: [1, 2, 1],
            host_origin: [0; 3],
            region: [4, 3, 2],
            buffer_pitch: [10, 60],
            host_pitch: [4, 12],
        };
        let (mut expected, mut read_back) = (vec![0u8; 200], vec![0u8; 24]);
        for (index, row) in bytes.chunks(4).enumerate() {
            expected[81 + index % 3 * 10 + index / 3 * 60..][..4].copy_from_slice(row);
        }
        // SAFETY: both host arrays hold the region.
        unsafe {
            fixture.queue.enqueue().write_rect(&buffer, &rect, &bytes)?;
            assert_eq!(fixture.read_buffer::<u8>(&buffer)?, expected);
            fixture.queue.enqueue().read_rect(&buffer, &rect, &mut read_back)?;
        }
        assert_eq!(read_back, bytes);
        Ok(())
    });
}

#[test]
fn maps_read_and_write_every_kind_of_buffer() {
    run_mocked(|fixture| {
        let mut host = [0u32; COUNTER_COUNT];
        let (context, size) = (&fixture.context, size_of_val(&host));
        let svm = fixture.allocate_svm(size)?;
        // SAFETY: both allocations outlive the buffers.
        let use_host =
            |host| unsafe { Buffer::with_host_ptr(context, CL_MEM_USE_HOST_PTR, size, host) };
        for buffer in [
            fixture.create_counters()?,
            Buffer::new(context, CL_MEM_ALLOC_HOST_PTR, size)?,
            create_nv_buffer(fixture, 1, size)?,
            use_host(host.as_mut_ptr().cast())?,
            use_host(svm.raw())?,
        ] {
            let map = |flags, first: usize| {
                fixture.queue.map::<u32>(&buffer, flags, first * 4, COUNTER_COUNT - first)
            };
            map(CL_MAP_WRITE_INVALIDATE_REGION, 0)?.fill(1);
            fixture.queue.launch(&fixture.create_advance_kernel(&buffer, 2)?, COUNTER_COUNT)?;
            map(CL_MAP_WRITE, 8)?[1] += 1;
            let mut expected = [5; COUNTER_COUNT];
            expected[9] = 6;
            assert_eq!(map(CL_MAP_READ, 4)?[..], expected[4..]);
            assert_eq!(fixture.read_buffer::<u32>(&buffer)?, expected);
        }
        Ok(())
    });
}

#[test]
fn large_buffer_pins_only_mapped_ranges() {
    run_mocked(|fixture| {
        let buffer = fixture.create_uninitialized_buffer(80 * MIB)?;
        let held = fixture.queue.map::<u32>(&buffer, CL_MAP_READ, 70 * MIB, 1)?;
        for index in 0..40 {
            fixture.queue.map::<u32>(&buffer, CL_MAP_WRITE, index * MIB + 4, 1)?[0] = index as u32;
        }
        for index in 0..40 {
            let mapping = fixture.queue.map::<u32>(&buffer, CL_MAP_READ, index * MIB + 4, 1)?;
            assert_eq!(mapping[0], index as u32);
        }
        drop(held);
        assert!(get_counter(c"cuMemHostAlloc") > 40 && get_counter(c"cuCtxSynchronize") > 0);
        Ok(())
    });
}

#[test]
fn svm_is_filled_launched_on_and_copied() {
    run_mocked(|fixture| {
        let (mut copy, mut second_copy) = ([0u32; COUNTER_COUNT], [0u32; COUNTER_COUNT]);
        let (size, queue) = (size_of_val(&copy), &fixture.queue);
        let svm = fixture.allocate_svm(size)?;
        cl_enqueue!(queue.enqueue() => clEnqueueSVMMemFill(svm.raw(), as_void_ptr(&1u32), 4, size))?;
        let kernel = fixture.create_kernel("advance", &[])?;
        kernel.set_svm_arg(0, &svm)?;
        kernel.set_arg(1, &2u32)?;
        queue.launch(&kernel, COUNTER_COUNT)?;
        // SAFETY: each side has `size` bytes.
        unsafe {
            queue.enqueue().copy_svm(svm.raw(), as_mut_void_ptr(&mut copy), size)?;
            queue.enqueue().copy_svm(
                as_void_ptr(&copy),
                as_mut_void_ptr(&mut second_copy),
                size,
            )?;
        }
        assert_eq!(second_copy, [5; COUNTER_COUNT]);
        Ok(())
    });
}

/// The mock executes these kernels by name, so only the assembler checks their text.
#[test]
fn transfer_kernels_assemble_for_old_and_new_devices() {
    let test = isolate_test(|| Fixture::run_with_fixture(|_| Ok(())));
    let configured_path = std::env::var_os("PTXAS");
    let directory = tempfile::tempdir().unwrap();
    let module_path = directory.path().join("module.ptx");
    for (major, architecture) in [("7", "sm_75"), ("9", "sm_90"), ("12", "sm_120")] {
        let setup = create_mock_setup().with_variable("MOCK_COMPUTE_MAJOR", major);
        test.run(&setup.with_variable("MOCK_MODULE_OUTPUT", &module_path));
        let mut command = Command::new(configured_path.as_deref().unwrap_or("ptxas".as_ref()));
        command.current_dir(&directory).args(["-arch", architecture]).arg(&module_path);
        let output = match command.output() {
            Err(_) if configured_path.is_none() => {
                skip_test("ptxas is not on PATH, and PTXAS is not set")
            }
            result => result.unwrap(),
        };
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}
