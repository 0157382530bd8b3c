//! The escape analysis on specific kernels.

use clutch_ptx::access::{UnboundedAccess, analyse_kernel};
use expect_test::expect;

use super::*;

/// `r`, `w`, `rw` or `-` for each parameter.
fn describe_accesses(module: &IndexedModule, kernel_name: &str) -> Result<String, UnboundedAccess> {
    let accesses = analyse_kernel(module, kernel_name)?.into_iter();
    let labels = accesses.map(|access| {
        [["-", "w"], ["r", "rw"]][usize::from(access.is_read)][usize::from(access.is_written)]
    });
    Ok(labels.collect::<Vec<_>>().join(" "))
}

fn describe_sample(source: &str) -> String {
    let module = IndexedModule::new(parse(source).unwrap());
    let kernels = module.module().functions().filter(|function| function.is_kernel);
    let lines = kernels.map(|kernel| {
        let name = &kernel.signature.name;
        let result = describe_accesses(&module, name).unwrap_or_else(|reason| reason.to_string());
        format!("{name}: {result}\n")
    });
    lines.collect()
}

/// Analyses `body`, which starts with pointers in `a` and `b`, a `ulong` argument in `scalar`, and
/// 64 bits from `a` in `loaded`.
fn analyse_body(body: &str) -> Result<String, UnboundedAccess> {
    let module = index_items(&format!(
        ".global .u32 total; .global .u32 x; .func undefined();
        .func recurse() {{ call recurse; }}
        .func store(.reg .b64 target) {{ st.u32 [target], 1; }}
        .func (.reg .b64 result) identity(.reg .b64 value) {{ mov.b64 result, value; }}
        .entry k(.param .u64 .ptr .global p0, .param .u64 .ptr .global p1, .param .u64 p2) {{
            .reg .b64 a, b, scalar, loaded, %rd<4>; .reg .b32 %r<4>; .reg .pred p;
            ld.param.u64 a, [p0]; ld.param.u64 b, [p1]; ld.param.u64 scalar, [p2];
            ld.global.u64 loaded, [a];
            {body}
        }}"
    ));
    describe_accesses(&module, "k")
}

#[test]
fn ordinary_compiled_kernels_are_bounded() {
    expect![[r#"
        gather: w r r
        scatter: w r - -
        reduce: w r - r
        histogram: r rw -
        call_helpers: w r -
        swap_buffers: w w r -
        copy_range: w r -
        sample_image: r r - w
    "#]]
    .assert_eq(&describe_sample(ORDINARY));
}

#[test]
fn indirect_compiled_kernels_are_unbounded() {
    expect![[r#"
        walk_list: uses an address of unknown origin in `st.global.u32 [%rd4+8], %r1`
        select_pointer: uses an address of unknown origin in `st.global.u32 [%rd5], %r2`
        inline_store: uses an address of unknown origin in `st.global.u32 [%rd1], %r1`
        increment: uses an address of unknown origin in `ld.global.u32 %r2, [%rd4]`
        print: calls vprintf, which has no definition with a matching signature
    "#]]
    .assert_eq(&describe_sample(INDIRECT));
}

#[test]
fn accesses_are_attributed_to_parameters() {
    for (body, expected) in [
        ("st.global.u32[b],1;", "r w -"),
        ("@p st .global .u32 [ b + 4 ], 1;", "r w -"),
        (".loc 1 2 3 st.u32 [b], 1;\n", "r w -"),
        ("label:st.u32 [b], 1;", "r w -"),
        ("atom.global.add.u32 %r1, [b], 1;", "r rw -"),
        ("red.global.add.u32 [b], 1;", "r rw -"),
        ("ld.global.u32 %r1, [total];", "r - -"),
        ("mov.u32 %r1, %tid.x; mad.wide.u32 %rd1, %r1, 4, b; st.u32 [%rd1], %r1;", "r w -"),
        ("mad.lo.s64 %rd1, loaded, 12, b; st.u32 [%rd1], 1;", "r w -"),
        ("shl.b64 %rd1, a, 0; and.b64 %rd2, b, -16; st.u32 [%rd2], 1;", "r w -"),
        ("selp.b64 %rd1, a, b, p; st.u32 [%rd1], 1;", "rw w -"),
        ("sub.s64 %rd1, b, a; add.s64 %rd2, a, %rd1; st.u32 [%rd2], 1;", "rw w -"),
        ("{ .reg .b64 b; mov.b64 b, loaded; } st.u32 [b], 1;", "r w -"),
        ("{ .reg .b64 %rd<1>; mov.b64 %rd1, b; } st.u32 [%rd1], 1;", "r w -"),
        ("call (%rd1), identity, (a); call (%rd2), identity, (b); call store, (%rd2);", "r w -"),
        ("st.shared.u64 [loaded], scalar;", "r - -"),
    ] {
        assert_eq!(analyse_body(body).as_deref(), Ok(expected), "{body}");
    }
}

#[test]
fn unknown_origin_survives_every_merge() {
    for definition in [
        "mov.b64 %rd1, b; @p mov.b64 %rd1, loaded;",
        "mov.b64 %rd1, b; ld.global.u64 %rd1, [%rd1];",
        "mov.b64 %rd1, b; @p mov.b64 %rd1, 4096;",
        "mov.b64 %rd1, b; @p atom.exch.b64 %rd1, [a], 0;",
        "mov.b64 %rd1, b; @p ld.shared.v2.u64 {%rd2, %rd1}, [0];",
        "mov.b64 %rd1, b; @p mov.b64 %rd1, {%r1, %r2};",
        "selp.b64 %rd1, loaded, b, p;",
        "selp.b64 %rd1, b, scalar, p;",
        "slct.b64.s32 %rd1, b, loaded, %r1;",
        "max.u64 %rd1, b, loaded;",
        "xor.b64 %rd1, b, loaded;",
        "add.s64 %rd1, b, loaded;",
        "add.s64 %rd1, b, scalar;",
        "sub.s64 %rd2, b, a; add.s64 %rd1, loaded, %rd2;",
        "sub.s64 %rd2, loaded, b; shr.s64 %rd3, %rd2, 2; mad.lo.s64 %rd1, %rd3, 4, b;",
        "and.b64 %rd2, b, 15; add.s64 %rd1, loaded, %rd2;",
        "mov.b64 %rd1, b; @p call (%rd1), identity, (loaded);",
        "{ .param .b64 slot; st.param.b64 [slot], b; mov.b64 %rd2, loaded;
           @p st.param.b64 [slot], %rd2; ld.param.b64 %rd1, [slot]; }",
    ] {
        for access in ["st.global.u32[%rd1], 1;", "ld.u32 %r3, [%rd1];", "call store, (%rd1);"] {
            let result = analyse_body(&format!("{definition} {access}"));
            let is_rejected = matches!(result, Err(UnboundedAccess::UnknownAddress(_)));
            assert!(is_rejected, "{definition} {access} gave {result:?}");
        }
    }
}

#[test]
fn escapes_and_unrecognised_forms_are_unbounded() {
    let bodies = [
        "st.global.u32 [total], 1;",
        "st.global.u64 [a], b;",
        "mov.b64 {%r1, %r2}, b; st.shared.u32 [0], %r2;",
        "atom.cas.b64 %rd1, [a], 0, b;",
        "mov.u64 %rd1, p1;",
        "ld.param.u64 %rd1, [p0+8];",
        "cp.async.ca.shared.global [a], [b], 4;",
        "st.async.u32 [b], 1;",
        "future.u64 %rd1, b;",
        "add.s64 %rd1, [b], 1;",
        "mov.u64 %rd1, undeclared;",
        "st.u32 [b+loaded], 1;",
        "suld.b.1d.b32.trap {%r1}, [loaded, {%r2}];",
        "call loaded, (a), prototype;",
        "call undefined;",
        "call store;",
        "call recurse;",
        "{ .reg .b64 %rd1<3>; }",
    ];
    let reasons = bodies.map(|body| format!("{}\n", analyse_body(body).expect_err(body)));
    expect![[r#"
        writes a program-scope variable in `st.global.u32 [total], 1`
        stores a pointer in `st.global.u64 [a], b`
        stores a pointer in `st.shared.u32 [0], %r2`
        stores a pointer in `atom.cas.b64 %rd1, [a], 0, b`
        stores a pointer in `mov.u64 %rd1, p1`
        has the unrecognised instruction `ld.param.u64 %rd1, [p0+8]`
        has the unrecognised instruction `cp.async.ca.shared.global [a], [b], 4`
        has the unrecognised instruction `st.async.u32 [b], 1`
        has the unrecognised instruction `future.u64 %rd1, b`
        has the unrecognised instruction `add.s64 %rd1, [b], 1`
        has the unrecognised instruction `mov.u64 %rd1, undeclared`
        has the unrecognised instruction `st.u32 [b + loaded], 1`
        uses an address of unknown origin in `suld.b.1d.b32.trap {%r1}, [loaded, {%r2}]`
        has the unrecognised instruction `call loaded, (a), prototype`
        calls undefined, which has no definition with a matching signature
        calls store, which has no definition with a matching signature
        is recursive, or has too many or too deeply nested calls to analyse
        has an ambiguous declaration of %rd1
    "#]]
    .assert_eq(&reasons.concat());
}

#[test]
fn exponentially_many_calling_contexts_exhaust_budget() {
    // Each level calls the next with two different argument lists.
    let names: Vec<_> = (0..30).map(|index| format!("v{index}")).collect();
    let parameters = format!(".reg .b64 {}", names.join(", .reg .b64 "));
    let (rotated, unchanged) = (names[1..].join(", "), names.join(", "));
    let functions = (1..30).map(|level| {
        format!(
            ".func f{}({parameters}) {{ .local .b8 own; call f{level}, ({rotated}, 0);
            call f{level}, ({rotated}, own); }}",
            level - 1
        )
    });
    let module = index_items(&format!(
        "{} .func f29({parameters}) {{}} .entry k() {{ .reg .b64 v<30>; call f0, ({unchanged}); }}",
        functions.collect::<String>()
    ));
    assert_eq!(analyse_kernel(&module, "k"), Err(UnboundedAccess::TooComplex));
}
