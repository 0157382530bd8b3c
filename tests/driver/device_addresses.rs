//! `cl_ext_buffer_device_address`.

use crate::harness::*;

fn create_pointer_kernel(fixture: &Fixture, address: u64, key: u32) -> Result<Kernel> {
    let kernel = fixture.create_kernel("advance", &[])?;
    ext!(fixture => clSetKernelArgDevicePointerEXT(kernel.raw(), 0, address))?;
    kernel.set_arg(1, &key).map(|()| kernel)
}

#[test]
fn handle_pointer_and_stored_address_alias_in_order() {
    run_plain_and_discrete(|fixture| {
        fixture.require_extension(DEVICE_ADDRESS_EXTENSION)?;
        let rounds = fixture.compute_iteration_count(5)?;
        for flags in [CL_MEM_COPY_HOST_PTR, CL_MEM_USE_HOST_PTR] {
            let mut host = [0u32; COUNTER_COUNT];
            let (buffer, address) = fixture.create_addressed_buffer(flags, &mut host)?;
            let stored = fixture.create_buffer(&[address])?;
            let indirect = fixture.create_kernel("advance_indirect", &[&stored, &1u32, &rounds])?;
            let name = CL_KERNEL_EXEC_INFO_DEVICE_PTRS_EXT;
            cl!(clSetKernelExecInfo(indirect.raw(), name, 8, as_void_ptr(&address)))?;
            let by_handle = fixture.create_delayed_advance_kernel(&buffer, 2, 5)?;
            let by_pointer = create_pointer_kernel(fixture, address, 3)?;
            for kernel in [&indirect, &by_handle, &by_pointer].repeat(2) {
                fixture.queue.launch(kernel, COUNTER_COUNT)?;
            }
            let mut mapping = fixture.queue.map::<u32>(&buffer, CL_MAP_WRITE, 0, COUNTER_COUNT)?;
            assert_eq!(mapping[..], compute_advanced_counters([1, 2, 3].repeat(2)));
            assert_eq!(mapping.as_ptr() == host.as_ptr(), flags == CL_MEM_USE_HOST_PTR);
            mapping.fill(0);
            drop(mapping);
            fixture.queue.launch(&by_pointer, COUNTER_COUNT)?;
            fixture.assert_advanced(&buffer, [3]);
        }
        Ok(())
    });
}

#[test]
fn sub_buffer_address_includes_origin() {
    run_plain(|fixture| {
        fixture.require_extension(DEVICE_ADDRESS_EXTENSION)?;
        let origin = fixture.get_sub_buffer_alignment()?;
        let mut contents = vec![0u32; origin / 4 + COUNTER_COUNT];
        let (buffer, address) =
            fixture.create_addressed_buffer(CL_MEM_COPY_HOST_PTR, &mut contents)?;
        let (kind, region) = (CL_BUFFER_CREATE_TYPE_REGION, [origin, 4 * COUNTER_COUNT]);
        let part = Buffer(
            cl_new!(Memory: clCreateSubBuffer(buffer.raw(), 0, kind, as_void_ptr(&region)))?,
        );
        let part_address = part.get_info::<u64>(CL_MEM_DEVICE_ADDRESS_EXT)?;
        assert_eq!(part_address, address + origin as u64);
        fixture.queue.launch(&create_pointer_kernel(fixture, part_address, 7)?, COUNTER_COUNT)?;
        fixture.assert_advanced(&part, [7]);
        Ok(())
    });
}

#[test]
fn released_buffer_outlives_launch_by_address() {
    run_plain_and_discrete(|fixture| {
        fixture.require_extension(DEVICE_ADDRESS_EXTENSION)?;
        let (buffer, address) =
            fixture.create_addressed_buffer(CL_MEM_COPY_HOST_PTR, &mut [0; COUNTER_COUNT])?;
        let (kernel, user_event) =
            (create_pointer_kernel(fixture, address, 1)?, fixture.create_user_event()?);
        let launch = fixture.queue.enqueue_after(&[&user_event]).launch(&kernel, COUNTER_COUNT)?;
        let destroyed = subscribe_to_destruction(&buffer)?;
        drop(buffer);
        assert_blocked(&launch);
        assert!(destroyed.try_recv().is_err());
        user_event.complete()?;
        wait_until("the buffer is destroyed", || destroyed.try_recv().is_ok());
        Ok(launch.wait()?)
    });
}

#[test]
fn invalid_arguments_are_rejected() {
    run_plain(|fixture| {
        fixture.require_extension(DEVICE_ADDRESS_EXTENSION)?;
        let create = |value| {
            let (context, properties) =
                (fixture.context.raw(), [CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT, value, 0]);
            cl_new!(Memory: clCreateBufferWithProperties(context, properties.as_ptr(), 0, 4, null_mut()))
        };
        let (unaddressed, kernel) = (create(0)?, fixture.create_kernel("advance", &[])?);
        assert_rejected! {
            CL_INVALID_PROPERTY: create(2);
            CL_INVALID_OPERATION: unaddressed.get_info::<u64>(CL_MEM_DEVICE_ADDRESS_EXT);
            CL_INVALID_ARG_INDEX: ext!(fixture => clSetKernelArgDevicePointerEXT(kernel.raw(), 1, 0));
            CL_INVALID_ARG_INDEX: ext!(fixture => clSetKernelArgDevicePointerEXT(kernel.raw(), 2, 0));
        }
        Ok(())
    });
}
