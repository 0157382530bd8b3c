//! `CLUTCH_TRACE` over the CUDA backend.

use serde_json::Value;

use crate::graphs::{record_advances, replay_and_finish};
use crate::harness::*;
use crate::mock::*;

/// The counts are those of the untraced `recurring_batch_becomes_one_graph`.
#[test]
fn trace_keeps_graphs_and_times_everything_else() {
    let test = isolate_test(|| {
        Fixture::run_with_fixture(|fixture| {
            let counters = fixture.create_counters()?;
            let commands = record_advances(fixture, &counters, 0..8)?;
            (0..10).try_for_each(|_| replay_and_finish(fixture, &commands))?;
            assert_eq!(get_counter(c"cuGraphInstantiateWithFlags"), 1);
            assert_eq!(get_counter(c"cuGraphLaunch"), 8);
            fixture.assert_advanced(&counters, (0..10).flat_map(|_| 0..8));
            Ok(())
        })
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    test.run(&create_mock_setup().with_variable("CLUTCH_TRACE", file.path()));
    let text = std::fs::read_to_string(file).unwrap();
    let events: Vec<Value> =
        serde_json::from_str(&format!("{}]", text.strip_suffix(",\n").unwrap())).unwrap();
    let find_slices = |name: &str| {
        Vec::from_iter(events.iter().filter(|event| event["ph"] == "X" && event["name"] == name))
    };

    let graphs = find_slices("graph");
    assert_eq!(Vec::from_iter(graphs.iter().map(|graph| &graph["args"]["commands"])), [8; 8]);
    let (nodes, single_launches): (Vec<_>, Vec<_>) =
        find_slices("advance").into_iter().partition(|launch| launch["args"]["in_graph"] == true);
    assert_eq!((nodes.len(), single_launches.len()), (64, 16));
    for slice in [graphs, single_launches, find_slices("device to host")].concat() {
        let track = find_track_name(&events, slice);
        assert!(track.contains("lane"), "{slice} is on track {track}");
    }
}

fn find_track_name<'a>(events: &'a [Value], slice: &Value) -> &'a str {
    let metadata = events.iter().find(|event| event["ph"] == "M" && event["tid"] == slice["tid"]);
    metadata.unwrap()["args"]["name"].as_str().unwrap()
}
