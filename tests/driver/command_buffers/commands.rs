//! Every kind of command, sync points, and the queries.

use super::*;
use crate::kernels::{PRINTF_SOURCE, read_printed_numbers};
use crate::svm;

#[test]
fn buffer_commands_read_current_contents_at_each_replay() {
    run_on_both_replay_paths(|fixture| {
        let (source_buffer, destination_buffer) =
            (fixture.create_counters()?, fixture.create_buffer(&[0u32; 2 * COUNTER_COUNT])?);
        let (kernel, commands) = (
            fixture.create_advance_kernel(&destination_buffer, 1)?,
            CommandBuffer::new(&[&fixture.queue], 0)?,
        );
        let (source_origin, destination_origin, region) =
            ([4usize, 0, 0], [0usize, 8, 0], [4usize, 4, 1]);
        commands.fill(&destination_buffer, 9u32, 0, 8 * COUNTER_COUNT, &[])?;
        commands.copy((&source_buffer, 4), (&destination_buffer, 8), 8, &[])?;
        record!(commands => clCommandCopyBufferRectKHR(
            source_buffer.raw(), destination_buffer.raw(), source_origin.as_ptr(), destination_origin.as_ptr(), region.as_ptr(), 16, 0, 8, 0
        ))?;
        commands.launch(&kernel, COUNTER_COUNT, &[])?;
        kernel.set_args(&[&source_buffer, &999u32])?;
        drop(kernel);
        commands.finalize()?;
        assert_eq!(fixture.read_buffer::<u32>(&destination_buffer)?, [0; 2 * COUNTER_COUNT]);
        for first in [100, 200] {
            let source: Vec<u32> = (first..).take(COUNTER_COUNT).collect();
            fixture.queue.write(&source_buffer, &source)?;
            commands.enqueue()?;
            let mut expected = [9; 2 * COUNTER_COUNT];
            expected[2..4].copy_from_slice(&source[1..3]);
            (0..4).for_each(|row| expected[COUNTER_COUNT + 2 * row] = source[4 * row + 1]);
            expected[..COUNTER_COUNT].iter_mut().for_each(|word| *word = *word * 3 + 1);
            assert_eq!(fixture.read_buffer::<u32>(&destination_buffer)?, expected);
        }
        Ok(())
    });
}

#[test]
fn image_commands_replay() {
    run_on_both_replay_paths(|fixture| {
        fixture.require_images()?;
        let (extent, corner, origin, quarter) = ([4, 4, 1], [2, 2, 0], [0; 3], [2, 2, 1]);
        let (first, second) = (
            fixture.create_image_2d(extent, &[0; 16])?,
            fixture.create_image_2d(extent, &[0; 16])?,
        );
        let (data, commands) =
            (fixture.create_counters()?, CommandBuffer::new(&[&fixture.queue], 0)?);
        let (start, full_region, partial_region) =
            (origin.as_ptr(), extent.as_ptr(), quarter.as_ptr());
        record!(commands => clCommandCopyBufferToImageKHR(data.raw(), first.raw(), 0, start, full_region))?;
        record!(commands => clCommandFillImageKHR(second.raw(), as_void_ptr(&[7u32; 4]), start, full_region))?;
        record!(commands => clCommandCopyImageKHR(first.raw(), second.raw(), corner.as_ptr(), start, partial_region))?;
        record!(commands => clCommandCopyImageToBufferKHR(second.raw(), data.raw(), start, full_region, 0))?;
        commands.finalize()?;
        drop((first, second));
        for seed in 0..2 {
            let (source, mut expected) = (generate_random_data::<u32>(seed, 16), [0x0707_0707; 16]);
            fixture.queue.write(&data, &source)?;
            commands.enqueue()?;
            let [source_layout, destination_layout] = [corner, origin]
                .map(|region_origin| RegionLayout::from_extent(extent, region_origin));
            copy_region((&source, source_layout), (&mut expected, destination_layout), quarter);
            assert_eq!(fixture.read_buffer::<u32>(&data)?, expected);
        }
        Ok(())
    });
}

#[test]
fn svm_commands_replay() {
    run_on_both_replay_paths(|fixture| {
        let commands = CommandBuffer::new(&[&fixture.queue], 0)?;
        let fill = |address| record!(commands => clCommandSVMMemFillKHR(address, as_void_ptr(&2u32), 4, 64));
        if !fixture.has_svm() {
            assert_rejected! { CL_INVALID_OPERATION: fill(as_mut_void_ptr(&mut [0u32; COUNTER_COUNT])); }
            skip_test("the device has no shared virtual memory");
        }
        let (first, second) = (svm::create_counters(fixture)?, svm::create_counters(fixture)?);
        let kernel = fixture.create_kernel("advance", &[])?;
        kernel.set_svm_arg(0, &first)?;
        kernel.set_arg(1, &5u32)?;
        fill(first.raw())?;
        commands.launch(&kernel, COUNTER_COUNT, &[])?;
        record!(commands => clCommandSVMMemcpyKHR(second.raw(), first.raw(), 64))?;
        commands.finalize()?;
        commands.enqueue()?;
        commands.enqueue()?;
        assert_eq!(svm::read_counters(fixture, &second)?, compute_advanced_counters([2, 5]));
        Ok(())
    });
}

#[test]
fn recorded_kernel_prints_at_each_replay() {
    run_on_both_replay_paths(|fixture| {
        let kernel = Program::build_from_source(&fixture.context, PRINTF_SOURCE, "")?
            .create_kernel("greet")?;
        let commands = CommandBuffer::new(&[&fixture.queue], 0)?;
        for number in [1u32, 2] {
            kernel.set_arg(0, &number)?;
            commands.launch(&kernel, 1, &[])?;
        }
        commands.finalize()?;
        commands.enqueue()?;
        commands.enqueue()?;
        fixture.queue.finish()?;
        assert_eq!(read_printed_numbers(), [1, 2, 1, 2]);
        Ok(())
    });
}

#[test]
fn sync_points_and_barriers_order_branches() {
    run_on_both_replay_paths(|fixture| {
        let (queue, root) = (fixture.create_out_of_order_queue()?, fixture.create_counters()?);
        let commands = CommandBuffer::new(&[&queue], 0)?;
        let first = commands.launch(
            &fixture.create_delayed_advance_kernel(&root, 1, 10)?,
            COUNTER_COUNT,
            &[],
        )?;
        let (mut branches, mut branch_ends) = (Vec::new(), Vec::new());
        for key in 0..6 {
            let branch = fixture.create_counters()?;
            let copy = fixture.create_kernel(
                "copy_delayed",
                &[&branch, &root, &fixture.compute_iteration_count(key)?],
            )?;
            let copied = commands.launch(&copy, COUNTER_COUNT, &[first])?;
            branch_ends.push(commands.launch(
                &fixture.create_advance_kernel(&branch, key)?,
                COUNTER_COUNT,
                &[copied],
            )?);
            branches.push(branch);
        }
        commands.barrier(&branch_ends)?;
        commands.launch(
            &fixture.create_delayed_advance_kernel(&root, 2, 10)?,
            COUNTER_COUNT,
            &[],
        )?;
        commands.barrier(&[])?;
        commands.launch(&fixture.create_advance_kernel(&root, 3)?, COUNTER_COUNT, &[])?;
        commands.finalize()?;

        let replay = queue.enqueue_after(&[]).replay(&commands)?;
        queue.enqueue_after(&[&replay]).replay(&commands)?.wait()?;
        fixture.assert_advanced(&root, [1, 2, 3, 1, 2, 3]);
        for (key, branch) in (0..).zip(&branches) {
            fixture.assert_advanced(branch, [1, 2, 3, 1, key]);
        }
        Ok(())
    });
}

#[test]
fn queries_return_command_buffer_properties() {
    run_plain(|fixture| {
        let commands = CommandBuffer::new(&[&fixture.queue], SIMULTANEOUS)?;
        let get_reference_count =
            || commands.get_info::<cl_uint>(CL_COMMAND_BUFFER_REFERENCE_COUNT_KHR);
        assert_eq!(commands.get_info::<cl_uint>(CL_COMMAND_BUFFER_NUM_QUEUES_KHR)?, 1);
        assert_eq!(query_handle(&commands, CL_COMMAND_BUFFER_QUEUES_KHR)?, fixture.queue.raw());
        assert_eq!(query_handle(&commands, CL_COMMAND_BUFFER_CONTEXT_KHR)?, fixture.context.raw());
        let properties = commands.get_info_vec::<u64>(CL_COMMAND_BUFFER_PROPERTIES_ARRAY_KHR)?;
        assert_eq!(properties, [CL_COMMAND_BUFFER_FLAGS_KHR, SIMULTANEOUS, 0]);
        khr!(commands.api() => clRetainCommandBufferKHR(commands.raw()))?;
        assert_eq!(get_reference_count()?, 2);
        khr!(commands.api() => clReleaseCommandBufferKHR(commands.raw()))?;
        assert_eq!(get_reference_count()?, 1);
        assert_eq!(get_state(&commands)?, CL_COMMAND_BUFFER_STATE_RECORDING_KHR);
        commands.finalize()?;
        assert_eq!(get_state(&commands)?, CL_COMMAND_BUFFER_STATE_EXECUTABLE_KHR);

        let empty_replay = fixture.queue.enqueue_after(&[]).replay(&commands)?;
        empty_replay.wait()?;
        assert_eq!(
            empty_replay.get_info::<cl_uint>(CL_EVENT_COMMAND_TYPE)?,
            CL_COMMAND_COMMAND_BUFFER_KHR
        );
        assert_eq!(query_handle(&empty_replay, CL_EVENT_COMMAND_QUEUE)?, fixture.queue.raw());

        let query_bitfield = |name| fixture.device.get_info::<cl_bitfield>(name);
        let capabilities = CL_COMMAND_BUFFER_CAPABILITY_KERNEL_PRINTF_KHR
            | CL_COMMAND_BUFFER_CAPABILITY_SIMULTANEOUS_USE_KHR
            | CL_COMMAND_BUFFER_CAPABILITY_MULTIPLE_QUEUE_KHR;
        assert_eq!(
            query_bitfield(CL_DEVICE_COMMAND_BUFFER_CAPABILITIES_KHR)? & capabilities,
            capabilities
        );
        assert_eq!(query_bitfield(CL_DEVICE_COMMAND_BUFFER_REQUIRED_QUEUE_PROPERTIES_KHR)?, 0);
        assert_eq!(
            query_bitfield(CL_DEVICE_COMMAND_BUFFER_SUPPORTED_QUEUE_PROPERTIES_KHR)?,
            CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE
        );
        assert_eq!(query_bitfield(CL_DEVICE_MUTABLE_DISPATCH_CAPABILITIES_KHR)?, 0b1_1111);
        Ok(())
    });
}
