//! USM, fine-grained SVM and buffer device addresses.

use std::ffi::CStr;

use crate::harness::*;
use crate::mock::*;

const SIZE: usize = 4 * COUNTER_COUNT;

#[test]
fn device_reports_capabilities_of_selected_backend() {
    let test = isolate_test(|| {
        let device = list_devices(true)?[0];
        let extensions = device.get_info_string(CL_DEVICE_EXTENSIONS)?;
        let query = |name| device.get_info::<cl_bitfield>(name).ok();
        println!(
            "extensions {:?}, SVM {:?}, device {:?}, host {:?}",
            [USM_EXTENSION, DEVICE_ADDRESS_EXTENSION].map(|name| extensions.contains(name)),
            query(CL_DEVICE_SVM_CAPABILITIES),
            query(CL_DEVICE_DEVICE_MEM_CAPABILITIES_INTEL),
            query(CL_DEVICE_HOST_MEM_CAPABILITIES_INTEL)
        );
        Ok(())
    });
    let opencl = || create_mock_setup().with_variable("CLUTCH_BACKEND", "opencl");
    let vendor_only = "[false, false], SVM Some(1), device None, host None";
    for (setup, expected) in [
        (create_mock_setup(), "[true, true], SVM Some(3), device Some(3), host Some(7)"),
        (create_mock_setup().with_variable("MOCK_HIDES_DEVICE", "1"), vendor_only),
        (opencl(), vendor_only),
        (
            opencl().with_variable("CLUTCH_EXTENSIONS", format!("+{USM_EXTENSION}")),
            "[true, false], SVM Some(1), device Some(3), host Some(0)",
        ),
    ] {
        let output = test.run(&setup);
        assert!(output.contains(expected), "expected {expected} in {output}");
    }
}

#[test]
fn context_fails_rather_than_lose_reported_capabilities() {
    let test = isolate_test(|| {
        let devices = list_devices(true)?;
        inject_error(c"cuStreamCreate", 0, CUDA_ERROR_OUT_OF_MEMORY);
        assert!(Context::new(&devices).is_err());
        Context::new(&devices)?;
        Ok(())
    });
    test.run(&create_mock_setup());
}

#[test]
fn each_kind_uses_its_allocator_and_is_pooled() {
    run_mocked(|fixture| {
        let allocators: [(_, &CStr); 3] = [
            (UsmKind::Device, c"cuMemAlloc_v2"),
            (UsmKind::Host, c"cuMemHostAlloc"),
            (UsmKind::Shared, c"cuMemAllocManaged"),
        ];
        for (kind, allocator) in allocators {
            let call_count = get_counter(allocator);
            fixture.free_usm(fixture.allocate_usm(kind, SIZE)?)?;
            let pointer = fixture.allocate_usm(kind, SIZE)?;
            assert_eq!(get_counter(allocator), call_count + 1, "{kind:?}");

            ext_enqueue!(fixture, fixture.queue.enqueue() => clEnqueueMemFillINTEL(pointer, as_void_ptr(&1u32), 4, SIZE))?;
            let kernel = fixture.create_kernel("advance", &[])?;
            fixture.set_usm_arg(&kernel, 0, pointer.wrapping_byte_add(SIZE / 2))?;
            kernel.set_arg(1, &2u32)?;
            allow_indirect_access(&kernel)?;
            fixture.queue.launch(&kernel, COUNTER_COUNT / 2)?;
            let expected = [[1u32; COUNTER_COUNT / 2], [5; COUNTER_COUNT / 2]].concat();
            for (other_kind, _) in allocators {
                let copy = fixture.allocate_usm(other_kind, SIZE)?;
                fixture.copy_usm(copy, pointer, SIZE)?;
                assert_eq!(fixture.read_usm::<u32>(copy, COUNTER_COUNT)?, expected);
            }
        }
        Ok(())
    });
}

#[test]
fn managed_memory_never_exceeds_free_memory() {
    run_mocked(|fixture| {
        set_counter(c"reserved_size", (1000 * MIB) as _);
        let first = fixture.allocate_usm(UsmKind::Shared, 16 * MIB)?;
        assert_rejected! { CL_OUT_OF_RESOURCES: fixture.allocate_usm(UsmKind::Shared, 15 * MIB); }
        fixture.free_usm(first)?;
        fixture.allocate_usm(UsmKind::Shared, 15 * MIB)?;
        Ok(())
    });
}

#[test]
fn only_shared_allocations_are_prefetched() {
    run_mocked(|fixture| {
        for kind in fixture.require_usm()? {
            let pointer = fixture.allocate_usm(kind, SIZE)?;
            for (size, flags) in [(SIZE, 0), (8, CL_MIGRATE_MEM_OBJECT_HOST)] {
                ext_enqueue!(fixture, fixture.queue.enqueue() => clEnqueueMigrateMemINTEL(pointer, size, flags))?;
            }
        }
        fixture.queue.finish()?;
        let sizes = [c"prefetched_to_device", c"prefetched_to_host"].map(get_counter);
        assert_eq!(sizes, [SIZE as _, 8]);
        Ok(())
    });
}

#[test]
fn fine_grained_svm_needs_no_map() {
    run_mocked(|fixture| {
        let memory = Svm::new(&fixture.context, CL_MEM_SVM_FINE_GRAIN_BUFFER, SIZE)?;
        let (words, kernel) =
            (memory.raw().cast::<[u32; COUNTER_COUNT]>(), fixture.create_kernel("advance", &[])?);
        // SAFETY: the memory is fine-grained, and no command is running.
        unsafe { words.write([1; COUNTER_COUNT]) };
        kernel.set_svm_arg(0, &memory)?;
        kernel.set_arg(1, &2u32)?;
        fixture.queue.launch(&kernel, COUNTER_COUNT)?;
        fixture.queue.finish()?;
        // SAFETY: as above.
        assert_eq!(unsafe { words.read() }, [5; COUNTER_COUNT]);
        let with_atomics = CL_MEM_SVM_FINE_GRAIN_BUFFER | CL_MEM_SVM_ATOMICS;
        assert!(Svm::new(&fixture.context, with_atomics, SIZE).is_err());
        Ok(())
    });
}

#[test]
fn addressed_buffer_is_device_memory() {
    run_mocked(|fixture| {
        let mut contents = [0u32; COUNTER_COUNT];
        let (buffer, address) =
            fixture.create_addressed_buffer(CL_MEM_COPY_HOST_PTR, &mut contents)?;
        let kernel = fixture.create_kernel("advance", &[])?;
        ext!(fixture => clSetKernelArgDevicePointerEXT(kernel.raw(), 0, address))?;
        kernel.set_arg(1, &2u32)?;
        fixture.queue.launch(&kernel, COUNTER_COUNT)?;
        fixture.assert_advanced(&buffer, [2]);
        assert_eq!(get_counter(c"cuMemAllocManaged"), 0);
        Ok(())
    });
}
