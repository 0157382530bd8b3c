//! Queries return the application's handles and values, never the vendor's.

use crate::harness::*;

#[test]
fn queries_return_application_handles() {
    run_plain(|fixture| {
        let (device, context) = (fixture.device.raw(), fixture.context.raw());
        let platform = fixture.device.platform()?;
        assert!(
            Platform::list_all()?.contains(&platform)
                && platform.devices()?.contains(&fixture.device)
        );
        let (buffer, user_event, program) =
            (fixture.create_counters()?, fixture.create_user_event()?, fixture.get_program()?);
        let (sub_buffer, kernel) =
            (buffer.create_sub_buffer(0, 0, 16)?, fixture.create_advance_kernel(&buffer, 1)?);
        let launch = fixture.queue.enqueue_after(&[]).launch(&kernel, COUNTER_COUNT)?;
        let results = [
            (query_handle(&fixture.device, CL_DEVICE_PARENT_DEVICE), null_mut()),
            (query_handle(&fixture.context, CL_CONTEXT_DEVICES), device),
            (query_handle(&fixture.queue, CL_QUEUE_CONTEXT), context),
            (query_handle(&fixture.queue, CL_QUEUE_DEVICE), device),
            (query_handle(&*buffer, CL_MEM_CONTEXT), context),
            (query_handle(&*buffer, CL_MEM_HOST_PTR), null_mut()),
            (query_handle(&*buffer, CL_MEM_ASSOCIATED_MEMOBJECT), null_mut()),
            (query_handle(&*sub_buffer, CL_MEM_ASSOCIATED_MEMOBJECT), buffer.raw()),
            (query_handle(program, CL_PROGRAM_CONTEXT), context),
            (query_handle(program, CL_PROGRAM_DEVICES), device),
            (query_handle(&kernel, CL_KERNEL_CONTEXT), context),
            (query_handle(&kernel, CL_KERNEL_PROGRAM), program.raw()),
            (query_handle(&launch, CL_EVENT_CONTEXT), context),
            (query_handle(&launch, CL_EVENT_COMMAND_QUEUE), fixture.queue.raw()),
            (query_handle(&*user_event, CL_EVENT_CONTEXT), context),
            (query_handle(&*user_event, CL_EVENT_COMMAND_QUEUE), null_mut()),
        ];
        for (row, (result, expected)) in results.into_iter().enumerate() {
            assert_eq!(result?, expected, "row {row}");
        }

        let properties = [CL_CONTEXT_PLATFORM, platform.raw() as _, 0];
        let (device_type, user_data) = (CL_DEVICE_TYPE_ALL, null_mut());
        let context_from_type = cl_new!(Context: clCreateContextFromType(properties.as_ptr(), device_type, None, user_data))?;
        assert_eq!(context_from_type.get_info_vec::<isize>(CL_CONTEXT_PROPERTIES)?, properties);
        assert_eq!(context_from_type.devices()?, platform.devices()?);
        Ok(launch.wait()?)
    });
}

#[test]
fn queries_return_creation_parameters() {
    run_plain_and_discrete(|fixture| {
        let (alignment, flags) =
            (fixture.get_sub_buffer_alignment()?, CL_MEM_READ_ONLY | CL_MEM_HOST_WRITE_ONLY);
        let buffer = Buffer::new(&fixture.context, flags, 2 * alignment + 1)?;
        let sub_buffer = buffer.create_sub_buffer(0, alignment, 5)?;
        for (memory, size, offset) in [(&buffer, 2 * alignment + 1, 0), (&sub_buffer, 5, alignment)]
        {
            assert_eq!((memory.size()?, memory.get_info(CL_MEM_OFFSET)?), (size, offset));
            assert_eq!(memory.get_info::<cl_mem_flags>(CL_MEM_FLAGS)?, flags);
            assert_eq!(memory.get_info::<cl_uint>(CL_MEM_TYPE)?, CL_MEM_OBJECT_BUFFER);
        }

        let queue_flags = CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
        let property = [CL_QUEUE_PROPERTIES.into(), queue_flags];
        let queue = Queue::with_properties(&fixture.context, fixture.device, &[property])?;
        assert_eq!(queue.get_info::<u64>(CL_QUEUE_PROPERTIES)?, queue_flags);
        assert_eq!(
            queue.get_info_vec::<u64>(CL_QUEUE_PROPERTIES_ARRAY)?,
            [property[0], queue_flags, 0]
        );
        assert_eq!(fixture.queue.get_info::<u64>(CL_QUEUE_PROPERTIES)?, 0);
        assert_eq!(fixture.queue.get_info_vec::<u64>(CL_QUEUE_PROPERTIES_ARRAY)?, [0; 0]);

        let (large_buffer, enqueue) =
            (fixture.create_uninitialized_buffer(9 * MIB)?, || fixture.queue.enqueue_after(&[]));
        let (kernel, mut host_data) =
            (fixture.create_advance_kernel(&large_buffer, 1)?, vec![0u8; 9 * MIB]);
        assert_eq!(kernel.get_info::<cl_uint>(CL_KERNEL_NUM_ARGS)?, 2);
        let events = [
            (enqueue().write(&large_buffer, 0, &host_data)?, CL_COMMAND_WRITE_BUFFER),
            (enqueue().launch(&kernel, COUNTER_COUNT)?, CL_COMMAND_NDRANGE_KERNEL),
            (enqueue().fill(&large_buffer, 0u8, 0, 1)?, CL_COMMAND_FILL_BUFFER),
            (enqueue().copy((&large_buffer, 0), (&large_buffer, 1), 1)?, CL_COMMAND_COPY_BUFFER),
            (enqueue().marker()?, CL_COMMAND_MARKER),
            (enqueue().barrier()?, CL_COMMAND_BARRIER),
            (enqueue().read(&large_buffer, 0, &mut host_data)?, CL_COMMAND_READ_BUFFER),
        ];
        for (event, expected_type) in events {
            assert_eq!(event.get_info::<cl_uint>(CL_EVENT_COMMAND_TYPE)?, expected_type);
            assert_eq!(event.get_status()?, CL_COMPLETE);
        }
        let user_event = fixture.create_user_event()?;
        assert_eq!(user_event.get_info::<cl_uint>(CL_EVENT_COMMAND_TYPE)?, CL_COMMAND_USER);
        assert_eq!(user_event.get_status()?, CL_SUBMITTED);
        Ok(())
    });
}

#[test]
fn device_identity_queries_match_vendor() {
    run_with_setups([Setup::with_vendor_platforms()], |fixture| {
        let vendor = fixture.create_vendor_fixture()?.device;
        let (platform, vendor_platform) = (fixture.device.platform()?, vendor.platform()?);
        assert_eq!(
            platform.get_info_string(CL_PLATFORM_VENDOR)?,
            vendor_platform.get_info_string(CL_PLATFORM_VENDOR)?
        );
        for name in [
            CL_DEVICE_VENDOR,
            CL_DEVICE_VENDOR_ID,
            CL_DEVICE_TYPE,
            CL_DEVICE_MAX_COMPUTE_UNITS,
            CL_DEVICE_MAX_WORK_GROUP_SIZE,
            CL_DEVICE_LOCAL_MEM_SIZE,
        ] {
            let results = [fixture.device, vendor].map(|device| device.get_info_vec::<u8>(name));
            assert_eq!(results[0], results[1], "query {name:#x}");
        }
        let version = vendor.get_info_string(CL_DRIVER_VERSION)?;
        let expected = format!("{version} Clutch {}", env!("CARGO_PKG_VERSION"));
        assert_eq!(fixture.device.get_info_string(CL_DRIVER_VERSION)?, expected);

        let get_compute_capability = |device: Device| {
            let result = device.get_info::<cl_uint>(CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV);
            result.map_err(|error| error.code())
        };
        assert_eq!(get_compute_capability(fixture.device), get_compute_capability(vendor));
        Ok(())
    });
}

#[test]
fn pipes_and_timers_match_reported_support() {
    run_plain(|fixture| {
        let (context, device) = (fixture.context.raw(), fixture.device.raw());
        let create_pipe = || cl_new!(Memory: clCreatePipe(context, 0, 4, 8, null()));
        if fixture.device.get_info(CL_DEVICE_PIPE_SUPPORT) == Ok(CL_TRUE) {
            assert_eq!(create_pipe()?.get_info::<cl_uint>(CL_MEM_TYPE)?, CL_MEM_OBJECT_PIPE);
        } else {
            assert_rejected! { CL_INVALID_OPERATION: create_pipe(); }
        }

        let (mut device_time, mut first_host_time, mut second_host_time) = (0, 0, 0);
        let resolution = fixture.device.platform()?.get_info(CL_PLATFORM_HOST_TIMER_RESOLUTION);
        if resolution.unwrap_or(0u64) > 0 {
            cl!(clGetDeviceAndHostTimer(device, &mut device_time, &mut first_host_time))?;
            sleep_for_state_change();
            cl!(clGetHostTimer(device, &mut second_host_time))?;
            assert!(device_time > 0 && first_host_time < second_host_time);
        } else {
            assert_rejected! { CL_INVALID_OPERATION: cl!(clGetHostTimer(device, &mut second_host_time)); }
        }
        Ok(())
    });
}
