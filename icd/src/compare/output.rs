//! Compares the standard output of the two sides, line by line.

use serde::Serialize;

/// A reported line is truncated to this many characters.
const MAX_EXCERPT_LENGTH: usize = 200;

/// The output of all the runs of one side.
#[derive(Default)]
pub struct SideOutput {
    first_output: Option<Vec<u8>>,
    /// For each line index, whether two runs have differed there, as a printed time does.
    is_varying: Vec<bool>,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "result", rename_all = "snake_case")]
pub enum OutputComparison {
    Empty,
    Identical,
    /// The sides differ only in lines that also differ between runs on the bare vendor.
    Varying {
        varying_line_count: usize,
    },
    /// The first line that is constant on the bare vendor, and not always the same on Clutch. A
    /// text is `None` if the output ends before that line.
    Different {
        line_number: usize,
        vendor: Option<String>,
        clutch: Option<String>,
        varies_on_clutch: bool,
    },
}

/// Yields the lines at each index, up to the end of the longer output.
fn zip_lines<'a>(first: &'a [u8], second: &'a [u8]) -> impl Iterator<Item = [Option<&'a [u8]>; 2]> {
    let mut outputs = [first, second].map(|output| output.split_inclusive(|&byte| byte == b'\n'));
    std::iter::repeat_with(move || outputs.each_mut().map(Iterator::next))
        .take_while(|lines| lines != &[None, None])
}

fn format_excerpt(line: &[u8]) -> String {
    String::from_utf8_lossy(line).chars().take(MAX_EXCERPT_LENGTH).collect()
}

impl SideOutput {
    pub fn add_run(&mut self, output: Vec<u8>) {
        let Some(first_output) = &self.first_output else {
            self.first_output = Some(output);
            return;
        };
        for (index, [first_line, line]) in zip_lines(first_output, &output).enumerate() {
            self.is_varying.resize(self.is_varying.len().max(index + 1), false);
            self.is_varying[index] |= first_line != line;
        }
    }

    fn is_line_varying(&self, index: usize) -> bool {
        self.is_varying.get(index) == Some(&true)
    }
}

pub fn compare_outputs(vendor: &SideOutput, clutch: &SideOutput) -> OutputComparison {
    let [vendor_text, clutch_text] =
        [vendor, clutch].map(|side| side.first_output.as_deref().unwrap_or_default());
    let absent_lines = std::iter::repeat_n([None, None], clutch.is_varying.len());
    for (index, lines) in zip_lines(vendor_text, clutch_text).chain(absent_lines).enumerate() {
        let varies_on_clutch = clutch.is_line_varying(index);
        if !vendor.is_line_varying(index) && (lines[0] != lines[1] || varies_on_clutch) {
            let [vendor, clutch] = lines.map(|line| line.map(format_excerpt));
            let line_number = index + 1;
            return OutputComparison::Different { line_number, vendor, clutch, varies_on_clutch };
        }
    }
    match vendor.is_varying.iter().filter(|&&is_varying| is_varying).count() {
        0 if vendor_text.is_empty() => OutputComparison::Empty,
        0 => OutputComparison::Identical,
        varying_line_count => OutputComparison::Varying { varying_line_count },
    }
}

#[cfg(test)]
mod tests {
    use super::OutputComparison::*;
    use super::*;

    fn compare_runs(vendor_runs: [&str; 2], clutch_runs: [&str; 2]) -> OutputComparison {
        let [vendor, clutch] = [vendor_runs, clutch_runs].map(|runs| {
            let mut side = SideOutput::default();
            runs.into_iter().for_each(|output| side.add_run(output.into()));
            side
        });
        compare_outputs(&vendor, &clutch)
    }

    fn create_difference(lines: [Option<&str>; 2], varies_on_clutch: bool) -> OutputComparison {
        let [vendor, clutch] = lines.map(|line| line.map(String::from));
        Different { line_number: 2, vendor, clutch, varies_on_clutch }
    }

    #[test]
    fn lines_that_vary_on_vendor_are_not_compared() {
        assert_eq!(compare_runs(["", ""], ["", ""]), Empty);
        assert_eq!(compare_runs(["a\n"; 2], ["a\n"; 2]), Identical);
        let vendor_runs = ["1 s\nok\n", "2 s\nok\n"];
        assert_eq!(compare_runs(vendor_runs, ["3 s\nok\n"; 2]), Varying { varying_line_count: 1 });
        let expected = create_difference([Some("ok\n"), Some("bad\n")], false);
        assert_eq!(compare_runs(vendor_runs, ["3 s\nbad\n"; 2]), expected);
    }

    #[test]
    fn missing_line_and_variation_on_clutch_are_differences() {
        let expected = create_difference([Some("b"), None], false);
        assert_eq!(compare_runs(["a\nb"; 2], ["a\n"; 2]), expected);
        let expected = create_difference([Some("b"), Some("b")], true);
        assert_eq!(compare_runs(["a\nb"; 2], ["a\nb", "a\nc"]), expected);
        assert_eq!(compare_runs(["a\n"; 2], ["a\n", "a\nb"]), create_difference([None; 2], true));
    }
}
