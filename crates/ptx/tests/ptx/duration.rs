//! The parameters that influence a kernel's duration.

use clutch_ptx::duration::find_duration_parameters;

use super::*;

#[test]
fn compiled_loops_depend_on_their_bounds() {
    let (ordinary, indirect) = (parse(ORDINARY).unwrap(), parse(INDIRECT).unwrap());
    let (ordinary, indirect) = (IndexedModule::new(ordinary), IndexedModule::new(indirect));
    for kernel_name in ["gather", "reduce", "call_helpers"] {
        assert_eq!(find_duration_parameters(&ordinary, kernel_name), Some(vec![]));
    }
    assert_eq!(find_duration_parameters(&ordinary, "swap_buffers"), Some(vec![3]));
    assert_eq!(find_duration_parameters(&ordinary, "histogram"), Some(vec![2]));
    assert_eq!(find_duration_parameters(&indirect, "walk_list"), None);
    assert_eq!(find_duration_parameters(&indirect, "print"), None);
}

#[test]
fn slice_includes_guards_calls_and_carry_flag() {
    let cases: [(&str, Option<&[usize]>); 12] = [
        ("mov.u32 bound, %tid.x;", Some(&[])),
        ("mov.u32 bound, b; ld.global.u32 a, [total];", Some(&[1])),
        ("setp.eq.u32 q, a, 0; @q mov.u32 bound, b;", Some(&[0, 1])),
        ("setp.eq.u32 q, a, 0; @q ret;", Some(&[0])),
        ("add.cc.u32 b, a, 1; addc.u32 bound, 0, 0;", Some(&[0])),
        ("call (bound), identity, (b);", Some(&[1])),
        ("call count_down, (a);", Some(&[0])),
        ("ld.global.u32 bound, [total];", None),
        ("atom.global.add.u32 bound, [total], 1;", None),
        ("mov.u32 bound, %clock;", None),
        ("nanosleep.u32 a;", None),
        ("call recurse;", None),
    ];
    for (body, expected) in cases {
        let module = index_items(&format!(
            ".global .u32 total; .func recurse() {{ call recurse; }}
            .func (.reg .u32 result) identity(.reg .u32 value) {{ mov.u32 result, value; }}
            .func count_down(.reg .u32 count) {{
                .reg .pred p; top: sub.u32 count, count, 1; setp.ne.u32 p, count, 0; @p bra top;
            }}
            .entry k(.param .u32 p0, .param .u32 p1) {{
                .reg .u32 a, b, bound; .reg .pred p, q;
                ld.param.u32 a, [p0]; ld.param.u32 b, [p1];
                top: {body} setp.ne.u32 p, bound, 0; @p bra top;
            }}"
        ));
        assert_eq!(find_duration_parameters(&module, "k").as_deref(), expected, "{body}");
    }
}
