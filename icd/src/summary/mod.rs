//! `clutch summary`: totals from a trace, which may be large, and truncated by a crash.

mod event;
mod report;
mod timeline;
mod totals;

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use clutch_discovery::TRACE_HEADER;

pub use event::{append_run_event, read_trace_clock};
pub use totals::Summary;
use totals::SummaryBuilder;

impl Summary {
    pub fn read(path: &Path) -> Result<Self> {
        let summary =
            File::open(path).map_err(Into::into).and_then(|file| Self::parse(BufReader::new(file)));
        summary.with_context(|| format!("cannot read {}", path.display()))
    }

    fn parse(trace: impl BufRead) -> Result<Self> {
        let (mut lines, mut builder) = (trace.split(b'\n'), SummaryBuilder::default());
        let header = lines.next().transpose()?.unwrap_or_default();
        ensure!(header.trim_ascii() == TRACE_HEADER.trim().as_bytes(), "it is not a Clutch trace");
        for line in lines {
            let line = line?;
            let line = line.trim_ascii();
            match serde_json::from_slice(line.strip_suffix(b",").unwrap_or(line)) {
                Ok(event) => builder.add_event(event),
                Err(_) => builder.summary.malformed_line_count += u64::from(!line.is_empty()),
            }
        }
        Ok(builder.finish())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summarize_events(events: &str) -> String {
        let trace = format!("{TRACE_HEADER}{events}").replace('\n', "\r\n");
        Summary::parse(trace.as_bytes()).unwrap().to_string()
    }

    #[test]
    fn truncated_trace_with_crlf_is_summarized() {
        let events = r#"
{"ph":"i","cat":"entry","name":"clFinish","ts":0},
{"ph":"X","cat":"call","name":"clFinish","ts":0,"dur":5000,"args":{"status":-5,"error":"why"}},
{"ph":"X","cat":"kernel","name":"a","ts":0,"dur":100,"args":{}},
{"ph":"X","cat":"kernel","name":"b","ts":100,"dur":1000,"args":{}},
{"ph":"X","cat":"kernel","name":"b","ts":1100,"dur":3000,"args":{}},
{"ph":"X","cat":"graph","name":"graph","ts":4100,"dur":400,"args":{}},
{"ph":"X","cat":"kernel","name":"b","ts":4100,"dur":0,"args":{"in_graph":true}},
{"ph":"X","cat":"kernel","name":"c","ts":4100,"dur":0,"args":{"in_graph":true}},
{"ph":"X","cat":"transfer","name":"host to device","ts":4500,"dur":2,"args":{"bytes":5000}},
{"ph":"b","cat":"life","id":"1","name":"a","args":{"command":1}},
{"ph":"b","cat":"life","id":"2","name":"b","args":{"command":2}},
{"ph":"e","cat":"life","id":"1","name":"a","args":{"status":-5}},
{"ph":"e","cat":"life","id":"2","name":"queued","args":{}},
{"ph":"e","cat":"li"#;
        let expected = "\
1 calls (1 refused), 2 commands

kernel   launches       time           mean    longest
b               3      4.0ms          2.0ms      3.0ms
a               1    100.0µs        100.0µs    100.0µs
c               1          -              -          -

transfer            count       time          bytes       GB/s
host to device          1      2.0µs           5000       2.50

call          count       time           mean    longest
clFinish          1      5.0ms          5.0ms      5.0ms

rejected calls:
  1 × clFinish: CL_OUT_OF_RESOURCES (-5)
      why

failed: 1 × a

unfinished: 1 × b

damaged lines left out: 1

builds: 0
launches in graphs: 2 of 5 (1 graph launches took 400.0µs, which the tables leave out)
device idle: 498.0µs of 5.0ms (10%)

kernels        4.5ms   90%  a kernel is running
launches     498.0µs   10%  the device is idle during an enqueue or a wait
transfers      2.0µs    0%  a transfer is running, and no kernel
builds         0.0ns    0%  the device is idle during a build
the host       0.0ns    0%  the device is idle during set-up or the program's own code

The program is bound by kernels.
";
        assert_eq!(summarize_events(events), expected);
    }

    #[test]
    fn unreturned_call_lasts_until_end_of_run() {
        let entry = r#"{"ph":"i","pid":2,"cat":"entry","name":"clFinish","ts":1000000},"#;
        let run = r#"{"ph":"X","pid":1,"cat":"run","name":"clutch run","ts":0,"dur":101000000},"#;
        let text = summarize_events(&format!("{entry}\n{run}"));
        assert!(text.contains("never returned: clFinish, entered 100.0s before the end"), "{text}");
        assert!(text.ends_with("The program is bound by unfinished commands.\n"), "{text}");
        let text = summarize_events(entry);
        assert!(text.ends_with("what bounds the program is unknown.\n"), "{text}");
    }
}
