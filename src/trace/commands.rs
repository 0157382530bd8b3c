//! Traces each command from enqueue to completion.
//!
//! A command's span is opened in the file before its submission, so that it is visible after a
//! crash. Its states, slices and flow events are written on completion, when their times are known.

use std::sync::LazyLock;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::deferred::{defer_events, write_deferred_events};
use super::event_writer::{EventWriter, Track};
use super::traced_queue::{Execution, take_execution};
use crate::cl::*;
use crate::clock::{Nanos, now};
use crate::command::{Command, CopyCommand, MemoryLocation, OwnershipDirection, SemaphoreAction};

/// An ID that is unique among live queues, and the command's sequence number, starting at 1.
pub type CommandKey = (usize, u64);

/// An entry of a command's wait list.
pub enum TracedDependency {
    UserEvent,
    /// The command that was enqueued with this event.
    Event(usize),
}

static TRACE_TABLE: LazyLock<Mutex<CommandTraceTable>> = LazyLock::new(Mutex::default);

#[derive(Default)]
struct CommandTraceTable {
    open_spans: FxHashMap<CommandKey, CommandSpan>,
    keys_by_event: FxHashMap<usize, CommandKey>,
    queue_tracks: FxHashMap<usize, (u64, Track)>,
    queue_count: u64,
    command_count: u64,
    flow_count: u64,
}

struct CommandSpan {
    id: u64,
    event: Option<usize>,
    queue_track: Track,
    enqueue_time: Nanos,
    host_execution: Option<Execution>,
    incoming_flows: Vec<u64>,
    outgoing_flows: Vec<u64>,
}

fn allocate_id(count: &mut u64) -> u64 {
    *count += 1;
    *count
}

impl CommandTraceTable {
    fn get_queue_track(&mut self, (queue_id, sequence_number): CommandKey) -> (u64, Track) {
        if sequence_number == 1 {
            self.queue_tracks.remove(&queue_id);
        }
        *self.queue_tracks.entry(queue_id).or_insert_with(|| {
            let queue_number = allocate_id(&mut self.queue_count);
            (queue_number, Track::from_name(&format!("queue {queue_number}")))
        })
    }

    /// Adds a flow from `dependency` if it is an incomplete command, and returns its name in JSON.
    fn add_dependency(
        &mut self,
        dependency: TracedDependency,
        incoming_flows: &mut Vec<u64>,
    ) -> Option<String> {
        let TracedDependency::Event(event) = dependency else {
            return Some(r#""user event""#.into());
        };
        let predecessor = self.open_spans.get_mut(self.keys_by_event.get(&event)?)?;
        let flow_id = allocate_id(&mut self.flow_count);
        predecessor.outgoing_flows.push(flow_id);
        incoming_flows.push(flow_id);
        Some(predecessor.id.to_string())
    }
}

#[cold]
#[inline(never)]
pub fn record_enqueue(
    key: CommandKey,
    command: &Command,
    event: Option<usize>,
    dependencies: impl Iterator<Item = TracedDependency>,
) {
    let (mut table, enqueue_time) = (TRACE_TABLE.lock(), now());
    let (id, call_flow_id) =
        (allocate_id(&mut table.command_count), allocate_id(&mut table.flow_count));
    let (queue_number, queue_track) = table.get_queue_track(key);
    let mut incoming_flows = vec![call_flow_id];
    let dependency_names: Vec<_> = dependencies
        .filter_map(|dependency| table.add_dependency(dependency, &mut incoming_flows))
        .collect();
    table.keys_by_event.extend(event.map(|event| (event, key)));
    let command_span = CommandSpan {
        id,
        event,
        queue_track,
        enqueue_time,
        host_execution: None,
        incoming_flows,
        outgoing_flows: Vec::new(),
    };
    table.open_spans.insert(key, command_span);
    drop(table);

    let name = match command {
        Command::Launch(launch) => launch.kernel.name.to_string(),
        _ => describe_command(command).name.into(),
    };
    defer_events(move |writer, thread_track| {
        let dependency_names = dependency_names.join(",");
        let details =
            format_args!(r#""command":{id},"queue":{queue_number},"after":[{dependency_names}]"#);
        writer.begin_span(id, &name, enqueue_time, details);
        writer.begin_flow(call_flow_id, thread_track, enqueue_time);
    });
    // A call other than a launch may block before the command is submitted.
    if !matches!(command, Command::Launch(_)) {
        write_deferred_events();
    }
}

/// Records that the calling thread starts to execute the command as a host task.
#[cold]
#[inline(never)]
pub fn record_host_task_start(key: CommandKey) {
    write_deferred_events();
    let now = now();
    if let Some(command_span) = TRACE_TABLE.lock().open_spans.get_mut(&key) {
        command_span.host_execution = Some(Execution {
            track: Track::from_current_thread(),
            submit_time: now,
            span: now..now,
            is_in_graph: false,
        });
    }
}

/// Records that the host task, a command buffer, has run as a graph.
#[cold]
#[inline(never)]
pub fn record_graph_launch(key: CommandKey) {
    update_host_execution(key, |execution| execution.is_in_graph = true);
}

#[cold]
#[inline(never)]
pub fn record_host_task_end(key: CommandKey) {
    update_host_execution(key, |execution| execution.span.end = now());
}

fn update_host_execution(key: CommandKey, update: impl FnOnce(&mut Execution)) {
    let mut table = TRACE_TABLE.lock();
    table.open_spans.get_mut(&key).and_then(|span| span.host_execution.as_mut()).map(update);
}

#[cold]
#[inline(never)]
pub fn record_completion(key: CommandKey, command: &Command, status: cl_int) {
    let mut table = TRACE_TABLE.lock();
    let Some(command_span) = table.open_spans.remove(&key) else { return };
    if let Some(event) =
        command_span.event.filter(|event| table.keys_by_event.get(event) == Some(&key))
    {
        table.keys_by_event.remove(&event);
    }
    drop(table);

    let (id, observed_time, mut writer) = (command_span.id, now(), EventWriter::new());
    // They may include the start of this command's span.
    write_deferred_events();
    let mut executions = take_executions(command);
    if let (Command::Graph(graph), Some(execution @ Execution { is_in_graph: true, .. })) =
        (command, &command_span.host_execution)
    {
        let details = format_args!(r#""command":{id},"commands":{}"#, graph.nodes.len());
        writer.add_slice(execution.track, "graph", "command buffer", &execution.span, details);
        executions.extend(graph.nodes.iter().map(|node| (&node.command, execution.clone())));
    } else if executions.is_empty() {
        // A marker or a failed command gets a zero-length slice on its queue's track.
        let instant = Execution {
            track: command_span.queue_track,
            submit_time: observed_time,
            span: observed_time..observed_time,
            is_in_graph: false,
        };
        executions.push((command, command_span.host_execution.unwrap_or(instant)));
    }
    for (command, execution) in &executions {
        let CommandDescription { category, name, size_details } = describe_command(command);
        let category = if status == CL_COMPLETE { category } else { "failed" };
        // The device does not time the nodes of a graph.
        let (end_time, graph_details) = match execution.is_in_graph {
            true => (execution.span.start, r#","in_graph":true"#),
            false => (execution.span.end, ""),
        };
        let details = format_args!(r#""command":{id}{size_details}{graph_details}"#);
        writer.add_slice(
            execution.track,
            category,
            name,
            &(execution.span.start..end_time),
            details,
        );
    }
    let executions = executions.iter().map(|(_, execution)| execution);
    let first = executions.clone().min_by_key(|execution| execution.span.start);
    let Some((first, last)) = first.zip(executions.max_by_key(|execution| execution.span.end))
    else {
        return;
    };
    for flow_id in command_span.incoming_flows {
        writer.end_flow(flow_id, first.track, first.span.start);
    }
    for flow_id in command_span.outgoing_flows {
        writer.begin_flow(flow_id, last.track, last.span.start.midpoint(last.span.end));
    }

    let states = [
        ("queued", command_span.enqueue_time..first.submit_time),
        ("submitted", first.submit_time..first.span.start),
        ("running", first.span.start..last.span.end),
    ];
    for (state, span) in states.into_iter().filter(|(_, span)| !span.is_empty()) {
        writer.begin_span(id, state, span.start, format_args!(""));
        writer.end_span(id, state, span.end, format_args!(""));
    }
    let completion_time = observed_time.max(last.span.end);
    writer.end_span(
        id,
        describe_command(command).name,
        completion_time,
        format_args!(r#""status":{status}"#),
    );
    writer.flush();
}

/// The executions on backend queues of `command`, or of its nodes if it is a command buffer.
fn take_executions(command: &Command) -> Vec<(&Command, Execution)> {
    match command {
        Command::Graph(graph) => {
            graph.nodes.iter().flat_map(|node| take_executions(&node.command)).collect()
        }
        _ => Vec::from_iter(take_execution(command).map(|execution| (command, execution))),
    }
}

struct CommandDescription<'a> {
    category: &'static str,
    name: &'a str,
    /// Additional members of a JSON object, each preceded by a comma.
    size_details: String,
}

fn describe_command(command: &Command) -> CommandDescription<'_> {
    let describe_other = |name| ("command", name, String::new());
    let (category, name, size_details) = match command {
        Command::Launch(launch) => {
            let (range, dimensions) = (&launch.range, ..launch.range.dimensions as usize);
            let local = range.local.map(|local| format!(r#","local":{:?}"#, &local[dimensions]));
            let size_details = format!(
                r#","global":{:?}{}"#,
                &range.global[dimensions],
                local.unwrap_or_default()
            );
            ("kernel", &*launch.kernel.name, size_details)
        }
        Command::Copy(copy) => {
            ("transfer", get_direction_name(copy), format!(r#","bytes":{}"#, copy.get_byte_count()))
        }
        Command::Marker { .. } => describe_other("marker"),
        Command::Fill(_) => describe_other("fill"),
        Command::NativeKernel(_) => describe_other("native kernel"),
        Command::Map(_) => describe_other("map"),
        Command::Unmap { .. } => describe_other("unmap"),
        Command::Migrate(_) => describe_other("migrate"),
        Command::Semaphore(semaphore_command) => match semaphore_command.action {
            SemaphoreAction::Signal => describe_other("semaphore signal"),
            SemaphoreAction::Wait => describe_other("semaphore wait"),
        },
        Command::OwnershipTransfer(transfer) => match transfer.direction {
            OwnershipDirection::Acquire => describe_other("acquire"),
            OwnershipDirection::Release => describe_other("release"),
        },
        Command::HostFunction(_) => describe_other("host call"),
        Command::Graph(_) => describe_other("command buffer"),
        Command::NestedLaunch(nested_launch) => {
            ("kernel", &*nested_launch.root.kernel.name, String::new())
        }
    };
    CommandDescription { category, name, size_details }
}

fn get_direction_name(copy: &CopyCommand) -> &'static str {
    match (&copy.source, &copy.destination) {
        (MemoryLocation::Host(_), MemoryLocation::Host(_)) => "host to host",
        (MemoryLocation::Host(_), _) => "host to device",
        (_, MemoryLocation::Host(_)) => "device to host",
        _ => "device to device",
    }
}
