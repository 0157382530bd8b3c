//! The command lines and output of the suites that differ from the CTS's common harness.

use std::process::Command;

use serde::{Deserialize, Serialize};

use crate::device::{Device, DeviceType};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Harness {
    #[default]
    Common,
    /// Has one test, and reads every argument, a device index too, as the name of a conversion. It
    /// passes if it recognises none. The runner makes a test of each pair of types.
    Conversions,
    /// Takes only a device type.
    Gl,
    /// Runs one test in a process, and prints neither its name nor the common verdict.
    Spir,
}

/// A test that prints one of these runs nothing, and still reports a pass.
const SKIP_MESSAGES: [&str; 3] = [
    "Test not run because",
    "NOTE: cl_khr_gl_event extension not present",
    "This device does not support cl_khr_mipmap_image.",
];

const INTEGER_TYPES: [&str; 8] =
    ["uchar", "char", "ushort", "short", "uint", "int", "ulong", "long"];
const FLOAT_TYPES: [&str; 3] = ["half", "float", "double"];

/// The conversions of the test `DESTINATION_SOURCE`.
fn list_conversions(test: &str) -> Vec<String> {
    let (destination, source) = test.split_once('_').unwrap_or_default();
    let saturations: &[_] = if FLOAT_TYPES.contains(&destination) { &[""] } else { &["", "_sat"] };
    let list_roundings = |saturation| {
        ["", "_rte", "_rtp", "_rtn", "_rtz"]
            .map(|rounding| format!("{destination}{saturation}{rounding}_{source}"))
    };
    saturations.iter().flat_map(list_roundings).collect()
}

impl Harness {
    pub fn is_common(&self) -> bool {
        *self == Self::Common
    }

    pub fn supports_batches(self) -> bool {
        matches!(self, Self::Common | Self::Gl)
    }

    /// The runner's tests, given those that the binary lists.
    pub fn expand_tests(self, listed_tests: Vec<String>) -> Vec<String> {
        if self != Self::Conversions {
            return listed_tests;
        }
        let iter_types = || INTEGER_TYPES.into_iter().chain(FLOAT_TYPES);
        let list_pairs = |to| iter_types().map(move |from| format!("{to}_{from}"));
        iter_types().flat_map(list_pairs).collect()
    }

    /// Makes `command` run `tests` on `device`.
    pub fn select_tests(self, command: &mut Command, tests: &[String], device: &Device) {
        let (platform_index, device_index) = (device.platform_index, device.device_index);
        let type_name = match device.kind {
            DeviceType::Gpu => "gpu",
            DeviceType::Accelerator => "accelerator",
            DeviceType::Cpu => "cpu",
        };
        let platform_argument = format!("pid{platform_index}");
        match self {
            Self::Common => command
                .args(tests)
                .arg(platform_argument)
                .args([format!("id{device_index}"), "CL_DEVICE_TYPE_ALL".into()]),
            Self::Conversions => command
                .args(tests.iter().flat_map(|test| list_conversions(test)))
                .env("CL_PLATFORM_INDEX", platform_index.to_string())
                .env("CL_DEVICE_INDEX", device_index.to_string())
                .env("CL_DEVICE_TYPE", "all"),
            // These two take the first device of the type, which is the one that the runner chose.
            Self::Gl => command.args(tests).arg(type_name),
            Self::Spir => command.args(tests).arg(platform_argument).args(["id0", type_name]),
        };
    }
}

/// Rewrites the output of one process in the format of the common harness.
pub struct OutputTranslator {
    harness: Harness,
    /// The only test, unless the harness supports batches.
    first_test: String,
    /// The number of cases that the current test has run, and has skipped.
    run_count: usize,
    skipped_count: usize,
}

impl OutputTranslator {
    pub fn new(harness: Harness, tests: &[String]) -> Self {
        Self { harness, first_test: tests[0].clone(), run_count: 0, skipped_count: 0 }
    }

    pub fn translate_line(&mut self, line: String) -> Vec<String> {
        match self.harness {
            Harness::Conversions => vec![self.translate_conversions_line(line)],
            Harness::Common | Harness::Gl => self.translate_common_line(line),
            Harness::Spir => self.translate_spir_line(line),
        }
    }

    fn translate_conversions_line(&mut self, line: String) -> String {
        let test = &self.first_test;
        self.run_count += usize::from(line.starts_with("Testing... "));
        self.skipped_count += usize::from(line.contains("Unable to parse function name"));
        match line.trim() {
            "conversions..." => format!("{test}..."),
            text if !text.ends_with("conversions passed")
                && !text.ends_with("conversions FAILED") =>
            {
                line
            }
            text if text.ends_with("FAILED") || self.skipped_count > 0 => format!("{test} FAILED"),
            _ if self.run_count == 0 => {
                format!("{test} skipped (requires at least the extension of one of its types)")
            }
            _ => format!("{test} passed"),
        }
    }

    fn translate_common_line(&mut self, line: String) -> Vec<String> {
        if line.starts_with("Test not run because GL-CL interop is not supported") {
            return vec![line, "Test skipped while initialization".into()];
        }
        if line.ends_with("...") {
            self.skipped_count = 0;
        }
        self.skipped_count += SKIP_MESSAGES.iter().filter(|&text| line.starts_with(text)).count();
        match line.strip_suffix(" passed").filter(|_| self.skipped_count > 0) {
            Some(test) => vec![format!("{test} test not supported")],
            None => vec![line],
        }
    }

    fn translate_spir_line(&mut self, line: String) -> Vec<String> {
        let (test, text) = (&self.first_test, line.trim());
        self.skipped_count += usize::from(text.contains("Skipped. (Cannot run"));
        if let Some((_, total)) = text.strip_suffix(" tests.").and_then(|t| t.split_once(" of ")) {
            self.run_count += total.parse().unwrap_or(0);
        }
        let is_unsupported = text.starts_with("cl_khr_spir is not supported")
            || text.starts_with("Spir extension version 1.2 is not supported");
        let (verdict, totals) = match text {
            _ if text.starts_with("Compute Device Name = ") => {
                return vec![line, format!("{test}...")];
            }
            _ if is_unsupported => ("test not supported", "PASSED"),
            "PASSED 1 of 1 test suites." if (1..=self.skipped_count).contains(&self.run_count) => {
                return vec![
                    format!("{test} skipped (requires at least one applicable case)"),
                    "PASSED test.".into(),
                ];
            }
            "PASSED 1 of 1 test suites." => ("passed", "PASSED"),
            "FAILED 1 of 1 test suites." => ("FAILED", "FAILED"),
            _ => return vec![line],
        };
        vec![line, format!("{test} {verdict}"), format!("{totals} test.")]
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::ExitStatus;

    use super::*;
    use crate::outcome::Status::{self, *};
    use crate::output_parser::OutputParser;

    fn parse_status(harness: Harness, test: &str, output: &str, exit_code: i32) -> Status {
        let tests = [test.to_owned()];
        let (mut translator, mut parser) =
            (OutputTranslator::new(harness, &tests), OutputParser::new(&tests));
        for line in output.lines().flat_map(|line| translator.translate_line(line.into())) {
            parser.parse_line(&line);
        }
        parser.finish(Some(ExitStatus::from_raw(exit_code << 8)))[0].1.status
    }

    #[test]
    fn conversions_pass_only_if_one_ran() {
        let parse = |body: &str| {
            let output = format!("conversions...\n{body}\nconversions passed\nPASSED test.");
            parse_status(Harness::Conversions, "int_half", &output, 0)
        };
        assert_eq!(parse("Testing... .done."), Pass);
        assert_eq!(parse(""), Skip);
        assert_eq!(parse("**** ERROR:  Unable to parse function name pid0.  Skipping...."), Fail);
    }

    #[test]
    fn type_pairs_cover_every_conversion() {
        let tests = Harness::Conversions.expand_tests(Vec::new());
        let conversions = Vec::from_iter(tests.iter().flat_map(|test| list_conversions(test)));
        assert_eq!((tests.len(), conversions.len()), (121, 11 * (8 * 10 + 3 * 5)));
        assert!(conversions.contains(&"uchar_sat_rtz_double".into()));
    }

    #[test]
    fn test_that_did_not_run_is_skipped() {
        let parse = |output: &str| parse_status(Harness::Gl, "redirect_a", output, 0);
        let with_body = |body| format!("redirect_a...\n{body}\nredirect_a passed\nPASSED test.");
        assert_eq!(parse(&with_body("passed: Image read")), Pass);
        assert_eq!(parse(&with_body("Test not run because 'x' extension is not supported")), Skip);
        assert_eq!(parse(&with_body("This device does not support cl_khr_mipmap_image.")), Skip);
        assert_eq!(parse("Test not run because GL-CL interop is not supported for any"), Skip);
    }

    #[test]
    fn spir_totals_give_verdict() {
        let parse = |body: &str, exit_code| {
            let output = format!("Compute Device Name = A, Compute Device Vendor = B\n{body}");
            parse_status(Harness::Spir, "api", &output, exit_code)
        };
        let skipped = "a... Skipped. (Cannot run on device)";
        let passed = "PASSED 1 of 1 test suites.";
        assert_eq!(parse(&format!("{skipped}\nPASSED 2 of 2 tests.\n{passed}"), 0), Pass);
        assert_eq!(parse(&format!("{skipped}\nPASSED 1 of 1 tests.\n{passed}"), 0), Skip);
        assert_eq!(parse("PASSED 1 of 2 tests.\nFAILED 1 of 1 test suites.", 1), Fail);
        assert_eq!(parse("cl_khr_spir is not supported on this device. Skipping test.", 0), Skip);
        assert_eq!(parse("ERROR: Can't open archive", 2), Fail);
    }
}
