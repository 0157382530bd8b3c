//! Sub-devices, contexts with several devices, and migration.

use crate::harness::*;

/// Returns a setup in which PoCL has two devices. Other vendors ignore the variable.
pub fn create_two_device_setup() -> Setup {
    Setup::plain().with_variable("POCL_DEVICES", "pthread pthread")
}

/// Creates a fixture with every device of `fixture`'s platform, and a queue on the last device.
pub fn create_platform_fixture(fixture: &Fixture) -> Result<(Fixture, Queue)> {
    let devices = fixture.device.platform()?.devices()?;
    let platform_fixture = Fixture::with_devices(&devices)?;
    let last_queue = Queue::new(&platform_fixture.context, devices[devices.len() - 1], 0)?;
    Ok((platform_fixture, last_queue))
}

/// Updates one buffer alternately from the fixture's queue and `other_queue`.
fn assert_queues_share_buffer(fixture: &Fixture, other_queue: &Queue) -> TestResult {
    let data = fixture.create_counters()?;
    let mut last_event = fixture.queue.enqueue_after(&[]).marker()?;
    let flags = [0, CL_MIGRATE_MEM_OBJECT_HOST];
    for (key, queue) in (0..12).zip([other_queue, &fixture.queue].into_iter().cycle()) {
        if let Some(&flags) = flags.get(key as usize % 3) {
            let builder = queue.enqueue_after(&[&last_event]);
            last_event = cl_enqueue!(builder => clEnqueueMigrateMemObjects(1, &data.raw(), flags))?;
        }
        last_event = queue
            .enqueue_after(&[&last_event])
            .launch(&fixture.create_advance_kernel(&data, key)?, COUNTER_COUNT)?;
    }
    last_event.wait()?;
    assert_eq!(
        other_queue.read_vec::<u32>(&data, COUNTER_COUNT)?,
        compute_advanced_counters(0..12)
    );
    Ok(())
}

#[test]
fn context_devices_share_buffers_events_and_programs() {
    let discrete = create_two_device_setup().with_variable("CLUTCH_TEST_BACKEND", "discrete");
    run_with_setups([create_two_device_setup(), discrete], |fixture| {
        let (platform_fixture, last_queue) = create_platform_fixture(fixture)?;
        let device_count = platform_fixture.context.devices()?.len();
        assert_queues_share_buffer(&platform_fixture, &last_queue)?;
        let devices = platform_fixture.context.devices()?;
        assert_eq!(platform_fixture.get_program()?.get_binaries()?.len(), devices.len());
        for device in devices.into_iter().filter(|device| *device != fixture.device) {
            assert_rejected! { CL_INVALID_DEVICE: Queue::new(&fixture.context, device, 0); }
        }
        drop(last_queue);
        platform_fixture.release_and_check_leaks()?;
        skip_unless(device_count > 1, "the platform has only one device");
        Ok(())
    });
}

#[test]
fn sub_devices_run_kernels_and_report_parent() {
    run_plain(|fixture| {
        let (parent, properties) = (fixture.device.raw(), [CL_DEVICE_PARTITION_EQUALLY, 1, 0]);
        let create_sub_devices = |capacity, devices, device_count| {
            cl!(clCreateSubDevices(parent, properties.as_ptr(), capacity, devices, device_count))
        };
        let partition_types =
            fixture.device.get_info_vec::<isize>(CL_DEVICE_PARTITION_PROPERTIES)?;
        let mut device_count = 0;
        if !partition_types.contains(&CL_DEVICE_PARTITION_EQUALLY) {
            assert_rejected! { CL_INVALID_VALUE: create_sub_devices(0, null_mut(), &raw mut device_count); }
            skip_test("the device cannot be partitioned equally");
        }
        create_sub_devices(0, null_mut(), &raw mut device_count)?;
        let mut handles = vec![null_mut(); device_count as usize];
        create_sub_devices(device_count, handles.as_mut_ptr(), null_mut())?;
        // SAFETY: the handles stay live until they are released below, and then with the context.
        let sub_devices =
            [handles[0], handles[handles.len() - 1]].map(|raw| unsafe { Device::from_raw(raw) });
        for sub_device in sub_devices {
            assert_eq!(query_handle(&sub_device, CL_DEVICE_PARENT_DEVICE)?, parent);
            assert_eq!(sub_device.platform()?, fixture.device.platform()?);
            assert_eq!(sub_device.get_info::<cl_uint>(CL_DEVICE_MAX_COMPUTE_UNITS)?, 1);
            assert_eq!(sub_device.get_info_vec::<isize>(CL_DEVICE_PARTITION_TYPE)?, properties);
        }
        let sub_device_fixture = Fixture::with_devices(&sub_devices)?;
        let second_queue = Queue::new(&sub_device_fixture.context, sub_devices[1], 0)?;
        assert_eq!(query_handle(&second_queue, CL_QUEUE_DEVICE)?, sub_devices[1].raw());
        assert_queues_share_buffer(&sub_device_fixture, &second_queue)?;
        drop(second_queue);
        sub_device_fixture.release_and_check_leaks()?;
        for handle in handles {
            cl!(clReleaseDevice(handle))?;
        }
        Ok(())
    });
}

/// OpenCV stores the device type in an `int`.
#[test]
fn sign_extended_device_type_selects_all_devices() {
    run_plain(|fixture| {
        let (platform, mut device_count) = (fixture.device.platform()?, 0);
        cl!(clGetDeviceIDs(platform.raw(), u64::MAX, 0, std::ptr::null_mut(), &mut device_count))?;
        assert_eq!(device_count as usize, platform.devices()?.len());
        Ok(())
    });
}

#[test]
fn device_timer_agrees_with_profiling() {
    run_plain(timers::check_timer_brackets_launch);
}
