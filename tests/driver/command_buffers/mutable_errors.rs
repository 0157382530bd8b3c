//! Invalid updates are rejected and have no effect.

use clutch_client::{Argument, MutableDispatchUpdate};

use super::*;

#[test]
fn update_is_atomic() {
    run_on_both_replay_paths(|fixture| {
        let (data, other) = (fixture.create_counters()?, fixture.create_counters()?);
        let (commands, handles) = record_advances(fixture, &data, MUTABLE, [1, 2])?;
        let (_other_commands, other_handles) = record_advances(fixture, &data, MUTABLE, [3])?;
        let update_after_valid_config = |command, argument: (cl_uint, &dyn Argument), range| {
            let valid_update = MutableDispatchUpdate {
                command: handles[0],
                arguments: &[(1, &50u32)],
                range: Some(NdRange::new([2])),
            };
            let arguments = &[(0, &other as _), argument];
            commands.update(&[valid_update, MutableDispatchUpdate { command, arguments, range }])
        };
        let (second, key): (_, (_, &dyn Argument)) = (handles[1], (1, &60u32));
        commands.enqueue()?;
        fixture.queue.finish()?;
        assert_rejected! {
            CL_INVALID_ARG_INDEX: update_after_valid_config(second, (2, &0u32), None);
            CL_INVALID_ARG_SIZE: update_after_valid_config(second, (1, &[0u32; 4]), None);
            CL_INVALID_MEM_OBJECT: update_after_valid_config(second, (0, &(fixture.queue.raw() as u64)), None);
            CL_INVALID_GLOBAL_OFFSET: update_after_valid_config(second, key, Some(NdRange::new([COUNTER_COUNT]).with_offset([usize::MAX])));
            CL_INVALID_OPERATION: update_after_valid_config(second, key, Some(NdRange::new([4, 4])));
            CL_INVALID_MUTABLE_COMMAND_KHR: update_after_valid_config(other_handles[0], key, None);
            CL_INVALID_MUTABLE_COMMAND_KHR: update_after_valid_config(MutableCommand(null_mut()), key, None);
        }
        let first = commands.command_info(handles[0]);
        assert_eq!(
            first.get_info::<usize>(CL_MUTABLE_DISPATCH_GLOBAL_WORK_SIZE_KHR)?,
            COUNTER_COUNT
        );
        commands.enqueue()?;
        fixture.assert_advanced(&data, [1, 2, 1, 2]);
        fixture.assert_advanced(&other, []);
        Ok(())
    });
}

#[test]
fn only_declared_fields_are_updatable() {
    run_plain(|fixture| {
        let (data, commands) =
            (fixture.create_counters()?, CommandBuffer::new(&[&fixture.queue], MUTABLE)?);
        let (kernel, (immutable, _)) =
            (fixture.create_advance_kernel(&data, 1)?, record_advances(fixture, &data, 0, [1])?);
        let immutable_command = record_launch_with_properties(
            &commands,
            &kernel,
            &[CL_MUTABLE_DISPATCH_UPDATABLE_FIELDS_KHR, 0, 0],
        )?;
        let (_, mutable_command) = commands.launch_mutable(&kernel, COUNTER_COUNT, &[])?;
        let no_additional_groups = CL_MUTABLE_DISPATCH_ASSERT_NO_ADDITIONAL_WORK_GROUPS_KHR;
        assert_rejected! {
            CL_INVALID_VALUE: record_launch_with_properties(&commands, &kernel, &[CL_MUTABLE_DISPATCH_ASSERTS_KHR, no_additional_groups, 0]);
            CL_INVALID_OPERATION: apply_config(&commands, create_empty_config(mutable_command));
        }
        commands.finalize()?;

        let apply_edited_config = |command, edit: fn(&mut cl_mutable_dispatch_config_khr)| {
            let mut config = create_empty_config(command);
            edit(&mut config);
            apply_config(&commands, config)
        };
        let update = |count, config_types, mut config| khr!(commands.api() => clUpdateMutableCommandsKHR(commands.raw(), count, config_types, &mut config));
        let (config_type, unchanged) =
            (CL_STRUCTURE_TYPE_MUTABLE_DISPATCH_CONFIG_KHR, create_empty_config(mutable_command));
        assert_rejected! {
            CL_INVALID_OPERATION: immutable.update(&[]);
            CL_INVALID_OPERATION: set_argument(&commands, immutable_command, (1, &2u32));
            CL_INVALID_OPERATION: apply_edited_config(immutable_command, |config| config.global_work_offset = &1);
            CL_INVALID_OPERATION: apply_edited_config(immutable_command, |config| config.global_work_size = &1);
            CL_INVALID_OPERATION: apply_edited_config(immutable_command, |config| config.local_work_size = &1);
            CL_INVALID_VALUE: apply_edited_config(mutable_command, |config| config.num_args = 1);
            CL_INVALID_VALUE: apply_edited_config(mutable_command, |config| config.num_svm_args = 1);
            CL_INVALID_VALUE: apply_edited_config(mutable_command, |config| config.num_exec_infos = 1);
            CL_INVALID_VALUE: update(1, null(), as_void_ptr(&unchanged));
            CL_INVALID_VALUE: update(0, &raw const config_type, as_void_ptr(&unchanged));
            CL_INVALID_VALUE: update(1, &0x7777, as_void_ptr(&unchanged));
            CL_INVALID_VALUE: update(1, &raw const config_type, null());
            CL_INVALID_MUTABLE_COMMAND_KHR:
                commands.command_info(MutableCommand(null_mut())).get_info::<u32>(CL_MUTABLE_DISPATCH_DIMENSIONS_KHR);
        }
        commands.enqueue()?;
        fixture.assert_advanced(&data, [1, 1]);
        Ok(())
    });
}
