//! The text of a summary.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use clutch_client::cl3::error_codes::error_text;

use super::timeline::Activity;
use super::totals::{Summary, Total, UnreturnedCall};

impl Total {
    fn format_time_cells(&self) -> [String; 4] {
        let timed_count = self.count - self.graph_count;
        let mean = self.time.div_f64(timed_count.max(1) as f64);
        let [time, mean, max_time] = [self.time, mean, self.max_time]
            .map(|time| if timed_count > 0 { format!("{time:.1?}") } else { "-".into() });
        [self.count.to_string(), time, mean, max_time]
    }

    fn format_transfer_cells(&self) -> [String; 4] {
        let [count, time, ..] = self.format_time_cells();
        let rate = match self.time.as_nanos() {
            0 => "-".into(),
            nanos => format!("{:.2}", (self.bytes - self.graph_bytes) as f64 / nanos as f64),
        };
        [count, time, self.bytes.to_string(), rate]
    }
}

/// Writes the rows in decreasing order of total time.
fn write_table(
    out: &mut Formatter,
    title: &str,
    headings: [&str; 4],
    totals: &BTreeMap<String, Total>,
    format_cells: fn(&Total) -> [String; 4],
) -> fmt::Result {
    let Some(width) = totals.keys().map(|name| name.chars().count()).max() else {
        return Ok(());
    };
    let width = width.max(title.len());
    let mut totals = Vec::from_iter(totals);
    totals.sort_by_key(|(_, total)| Reverse(total.time));
    let rows = totals.iter().map(|(name, total)| (name.as_str(), format_cells(total)));
    writeln!(out)?;
    for (name, [a, b, c, d]) in [(title, headings.map(String::from))].into_iter().chain(rows) {
        writeln!(out, "{name:width$}  {a:>9}  {b:>9}  {c:>13}  {d:>9}")?;
    }
    Ok(())
}

fn write_counts(out: &mut Formatter, title: &str, counts: &BTreeMap<String, u64>) -> fmt::Result {
    let counts = Vec::from_iter(counts.iter().map(|(name, count)| format!("{count} × {name}")));
    match counts.is_empty() {
        true => Ok(()),
        false => writeln!(out, "\n{title}: {}", counts.join(", ")),
    }
}

/// The activity's name, and the time that counts as it.
fn describe_activity(activity: Activity) -> (&'static str, &'static str) {
    match activity {
        Activity::Kernels => ("kernels", "a kernel is running"),
        Activity::Transfers => ("transfers", "a transfer is running, and no kernel"),
        Activity::Builds => ("builds", "the device is idle during a build"),
        Activity::UnfinishedCommands => ("unfinished commands", "a wait for them never returned"),
        Activity::Launches => ("launches", "the device is idle during an enqueue or a wait"),
        Activity::Host => {
            ("the host", "the device is idle during set-up or the program's own code")
        }
    }
}

impl Summary {
    fn write_problems(&self, out: &mut Formatter) -> fmt::Result {
        if !self.rejections.is_empty() {
            writeln!(out, "\nrejected calls:")?;
        }
        for ((name, status), rejection) in &self.rejections {
            writeln!(out, "  {} × {name}: {} ({status})", rejection.count, error_text(*status))?;
            for reason in &rejection.reasons {
                writeln!(out, "      {}", reason.lines().next().unwrap_or_default())?;
            }
        }
        for UnreturnedCall { name, duration } in &self.unreturned_calls {
            match duration {
                Some(time) => {
                    writeln!(out, "\nnever returned: {name}, entered {time:.1?} before the end")
                }
                None => writeln!(out, "\nnever returned: {name}"),
            }?;
        }
        write_counts(out, "failed", &self.failed_commands)?;
        write_counts(out, "unfinished", &self.unfinished_commands)?;
        if self.malformed_line_count > 0 {
            writeln!(out, "\ndamaged lines left out: {}", self.malformed_line_count)?;
        }
        Ok(())
    }

    fn write_builds_and_graphs(&self, out: &mut Formatter) -> fmt::Result {
        let Total { count, time, max_time, .. } = self.builds;
        write!(out, "\nbuilds: {count}")?;
        if count > 0 {
            write!(out, ", which took {time:.1?} (longest {max_time:.1?})")?;
        }
        let launch_count: u64 = self.kernels.values().map(|total| total.count).sum();
        let node_count: u64 = self.kernels.values().map(|total| total.graph_count).sum();
        write!(out, "\nlaunches in graphs: {node_count} of {launch_count}")?;
        if let Total { count: count @ 1.., time, .. } = self.graphs {
            write!(out, " ({count} graph launches took {time:.1?}, which the tables leave out)")?;
        }
        writeln!(out)
    }

    fn write_bound(&self, out: &mut Formatter) -> fmt::Result {
        let total_time: Duration = self.activity_times.iter().sum();
        let to_percent =
            |time: Duration| 100.0 * time.div_duration_f64(total_time.max(Duration::from_nanos(1)));
        let mut rows = Vec::from_iter(Activity::ALL.into_iter().zip(self.activity_times));
        rows.retain(|&row| row != (Activity::UnfinishedCommands, Duration::ZERO));
        let is_idle = |activity: Activity| {
            !activity.is_on_device() && activity != Activity::UnfinishedCommands
        };
        let idle_time: Duration = rows.iter().filter(|row| is_idle(row.0)).map(|row| row.1).sum();
        let idle_percent = to_percent(idle_time);
        writeln!(out, "device idle: {idle_time:.1?} of {total_time:.1?} ({idle_percent:.0}%)\n")?;

        rows.sort_by_key(|&(_, time)| Reverse(time));
        let width = rows.iter().map(|row| describe_activity(row.0).0.len()).max().unwrap_or(0);
        for &(activity, time) in &rows {
            let (name, meaning) = describe_activity(activity);
            writeln!(out, "{name:width$}  {time:>9.1?}  {:>3.0}%  {meaning}", to_percent(time))?;
        }
        match self.unreturned_calls.iter().find(|call| call.duration.is_none()) {
            Some(UnreturnedCall { name, .. }) => writeln!(
                out,
                "\nThe trace ends inside {name} and does not record how long that call took, so \
                 what bounds the program is unknown."
            ),
            None => writeln!(out, "\nThe program is bound by {}.", describe_activity(rows[0].0).0),
        }
    }
}

impl Display for Summary {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let call_count: u64 = self.calls.values().map(|total| total.count).sum();
        let rejected_count: u64 = self.rejections.values().map(|rejection| rejection.count).sum();
        let command_count = self.command_count;
        writeln!(out, "{call_count} calls ({rejected_count} refused), {command_count} commands")?;
        let headings = ["launches", "time", "mean", "longest"];
        write_table(out, "kernel", headings, &self.kernels, Total::format_time_cells)?;
        let headings = ["count", "time", "bytes", "GB/s"];
        write_table(out, "transfer", headings, &self.transfers, Total::format_transfer_cells)?;
        let headings = ["count", "time", "mean", "longest"];
        write_table(out, "call", headings, &self.calls, Total::format_time_cells)?;
        self.write_problems(out)?;
        if call_count == 0 {
            return writeln!(out, "\nThe program made no OpenCL call on Clutch.");
        }
        self.write_builds_and_graphs(out)?;
        self.write_bound(out)
    }
}
