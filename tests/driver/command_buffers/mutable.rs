//! Mutable dispatch.

use clutch_client::MutableDispatchUpdate;

use super::*;
use crate::svm;

#[test]
fn update_does_not_affect_enqueued_replay() {
    run_on_both_replay_paths(|fixture| {
        let (buffers, user_event) = (
            [fixture.create_counters()?, fixture.create_counters()?],
            fixture.create_user_event()?,
        );
        let (commands, handles) =
            record_advances(fixture, &buffers[0], MUTABLE | SIMULTANEOUS, [0, 7])?;
        fixture.queue.enqueue_after(&[&user_event]).marker()?;
        // The first half is blocked, and the second half runs concurrently with the updates.
        for key in 0..40u32 {
            if key == 20 {
                user_event.complete()?;
            }
            set_argument(&commands, handles[0], (1, &key))?;
            set_argument(&commands, handles[1], (0, &buffers[key as usize % 2]))?;
            commands.enqueue()?;
        }
        set_argument(&commands, handles[0], (1, &999u32))?;
        fixture
            .assert_advanced(&buffers[0], (0..20).flat_map(|index| [2 * index, 7, 2 * index + 1]));
        fixture.assert_advanced(&buffers[1], [7; 20]);
        Ok(())
    });
}

#[test]
fn simultaneous_replays_run_with_their_own_arguments() {
    run_on_both_replay_paths(|fixture| {
        let (queue, user_event) =
            (fixture.create_out_of_order_queue()?, fixture.create_user_event()?);
        let (first, second) = (fixture.create_counters()?, fixture.create_counters()?);
        let (commands, handles) = record_advances(fixture, &first, MUTABLE | SIMULTANEOUS, [1])?;
        let blocked_replay = queue.enqueue_after(&[&user_event]).replay(&commands)?;
        set_argument(&commands, handles[0], (0, &second))?;
        queue.enqueue_after(&[]).replay(&commands)?.wait()?;
        fixture.assert_advanced(&first, []);
        user_event.complete()?;
        blocked_replay.wait()?;
        fixture.assert_advanced(&first, [1]);
        fixture.assert_advanced(&second, [1]);
        Ok(())
    });
}

#[test]
fn update_that_creates_conflict_preserves_launch_order() {
    run_on_both_replay_paths(|fixture| {
        let (first, second) = (fixture.create_counters()?, fixture.create_counters()?);
        let commands = CommandBuffer::new(&[&fixture.queue], MUTABLE)?;
        let fast_kernel = fixture.create_advance_kernel(&second, 2)?;
        commands.launch(
            &fixture.create_delayed_advance_kernel(&first, 1, 20)?,
            COUNTER_COUNT,
            &[],
        )?;
        let (_, command) = commands.launch_mutable(&fast_kernel, COUNTER_COUNT, &[])?;
        commands.finalize()?;
        commands.enqueue()?;
        fixture.assert_advanced(&second, [2]);
        set_argument(&commands, command, (0, &first))?;
        commands.enqueue()?;
        // The kernel object is not affected.
        fixture.queue.launch(&fast_kernel, COUNTER_COUNT)?;
        fixture.assert_advanced(&first, [1, 1, 2]);
        fixture.assert_advanced(&second, [2, 2]);

        let destroyed = subscribe_to_destruction(&second)?;
        drop(second);
        wait_until("a replaced argument is freed", || destroyed.try_recv().is_ok());
        Ok(())
    });
}

#[test]
fn ranges_are_updated_and_queried() {
    run_on_both_replay_paths(|fixture| {
        let (data, commands) =
            (fixture.create_counters()?, CommandBuffer::new(&[&fixture.queue], MUTABLE)?);
        let (kernel, fields) =
            (fixture.create_advance_kernel(&data, 1)?, CL_MUTABLE_DISPATCH_UPDATABLE_FIELDS_KHR);
        let properties = [fields, 0b1_1111, 0];
        let command = record_launch_with_properties(&commands, &kernel, &properties)?;
        commands.finalize()?;
        let info = commands.command_info(command);
        let query_range = || {
            let names = CL_MUTABLE_DISPATCH_GLOBAL_WORK_OFFSET_KHR
                ..=CL_MUTABLE_DISPATCH_LOCAL_WORK_SIZE_KHR;
            names.map(|name| info.get_info_vec::<usize>(name)).collect::<Result<Vec<_>>>()
        };
        assert_eq!(query_handle(&info, CL_MUTABLE_COMMAND_COMMAND_QUEUE_KHR)?, fixture.queue.raw());
        assert_eq!(query_handle(&info, CL_MUTABLE_COMMAND_COMMAND_BUFFER_KHR)?, commands.raw());
        assert_eq!(query_handle(&info, CL_MUTABLE_DISPATCH_KERNEL_KHR)?, kernel.raw());
        assert_eq!(
            info.get_info::<cl_uint>(CL_MUTABLE_COMMAND_COMMAND_TYPE_KHR)?,
            CL_COMMAND_NDRANGE_KERNEL
        );
        assert_eq!(info.get_info_vec::<u64>(CL_MUTABLE_COMMAND_PROPERTIES_ARRAY_KHR)?, properties);
        assert_eq!(info.get_info::<cl_uint>(CL_MUTABLE_DISPATCH_DIMENSIONS_KHR)?, 1);
        assert_eq!(query_range()?, [[0], [COUNTER_COUNT], [0]]);
        assert_rejected! { CL_INVALID_VALUE: info.get_info::<u64>(0x7777); }

        let replay = || commands.enqueue().and_then(|()| fixture.queue.finish());
        replay()?;
        commands.update(&[MutableDispatchUpdate {
            command,
            arguments: &[],
            range: Some(NdRange::new([4]).with_local_size([2]).with_offset([2])),
        }])?;
        assert_eq!(query_range()?, [[2], [4], [2]]);
        replay()?;
        let mut offset_config = create_empty_config(command);
        offset_config.global_work_offset = &4;
        apply_config(&commands, offset_config)?;
        assert_eq!(query_range()?, [[4], [4], [2]]);
        replay()?;
        assert_eq!(fixture.read_buffer::<u32>(&data)?[..9], [1, 1, 4, 4, 13, 13, 4, 4, 1]);
        Ok(())
    });
}

#[test]
fn arguments_may_be_unset_until_update() {
    run_on_both_replay_paths(|fixture| {
        let (data, commands) =
            (fixture.create_counters()?, CommandBuffer::new(&[&fixture.queue], MUTABLE)?);
        let (unset_kernel, fields) =
            (fixture.create_kernel("advance", &[])?, CL_MUTABLE_DISPATCH_UPDATABLE_FIELDS_KHR);
        let size_properties = [fields, CL_MUTABLE_DISPATCH_GLOBAL_SIZE_KHR, 0];
        assert_rejected! { CL_INVALID_KERNEL_ARGS: record_launch_with_properties(&commands, &unset_kernel, &size_properties); }
        let command = record_launch_with_properties(
            &commands,
            &unset_kernel,
            &[fields, CL_MUTABLE_DISPATCH_ARGUMENTS_KHR, 0],
        )?;
        commands.finalize()?;
        for argument in [(0, &data as _), (1, &6u32 as _)] {
            assert_eq!(get_state(&commands)?, CL_COMMAND_BUFFER_STATE_FINALIZED_KHR);
            assert_rejected! { CL_INVALID_OPERATION: commands.enqueue(); }
            set_argument(&commands, command, argument)?;
        }
        assert_eq!(get_state(&commands)?, CL_COMMAND_BUFFER_STATE_EXECUTABLE_KHR);
        commands.enqueue()?;
        fixture.assert_advanced(&data, [6]);
        Ok(())
    });
}

#[test]
fn svm_arguments_and_execution_information_are_updated() {
    run_on_both_replay_paths(|fixture| {
        fixture.require_svm();
        let (data, memory) = (fixture.create_counters()?, svm::create_counters(fixture)?);
        let (pointers, address) = ([memory.raw()], fixture.create_buffer(&[memory.raw() as u64])?);
        let commands = CommandBuffer::new(&[&fixture.queue], MUTABLE)?;
        let indirect = fixture.create_kernel("advance_indirect", &[&address, &2u32, &0u32])?;
        let (_, first) = commands.launch_mutable(
            &fixture.create_advance_kernel(&data, 1)?,
            COUNTER_COUNT,
            &[],
        )?;
        let (_, second) = commands.launch_mutable(&indirect, COUNTER_COUNT, &[])?;
        commands.finalize()?;
        let argument =
            cl_mutable_dispatch_arg_khr { arg_index: 0, arg_size: 0, arg_value: memory.raw() };
        let svm_pointers_info = cl_mutable_dispatch_exec_info_khr {
            param_name: CL_KERNEL_EXEC_INFO_SVM_PTRS,
            param_value_size: size_of_val(&pointers),
            param_value: as_void_ptr(&pointers),
        };
        let mut configs = [first, second].map(create_empty_config);
        (configs[0].num_svm_args, configs[0].arg_svm_list) = (1, &argument);
        (configs[1].num_exec_infos, configs[1].exec_info_list) = (1, &svm_pointers_info);
        configs.into_iter().try_for_each(|config| apply_config(&commands, config))?;
        commands.enqueue()?;
        assert_eq!(svm::read_counters(fixture, &memory)?, compute_advanced_counters([1, 2]));
        fixture.assert_advanced(&data, []);
        Ok(())
    });
}
