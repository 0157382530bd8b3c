//! A snapshot of each pass.

use clutch_ptx::passes::*;
use expect_test::{expect, expect_file};

use super::*;

/// The module that `pass` makes of `items`, without its header.
fn apply_pass(items: &str, pass: impl FnOnce(&mut Module)) -> String {
    let mut module = parse_items(items);
    pass(&mut module);
    assert_round_trip(&module);
    module.to_string().replace(HEADER, "")
}

/// The same for a pass that changes parameters.
fn apply_conversion(
    items: &str,
    pass: impl FnOnce(&mut Conversion) -> Result<(), PassError>,
) -> String {
    apply_pass(items, |module| {
        let mut conversion = Conversion::new(std::mem::take(module));
        pass(&mut conversion).unwrap();
        *module = conversion.module;
    })
}

fn lower_range(items: &str, grid_count: GridCount) -> String {
    apply_conversion(items, |conversion| {
        lower_environment_registers(&mut conversion.module, grid_count)?;
        pass_launch_values(conversion, grid_count)
    })
}

#[test]
fn extraction_follows_references_and_not_matching_text() {
    let source = index_items(
        ".global .u32 x; .global .u32 shadowed; .const .u32 target; .const .u64 link = target;
        .func helper(); .func unused() {}
        .entry k() { .reg .u32 shadowed; mov.u32 shadowed, %tid.x; call helper; }
        .func helper() { .reg .u64 %rd1; ld.const.u64 %rd1, [link]; }",
    );
    expect![[r#"
        .version 9.0
        .target sm_90, texmode_independent
        .address_size 64
        .const .u32 target;
        .const .u64 link = target;
        .func helper();
        .entry k()
        {
          .reg .u32 shadowed;
          mov.u32 shadowed, %tid.x;
          call helper;
        }
        .func helper()
        {
          .reg .u64 %rd1;
          ld.const.u64 %rd1, [link];
        }
    "#]]
    .assert_eq(&extract_kernel(&source, "k").unwrap().to_string());
}

#[test]
fn debug_information_is_stripped() {
    let items =
        r#".file 1 "a.cl" .entry k() { { .loc 1 2 3 ret; } } .section .debug_str { .b8 0 }"#;
    expect![[r#"
        .entry k()
        {
          {
            ret;
          }
        }
    "#]]
    .assert_eq(&apply_pass(items, strip_debug_information));
}

#[test]
fn removing_target_option_keeps_first_argument() {
    for (target, expected) in [("sm_90, debug", "sm_90"), ("debug", "debug")] {
        let mut module = parse(&format!(".version 9.0 .target {target}")).unwrap();
        remove_target_option(&mut module, "debug");
        assert_eq!(module.to_string(), format!(".version 9.0\n.target {expected}\n"));
    }
}

#[test]
fn environment_registers_become_parameters_and_special_registers() {
    let items = ".func helper() { mov.b32 %r1, %envreg7; }
        .entry k() { @p mov.b32 %r1, %envreg4; { mov.b32 %r2,%envreg9; } mov.u32 %r3, %envreg0; }";
    expect![[r#"
        .func helper()
        {
          mov.u32 %r1, %nctaid.y;
        }
        .entry k(
          .param .u32 __clutch_slot_0,
          .param .u32 __clutch_slot_1,
          .param .u32 __clutch_slot_2,
          .param .u32 __clutch_slot_3
        )
        {
          .reg .b32 %__clutch_global_offset_x;
          ld.param.b32 %__clutch_global_offset_x, [__clutch_slot_0];
          .reg .b32 %__clutch_global_offset_y;
          ld.param.b32 %__clutch_global_offset_y, [__clutch_slot_1];
          .reg .b32 %__clutch_global_offset_z;
          ld.param.b32 %__clutch_global_offset_z, [__clutch_slot_2];
          .reg .b32 %__clutch_dimension_count;
          ld.param.b32 %__clutch_dimension_count, [__clutch_slot_3];
          @p mov.u32 %r1, %__clutch_global_offset_y;
          {
            mov.u32 %r2, %__clutch_dimension_count;
          }
          mov.u32 %r3, 0;
        }
    "#]]
    .assert_eq(&lower_range(items, GridCount::One));
}

#[test]
fn launch_values_reach_only_functions_that_need_them() {
    let items = ".func inner(); .func unrelated() {} .func outer() { call inner; call outer, (); }
        .func inner() { mov.b32 %r1, %envreg1; mov.b32 %r2, %envreg8; }
        .entry k() { call outer; call unrelated; } .entry plain() { call unrelated; }";
    expect![[r#"
        .func inner(
          .reg .b32 %__clutch_group_offset_y,
          .reg .b32 %__clutch_group_count_z
        );
        .func unrelated()
        {
        }
        .func outer(
          .reg .b32 %__clutch_group_offset_y,
          .reg .b32 %__clutch_group_count_z
        )
        {
          call inner, (%__clutch_group_offset_y, %__clutch_group_count_z);
          call outer, (%__clutch_group_offset_y, %__clutch_group_count_z);
        }
        .func inner(
          .reg .b32 %__clutch_group_offset_y,
          .reg .b32 %__clutch_group_count_z
        )
        {
          mov.u32 %r1, %__clutch_group_offset_y;
          mov.u32 %r2, %__clutch_group_count_z;
        }
        .entry k(
          .param .u32 __clutch_slot_0,
          .param .u32 __clutch_slot_1
        )
        {
          .reg .b32 %__clutch_group_offset_y;
          ld.param.b32 %__clutch_group_offset_y, [__clutch_slot_0];
          .reg .b32 %__clutch_group_count_z;
          ld.param.b32 %__clutch_group_count_z, [__clutch_slot_1];
          call outer, (%__clutch_group_offset_y, %__clutch_group_count_z);
          call unrelated;
        }
        .entry plain()
        {
          call unrelated;
        }
    "#]]
    .assert_eq(&lower_range(items, GridCount::Several));
}

#[test]
fn targets_of_indirect_calls_get_the_same_launch_values() {
    let items = ".func first() { mov.b32 %r1, %envreg9; } .func second() {}
        .global .u64 targets[1] = {first};
        .entry k() { mov.u64 %rd1, second; prototype: .callprototype _ (); call %rd1, prototype; }";
    expect![[r#"
        .func first(
          .reg .b32 %__clutch_dimension_count
        )
        {
          mov.u32 %r1, %__clutch_dimension_count;
        }
        .func second(
          .reg .b32 %__clutch_dimension_count
        )
        {
        }
        .global .u64 targets[1] = {first};
        .entry k(
          .param .u32 __clutch_slot_0
        )
        {
          .reg .b32 %__clutch_dimension_count;
          ld.param.b32 %__clutch_dimension_count, [__clutch_slot_0];
          mov.u64 %rd1, second;
        prototype:
          .callprototype _(
          .reg .b32 _
        );
          call %rd1, (%__clutch_dimension_count), prototype;
        }
    "#]]
    .assert_eq(&lower_range(items, GridCount::Several));
}

#[test]
fn grid_dependency_wait_precedes_every_read() {
    let items = ".func sample() { tex.1d.v4.f32.f32 {a, b, c, d}, [texture, {x}]; }
        .entry buffer() { ld.global.nc.u32 %r1, [%rd1]; ldu.global.u32 %r2, [%rd1]; }
        .entry image() { ld.global.nc.u32 %r1, [%rd1]; call sample; }";
    expect![[r#"
        .func sample()
        {
          tex.1d.v4.f32.f32 {a, b, c, d}, [texture, {x}];
        }
        .entry buffer()
        {
          griddepcontrol.wait;
          ld.global.u32 %r1, [%rd1];
          ld.global.u32 %r2, [%rd1];
        }
        .entry image()
        {
          ld.global.nc.u32 %r1, [%rd1];
          call sample;
        }
    "#]]
    .assert_eq(&apply_conversion(items, insert_grid_dependency_waits));
}

#[test]
fn unformatted_surface_accesses_keep_their_byte_offsets() {
    let items = ".entry k(.param .surfref image, .param .surfref buffer) {
        @!p sust.b.2d.v2.b8.trap [image, {x, y}], {a, b};
        suld.b.a2d.b32.trap {a}, [image, {layer, x, y, y}];
        sust.b.1d_buffer.b16.trap [buffer, {x}], {a};
        suld.b.1d_buffer.v2.b32.trap {a, b}, [buffer, {x}]; }";
    expect![[r#"
        .version 9.0
        .target sm_90
        .address_size 64
        .entry k(
          .param .u64 __clutch_slot_0,
          .param .u64 __clutch_slot_1
        )
        {
          {
            @p bra __clutch_skip;
            .reg .b64 %__clutch_surface;
            ld.param.b64 %__clutch_surface, [__clutch_slot_0];
            sust.b.2d.v2.b8.trap [%__clutch_surface, {x, y}], {a, b};
          __clutch_skip:
          }
          {
            .reg .b64 %__clutch_surface;
            ld.param.b64 %__clutch_surface, [__clutch_slot_0];
            suld.b.a2d.b32.trap {a}, [%__clutch_surface, {layer, x, y, y}];
          }
          {
            .reg .b64 %__clutch_surface;
            ld.param.b64 %__clutch_surface, [__clutch_slot_1];
            mad.wide.u32 %__clutch_surface, x, 1, %__clutch_surface;
            st.global.b16 [%__clutch_surface], a;
          }
          {
            .reg .b64 %__clutch_surface;
            ld.param.b64 %__clutch_surface, [__clutch_slot_1];
            mad.wide.u32 %__clutch_surface, x, 1, %__clutch_surface;
            ld.global.v2.b32 {a, b}, [%__clutch_surface];
          }
        }
    "#]]
    .assert_eq(&apply_conversion(items, lower_images));
}

#[test]
fn local_parameters_become_offsets() {
    let items = ".entry k(.param .u64 .ptr .shared .align 4 scratch) {
        @p ld.param.u64 %rd1, [scratch];
        { .reg .u64 scratch; mov.u64 scratch, 0; } }";
    expect![[r#"
        .extern .shared .align 128 .b8 __clutch_dynamic_shared[];
        .entry k(
          .param .u64 scratch
        )
        {
          {
            @!p bra __clutch_skip;
            .reg .u64 %__clutch_base;
            .reg .u64 %__clutch_offset;
            ld.param.u64 %__clutch_offset, [scratch];
            mov.u64 %__clutch_base, __clutch_dynamic_shared;
            add.u64 %__clutch_base, %__clutch_base, %__clutch_offset;
            cvt.u64.u64 %rd1, %__clutch_base;
          __clutch_skip:
          }
          {
            .reg .u64 scratch;
            mov.u64 scratch, 0;
          }
        }
    "#]]
    .assert_eq(&apply_conversion(items, lower_local_parameters));
}

#[test]
fn constant_memory_becomes_global_only_with_constant_parameter() {
    let items = ".const .u32 table; .entry k(.param .u64 .ptr .const .align 4 weights) {
        ld.const.u32 %r1, [table]; cvta.const.u64 %rd1, table; }";
    expect![[r#"
        .global .u32 table;
        .entry k(
          .param .u64 .ptr .global .align 4 weights
        )
        {
          ld.global.u32 %r1, [table];
          cvta.global.u64 %rd1, table;
        }
    "#]]
    .assert_eq(&apply_pass(items, lower_constant_parameters));
    let items = items.replace(".ptr .const", ".ptr .global");
    assert_eq!(apply_pass(&items, lower_constant_parameters), apply_pass(&items, |_| {}));
}

#[test]
fn compiled_kernel_converts_to_cuda() {
    let module = convert_kernel_to_cuda(&IndexedModule::new(parse(ORDINARY).unwrap()), "reduce");
    expect_file!["../snapshots/reduce.ptx"].assert_eq(&module.unwrap().to_string());
}

#[test]
fn rejections_name_their_cause() {
    let source = index_items(
        ".global .u32 total; .func vprintf(); .func get_unknown() { mov.b32 %r1, %envreg10; }
        .entry variable() { ld.global.u32 %r1, [total]; }
        .entry inner_variable() { .global .u32 inner; }
        .entry print() { call vprintf; }
        .entry image(.param .texref input) {}
        .entry arithmetic() { add.u32 %r1, %envreg3, 1; }
        .entry unknown_register() { call get_unknown; }
        .entry local_address(.param .u64 .ptr .shared scratch) { mov.u64 %rd1, scratch; }",
    );
    let kernels = source.module().functions().filter(|function| function.is_kernel);
    let names = kernels.map(|kernel| &*kernel.signature.name).chain(["absent"]);
    let describe =
        |name| format!("{name} {}\n", convert_kernel_to_cuda(&source, name).unwrap_err());
    expect![[r#"
        variable uses the program-scope variable total
        inner_variable uses the program-scope variable inner
        print uses the function vprintf, which is not defined in the program's PTX
        image has the image or sampler parameter input
        arithmetic has the instruction `add.u32 %r1, %envreg3, 1`, which cannot be rewritten for CUDA
        unknown_register has the instruction `mov.b32 %r1, %envreg10`, which cannot be rewritten for CUDA
        local_address has the instruction `mov.u64 %rd1, scratch`, which cannot be rewritten for CUDA
        absent is not defined in the program's PTX
    "#]].assert_eq(&names.map(describe).collect::<String>());
}

#[test]
fn null_local_address_is_reserved_before_compute_capability_9() {
    let convert = |target: &str| {
        let source = format!(".version 8.2 .target {target} .entry k() {{ .shared .u32 own; }}");
        let mut conversion = Conversion::new(clutch_ptx::parse(&source).unwrap());
        reserve_null_local_address(&mut conversion);
        conversion.module.to_string()
    };
    assert!(!convert("sm_90").contains("__clutch_null"));
    expect![[r#"
        .version 8.2
        .target sm_86
        .entry k()
        {
          .shared .b8 __clutch_null;
          .reg .u32 %__clutch_null;
          mov.u32 %__clutch_null, __clutch_null;
          .shared .u32 own;
        }
    "#]]
    .assert_eq(&convert("sm_86"));
}
