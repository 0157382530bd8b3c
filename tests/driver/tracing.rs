//! `CLUTCH_TRACE`.

use std::collections::HashMap;
use std::fs;

use serde_json::{Value, json};

use crate::harness::*;

struct Trace(Vec<Value>);

impl Trace {
    /// Records `body` on the plain and discrete backends.
    fn record(body: impl FnOnce(&Fixture) -> TestResult) -> [Self; 2] {
        Self::record_with([Setup::plain(), Setup::with_test_backend("discrete")], body)
    }

    fn record_with<const N: usize>(
        setups: [Setup; N],
        body: impl FnOnce(&Fixture) -> TestResult,
    ) -> [Self; N] {
        let test = isolate_test(|| Fixture::run_with_fixture(body));
        setups.map(|setup| {
            let file = tempfile::NamedTempFile::new().unwrap();
            test.run(&setup.with_variable("CLUTCH_TRACE", file.path()));
            let text = fs::read_to_string(file).unwrap();
            let json_text = format!("{}]", text.strip_suffix(",\n").unwrap());
            let trace = Self(serde_json::from_str(&json_text).unwrap());
            trace.assert_well_formed();
            trace
        })
    }

    fn filter_events(&self, phase: &str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |event| event["ph"] == phase)
    }

    fn find_named(&self, phase: &str, name: &str) -> Vec<&Value> {
        self.filter_events(phase).filter(|event| event["name"] == name).collect()
    }

    fn get_track_name(&self, slice: &Value) -> Option<&str> {
        let name = self.filter_events("M").find(|name| name["tid"] == slice["tid"])?;
        name["args"]["name"].as_str()
    }

    /// The innermost slice that contains a flow event's `endpoint`.
    fn find_slice_at(&self, endpoint: &Value) -> &Value {
        let contains_endpoint = |slice: &&Value| {
            slice["tid"] == endpoint["tid"]
                && (get_start_time(slice)..=get_end_time(slice)).contains(&get_start_time(endpoint))
        };
        let slice = self
            .filter_events("X")
            .filter(contains_endpoint)
            .max_by_key(|slice| get_start_time(slice));
        slice.unwrap_or_else(|| panic!("no slice is at {endpoint}"))
    }

    /// The slices that have a flow to `slice`.
    fn find_flow_sources(&self, slice: &Value) -> Vec<&Value> {
        let flow_ends =
            self.filter_events("f").filter(|flow_end| self.find_slice_at(flow_end) == slice);
        let find_flow_start = |flow_end: &Value| {
            self.filter_events("s").find(|flow_start| flow_start["id"] == flow_end["id"])
        };
        flow_ends.map(|flow_end| self.find_slice_at(find_flow_start(flow_end).unwrap())).collect()
    }

    /// Slices on a track do not overlap, and each command's states are nested and monotonic.
    fn assert_well_formed(&self) {
        let mut slices = Vec::from_iter(
            self.filter_events("X").filter(|slice| self.get_track_name(slice).is_some()),
        );
        slices.sort_by_key(|slice| {
            (slice["tid"].as_u64(), get_start_time(slice), get_end_time(slice))
        });
        for pair in slices.windows(2).filter(|pair| pair[0]["tid"] == pair[1]["tid"]) {
            assert!(get_end_time(pair[0]) <= get_start_time(pair[1]), "{pair:?} overlap");
        }
        let mut command_states = HashMap::<_, (Vec<_>, u64)>::new();
        for stage in self.0.iter().filter(|event| event["cat"] == "life") {
            let (open_stages, time) = command_states.entry(&stage["id"]).or_default();
            assert!(
                std::mem::replace(time, get_start_time(stage)) <= get_start_time(stage),
                "{stage} has a decreasing timestamp"
            );
            match stage["ph"] == "b" {
                true => open_stages.push(&stage["name"]),
                false => assert_eq!(open_stages.pop(), Some(&stage["name"])),
            }
        }
        assert!(
            command_states.values().all(|(open_stages, _)| open_stages.is_empty()),
            "{command_states:?}"
        );
    }
}

fn to_nanoseconds(microseconds: &Value) -> u64 {
    (microseconds.as_f64().unwrap() * 1e3).round() as u64
}

fn get_start_time(event: &Value) -> u64 {
    to_nanoseconds(&event["ts"])
}

fn get_end_time(slice: &Value) -> u64 {
    get_start_time(slice) + to_nanoseconds(&slice["dur"])
}

#[test]
fn trace_records_every_call_kernel_and_transfer() {
    const LAUNCH_COUNT: usize = 300;
    let traces = Trace::record(|fixture| {
        let (data, large) =
            (fixture.create_counters()?, fixture.create_uninitialized_buffer(32 * MIB)?);
        fixture.queue.write(&large, &vec![1u8; 32 * MIB])?;
        let kernel = fixture.create_advance_kernel(&data, 1)?;
        for _ in 0..LAUNCH_COUNT {
            fixture.queue.launch(&kernel, COUNTER_COUNT)?;
        }
        fixture.assert_advanced(&data, [1; LAUNCH_COUNT]);
        assert!(fixture.create_uninitialized_buffer(0).is_err());
        Ok(())
    });
    for trace in traces {
        assert_eq!(trace.find_named("X", "clEnqueueNDRangeKernel").len(), LAUNCH_COUNT);
        let launches = trace.find_named("X", "advance");
        assert_eq!(launches.len(), LAUNCH_COUNT);
        for launch in launches {
            assert_eq!(launch["args"]["global"], json!([COUNTER_COUNT]));
            assert!(trace.get_track_name(launch).unwrap().contains("lane"), "{launch}");
        }
        for (direction, bytes) in
            [("host to device", 32 * MIB), ("device to host", 4 * COUNTER_COUNT)]
        {
            let [transfer] = trace.find_named("X", direction)[..] else {
                panic!("expected exactly one {direction} slice")
            };
            assert_eq!(transfer["args"]["bytes"], bytes);
        }
        assert!(to_nanoseconds(&trace.find_named("X", "host to device")[0]["dur"]) > 0);
        let rejected_call = &trace.find_named("X", "clCreateBuffer").pop().unwrap()["args"];
        assert_eq!(rejected_call["status"], CL_INVALID_BUFFER_SIZE);
        assert!(rejected_call["error"].is_string());
    }
}

#[test]
fn command_has_states_and_flows_from_call_and_wait_list() {
    let traces = Trace::record(|fixture| {
        let (data, user_event, other_queue) = (
            fixture.create_counters()?,
            fixture.create_user_event()?,
            fixture.create_in_order_queue()?,
        );
        let fill =
            other_queue.enqueue_after(&[&user_event]).fill(&data, 0u32, 0, 4 * COUNTER_COUNT)?;
        let launch = fixture
            .queue
            .enqueue_after(&[&fill])
            .launch(&fixture.create_advance_kernel(&data, 1)?, COUNTER_COUNT)?;
        user_event.complete()?;
        launch.wait()?;
        // Tracing profiles the backend queue, but must not expose the timestamps.
        assert!(launch.get_profiling_time(CL_PROFILING_COMMAND_END).is_err());
        Ok(())
    });
    for trace in traces {
        let (fill, launch) =
            (trace.find_named("b", "fill")[0], trace.find_named("b", "advance")[0]);
        assert_eq!(fill["args"]["after"], json!(["user event"]));
        assert_eq!(launch["args"]["after"], json!([fill["args"]["command"]]));
        assert_ne!(launch["args"]["queue"], fill["args"]["queue"]);
        let get_name = |event: &Value| event["name"].as_str().unwrap().to_owned();
        let command_stages = trace.filter_events("b").filter(|stage| stage["id"] == launch["id"]);
        assert_eq!(
            Vec::from_iter(command_stages.map(get_name)),
            ["advance", "queued", "submitted", "running"]
        );
        let sources = trace.find_flow_sources(trace.find_named("X", "advance")[0]);
        assert_eq!(
            Vec::from_iter(sources.into_iter().map(get_name)),
            ["clEnqueueNDRangeKernel", "fill"]
        );
    }
}

#[test]
fn trace_lists_replayed_commands_and_marks_cancelled_launch() {
    let traces = Trace::record(|fixture| {
        let (data, user_event) = (fixture.create_counters()?, fixture.create_user_event()?);
        let (kernel, commands) =
            (fixture.create_advance_kernel(&data, 1)?, CommandBuffer::new(&[&fixture.queue], 0)?);
        let first = commands.launch(&kernel, COUNTER_COUNT, &[])?;
        commands.launch(&kernel, COUNTER_COUNT, &[first])?;
        commands.finalize()?;
        for _ in 0..2 {
            commands.enqueue()?;
            fixture.queue.finish()?;
        }
        let cancelled =
            fixture.queue.enqueue_after(&[&user_event]).launch(&kernel, COUNTER_COUNT)?;
        user_event.set_status(-1)?;
        assert_fails(&cancelled);
        Ok(())
    });
    for trace in traces {
        assert_eq!(trace.find_named("b", "command buffer").len(), 2);
        let categories = trace.find_named("X", "advance").into_iter().map(|slice| &slice["cat"]);
        assert_eq!(Vec::from_iter(categories), ["kernel", "kernel", "kernel", "kernel", "failed"]);
    }
}

#[test]
fn command_buffer_that_runs_as_graph_lists_its_launches() {
    let setup = Setup::with_test_backend("discrete").with_variable("CLUTCH_GRAPHS", "always");
    let [trace] = Trace::record_with([setup], |fixture| {
        let (data, commands) =
            (fixture.create_counters()?, CommandBuffer::new(&[&fixture.queue], 0)?);
        for key in 0..3 {
            commands.launch(&fixture.create_advance_kernel(&data, key)?, COUNTER_COUNT, &[])?;
        }
        commands.finalize()?;
        commands.enqueue()?;
        Ok(fixture.queue.finish()?)
    });
    assert_eq!(trace.find_named("X", "command buffer")[0]["cat"], "graph");
    let launches = trace.find_named("X", "advance");
    assert_eq!(Vec::from_iter(launches.iter().map(|each| &each["args"]["in_graph"])), [true; 3]);
}

/// Writes would slow the caller below the worker's pace, and every batch would have one command.
#[test]
fn stream_of_launches_does_not_write_to_trace() {
    const LAUNCH_COUNT: usize = 100;
    let traces = Trace::record(|fixture| {
        let get_trace_size = || fs::metadata(std::env::var("CLUTCH_TRACE").unwrap()).unwrap().len();
        let (data, user_event) = (fixture.create_counters()?, fixture.create_user_event()?);
        let kernel = fixture.create_advance_kernel(&data, 1)?;
        fixture.queue.launch(&kernel, COUNTER_COUNT)?;
        fixture.queue.finish()?;
        let _marker = fixture.queue.enqueue_after(&[&user_event]).marker()?;
        let initial_size = get_trace_size();
        for _ in 1..LAUNCH_COUNT {
            kernel.set_arg(1, &1u32)?;
            fixture.queue.launch(&kernel, COUNTER_COUNT)?;
        }
        assert_eq!(get_trace_size(), initial_size);
        user_event.complete()?;
        Ok(fixture.queue.finish()?)
    });
    for trace in traces {
        assert_eq!(trace.find_named("X", "clEnqueueNDRangeKernel").len(), LAUNCH_COUNT);
        assert_eq!(trace.find_named("X", "advance").len(), LAUNCH_COUNT);
    }
}

#[test]
fn non_trace_file_is_unchanged_and_program_runs() {
    let test = isolate_test(|| Fixture::run_with_fixture(|fixture| Ok(fixture.queue.finish()?)));
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "[1, 2]\n").unwrap();
    let output = test.run(&Setup::plain().with_variable("CLUTCH_TRACE", file.path()));
    assert!(output.contains("is not a Clutch trace"), "{output}");
    assert_eq!(fs::read_to_string(file).unwrap(), "[1, 2]\n");
}
