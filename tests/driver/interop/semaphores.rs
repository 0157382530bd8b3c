//! Semaphore objects, and the order in which their commands reach the vendor.

use super::api::*;
use super::*;
use crate::devices::{create_platform_fixture, create_two_device_setup};

#[test]
fn semaphore_orders_two_queues_repeatedly() {
    let delayed_setup = Setup::with_test_backend("discrete,delay=1");
    run_mocked_with(
        [Setup::plain(), Setup::with_test_backend("discrete"), delayed_setup],
        |fixture| {
            let (data, queues) = (
                fixture.create_counters()?,
                [fixture.create_in_order_queue()?, fixture.create_in_order_queue()?],
            );
            let semaphores = [Semaphore::new(fixture, &[])?, Semaphore::new(fixture, &[])?];
            queues[1].enqueue_after(&[]).signal(&[&semaphores[0]])?;
            for key in 0..60 {
                let side = key as usize % 2;
                queues[side].enqueue_after(&[]).wait(&[&semaphores[side]])?;
                queues[side].launch(&fixture.create_advance_kernel(&data, key)?, COUNTER_COUNT)?;
                queues[side].enqueue_after(&[]).signal(&[&semaphores[1 - side]])?;
            }
            queues[0].enqueue_after(&[]).wait(&[&semaphores[0]])?.wait()?;
            fixture.assert_advanced(&data, 0..60);
            Ok(())
        },
    );
}

#[test]
fn wait_may_be_enqueued_before_signal() {
    run_mocked(|fixture| {
        let (data, signaller) = (fixture.create_counters()?, fixture.create_in_order_queue()?);
        let (first, second) = (Semaphore::new(fixture, &[])?, Semaphore::new(fixture, &[])?);
        let wait = fixture.queue.enqueue_after(&[]).wait(&[&first, &second])?;
        fixture.queue.launch(&fixture.create_advance_kernel(&data, 2)?, COUNTER_COUNT)?;
        signaller.enqueue_after(&[]).signal(&[&first])?.wait()?;
        assert_blocked(&wait);
        let user_event = fixture.create_user_event()?;
        signaller
            .enqueue_after(&[&user_event])
            .launch(&fixture.create_advance_kernel(&data, 1)?, COUNTER_COUNT)?;
        signaller.enqueue_after(&[]).signal(&[&second])?;
        assert_blocked(&wait);
        user_event.complete()?;
        fixture.assert_advanced(&data, [1, 2]);
        assert_eq!(wait.get_info::<cl_uint>(CL_EVENT_COMMAND_TYPE)?, CL_COMMAND_SEMAPHORE_WAIT_KHR);
        Ok(())
    });
}

#[test]
fn blocked_signal_or_wait_preserves_semaphore_order() {
    run_mocked(|fixture| {
        let (queue, semaphore) =
            (fixture.create_out_of_order_queue()?, Semaphore::new(fixture, &[])?);
        let (signal_dependency, wait_dependency) =
            (fixture.create_user_event()?, fixture.create_user_event()?);
        queue.enqueue_after(&[&signal_dependency]).signal(&[&semaphore])?;
        let first_wait = queue.enqueue_after(&[]).wait(&[&semaphore])?;
        queue.enqueue_after(&[]).signal(&[&semaphore])?;
        queue.enqueue_after(&[&wait_dependency]).wait(&[&semaphore])?;
        let last_signal = queue.enqueue_after(&[]).signal(&[&semaphore])?;
        assert_blocked(&first_wait);
        signal_dependency.complete()?;
        first_wait.wait()?;
        assert_blocked(&last_signal);
        wait_dependency.complete()?;
        queue.finish()?;
        assert_eq!(semaphore.get_info::<cl_ulong>(CL_SEMAPHORE_PAYLOAD_KHR)?, 1);
        Ok(())
    });
}

#[test]
fn wait_fails_if_signal_is_impossible() {
    run_mocked(|fixture| {
        let (queue, user_event) =
            (fixture.create_out_of_order_queue()?, fixture.create_user_event()?);
        let semaphore = Semaphore::new(fixture, &[])?;
        queue.enqueue_after(&[&user_event]).signal(&[&semaphore])?;
        let wait = queue.enqueue_after(&[]).wait(&[&semaphore])?;
        user_event.set_status(-1)?;
        assert_fails(&wait);
        let orphaned_wait = queue.enqueue_after(&[]).wait(&[&Semaphore::new(fixture, &[])?])?;
        assert_fails(&orphaned_wait);
        Ok(())
    });
}

#[test]
fn cancelled_wait_does_not_consume_signal() {
    run_mocked(|fixture| {
        let (semaphore, user_event) = (Semaphore::new(fixture, &[])?, fixture.create_user_event()?);
        fixture.queue.enqueue_after(&[]).signal(&[&semaphore])?;
        let cancelled = fixture.queue.enqueue_after(&[&user_event]).wait(&[&semaphore])?;
        user_event.set_status(-1)?;
        assert_fails(&cancelled);
        assert_completes(&fixture.queue.enqueue_after(&[]).wait(&[&semaphore])?);
        Ok(())
    });
}

#[test]
fn wait_after_cancelled_wait_blocks_until_signal() {
    run_mocked(|fixture| {
        let (queue, semaphore) =
            (fixture.create_out_of_order_queue()?, Semaphore::new(fixture, &[])?);
        // The signal is cancelled, and its wait with it.
        let user_event = fixture.create_user_event()?;
        queue.enqueue_after(&[&user_event]).signal(&[&semaphore])?;
        let cancelled = queue.enqueue_after(&[]).wait(&[&semaphore])?;
        user_event.set_status(-1)?;
        assert_fails(&cancelled);
        let early = queue.enqueue_after(&[]).wait(&[&semaphore])?;
        queue.enqueue_after(&[]).signal(&[&semaphore])?;
        assert_completes(&early);

        // Only the wait is cancelled, while its signal is blocked.
        let (signal_dependency, wait_dependency) =
            (fixture.create_user_event()?, fixture.create_user_event()?);
        queue.enqueue_after(&[&signal_dependency]).signal(&[&semaphore])?;
        let cancelled = fixture.queue.enqueue_after(&[&wait_dependency]).wait(&[&semaphore])?;
        wait_dependency.set_status(-1)?;
        let next = queue.enqueue_after(&[]).wait(&[&semaphore])?;
        assert_blocked(&next);
        signal_dependency.complete()?;
        assert_completes(&next);
        assert_fails(&cancelled);
        Ok(())
    });
}

#[test]
fn shared_signal_is_submitted_before_enqueue_returns() {
    run_mocked_with([Setup::with_test_backend("discrete")], |fixture| {
        let (data, large) = (fixture.create_counters()?, fixture.create_uninitialized_buffer(MIB)?);
        let (semaphore, peer) = Semaphore::create_shared(fixture)?;
        let bytes = vec![0u8; MIB];
        fixture
            .queue
            .launch(&fixture.create_delayed_advance_kernel(&data, 1, 50)?, COUNTER_COUNT)?;
        // A staged write, which delays the submission of later commands.
        let (raw, source) = (large.raw(), as_void_ptr(&bytes[..]));
        cl_enqueue!(fixture.queue.enqueue() => clEnqueueWriteBuffer(raw, CL_FALSE, 0, MIB, source))?;
        let signal = fixture.queue.enqueue_after(&[]).signal(&[&semaphore])?;
        assert!(signal.get_status()? <= CL_SUBMITTED);
        wait_until("the semaphore is signalled without a flush", || peer.is_signalled());
        Ok(())
    });
}

#[test]
fn vendor_semaphore_outlives_its_commands() {
    run_mocked(|fixture| {
        let (user_event, (semaphore, peer)) =
            (fixture.create_user_event()?, Semaphore::create_shared(fixture)?);
        let is_released = || log::read_log().contains("mock: a semaphore was released");
        let signal = fixture.queue.enqueue_after(&[&user_event]).signal(&[&semaphore])?;
        drop(semaphore);
        assert_blocked(&signal);
        assert!(!is_released());
        user_event.complete()?;
        signal.wait()?;
        assert!(peer.is_signalled());
        wait_until("the vendor's semaphore is released", is_released);
        Ok(())
    });
}

#[test]
fn exported_semaphore_is_imported_by_another_context() {
    run_mocked(|fixture| {
        let (other, exported) =
            (Fixture::new()?, Semaphore::new(fixture, &[EXPORT_TYPES, OPAQUE_FD, 0])?);
        let imported =
            Semaphore::new(&other, &[OPAQUE_FD, exported.export(fixture.device, OPAQUE_FD, 4)?])?;
        let wait = other.queue.enqueue_after(&[]).wait(&[&imported])?;
        assert_incomplete(&wait);
        fixture.queue.enqueue_after(&[]).signal(&[&exported])?;
        assert_completes(&wait);
        Ok(())
    });
}

#[test]
fn sync_file_export_waits_for_blocked_signal() {
    run_mocked(|fixture| {
        let (user_event, source) =
            (fixture.create_user_event()?, Semaphore::new(fixture, &[EXPORT_TYPES, SYNC_FD, 0])?);
        fixture.queue.enqueue_after(&[&user_event]).signal(&[&source])?;
        let descriptor = std::thread::scope(|scope| {
            let export = scope.spawn(|| source.export(fixture.device, SYNC_FD, 4));
            sleep_for_state_change();
            user_event.complete().and(export.join().unwrap())
        })?;
        let copy = Semaphore::new(fixture, &[SYNC_FD, descriptor])?;
        assert_completes(&fixture.create_in_order_queue()?.enqueue_after(&[]).wait(&[&copy])?);
        Ok(())
    });
}

#[test]
fn reimport_does_not_affect_earlier_waits() {
    run_mocked(|fixture| {
        let (queue, user_event, next) = (
            fixture.create_out_of_order_queue()?,
            fixture.create_user_event()?,
            SharedFile::new(&[0; 4]),
        );
        let semaphore = Semaphore::new(fixture, &[SYNC_FD, -1i64 as cl_properties])?;
        let earlier = queue.enqueue_after(&[&user_event]).wait(&[&semaphore])?;
        semaphore.reimport(next.duplicate_descriptor())?;
        assert_eq!(next.count_descriptors(), 1);
        let later = queue.enqueue_after(&[]).wait(&[&semaphore])?;
        user_event.complete()?;
        assert_completes(&earlier);
        assert_incomplete(&later);
        next.signal();
        assert_completes(&later);
        assert_rejected! {
            CL_INVALID_VALUE: semaphore.reimport(1 << 20);
            CL_INVALID_SEMAPHORE_KHR: Semaphore::new(fixture, &[])?.reimport(next.duplicate_descriptor());
        }
        Ok(())
    });
}

#[test]
fn queries_and_device_lists_return_clutch_handles() {
    run_mocked_with([create_two_device_setup()], |fixture| {
        let (platform_fixture, last_queue) = create_platform_fixture(fixture)?;
        let last = platform_fixture.context.devices()?[1];
        let list = [
            SEMAPHORE_TYPE,
            BINARY_TYPE,
            SEMAPHORE_DEVICES,
            last.raw() as _,
            0,
            EXPORT_TYPES,
            OPAQUE_FD,
            0,
            0,
        ];
        let semaphore = Semaphore::from_list(&platform_fixture.context, &list)?;
        assert_eq!(semaphore.get_info_vec::<cl_properties>(CL_SEMAPHORE_PROPERTIES_KHR)?, list);
        assert_eq!(query_handle(&semaphore, CL_SEMAPHORE_DEVICE_HANDLE_LIST_KHR)?, last.raw());
        assert_eq!(
            query_handle(&semaphore, CL_SEMAPHORE_CONTEXT_KHR)?,
            platform_fixture.context.raw()
        );
        assert_eq!(semaphore.get_info_vec::<cl_uint>(EXPORT_TYPES as _)?, [OPAQUE_FD as cl_uint]);
        assert_eq!(semaphore.get_info::<cl_bool>(CL_SEMAPHORE_EXPORTABLE_KHR)?, CL_TRUE);
        last_queue.enqueue_after(&[]).signal(&[&semaphore])?.wait()?;
        let (first, second) =
            (platform_fixture.device.raw() as cl_properties, last.raw() as cl_properties);
        assert_rejected! {
            CL_INVALID_COMMAND_QUEUE: platform_fixture.queue.enqueue_after(&[]).wait(&[&semaphore]);
            CL_INVALID_DEVICE: semaphore.export(platform_fixture.device, OPAQUE_FD, 4);
            CL_INVALID_PROPERTY: Semaphore::new(&platform_fixture, &[]);
            CL_INVALID_DEVICE: Semaphore::new(&platform_fixture, &[SEMAPHORE_DEVICES, first, second, 0]);
            CL_INVALID_DEVICE: Semaphore::new(fixture, &[SEMAPHORE_DEVICES, second, 0]);
        }
        Ok(())
    });
}

#[test]
fn invalid_calls_are_rejected_with_reason() {
    run_mocked_with([Setup::plain()], |fixture| {
        let (other, failed, shared) =
            (Fixture::new()?, fixture.create_user_event()?, SharedFile::new(&[0; 4]));
        let (private, descriptor) = (Semaphore::new(fixture, &[])?, shared.duplicate_descriptor());
        let exportable = Semaphore::new(fixture, &[EXPORT_TYPES, OPAQUE_FD, 0])?;
        failed.set_status(-1)?;
        fixture.queue.enqueue_after(&[]).signal(&[&private])?;
        assert_rejected! {
            CL_INVALID_VALUE: Semaphore::from_list(&fixture.context, &[0]);
            CL_INVALID_PROPERTY: Semaphore::from_list(&fixture.context, &[SEMAPHORE_TYPE, 7, 0]);
            CL_INVALID_PROPERTY: Semaphore::new(fixture, &[SEMAPHORE_TYPE, BINARY_TYPE]);
            CL_INVALID_PROPERTY: Semaphore::new(fixture, &[OPAQUE_FD, descriptor, SYNC_FD, descriptor]);
            CL_INVALID_VALUE: Semaphore::new(fixture, &[EXPORT_TYPES, OPAQUE_FD, SYNC_FD, 0]);
            CL_INVALID_OPERATION: Semaphore::new(fixture, &[OPAQUE_FD, descriptor, EXPORT_TYPES, OPAQUE_FD, 0]);
            CL_INVALID_VALUE: private.export(fixture.device, OPAQUE_FD, 4);
            CL_INVALID_VALUE: exportable.export(fixture.device, OPAQUE_FD, 3);
            CL_INVALID_VALUE: fixture.queue.enqueue_after(&[]).wait(&[]);
            CL_INVALID_CONTEXT: other.queue.enqueue_after(&[]).wait(&[&private]);
            CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST: fixture.queue.enqueue_after(&[&failed]).wait(&[&private]);
            // The vendor rejects a second signal.
            CL_INVALID_OPERATION: fixture.queue.enqueue_after(&[]).signal(&[&private]);
        }
        assert_eq!(shared.count_descriptors(), 2, "a failed import must not close the descriptor");
        assert_completes(&fixture.queue.enqueue_after(&[]).wait(&[&private])?);
        Ok(())
    });
}
