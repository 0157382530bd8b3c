//! Which of the extensions are reported, with their queries and entry points.

use super::api::*;
use super::*;

const EXTENSIONS: [&str; 8] = [
    "cl_khr_semaphore",
    "cl_khr_external_semaphore",
    "cl_khr_external_semaphore_opaque_fd",
    "cl_khr_external_semaphore_sync_fd",
    "cl_khr_external_memory",
    "cl_khr_external_memory_opaque_fd",
    "cl_khr_external_memory_dma_buf",
    "cl_nv_create_buffer",
];

const FUNCTIONS: [&str; 5] = [
    "clEnqueueWaitSemaphoresKHR",
    "clGetSemaphoreHandleForTypeKHR",
    "clReImportSemaphoreSyncFdKHR",
    "clEnqueueAcquireExternalMemObjectsKHR",
    "clCreateBufferNV",
];

fn get_reported_extensions(fixture: &Fixture) -> Result<Vec<&'static str>> {
    let device_extensions = fixture.device.extensions()?;
    let platform_extensions = fixture.device.platform()?.get_info_string(CL_PLATFORM_EXTENSIONS)?;
    let is_reported = |name: &&str| {
        let is_on_device = device_extensions.iter().any(|other| other == name);
        assert_eq!(
            is_on_device,
            platform_extensions.split(' ').any(|other| other == *name),
            "{name}"
        );
        is_on_device
    };
    Ok(EXTENSIONS.into_iter().filter(is_reported).collect())
}

fn get_available_functions() -> Vec<&'static str> {
    FUNCTIONS.into_iter().filter(|name| !get_function_address(name).is_null()).collect()
}

#[test]
fn vendor_extensions_are_reported() {
    run_mocked_with([Setup::plain()], |fixture| {
        assert_eq!(
            (get_reported_extensions(fixture)?, get_available_functions()),
            (EXTENSIONS.into(), FUNCTIONS.into())
        );
        let handle_types =
            fixture.device.get_info_vec::<cl_uint>(CL_DEVICE_SEMAPHORE_EXPORT_HANDLE_TYPES_KHR)?;
        assert_eq!(handle_types, [OPAQUE_FD as cl_uint, SYNC_FD as cl_uint]);
        Ok(())
    });
}

#[test]
fn missing_vendor_extensions_are_not_reported() {
    run_mocked_with([Setup::plain().with_variable("MOCK_EXTENSIONS", "")], |fixture| {
        assert_eq!(
            (get_reported_extensions(fixture)?, get_available_functions()),
            (vec![], vec![])
        );
        let memory = SharedFile::new(&[0; 64]);
        assert_rejected! {
            CL_INVALID_PROPERTY: import_buffer(fixture, &[MEMORY_FD, memory.duplicate_descriptor()], 0, 64);
        }
        Ok(())
    });
}

#[test]
fn hiding_extension_hides_dependents_queries_and_entry_points() {
    let hidden = "-cl_khr_semaphore,-cl_khr_external_memory,-cl_nv_create_buffer";
    run_mocked_with([Setup::plain().with_variable("CLUTCH_EXTENSIONS", hidden)], |fixture| {
        assert_eq!(
            (get_reported_extensions(fixture)?, get_available_functions()),
            (vec![], vec![])
        );
        let (device, platform) = (fixture.device, fixture.device.platform()?);
        assert_rejected! {
            CL_INVALID_VALUE: device.get_info_vec::<cl_uint>(CL_DEVICE_SEMAPHORE_TYPES_KHR);
            CL_INVALID_VALUE: device.get_info_vec::<cl_uint>(CL_DEVICE_SEMAPHORE_IMPORT_HANDLE_TYPES_KHR);
            CL_INVALID_VALUE: platform.get_info_vec::<cl_uint>(CL_PLATFORM_EXTERNAL_MEMORY_IMPORT_HANDLE_TYPES_KHR);
        }
        Ok(())
    });
}

#[test]
fn hidden_handle_type_is_neither_listed_nor_accepted() {
    let hidden = "-cl_khr_external_semaphore_sync_fd,-cl_khr_external_memory_dma_buf";
    run_mocked_with([Setup::plain().with_variable("CLUTCH_EXTENSIONS", hidden)], |fixture| {
        let query_handle_types = |name| fixture.device.get_info_vec::<cl_uint>(name);
        assert_eq!(
            query_handle_types(CL_DEVICE_SEMAPHORE_IMPORT_HANDLE_TYPES_KHR)?,
            [OPAQUE_FD as cl_uint]
        );
        assert_eq!(
            query_handle_types(CL_DEVICE_EXTERNAL_MEMORY_IMPORT_HANDLE_TYPES_KHR)?,
            [MEMORY_FD as cl_uint]
        );
        assert!(get_function_address("clReImportSemaphoreSyncFdKHR").is_null());
        let shared = SharedFile::new(&[0; 64]);
        assert_rejected! {
            CL_INVALID_PROPERTY: Semaphore::new(fixture, &[SYNC_FD, shared.duplicate_descriptor()]);
            CL_INVALID_PROPERTY: Semaphore::new(fixture, &[EXPORT_TYPES, SYNC_FD, 0]);
            CL_INVALID_PROPERTY: import_buffer(fixture, &[DMA_BUF, shared.duplicate_descriptor()], 0, 64);
        }
        Ok(())
    });
}

#[test]
fn external_semaphores_work_without_base_extension() {
    let older_nvidia_extensions = [EXTENSIONS[1], EXTENSIONS[2]];
    run_mocked_with(
        [Setup::plain().with_variable("MOCK_EXTENSIONS", older_nvidia_extensions.join(" "))],
        |fixture| {
            assert_eq!(get_reported_extensions(fixture)?, older_nvidia_extensions);
            let (semaphore, peer) = Semaphore::create_shared(fixture)?;
            fixture.queue.enqueue_after(&[]).signal(&[&semaphore])?.wait()?;
            assert!(peer.is_signalled());
            Ok(())
        },
    );
}

#[test]
fn extension_is_forwarded_only_with_its_entry_points() {
    let setup = Setup::plain()
        .with_variable("MOCK_EXTENSIONS", "cl_nv_kernel_attribute cl_intel_subgroups")
        .with_variable("CLUTCH_EXTENSIONS", "-cl_khr_subgroups");
    run_mocked_with([setup], |fixture| {
        let extensions = fixture.device.extensions()?;
        let has_extension = |name| extensions.iter().any(|other| other == name);
        assert!(
            has_extension("cl_intel_subgroups")
                && !get_function_address("clGetKernelSubGroupInfoKHR").is_null()
        );
        assert!(!has_extension("cl_nv_kernel_attribute"));
        Ok(())
    });
}
