//! Freeing memory that commands use.

use std::thread;

use super::*;

#[test]
fn blocking_free_waits_for_direct_and_indirect_users() {
    run_plain_and_discrete(|fixture| {
        fixture.require_usm()?;
        let rounds = fixture.compute_iteration_count(20)?;
        for queue in [fixture.create_in_order_queue()?, fixture.create_out_of_order_queue()?] {
            for is_indirect in [false, true] {
                let counters = create_counters(fixture, UsmKind::Device)?;
                let address = fixture.create_usm(UsmKind::Device, &[counters])?;
                let kernel = match is_indirect {
                    true => create_kernel(fixture, "advance_indirect", address, &[1, rounds])?,
                    false => create_kernel(fixture, "advance_delayed", counters, &[1, rounds])?,
                };
                is_indirect.then(|| allow_indirect_access(&kernel)).transpose()?;
                let user_event = fixture.create_user_event()?;
                let launch = queue.enqueue_after(&[&user_event]).launch(&kernel, COUNTER_COUNT)?;
                thread::scope(|scope| {
                    scope.spawn(|| (sleep_for_state_change(), user_event.complete().unwrap()));
                    fixture.free_usm_blocking(counters).unwrap();
                    assert_eq!(launch.get_status(), Ok(CL_COMPLETE));
                });
            }
        }
        Ok(())
    });
}

#[test]
fn blocking_free_ignores_unrelated_blocked_commands() {
    run_plain_and_discrete(|fixture| {
        fixture.require_usm()?;
        let (used, unused) =
            (create_counters(fixture, UsmKind::Device)?, fixture.allocate_usm(UsmKind::Device, 8)?);
        let (kernel, user_event) =
            (create_kernel(fixture, "advance", used, &[1])?, fixture.create_user_event()?);
        let launch = fixture.queue.enqueue_after(&[&user_event]).launch(&kernel, COUNTER_COUNT)?;
        fixture.free_usm_blocking(unused)?;
        assert_blocked(&launch);
        user_event.complete()?;
        assert_advanced(fixture, used, [1]);
        Ok(())
    });
}

#[test]
fn freed_memory_outlives_commands_of_released_queue() {
    run_plain_and_discrete(|fixture| {
        fixture.require_usm()?;
        // The C library unmaps an allocation of this size when it is freed.
        const LARGE_SIZE: usize = 40 * MIB;
        for queue in [fixture.create_in_order_queue()?, fixture.create_out_of_order_queue()?] {
            let freed = fixture.allocate_usm(UsmKind::Device, LARGE_SIZE)?;
            let address = fixture.create_usm(UsmKind::Device, &[freed])?;
            let kernel = create_kernel(fixture, "advance_indirect", address, &[1, 0])?;
            allow_indirect_access(&kernel)?;
            let user_event = fixture.create_user_event()?;
            let launch = queue.enqueue_after(&[&user_event]).launch(&kernel, COUNTER_COUNT)?;
            drop(queue);
            fixture.free_usm(freed)?;
            let successor = fixture.allocate_usm(UsmKind::Device, LARGE_SIZE)?;
            assert_ne!(successor, freed);
            user_event.complete()?;
            launch.wait()?;
        }
        Ok(())
    });
}

#[test]
fn pool_reuses_idle_allocation_of_same_kind_only() {
    run_on_discrete_backend(|fixture| {
        let kinds = fixture.require_usm()?;
        let first = fixture.allocate_usm(UsmKind::Device, MIB)?;
        fixture.free_usm(first)?;
        for &kind in &kinds[1..] {
            assert_ne!(fixture.allocate_usm(kind, MIB)?, first);
        }
        assert_eq!(fixture.allocate_usm(UsmKind::Device, MIB)?, first);
        Ok(())
    });
}
