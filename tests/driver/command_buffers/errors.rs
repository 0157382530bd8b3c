//! Invalid arguments to creation, recording and enqueue calls.

use super::*;

#[test]
fn creation_rejects_invalid_arguments() {
    run_plain(|fixture| {
        let (commands, other) =
            (CommandBuffer::new(&[&fixture.queue], 0)?, Fixture::with_devices(&[fixture.device])?);
        let create = |count, queues, properties: &[u64]| {
            let function = commands.api().clCreateCommandBufferKHR.unwrap();
            clutch_client::create("clCreateCommandBufferKHR", |code| {
                // SAFETY: as for `cl!`.
                Ok(unsafe { function(count, queues, properties.as_ptr(), code) })
            })
        };
        let (queue, context, flags) =
            (fixture.queue.raw(), fixture.context.raw(), CL_COMMAND_BUFFER_FLAGS_KHR);
        assert_rejected! {
            CL_INVALID_VALUE: create(0, &raw const queue, &[0]);
            CL_INVALID_VALUE: create(1, null(), &[0]);
            CL_INVALID_COMMAND_QUEUE: create(1, &raw const context, &[0]);
            CL_INVALID_CONTEXT: CommandBuffer::new(&[&fixture.queue, &other.queue], 0);
            CL_INVALID_VALUE: create(1, &raw const queue, &[0x7777, 1, 0]);
            CL_INVALID_VALUE: create(1, &raw const queue, &[flags, 1 << 20, 0]);
            CL_INVALID_VALUE: create(1, &raw const queue, &[flags, 0, flags, 0, 0]);
            CL_INVALID_VALUE: commands.get_info::<u64>(0x7777);
            CL_INVALID_VALUE: commands.get_info::<u8>(CL_COMMAND_BUFFER_CONTEXT_KHR);
        }
        let asserts_property = CL_COMMAND_BUFFER_MUTABLE_DISPATCH_ASSERTS_KHR;
        let no_additional_groups = CL_MUTABLE_DISPATCH_ASSERT_NO_ADDITIONAL_WORK_GROUPS_KHR;
        let asserting_commands = create(
            1,
            &raw const queue,
            &[flags, MUTABLE, asserts_property, no_additional_groups, 0],
        )?;
        let (api, data) = (commands.api(), fixture.create_counters()?);
        let kernel = fixture.create_advance_kernel(&data, 1)?;
        let launch = |local| {
            khr!(api => clCommandNDRangeKernelKHR(
                asserting_commands, null_mut(), null(), kernel.raw(), 1, null(), &COUNTER_COUNT, local,
                0, null(), null_mut(), null_mut()
            ))
        };
        assert_rejected! { CL_INVALID_VALUE: launch(null()); }
        launch(&COUNTER_COUNT)?;
        khr!(api => clReleaseCommandBufferKHR(asserting_commands))?;

        for invalid_handle in [null_mut(), queue] {
            assert_rejected! {
                CL_INVALID_COMMAND_BUFFER_KHR: khr!(api => clRetainCommandBufferKHR(invalid_handle));
                CL_INVALID_COMMAND_BUFFER_KHR: khr!(api => clReleaseCommandBufferKHR(invalid_handle));
                CL_INVALID_COMMAND_BUFFER_KHR: khr!(api => clFinalizeCommandBufferKHR(invalid_handle));
                CL_INVALID_COMMAND_BUFFER_KHR:
                    khr!(api => clEnqueueCommandBufferKHR(0, null_mut(), invalid_handle, 0, null(), null_mut()));
            }
        }
        Ok(())
    });
}

#[test]
fn recording_and_enqueue_reject_invalid_arguments() {
    run_plain(|fixture| {
        let (commands, other) =
            (CommandBuffer::new(&[&fixture.queue], 0)?, Fixture::with_devices(&[fixture.device])?);
        let (data, foreign_buffer, unlisted_queue) = (
            fixture.create_counters()?,
            other.create_counters()?,
            fixture.create_in_order_queue()?,
        );
        let (kernel, foreign_kernel) = (
            fixture.create_advance_kernel(&data, 1)?,
            other.create_advance_kernel(&foreign_buffer, 1)?,
        );
        let (api, raw) = (commands.api(), commands.raw());
        let barrier = |queue, properties: &[u64], count, points, handle| {
            khr!(api => clCommandBarrierWithWaitListKHR(
                raw, queue, properties.as_ptr(), count, points, null_mut(), handle
            ))
        };
        let (point, mut handle) = (commands.launch(&kernel, COUNTER_COUNT, &[])?, null_mut());
        assert_rejected! {
            CL_INVALID_COMMAND_QUEUE: barrier(unlisted_queue.raw(), &[0], 0, null(), null_mut());
            CL_INVALID_VALUE: barrier(null_mut(), &[0x7777, 1, 0], 0, null(), null_mut());
            CL_INVALID_VALUE: barrier(null_mut(), &[0], 0, null(), &raw mut handle);
            CL_INVALID_SYNC_POINT_WAIT_LIST_KHR: barrier(null_mut(), &[0], 1, null(), null_mut());
            CL_INVALID_SYNC_POINT_WAIT_LIST_KHR: barrier(null_mut(), &[0], 0, &raw const point, null_mut());
            CL_INVALID_SYNC_POINT_WAIT_LIST_KHR: commands.launch(&kernel, COUNTER_COUNT, &[point + 1000]);
            CL_INVALID_VALUE: commands.fill(&data, 9u32, usize::MAX - 3, 8, &[]);
            CL_INVALID_VALUE: commands.copy((&data, 0), (&data, 60), 8, &[]);
            CL_MEM_COPY_OVERLAP: commands.copy((&data, 0), (&data, 4), 8, &[]);
            CL_INVALID_MEM_OBJECT: record!(commands => clCommandCopyBufferKHR(data.raw(), null_mut(), 0, 0, 4));
            CL_INVALID_CONTEXT: commands.fill(&foreign_buffer, 9u32, 0, 4, &[]);
            CL_INVALID_CONTEXT: commands.launch(&foreign_kernel, COUNTER_COUNT, &[]);
            CL_INVALID_WORK_GROUP_SIZE: commands.launch(&kernel, NdRange::new([COUNTER_COUNT]).with_local_size([3]), &[]);
            CL_INVALID_VALUE: record_launch_with_properties(&commands, &kernel, &[0x7777, 1, 0]);
            CL_INVALID_OPERATION: commands.enqueue();
        }
        commands.finalize()?;

        let (mut two_queues, user_event) =
            ([fixture.queue.raw(), unlisted_queue.raw()], other.create_user_event()?);
        let two_queues = two_queues.as_mut_ptr();
        let enqueue = |count, queues, events| khr!(api => clEnqueueCommandBufferKHR(count, queues, raw, events, null(), null_mut()));
        assert_rejected! {
            CL_INVALID_OPERATION: commands.finalize();
            CL_INVALID_OPERATION: commands.barrier(&[]);
            CL_INVALID_OPERATION: commands.launch(&kernel, COUNTER_COUNT, &[]);
            CL_INVALID_VALUE: enqueue(1, null_mut(), 0);
            CL_INVALID_VALUE: enqueue(0, two_queues, 0);
            CL_INVALID_VALUE: enqueue(2, two_queues, 0);
            CL_INVALID_COMMAND_QUEUE: enqueue(1, &mut data.raw(), 0);
            CL_INVALID_EVENT_WAIT_LIST: enqueue(0, null_mut(), 1);
            CL_INVALID_CONTEXT: other.queue.enqueue().replay(&commands);
            CL_INVALID_CONTEXT: fixture.queue.enqueue_after(&[&user_event]).replay(&commands);
        }
        commands.enqueue()?;
        fixture.assert_advanced(&data, [1]);
        Ok(())
    });
}
