//! Batching, the graph cache and argument patching.

use std::ops::Range;

use crate::harness::*;
use crate::mock::*;

/// Measured durations depend on the machine's load.
const ALL_SHORT: (&str, &str) = ("CLUTCH_TEST_BACKEND", "short");
const FORCE_GRAPHS: (&str, &str) = ("CLUTCH_GRAPHS", "always");

/// A command buffer reaches the backend as one slice, regardless of timing.
pub fn record_advances(
    fixture: &Fixture,
    counters: &Buffer,
    keys: Range<u32>,
) -> Result<CommandBuffer> {
    let commands = CommandBuffer::new(&[&fixture.queue], 0)?;
    for key in keys {
        commands.launch(&fixture.create_advance_kernel(counters, key)?, COUNTER_COUNT, &[])?;
    }
    commands.finalize().map(|()| commands)
}

pub fn replay_and_finish(fixture: &Fixture, commands: &CommandBuffer) -> Result<()> {
    commands.enqueue()?;
    fixture.queue.finish()
}

#[test]
fn recurring_batch_becomes_one_graph() {
    run_mocked(|fixture| {
        let counters = fixture.create_counters()?;
        let commands = record_advances(fixture, &counters, 0..8)?;
        (0..10).try_for_each(|_| replay_and_finish(fixture, &commands))?;
        assert_eq!(get_counter(c"cuGraphInstantiateWithFlags"), 1);
        assert_eq!(get_counter(c"cuGraphLaunch"), 8);
        assert_eq!(get_counter(c"cuGraphExecKernelNodeSetParams_v2"), 0);
        assert_eq!(get_counter(c"programmatic_edges"), 7);
        assert!(get_counter(c"dependent_launches") >= 14);
        fixture.assert_advanced(&counters, (0..10).flat_map(|_| 0..8));
        Ok(())
    });
}

/// Enqueues launches with events until some have run as graphs. With `lists_previous`, each has the
/// previous one in its wait list.
fn assert_launches_become_graphs(
    fixture: &Fixture,
    queue: &Queue,
    lists_previous: bool,
) -> TestResult {
    let counters = fixture.create_counters()?;
    let (kernel, mut next_key) = (fixture.create_advance_kernel(&counters, 0)?, 0u32);
    wait_until("several batches have run as graphs", || {
        // The user event makes the batch independent of when the submit worker runs. It blocks only
        // the fixture's queue, since an out-of-order queue unblocks a chain one command at a time.
        let user_event = fixture.create_user_event().unwrap();
        fixture.queue.enqueue_after(&[&user_event]).marker().unwrap();
        let mut events = Vec::new();
        for _ in 0..200 {
            kernel.set_arg(1, &next_key).unwrap();
            let wait_list = Vec::from_iter(events.last().filter(|_| lists_previous));
            events.push(queue.enqueue_after(&wait_list).launch(&kernel, COUNTER_COUNT).unwrap());
            next_key += 1;
        }
        user_event.complete().and_then(|()| Event::wait_all(&events)).unwrap();
        get_counter(c"cuGraphLaunch") >= 10
    });
    fixture.assert_advanced(&counters, 0..next_key);
    Ok(())
}

#[test]
fn plain_enqueues_with_events_run_as_graphs() {
    run_mocked_with(&[ALL_SHORT], |fixture| {
        assert_launches_become_graphs(fixture, &fixture.queue, false)
    });
}

#[test]
fn wait_lists_do_not_end_a_batch() {
    run_mocked_with(&[ALL_SHORT], |fixture| {
        assert_launches_become_graphs(fixture, &fixture.queue, true)
    });
}

#[test]
fn chain_in_out_of_order_queue_runs_as_graphs() {
    run_mocked_with(&[ALL_SHORT], |fixture| {
        assert_launches_become_graphs(fixture, &fixture.create_out_of_order_queue()?, true)
    });
}

#[test]
fn only_changed_nodes_are_patched() {
    run_mocked_with(&[FORCE_GRAPHS], |fixture| {
        let (first, second) = (fixture.create_counters()?, fixture.create_counters()?);
        let commands = CommandBuffer::new(&[&fixture.queue], 0)?;
        for (counters, key) in [(&first, 0), (&second, 1), (&first, 9), (&first, 3)] {
            commands.launch(&fixture.create_advance_kernel(counters, key)?, COUNTER_COUNT, &[])?;
        }
        commands.finalize()?;
        let original = record_advances(fixture, &first, 0..4)?;
        set_counter(c"cuGraphExecKernelNodeSetParams_v2", 0);
        // The first launch is still pending when the graph is patched.
        original.enqueue()?;
        replay_and_finish(fixture, &commands)?;
        assert_eq!(get_counter(c"cuGraphExecKernelNodeSetParams_v2"), 2);
        fixture.assert_advanced(&first, [0, 1, 2, 3, 0, 9, 3]);
        fixture.assert_advanced(&second, [1]);
        Ok(())
    });
}

#[test]
fn fills_and_small_copies_join_the_graph() {
    run_mocked_with(&[FORCE_GRAPHS], |fixture| {
        let (counters, copy) = (fixture.create_counters()?, fixture.create_counters()?);
        let (commands, size) = (CommandBuffer::new(&[&fixture.queue], 0)?, counters.size()?);
        commands.fill(&counters, 5u32, 0, size, &[])?;
        commands.launch(&fixture.create_advance_kernel(&counters, 1)?, COUNTER_COUNT, &[])?;
        commands.copy((&counters, 0), (&copy, 0), size, &[])?;
        commands.launch(&fixture.create_advance_kernel(&copy, 2)?, COUNTER_COUNT, &[])?;
        commands.finalize()?;
        let names = [c"cuGraphLaunch", c"cuGraphAddKernelNode_v2", c"cuMemcpyAsync"];
        names.iter().for_each(|name| set_counter(name, 0));
        replay_and_finish(fixture, &commands)?;
        assert_eq!(names.map(get_counter), [1, 4, 0]);
        fixture.assert_advanced(&copy, [5, 1, 2]);
        Ok(())
    });
}

#[test]
fn graphs_never_uses_stream_launches() {
    run_mocked_with(&[("CLUTCH_GRAPHS", "never")], |fixture| {
        let counters = fixture.create_counters()?;
        let commands = record_advances(fixture, &counters, 0..40)?;
        (0..5).try_for_each(|_| replay_and_finish(fixture, &commands))?;
        fixture.assert_advanced(&counters, (0..5).flat_map(|_| 0..40));
        assert_eq!(get_counter(c"cuGraphCreate"), 0);
        Ok(())
    });
}

#[test]
fn older_device_gets_no_dependent_launch() {
    run_mocked_with(&[("MOCK_COMPUTE_MAJOR", "8")], |fixture| {
        let counters = fixture.create_counters()?;
        let commands = record_advances(fixture, &counters, 0..8)?;
        (0..3).try_for_each(|_| replay_and_finish(fixture, &commands))?;
        let names = [c"cuGraphLaunch", c"programmatic_edges", c"dependent_launches"];
        assert_eq!(names.map(get_counter), [1, 0, 0]);
        Ok(())
    });
}

/// One of 1,024 distinct sequences of launches and fills.
fn record_sequence(fixture: &Fixture, counters: &Buffer, index: u32) -> Result<CommandBuffer> {
    let commands = CommandBuffer::new(&[&fixture.queue], 0)?;
    let kernel = fixture.create_advance_kernel(counters, 1)?;
    for bit in 0..10 {
        match index >> bit & 1 {
            0 => commands.launch(&kernel, COUNTER_COUNT, &[])?,
            _ => commands.fill(counters, 0u32, 0, 16, &[])?,
        };
    }
    commands.finalize().map(|()| commands)
}

#[test]
fn cache_is_bounded_and_keeps_recent_graphs() {
    run_mocked_with(&[FORCE_GRAPHS], |fixture| {
        let counters = fixture.create_counters()?;
        let frequent = record_sequence(fixture, &counters, 0)?;
        set_counter(c"cuGraphInstantiateWithFlags", 0);
        for index in 1..400 {
            replay_and_finish(fixture, &record_sequence(fixture, &counters, index)?)?;
            replay_and_finish(fixture, &frequent)?;
        }
        assert_eq!(get_counter(c"cuGraphInstantiateWithFlags"), 400);
        assert!((256..260).contains(&get_counter(c"live_graphs")));
        Ok(())
    });
}

#[test]
fn cycle_larger_than_the_cache_does_not_thrash() {
    run_mocked(|fixture| {
        let counters = fixture.create_counters()?;
        let record = |index| record_sequence(fixture, &counters, index);
        let sequences: Vec<_> = (0..400).map(record).collect::<Result<_>>()?;
        for commands in sequences.iter().cycle().take(10 * sequences.len()) {
            replay_and_finish(fixture, commands)?;
        }
        let build_count = get_counter(c"cuGraphInstantiateWithFlags");
        let launch_count = get_counter(c"cuGraphLaunch");
        // A graph pays for itself at its third launch.
        assert!(
            build_count > 256 && launch_count >= 3 * build_count,
            "{build_count}, {launch_count}"
        );
        Ok(())
    });
}

#[test]
fn cached_graph_does_not_keep_a_released_program() {
    run_mocked_with(&[FORCE_GRAPHS], |fixture| {
        let (counters, module_count) = (fixture.create_counters()?, get_counter(c"live_modules"));
        let program = Program::build_from_source(&fixture.context, KERNEL_SOURCE, "")?;
        let kernel = program.create_kernel("advance")?;
        kernel.set_args(&[&counters, &1u32])?;
        fixture.queue.launch(&kernel, COUNTER_COUNT)?;
        fixture.assert_advanced(&counters, [1]);
        assert_eq!(get_counter(c"live_modules"), module_count + 1);
        drop((kernel, program));
        wait_until("the module is unloaded", || {
            fixture.queue.enqueue().fill(&counters, 0u32, 0, 16).unwrap();
            fixture.queue.finish().unwrap();
            get_counter(c"live_modules") == module_count
        });
        Ok(())
    });
}
