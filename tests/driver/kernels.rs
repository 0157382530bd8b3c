//! Kernel arguments, launch shapes, `printf` and native kernels.

use std::ffi::c_void;

use crate::harness::*;

pub const PRINTF_SOURCE: &str =
    r#"kernel void greet(uint number) { printf("greeting %u from %s\n", number, "a kernel"); }"#;

#[test]
fn ulong_equal_to_handle_is_passed_unchanged() {
    run_plain(|fixture| {
        let (out, other_buffer) = (fixture.create_buffer(&[0u64; 2])?, fixture.create_counters()?);
        let binary = &fixture.get_program()?.get_binaries()?[0];
        // A program from a binary may have no argument information.
        let reloaded = Program::from_binary(&fixture.context, fixture.device, binary)?;
        reloaded.build("")?;
        for program in [fixture.get_program()?, &reloaded] {
            let kernel = program.create_kernel("store_value")?;
            for value in [other_buffer.raw(), out.raw(), fixture.queue.raw(), null_mut()] {
                kernel.set_args(&[&out, &(value as u64), &other_buffer])?;
                fixture.queue.launch(&kernel, 1)?;
                assert_eq!(fixture.read_buffer::<u64>(&out)?, [value as u64, 1]);
            }
        }
        Ok(())
    });
}

#[test]
fn buffer_argument_accepts_null_handle_and_null_pointer() {
    run_plain(|fixture| {
        let (out, null_buffer): (_, cl_mem) = (fixture.create_buffer(&[0u64; 2])?, null_mut());
        let kernel = fixture.create_kernel("store_value", &[&out, &5u64])?;
        for (value, expected_presence) in
            [(as_void_ptr(&null_buffer), 0), (as_void_ptr(&out), 1), (null(), 0)]
        {
            cl!(clSetKernelArg(kernel.raw(), 2, size_of::<cl_mem>(), value))?;
            fixture.queue.launch(&kernel, 1)?;
            assert_eq!(fixture.read_buffer::<u64>(&out)?, [5, expected_presence]);
        }
        Ok(())
    });
}

#[test]
fn launch_captures_arguments_at_enqueue() {
    run_plain_and_discrete(|fixture| {
        let (buffers, user_event) = (
            [fixture.create_counters()?, fixture.create_counters()?],
            fixture.create_user_event()?,
        );
        let kernel = fixture.create_kernel("advance", &[])?;
        fixture.queue.enqueue_after(&[&user_event]).marker()?;
        for key in 0..40 {
            kernel.set_args(&[&buffers[key as usize % 2], &key])?;
            fixture.queue.launch(&kernel, COUNTER_COUNT)?;
        }
        let clone = cl_new!(Kernel: clCloneKernel(kernel.raw()))?;
        kernel.set_args(&[&buffers[0], &99u32])?;
        fixture.queue.launch(&clone, COUNTER_COUNT)?;
        user_event.complete()?;
        fixture.assert_advanced(&buffers[0], (0..40).step_by(2));
        fixture.assert_advanced(&buffers[1], (1..40).step_by(2).chain([39]));
        Ok(())
    });
}

#[test]
fn launches_honor_offsets_required_sizes_and_tasks() {
    run_plain(|fixture| {
        let data = fixture.create_counters()?;
        let (kernel, required_size_kernel) = (
            fixture.create_advance_kernel(&data, 1)?,
            fixture.create_kernel("store_required_local_size", &[&data])?,
        );
        let work_group_info = required_size_kernel.work_group_info(fixture.device);
        let required_size =
            work_group_info.get_info::<[usize; 3]>(CL_KERNEL_COMPILE_WORK_GROUP_SIZE)?;
        assert_eq!(required_size, [4, 1, 1]);
        fixture.queue.launch(&required_size_kernel, NdRange::new([8]).with_local_size([4]))?;
        fixture.queue.launch(&kernel, NdRange::new([3]).with_offset([7]))?;
        cl_enqueue!(fixture.queue.enqueue() => clEnqueueTask(kernel.raw()))?;
        let expected = [13, 4, 4, 4, 4, 4, 4, 13, 1, 1, 0];
        assert_eq!(fixture.read_buffer::<u32>(&data)?[..11], expected);
        Ok(())
    });
}

#[test]
fn printf_output_appears_once_in_order_after_finish() {
    run_plain_and_discrete(|fixture| {
        let kernel = Program::build_from_source(&fixture.context, PRINTF_SOURCE, "")?
            .create_kernel("greet")?;
        for number in 0..5u32 {
            kernel.set_arg(0, &number)?;
            fixture.queue.launch(&kernel, 1)?;
        }
        fixture.queue.finish()?;
        assert_eq!(read_printed_numbers(), [0, 1, 2, 3, 4]);
        Ok(())
    });
}

/// Returns the numbers that the `greet` kernel has printed. Standard output is redirected to the
/// log file.
pub fn read_printed_numbers() -> Vec<u32> {
    // SAFETY: a null argument flushes every stream.
    unsafe { libc::fflush(null_mut()) };
    let parse_number = |line: &str| {
        let rest = line.strip_prefix("greeting ")?;
        rest.strip_suffix(" from a kernel")?.parse().ok()
    };
    log::read_log().lines().filter_map(parse_number).collect()
}

#[test]
fn native_kernel_receives_argument_copy_and_buffer_addresses() {
    #[repr(C)]
    struct Arguments {
        key: u32,
        data: *mut c_void,
    }
    unsafe extern "C" fn advance_counters(arguments: *mut c_void) {
        // SAFETY: `arguments` is a copy of the test's `Arguments`, with the counters' address in
        // `data`.
        let (key, data) = unsafe {
            let arguments = arguments.cast::<Arguments>().read_unaligned();
            (arguments.key, &mut *arguments.data.cast::<[u32; COUNTER_COUNT]>())
        };
        *data = data.map(|value| value * 3 + key);
    }
    run_plain(|fixture| {
        let (data, user_event) = (fixture.create_counters()?, fixture.create_user_event()?);
        let mut arguments = Arguments { key: 2, data: data.raw() };
        let enqueue_native = |arguments: &mut Arguments| {
            let mut buffer_location = as_void_ptr(&arguments.data);
            cl_enqueue!(fixture.queue.enqueue() => clEnqueueNativeKernel(
                Some(advance_counters), as_mut_void_ptr(arguments), size_of::<Arguments>(), 1, &data.raw(), &raw mut buffer_location
            ))
        };
        let capabilities =
            fixture.device.get_info::<cl_bitfield>(CL_DEVICE_EXECUTION_CAPABILITIES)?;
        if capabilities & CL_EXEC_NATIVE_KERNEL == 0 {
            assert_rejected! { CL_INVALID_OPERATION: enqueue_native(&mut arguments); }
            skip_test("the device has no native kernels");
        }
        fixture
            .queue
            .enqueue_after(&[&user_event])
            .launch(&fixture.create_advance_kernel(&data, 1)?, COUNTER_COUNT)?;
        enqueue_native(&mut arguments)?;
        arguments.key = 3;
        enqueue_native(&mut arguments)?;
        user_event.complete()?;
        fixture.assert_advanced(&data, [1, 2, 3]);
        assert_eq!(arguments.data, data.raw());
        Ok(())
    });
}

#[test]
fn argument_info_is_available_with_build_option() {
    run_plain(|fixture| {
        let program =
            Program::build_from_source(&fixture.context, KERNEL_SOURCE, "-cl-kernel-arg-info")?;
        let kernel = program.create_kernel("blend_constant")?;
        let query_arg_info = |index, name| {
            let (mut value, mut size) = (vec![0u8; 64], 0);
            let value_pointer = as_mut_void_ptr(&mut value[..]);
            cl!(clGetKernelArgInfo(kernel.raw(), index, name, 64, value_pointer, &mut size))
                .map(|()| value[..size].to_vec())
        };
        assert_eq!(query_arg_info(1, CL_KERNEL_ARG_NAME)?, b"source\0");
        assert_eq!(query_arg_info(2, CL_KERNEL_ARG_TYPE_NAME)?, b"uint\0");
        let address_qualifier = query_arg_info(1, CL_KERNEL_ARG_ADDRESS_QUALIFIER)?;
        assert_eq!(address_qualifier, CL_KERNEL_ARG_ADDRESS_CONSTANT.to_ne_bytes());
        assert_rejected! { CL_INVALID_ARG_INDEX: query_arg_info(4, CL_KERNEL_ARG_NAME); }

        let kernel = program.create_kernel("blend_local")?;
        kernel.set_arg(4, &LocalMemory(1000))?;
        kernel.set_arg(5, &LocalMemory(2000))?;
        let info = kernel.work_group_info(fixture.device);
        let local_memory_size = info.get_info::<u64>(CL_KERNEL_LOCAL_MEM_SIZE)?;
        assert!(
            (3000..4000).contains(&local_memory_size),
            "{local_memory_size} bytes of local memory"
        );
        Ok(())
    });
}

/// Rusticl on llvmpipe corrupts its heap if two of its queues run one kernel concurrently.
#[test]
fn kernel_launches_concurrently_on_out_of_order_queue() {
    run_plain(|fixture| {
        const SOURCE: &str = "kernel void add(global uint *sums) {
            for (uint i = 0; i < STEP; i++) atomic_inc(&sums[get_global_id(0)]);
        }";
        const LAUNCHES_PER_BUFFER: u32 = 50;
        let queue = fixture.create_out_of_order_queue()?;
        for step in 1..=6 {
            let program =
                Program::build_from_source(&fixture.context, SOURCE, &format!("-DSTEP={step}"))?;
            let kernel = program.create_kernel("add")?;
            let buffers = (0..8).map(|_| fixture.create_counters()).collect::<Result<Vec<_>>>()?;
            for _ in 0..LAUNCHES_PER_BUFFER {
                for buffer in &buffers {
                    kernel.set_arg(0, buffer)?;
                    queue.launch(&kernel, COUNTER_COUNT)?;
                    queue.flush()?;
                }
                queue.enqueue_after(&[]).barrier()?;
            }
            queue.finish()?;
            for buffer in &buffers {
                assert_eq!(
                    fixture.read_buffer::<u32>(buffer)?,
                    [step * LAUNCHES_PER_BUFFER; COUNTER_COUNT]
                );
            }
        }
        Ok(())
    });
}
