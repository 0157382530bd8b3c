//! `printf` formats and strings that are not a single literal in the source.

use clutch_compiler::library::{AvailableBuiltins, BuiltinSelection, IdentifierScan, NVPTX};

use crate::harness::*;
use crate::programs::{compile_object, link_programs};
use crate::tools::{
    build_from_spirv, compile_to_spirv, require_emulated_pointers, run_kernel, translate_module,
};

const OPTIMIZATION_LEVELS: [&str; 2] = ["-O0 -w", "-O2 -w"];

/// Runs the kernel `test` of each program, and returns the output lines that start with `<`.
fn collect_output(
    setup: Setup,
    create_programs: impl FnOnce(&Fixture) -> Result<Vec<Program>>,
) -> Vec<String> {
    let test = isolate_test(|| {
        Fixture::run_with_fixture(|fixture| {
            for program in create_programs(fixture)? {
                run_kernel(fixture, &program, "test", 1)?;
                fixture.queue.finish()?;
            }
            Ok(())
        })
    });
    test.run(&setup).lines().filter(|line| line.starts_with('<')).map(str::to_owned).collect()
}

fn create_translating_setup() -> Setup {
    Setup::plain().with_variable("CLUTCH_SPIRV", "translate")
}

fn require_nvidia(fixture: &Fixture) -> Result<()> {
    let is_nvidia = fixture.device.has_extension("cl_nv_device_attribute_query")?;
    skip_unless(is_nvidia, "formats are rewritten only on NVIDIA");
    Ok(())
}

const SIZE_FORMATS: &str = r#"
    #define WHOLE "<macro %zu>\n"
    #define LENGTH "z"
    constant char variable[] = "<variable %td>\n";
    kernel void test(global int *out) {
        size_t size = (size_t)(out[0] + 1) << 33;
        printf(WHOLE, size);
        printf("<joined %" LENGTH "u %s>\n", size, "%zu");
        printf(variable, -(ptrdiff_t)size);
        printf("<plain>\n");
    }"#;
const SIZE_OUTPUT: [&str; 4] =
    ["<macro 8589934592>", "<joined 8589934592 %zu>", "<variable -8589934592>", "<plain>"];

#[test]
fn size_formats_are_rewritten_after_preprocessing() {
    let output = collect_output(Setup::plain(), |fixture| {
        require_nvidia(fixture)?;
        let object = compile_object(Program::from_source(&fixture.context, SIZE_FORMATS)?, c"")?;
        Ok(vec![
            Program::build_from_source(&fixture.context, SIZE_FORMATS, "")?,
            Program::build_from_source(&fixture.context, SIZE_FORMATS, "-cl-opt-disable")?,
            link_programs(fixture, &[&object], c"").0,
        ])
    });
    assert_eq!(output, SIZE_OUTPUT.repeat(3));
}

/// The generated macro is portable, and its rewritten formats are valid on every vendor.
#[test]
fn format_macro_selects_rewritten_format() {
    let output = collect_output(create_translating_setup(), |fixture| {
        let scan = IdentifierScan::from_source(SIZE_FORMATS.as_bytes(), &[], "");
        let available_builtins = AvailableBuiltins { features: vec![NVPTX], compute_capability: 0 };
        let mut selection = BuiltinSelection::for_application(available_builtins, &scan);
        assert!(selection.add_formats(&[b"<joined %zu %s>\n".to_vec()]));
        let source = format!("#undef printf\n{}{SIZE_FORMATS}", selection.generate_code());
        Ok(vec![build_from_spirv(fixture, &compile_to_spirv(&source, "-O0 -w"))?])
    });
    assert_eq!(output, SIZE_OUTPUT);
}

#[test]
fn half_vector_format_from_macro_prints_floats() {
    const SOURCE: &str = r#"
        #pragma OPENCL EXTENSION cl_khr_fp16 : enable
        #define VECTOR(n) "%.1v" #n "hf"
        kernel void test(global int *out) {
            half2 pair = (half2)((half)(out[0] + 1.5f), (half)2);
            printf("<" VECTOR(2) " %s %d>\n", pair, "text", 7);
        }"#;
    let output = collect_output(Setup::plain(), |fixture| {
        require_nvidia(fixture)?;
        Ok(vec![Program::build_from_source(&fixture.context, SOURCE, "")?])
    });
    assert_eq!(output, ["<1.5,2.0 text 7>"]);
}

#[test]
fn linked_modules_print_selected_and_imported_strings() {
    const CALLER: &str = r#"
        void report(int n, constant char *label);
        extern constant char imported_format[7], imported_text[9];
        kernel void test(global int *out) {
            int n = out[0] + 1;
            printf("<%s=%d>\n", "alpha", n);
            report(n, "label");
            printf(imported_format, imported_text);
        }"#;
    const CALLEE: &str = r#"
        constant char imported_format[] = "<%s!>\n", imported_text[] = "imported";
        void report(int n, constant char *label) {
            printf("<%s:%s:%s>\n", n ? "beta" : "gamma", "delta", label);
        }"#;
    let output = collect_output(create_translating_setup(), |fixture| {
        require_emulated_pointers(fixture)?;
        let create_program = |level| {
            let [caller, callee] = [CALLER, CALLEE].map(|source| {
                compile_object(
                    Program::from_il(&fixture.context, &compile_to_spirv(source, level))?,
                    c"",
                )
            });
            let (program, code) = link_programs(fixture, &[&caller?, &callee?], c"");
            assert_eq!(code, CL_SUCCESS, "{}", program.get_build_log()?);
            Ok(program)
        };
        OPTIMIZATION_LEVELS.into_iter().map(create_program).collect()
    });
    assert_eq!(output, ["<alpha=1>", "<beta:delta:label>", "<imported!>"].repeat(2));
}

const SELECTED_FORMAT: &str = r#"
    kernel void test(global int *out) {
        for (int i = out[0]; i < 2; i++) printf(i ? "<odd %s>\n" : "<even %s>\n", i ? "b" : "a");
    }"#;

#[test]
fn format_selected_at_run_time_is_printed() {
    let output = collect_output(create_translating_setup(), |fixture| {
        require_emulated_pointers(fixture)?;
        OPTIMIZATION_LEVELS
            .iter()
            .map(|level| build_from_spirv(fixture, &compile_to_spirv(SELECTED_FORMAT, level)))
            .collect()
    });
    assert_eq!(output, ["<even a>", "<odd b>"].repeat(2));
}

/// NVIDIA's compiler rejects a non-literal format, and its `printf` faults on a string in constant
/// memory.
#[test]
fn emitted_calls_have_literal_formats_and_global_strings() {
    let emitted = translate_module(&compile_to_spirv(SELECTED_FORMAT, "-O0 -w")).unwrap().source;
    assert_eq!(emitted.matches("printf(\"").count(), 2, "{emitted}");
    assert!(!emitted.contains("__constant"), "{emitted}");
}
