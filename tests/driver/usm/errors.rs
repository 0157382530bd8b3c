//! The error codes of the extension.

use super::*;

#[test]
fn allocators_reject_invalid_arguments() {
    run_plain(|fixture| {
        const FLAGS: cl_properties = CL_MEM_ALLOC_FLAGS_INTEL;
        let (on_device, on_host) = (
            CL_MEM_ALLOC_INITIAL_PLACEMENT_DEVICE_INTEL,
            CL_MEM_ALLOC_INITIAL_PLACEMENT_HOST_INTEL,
        );
        let max_size = fixture.device.get_info::<usize>(CL_DEVICE_MAX_MEM_ALLOC_SIZE)?;
        for kind in fixture.require_usm()? {
            let allocate = |properties: &[_], size, alignment| {
                fixture.allocate_usm_with(kind, properties, size, alignment)
            };
            assert_rejected! {
                CL_INVALID_VALUE: allocate(&[0], 4, 3);
                CL_INVALID_VALUE: allocate(&[0], 4, 128 << 10);
                CL_INVALID_BUFFER_SIZE: allocate(&[0], 0, 0);
                CL_INVALID_BUFFER_SIZE: allocate(&[0], max_size + 1, 0);
                CL_INVALID_BUFFER_SIZE: allocate(&[0], usize::MAX, 0);
                CL_INVALID_PROPERTY: allocate(&[1, 0, 0], 4, 0);
                CL_INVALID_PROPERTY: allocate(&[FLAGS, 1 << 9, 0], 4, 0);
                CL_INVALID_PROPERTY: allocate(&[FLAGS, 1, FLAGS, 1, 0], 4, 0);
                CL_INVALID_PROPERTY: allocate(&[FLAGS, on_device | on_host, 0], 4, 0);
            }
            assert_eq!(allocate(&[FLAGS, on_host, 0], 4, 128).is_ok(), kind == UsmKind::Shared);
        }
        Ok(())
    });
}

#[test]
fn foreign_interior_and_freed_pointers_cannot_be_freed() {
    run_plain_and_discrete(|fixture| {
        fixture.require_usm()?;
        let (other, svm) = (Fixture::new()?, fixture.allocate_svm(4)?);
        let pointer = create_counters(fixture, UsmKind::Device)?;
        assert_rejected! {
            CL_INVALID_VALUE: other.free_usm(pointer);
            CL_INVALID_VALUE: other.read_usm::<u32>(pointer, 1);
            CL_INVALID_VALUE: fixture.free_usm(pointer.wrapping_byte_add(4));
            CL_INVALID_VALUE: fixture.free_usm(svm.raw());
            CL_INVALID_VALUE: fixture.free_usm_blocking(as_mut_void_ptr(&mut 0u32));
            CL_INVALID_CONTEXT: ext!(fixture => clMemFreeINTEL(null_mut(), pointer));
        }
        assert_advanced(fixture, pointer, []);
        fixture.free_usm(pointer)?;
        fixture.free_usm(null_mut())?;
        assert_rejected! {
            CL_INVALID_VALUE: fixture.free_usm(pointer);
            CL_INVALID_VALUE: fixture.free_usm_blocking(pointer);
        }
        Ok(())
    });
}

#[test]
fn commands_reject_pooled_freed_pointer() {
    run_on_discrete_backend(|fixture| {
        fixture.require_usm()?;
        let pointer = create_counters(fixture, UsmKind::Device)?;
        // The blocked marker keeps the memory from expiring.
        let (queue, user_event) = (fixture.create_in_order_queue()?, fixture.create_user_event()?);
        ext_enqueue!(fixture, queue.enqueue_after(&[&user_event]) => clEnqueueMemAdviseINTEL(pointer, 4, 0))?;
        fixture.free_usm(pointer)?;
        assert_rejected! {
            CL_INVALID_VALUE: fixture.read_usm::<u32>(pointer, 1);
            CL_INVALID_VALUE: ext_enqueue!(fixture, queue.enqueue() => clEnqueueMemsetINTEL(pointer, 0, 4));
        }
        Ok(user_event.complete()?)
    });
}

#[test]
fn commands_reject_invalid_arguments() {
    run_plain(|fixture| {
        fixture.require_usm()?;
        let (start, enqueue) =
            (create_counters(fixture, UsmKind::Device)?, || fixture.queue.enqueue());
        let fill = |pointer, pattern, pattern_size, size| ext_enqueue!(fixture, enqueue() => clEnqueueMemFillINTEL(pointer, pattern, pattern_size, size));
        let (pattern, kernel) = (as_void_ptr(&[0u8; 256]), fixture.create_kernel("advance", &[])?);
        let set_info = |name, size| cl!(clSetKernelExecInfo(kernel.raw(), name, size, pattern));
        assert_rejected! {
            CL_INVALID_VALUE: fill(null_mut(), pattern, 4, 4);
            CL_INVALID_VALUE: fill(start, null(), 4, 4);
            CL_INVALID_VALUE: fill(start.wrapping_byte_add(2), pattern, 4, 4);
            CL_INVALID_VALUE: fill(start, pattern, 3, 6);
            CL_INVALID_VALUE: fill(start, pattern, 256, 0);
            CL_INVALID_VALUE: fill(start, pattern, 4, 6);
            CL_INVALID_VALUE: fill(start, pattern, 4, SIZE + 4);
            CL_INVALID_VALUE: fixture.copy_usm(start, null(), 4);
            CL_INVALID_VALUE: fixture.copy_usm(start, pattern, SIZE + 1);
            CL_MEM_COPY_OVERLAP: fixture.copy_usm(start, start.wrapping_byte_add(4), 8);
            CL_INVALID_VALUE: ext_enqueue!(fixture, enqueue() => clEnqueueMigrateMemINTEL(start, 4, 1 << 7));
            CL_INVALID_VALUE: ext_enqueue!(fixture, enqueue() => clEnqueueMemAdviseINTEL(start, 4, 77));
            CL_INVALID_VALUE: get_allocation_info(fixture, start, CL_MEM_SIZE);
            CL_INVALID_ARG_INDEX: fixture.set_usm_arg(&kernel, 2, start);
            CL_INVALID_ARG_VALUE: fixture.set_usm_arg(&kernel, 1, start);
            CL_INVALID_VALUE: set_info(CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL, 7);
            CL_INVALID_VALUE: set_info(CL_KERNEL_EXEC_INFO_INDIRECT_DEVICE_ACCESS_INTEL, 1);
        }
        if fixture.device.get_info::<u64>(CL_DEVICE_SHARED_SYSTEM_MEM_CAPABILITIES_INTEL)? == 0 {
            assert_rejected! { CL_INVALID_VALUE: fill(as_mut_void_ptr(&mut 0u32), pattern, 4, 4); }
        }
        Ok(())
    });
}

#[test]
fn hidden_extension_has_no_queries_or_functions() {
    let setup = Setup::plain().with_variable("CLUTCH_EXTENSIONS", format!("-{USM_EXTENSION}"));
    run_with_setups([setup], |fixture| {
        assert!(fixture.get_extension_function("clDeviceMemAllocINTEL").is_null());
        assert_rejected! {
            CL_INVALID_VALUE: fixture.device.get_info::<u64>(CL_DEVICE_DEVICE_MEM_CAPABILITIES_INTEL);
        }
        Ok(())
    });
}
