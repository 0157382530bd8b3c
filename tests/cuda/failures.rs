//! Exhausted memory, failed calls and kernel faults.

use crate::graphs::{record_advances, replay_and_finish};
use crate::harness::*;
use crate::mock::*;

#[test]
fn out_of_memory_is_recoverable() {
    run_mocked(|fixture| {
        // The device has 1 GiB.
        set_counter(c"reserved_size", (1020 * MIB) as _);
        let contents = vec![7u8; 3 * MIB];
        let first = fixture.create_buffer(&contents)?;
        assert_rejected! { CL_MEM_OBJECT_ALLOCATION_FAILURE: fixture.create_buffer(&contents); }
        assert!(fixture.allocate_svm(3 * MIB).is_err());
        drop(first);
        let second = fixture.create_buffer(&contents[1..])?;
        assert_slices_equal(&fixture.read_buffer::<u8>(&second)?, &contents[1..], "contents");
        Ok(())
    });
}

#[test]
fn svm_never_exceeds_free_device_memory() {
    run_mocked(|fixture| {
        set_counter(c"reserved_size", (1020 * MIB) as _);
        let first = fixture.allocate_svm(3 * MIB)?;
        assert!(fixture.allocate_svm(3 * MIB).is_err());
        drop(first);
        fixture.allocate_svm(3 * MIB)?;
        Ok(())
    });
}

#[test]
fn failed_graph_call_falls_back_to_stream_launches() {
    run_mocked_with(&[("CLUTCH_GRAPHS", "always")], |fixture| {
        let (counters, mut keys) = (fixture.create_counters()?, Vec::new());
        let mut replay = |range: std::ops::Range<u32>| {
            keys.extend(range.clone());
            replay_and_finish(fixture, &record_advances(fixture, &counters, range)?)
        };
        for (function, skip_count) in [
            (c"cuGraphCreate", 0),
            (c"cuGraphAddKernelNode_v2", 2),
            (c"cuGraphAddDependencies_v2", 1),
            (c"cuGraphInstantiateWithFlags", 0),
            (c"cuGraphLaunch", 0),
        ] {
            inject_error(function, skip_count, CUDA_ERROR_OUT_OF_MEMORY);
            set_counter(c"cuLaunchKernelEx", 0);
            replay(0..4)?;
            assert_eq!(get_counter(c"cuLaunchKernelEx"), 4, "{function:?}");
        }
        replay(0..4)?;
        inject_error(c"cuGraphExecKernelNodeSetParams_v2", 1, UNKNOWN_CUDA_ERROR);
        replay(4..8)?;
        replay(0..4)?;
        fixture.assert_advanced(&counters, keys);
        Ok(())
    });
}

#[test]
fn failed_launch_in_a_batch_keeps_the_earlier_ones() {
    let output = run_mocked(|fixture| {
        let counters = fixture.create_counters()?;
        let commands = record_advances(fixture, &counters, 0..6)?;
        inject_error(c"cuLaunchKernelEx", 3, UNKNOWN_CUDA_ERROR);
        assert!(replay_and_finish(fixture, &commands).is_err());
        fixture.assert_advanced(&counters, 0..3);
        Ok(())
    });
    assert!(output.contains("cuLaunchKernelEx failed with an unknown error (12345)"), "{output}");
}

#[test]
fn kernel_fault_fails_its_event_and_later_calls() {
    let test = isolate_test(|| {
        Fixture::run_with_fixture(|fixture| {
            let counters = fixture.create_counters()?;
            let printer = fixture.create_kernel("print_value", &[&1])?;
            let kernel = fixture.create_advance_kernel(&counters, 1)?;
            let gate = fixture.create_user_event()?;
            let out_of_bounds = NdRange::new([COUNTER_COUNT]).with_offset([1 << 30]);
            let fault = fixture.queue.enqueue_after(&[&gate]).launch(&kernel, out_of_bounds)?;
            let later = fixture.queue.enqueue_after(&[]).launch(&printer, 1)?;
            let status = subscribe_to_completion(&fault)?;
            gate.complete()?;
            assert_eq!(status.recv(), Ok(CL_OUT_OF_RESOURCES));
            assert_fails(&fault);
            assert_fails(&later);
            assert!(fixture.read_buffer::<u32>(&counters).is_err());
            assert!(fixture.create_buffer(&[0u8; 12_345]).is_err());
            Ok(())
        })
    });
    for mode in ["never", "always"] {
        let output = test.run(&create_mock_setup().with_variable("CLUTCH_GRAPHS", mode));
        assert_eq!(output.matches("a kernel faulted").count(), 1, "{output}");
        assert!(output.contains("CUDA_ERROR_ILLEGAL_ADDRESS"), "{output}");
    }
}
