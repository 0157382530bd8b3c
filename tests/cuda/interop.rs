//! Semaphores and imported memory.

use std::path::Path;

use crate::harness::*;
use crate::interop_api::*;
use crate::mock::*;

fn is_open(descriptor: cl_properties) -> bool {
    Path::new(&format!("/proc/self/fd/{descriptor}")).is_symlink()
}

#[test]
fn semaphores_order_two_queues_repeatedly() {
    run_mocked(|fixture| {
        let counters = fixture.create_counters()?;
        let queues =
            [fixture.create_in_order_queue()?, fixture.create_queue(CL_QUEUE_PROFILING_ENABLE)?];
        let semaphores = [Semaphore::new(fixture, &[])?, Semaphore::new(fixture, &[])?];
        fixture.queue.enqueue_after(&[]).signal(&[&semaphores[0]])?;
        for key in 0..40 {
            let (own, other) = (key as usize % 2, 1 - key as usize % 2);
            queues[own].enqueue_after(&[]).wait(&[&semaphores[own]])?;
            queues[own].launch(&fixture.create_advance_kernel(&counters, key)?, COUNTER_COUNT)?;
            queues[own].enqueue_after(&[]).signal(&[&semaphores[other]])?;
        }
        queues[1].finish()?;
        fixture.assert_advanced(&counters, 0..40);
        let get_payload =
            |index: usize| semaphores[index].get_info::<u64>(CL_SEMAPHORE_PAYLOAD_KHR);
        assert_eq!([get_payload(0)?, get_payload(1)?], [1, 0]);
        Ok(())
    });
}

#[test]
fn device_reports_only_supported_semaphore_handle_types() {
    run_mocked(|fixture| {
        let device = fixture.device;
        assert!(device.has_extension("cl_khr_external_semaphore_opaque_fd")?);
        assert!(!device.has_extension("cl_khr_external_semaphore_sync_fd")?);
        let list_types = |name| device.get_info_vec::<cl_uint>(name);
        let import_types = list_types(CL_DEVICE_SEMAPHORE_IMPORT_HANDLE_TYPES_KHR)?;
        assert_eq!(import_types, [CL_SEMAPHORE_HANDLE_OPAQUE_FD_KHR]);
        assert!(list_types(CL_DEVICE_SEMAPHORE_EXPORT_HANDLE_TYPES_KHR)?.is_empty());
        Ok(())
    });
}

#[test]
fn semaphore_is_imported_and_not_exported() {
    run_mocked(|fixture| {
        let (semaphore, _peer) = Semaphore::create_shared(fixture)?;
        fixture.queue.enqueue_after(&[]).wait(&[&semaphore])?;
        fixture.queue.enqueue_after(&[]).signal(&[&semaphore])?.wait()?;
        let names = [c"cuWaitExternalSemaphoresAsync", c"cuSignalExternalSemaphoresAsync"];
        assert_eq!(names.map(get_counter), [1, 1]);
        assert_rejected! {
            CL_INVALID_PROPERTY: Semaphore::new(fixture, &[EXPORT_TYPES, OPAQUE_FD, 0]);
        }
        Ok(())
    });
}

#[test]
fn import_closes_its_descriptor_only_on_success() {
    run_mocked(|fixture| {
        let descriptor = SharedFile::new(&[1, 2, 3, 4]).duplicate_descriptor();
        let import = || import_buffer(fixture, &[MEMORY_FD, descriptor], 0, 4);
        set_counter(c"reserved_size", 1 << 30);
        assert!(import().is_err() && is_open(descriptor));
        set_counter(c"reserved_size", 0);
        let buffer = import()?;
        assert!(!is_open(descriptor));
        fixture.queue.enqueue_after(&[]).acquire(&[&buffer])?;
        assert_eq!(fixture.read_buffer::<u8>(&buffer)?, [1, 2, 3, 4]);
        Ok(())
    });
}
