//! Accumulates the events of a trace.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use super::event::{Event, Span};
use super::timeline::{Activity, Timeline};

/// A reason names the rejected values, so one mistake in a loop can have any number of them.
const MAX_REASON_COUNT: usize = 3;

#[derive(Default)]
pub struct Total {
    pub count: u64,
    pub bytes: u64,
    /// The part of `count` and `bytes` that ran in graphs, and is not part of `time`.
    pub graph_count: u64,
    pub graph_bytes: u64,
    pub time: Duration,
    pub max_time: Duration,
}

impl Total {
    fn add_event(&mut self, event: &Event) {
        self.count += 1;
        self.bytes = self.bytes.saturating_add(event.details.bytes);
        if event.details.in_graph {
            self.graph_count += 1;
            self.graph_bytes = self.graph_bytes.saturating_add(event.details.bytes);
        }
        self.time = self.time.saturating_add(event.duration);
        self.max_time = self.max_time.max(event.duration);
    }
}

/// The calls of one function that returned one error code.
#[derive(Default)]
pub struct Rejection {
    pub count: u64,
    /// The first distinct reasons.
    pub reasons: Vec<String>,
}

pub struct UnreturnedCall {
    pub name: String,
    /// The time until the end of the run. `None` if the trace does not record that end.
    pub duration: Option<Duration>,
}

#[derive(Default)]
pub struct Summary {
    pub command_count: u64,
    pub kernels: BTreeMap<String, Total>,
    pub transfers: BTreeMap<String, Total>,
    pub calls: BTreeMap<String, Total>,
    pub builds: Total,
    pub graphs: Total,
    /// By function and error code.
    pub rejections: BTreeMap<(String, i32), Rejection>,
    pub unreturned_calls: Vec<UnreturnedCall>,
    pub failed_commands: BTreeMap<String, u64>,
    pub unfinished_commands: BTreeMap<String, u64>,
    /// In the order of [`Activity::ALL`].
    pub activity_times: [Duration; Activity::ALL.len()],
    pub malformed_line_count: u64,
}

struct OpenCommand {
    name: String,
    submit_time: Option<Duration>,
}

#[derive(Default)]
pub struct SummaryBuilder {
    pub summary: Summary,
    timeline: Timeline,
    /// By process and thread. A callback can make a call inside another.
    call_stacks: BTreeMap<(u32, u32), Vec<Event>>,
    /// By the ID of their span.
    open_commands: HashMap<String, OpenCommand>,
    /// By process and name.
    launched_kernels: HashSet<(u32, String)>,
    process_spans: HashMap<u32, Span>,
    /// The lifetime of the program that `clutch run` started.
    run_span: Option<Span>,
}

impl SummaryBuilder {
    pub fn add_event(&mut self, event: Event) {
        if event.phase != 'M' {
            let span = event.get_span();
            let known = self.process_spans.entry(event.pid).or_insert(span.clone());
            *known = known.start.min(span.start)..known.end.max(span.end);
        }
        let thread = (event.pid, event.tid);
        match (event.phase, &*event.category) {
            ('i', "entry") => self.call_stacks.entry(thread).or_default().push(event),
            ('X', "call") => {
                let stack = self.call_stacks.get_mut(&thread);
                stack.and_then(|stack| stack.pop_if(|entry| entry.name == event.name));
                self.timeline.add_call(thread, &event.name, event.get_span());
                self.add_call(event);
            }
            ('X', "run") => self.run_span = Some(event.get_span()),
            ('X', _) => self.add_execution(event),
            ('b' | 'e', "life") => self.add_command_state(event),
            _ => {}
        }
    }

    fn add_call(&mut self, event: Event) {
        let summary = &mut self.summary;
        if matches!(&*event.name, "clBuildProgram" | "clCompileProgram" | "clLinkProgram") {
            summary.builds.add_event(&event);
        }
        summary.calls.entry(event.name.clone()).or_default().add_event(&event);
        if let Some(status @ ..0) = event.details.status {
            let Rejection { count, reasons } =
                summary.rejections.entry((event.name, status)).or_default();
            *count += 1;
            if reasons.len() < MAX_REASON_COUNT && !reasons.contains(&event.details.error) {
                reasons.push(event.details.error);
            }
        }
    }

    fn add_execution(&mut self, event: Event) {
        if let Some(activity) = Activity::from_command(&event.category, &event.name) {
            self.timeline.add_span(activity, event.get_span());
        }
        let total = match &*event.category {
            "kernel" => self.summary.kernels.entry(event.name.clone()).or_default(),
            "transfer" => self.summary.transfers.entry(event.name.clone()).or_default(),
            "graph" => &mut self.summary.graphs,
            _ => return,
        };
        total.add_event(&event);
    }

    /// A command's own events have details, and its nested states have none.
    fn add_command_state(&mut self, event: Event) {
        if event.details.command.is_some() {
            self.summary.command_count += 1;
            self.open_commands
                .insert(event.id, OpenCommand { name: event.name, submit_time: None });
        } else if let Some(status) = event.details.status {
            self.open_commands.remove(&event.id);
            if status < 0 {
                *self.summary.failed_commands.entry(event.name).or_default() += 1;
            }
        } else if event.phase == 'b'
            && let Some(command) = self.open_commands.get_mut(&event.id)
        {
            match &*event.name {
                "submitted" => command.submit_time = Some(event.start),
                "running"
                    if self.summary.kernels.contains_key(&command.name)
                        && self.launched_kernels.insert((event.pid, command.name.clone())) =>
                {
                    let submit_time = command.submit_time.unwrap_or(event.start);
                    self.timeline.add_first_launch_delay(submit_time..event.start);
                }
                _ => {}
            }
        }
    }

    fn add_unreturned_call(&mut self, mut entry: Event) {
        let run_span = self.run_span.as_ref().filter(|span| span.contains(&entry.start));
        entry.duration = run_span.unwrap_or(&self.process_spans[&entry.pid]).end - entry.start;
        let duration = run_span.map(|_| entry.duration);
        self.summary.unreturned_calls.push(UnreturnedCall { name: entry.name.clone(), duration });
        let activity = match Activity::from_call(&entry.name) {
            Activity::Launches => Activity::UnfinishedCommands,
            activity => activity,
        };
        self.timeline.add_span(activity, entry.get_span());
        self.add_call(entry);
    }

    pub fn finish(mut self) -> Summary {
        for entry in std::mem::take(&mut self.call_stacks).into_values().flatten() {
            self.add_unreturned_call(entry);
        }
        for command in self.open_commands.into_values() {
            *self.summary.unfinished_commands.entry(command.name).or_default() += 1;
        }
        for span in self.process_spans.into_values() {
            self.timeline.add_span(Activity::Host, span);
        }
        Summary { activity_times: self.timeline.compute_times(), ..self.summary }
    }
}
