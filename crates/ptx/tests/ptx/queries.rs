//! Properties of whole modules.

use clutch_ptx::queries::*;

use super::*;

#[test]
fn halves_are_passed_only_to_program_functions() {
    let passes_halves = |function: &str, register: &str| {
        may_pass_halves(&parse_items(&format!(
            ".func {function}() {{}} .entry k() {{ .reg .b16 {register}<2>; }} // %h"
        )))
    };
    assert!(passes_halves("blend", "%h"));
    assert!(!passes_halves("blend", "%rs"));
    assert!(!passes_halves("__internal_pow", "%h"));
}

#[test]
fn global_size_counts_only_program_variables() {
    let module = parse_items(
        ".visible .global .align 4 .u32 counter = 1;
        .global .align 16 .b8 table[48] = {1, 0};
        .global .align 8 .v2 .f32 pairs[2];
        .global .align 4 .b8 three[3];
        .global .samplerref sampler;
        .global .align 1 .b8 _$_str[4] = {37, 102, 10};
        .const .align 4 .b8 primes[16];",
    );
    assert_eq!(compute_global_variable_size(&module), 4 + 48 + 16 + 4);
}

#[test]
fn work_group_use_depends_on_opcodes_and_not_names() {
    let is_cooperative = |body| uses_work_group(&parse_items(&format!(".entry k() {{ {body} }}")));
    for body in ["bar .sync 0;", ".shared .u32 total;", "mov.u32 %r1, %laneid;"] {
        assert!(is_cooperative(body), "{body}");
    }
    assert!(!is_cooperative(".reg .v2 .u32 bar; mov.u32 bar.x, %tid.x; /* .shared .shared */"));
}

#[test]
fn instructions_are_counted_in_nested_blocks() {
    assert_eq!(count_instructions(&parse(SYNTAX).unwrap(), "setp"), 1);
}
