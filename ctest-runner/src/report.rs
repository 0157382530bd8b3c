//! The judged results as text, Markdown, JSON and JUnit XML.

use std::collections::BTreeSet;
use std::io::{self, Write};

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use crate::evaluation::{Row, select_evaluated_side};
use crate::journal::History;
use crate::outcome::{Side, Status, format_test_id, split_test_id};

/// The number of tests that are listed for each kind of finding without `--all`.
const MAX_LISTED_TESTS: usize = 25;

pub struct Report<'a> {
    pub vendor: &'a History,
    pub clutch: &'a History,
    pub rows: &'a [Row<'a>],
}

impl Report<'_> {
    fn iter_suites(&self) -> impl Iterator<Item = (&str, &[Row<'_>])> {
        let chunks =
            self.rows.chunk_by(|a, b| split_test_id(&a.test).0 == split_test_id(&b.test).0);
        chunks.map(|rows| (split_test_id(&rows[0].test).0, rows))
    }

    /// The setups, both sides' counts for each suite, and the excluded tests.
    pub fn write_markdown(&self, out: &mut dyn Write) -> io::Result<()> {
        for (label, history) in [("Vendor", self.vendor), ("Clutch", self.clutch)] {
            let Some(plan) = history.plans.last() else {
                continue;
            };
            let device = &plan.setup.device;
            let commit = plan.cts_commit.as_deref().unwrap_or("of unknown commit");
            write!(
                out,
                "- {label}: {} on {}, driver {}; CTS {commit}",
                device.name, device.platform, device.driver_version
            )?;
            for (name, value) in &plan.setup.environment {
                write!(out, "; `{name}={value}`")?;
            }
            let has_mixed_setups = history.plans.iter().any(|other| other.setup != plan.setup);
            writeln!(
                out,
                "{}",
                if has_mixed_setups { " (earlier runs had other builds or settings)" } else { "" }
            )?;
        }
        writeln!(out, "\n| suite | tests | bare vendor | Clutch | passes only on the vendor |")?;
        writeln!(out, "| --- | ---: | --- | --- | ---: |")?;
        for (name, rows) in self.iter_suites().chain([("**total**", self.rows)]) {
            let [vendor, clutch] = Side::BOTH.map(|side| format_counts(rows, side));
            let regression_count = rows.iter().filter(|row| row.passes_only_on_vendor()).count();
            writeln!(
                out,
                "| {name} | {} | {vendor} | {clutch} | {regression_count} |",
                rows.len()
            )?;
        }
        let excluded_tests: BTreeSet<_> = select_evaluated_side(self.vendor, self.clutch)
            .iter_suites()
            .flat_map(|suite| {
                suite.excluded_tests.iter().map(|test| format_test_id(&suite.name, test))
            })
            .filter(|id| self.rows.iter().all(|row| row.test != *id))
            .collect();
        if !excluded_tests.is_empty() {
            writeln!(out, "\nLeft out: {}.", Vec::from_iter(excluded_tests).join(", "))?;
        }
        Ok(())
    }

    pub fn write_findings(&self, out: &mut dyn Write, list_all: bool) -> io::Result<()> {
        let mut rows = Vec::from_iter(self.rows.iter().filter_map(|row| Some((row.finding?, row))));
        rows.sort_by_key(|&(finding, _)| finding);
        for group in rows.chunk_by(|a, b| a.0 == b.0) {
            writeln!(out, "\n{} ({}):", group[0].0, group.len())?;
            let listed_count =
                if list_all { group.len() } else { group.len().min(MAX_LISTED_TESTS) };
            for (_, row) in &group[..listed_count] {
                let [vendor, clutch] = Side::BOTH.map(|side| format_status(row.get_status(side)));
                let detail = row.clutch.map_or("", |o| &o.in_batch.as_deref().unwrap_or(o).detail);
                writeln!(out, "  {} (vendor: {vendor}, Clutch: {clutch}) {detail:.120}", row.test)?;
            }
            if listed_count < group.len() {
                writeln!(out, "  and {} more, which --all lists", group.len() - listed_count)?;
            }
        }
        writeln!(
            out,
            "\n{} of {} results are as expected.",
            self.rows.len() - rows.len(),
            self.rows.len()
        )
    }

    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let document = serde_json::json!({
            "runs": { "vendor": self.vendor.plans, "clutch": self.clutch.plans },
            "tests": self.rows,
        });
        serde_json::to_writer_pretty(&mut *out, &document)?;
        writeln!(out)
    }

    /// Findings are failures. An expected result other than a pass is a skip, with its reason.
    pub fn write_junit(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut xml = Writer::new_with_indent(out, ' ', 2);
        xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
        xml.create_element("testsuites").write_inner_content(|xml| {
            self.iter_suites().try_for_each(|(name, rows)| write_junit_suite(xml, name, rows))
        })?;
        Ok(())
    }
}

fn format_status(status: Option<Status>) -> String {
    status.map_or("not run".into(), |status| status.to_string())
}

fn format_counts(rows: &[Row], side: Side) -> String {
    let parts = Status::ALL.map(Some).into_iter().chain([None]).filter_map(|status| {
        let count = rows.iter().filter(|row| row.get_status(side) == status).count();
        (count > 0).then(|| format!("{count} {}", format_status(status)))
    });
    Vec::from_iter(parts).join(", ")
}

fn is_expected_non_pass(row: &Row) -> bool {
    row.finding.is_none() && row.get_status(Side::Clutch) != Some(Status::Pass)
}

fn write_junit_suite(xml: &mut Writer<impl Write>, name: &str, rows: &[Row]) -> io::Result<()> {
    let count_rows =
        |predicate: fn(&Row) -> bool| rows.iter().filter(|row| predicate(row)).count().to_string();
    xml.create_element("testsuite")
        .with_attributes([
            ("name", name),
            ("tests", &count_rows(|_| true)),
            ("failures", &count_rows(|row| row.finding.is_some())),
            ("skipped", &count_rows(is_expected_non_pass)),
        ])
        .write_inner_content(|xml| rows.iter().try_for_each(|row| write_junit_case(xml, row)))?;
    Ok(())
}

fn write_junit_case(xml: &mut Writer<impl Write>, row: &Row) -> io::Result<()> {
    let (suite, name) = split_test_id(&row.test);
    let seconds = row.clutch.map_or(0.0, |outcome| outcome.seconds).to_string();
    let case = xml.create_element("testcase");
    let case = case.with_attributes([("classname", suite), ("name", name), ("time", &seconds)]);
    let status = format_status(row.get_status(Side::Clutch));
    let (tag, message) = match row.finding {
        Some(finding) => ("failure", format!("{status}: {finding}")),
        None if is_expected_non_pass(row) => {
            ("skipped", format!("{status}: {}", row.reason.unwrap_or_default()))
        }
        None => return case.write_empty().map(drop),
    };
    let output = row.clutch.map_or("", |outcome| &outcome.output);
    case.write_inner_content(|xml| {
        let element = xml.create_element(tag).with_attribute(("message", &*sanitize_xml(&message)));
        element.write_text_content(BytesText::new(&sanitize_xml(output))).map(drop)
    })?;
    Ok(())
}

/// XML cannot represent most control characters, even escaped.
fn sanitize_xml(text: &str) -> String {
    let is_forbidden = |c| (c < ' ' && !"\t\n\r".contains(c)) || c == '\u{fffe}' || c == '\u{ffff}';
    text.replace(is_forbidden, "\u{fffd}")
}
