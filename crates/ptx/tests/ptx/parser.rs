//! Parsing and printing.

use std::time::Instant;

use clutch_ptx::MAX_NESTING_DEPTH;
use clutch_ptx::access::analyse_kernel;
use expect_test::{expect, expect_file};

use super::*;

#[test]
fn samples_round_trip() {
    for sample in [ORDINARY, INDIRECT, SYNTAX] {
        assert_round_trip(&parse(sample).unwrap());
    }
}

#[test]
fn printer_normalises_spacing() {
    expect_file!["../snapshots/syntax.ptx"].assert_eq(&parse(SYNTAX).unwrap().to_string());
}

#[test]
fn line_endings_and_terminator_do_not_change_tree() {
    assert_eq!(parse(&(SYNTAX.replace('\n', " \r\n\r\n") + "\0")), parse(SYNTAX));
    assert_eq!(parse(&SYNTAX.replace('\n', " ")), parse(SYNTAX));
}

#[test]
fn metadata_is_kept_verbatim() {
    let metadata = ".metadata_section {\n.metadata 0 { \"cl_kernel_attributes\", # }\n";
    let module = parse_items(&format!(".entry k() {{}}\n{metadata}\0"));
    assert!(module.to_string().ends_with(metadata));
    assert_round_trip(&module);
}

#[test]
fn errors_name_line_and_token() {
    let items = [
        ".entry k() {\nmov.u32 %r1 1;\n}",
        ".entry k() {\n\nret;",
        ".global .u32;",
        "\n#include <file>",
        ".entry k() { /* unterminated",
        ".global .b8 table[1.5];",
    ];
    let errors =
        items.map(|items| format!("{}\n", parse(&format!("{HEADER}{items}")).unwrap_err()));
    expect![[r#"
        line 5: expected `;`, found `1`
        line 6: expected a statement or `}`, found the end of the input
        line 4: expected an identifier, found `;`
        line 5: expected a declaration, found '#'
        line 4: expected a statement or `}`, found `/`
        line 4: expected an integer, found `1.5`
    "#]]
    .assert_eq(&errors.concat());
    assert_eq!(parse("\x7fELF").unwrap_err().line, 1);
}

#[test]
fn nesting_is_bounded() {
    let blocks = |depth| format!("{HEADER}.entry k() {}{}", "{".repeat(depth), "}".repeat(depth));
    assert_round_trip(&parse(&blocks(MAX_NESTING_DEPTH)).unwrap());
    let operands = ["(", "{", "[", "-", "f(", "a=", "1("]
        .map(|opening| format!("{HEADER}.global .u32 x = {}", opening.repeat(100_000)));
    for source in operands.into_iter().chain([blocks(MAX_NESTING_DEPTH + 1)]) {
        assert_eq!(parse(&source).unwrap_err().message, "nesting exceeds 64 levels");
    }
}

#[test]
fn long_tokens_and_expressions_do_not_overflow_stack() {
    let (comment, sum) = ("* /".repeat(100_000), "+1".repeat(100_000));
    assert_round_trip(&parse_items(&format!("/*{comment}*/ .global .u32 x = 1{sum};")));
}

/// Each move reads the register that the next one writes, the worst order for a data-flow analysis.
#[test]
fn parsing_and_analysis_take_linear_time() {
    let measure_seconds = |count: usize| {
        let moves = (0..count).map(|index| format!("mov.u64 %rd{index}, %rd{};\n", index + 1));
        let source = format!(
            ".entry k(.param .u64 .ptr .global p) {{ .reg .b64 %rd<{}>; st.global.u32 [%rd0], 1;
            {} ld.param.u64 %rd{count}, [p]; }}",
            count + 1,
            moves.collect::<String>()
        );
        let durations = (0..3).map(|_| {
            let start = Instant::now();
            assert!(analyse_kernel(&index_items(&source), "k").unwrap()[0].is_written);
            start.elapsed()
        });
        durations.min().unwrap().as_secs_f64()
    };
    // A quadratic algorithm would give 1,024.
    let ratio = measure_seconds(32_000) / measure_seconds(1_000);
    assert!(ratio < 400.0, "32 times the input took {ratio} times as long");
}
