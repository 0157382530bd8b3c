//! Whole programs, as NVIDIA's compiler generates them.

use std::fmt::Write;

use clutch_ptx::abi::{AddressMode, ConstantSampler, SamplerSource, SlotContent};
use clutch_ptx::passes::{ConversionOptions, CudaProgram, convert_program_to_cuda};
use clutch_ptx::syntax::{Function, Statement};
use expect_test::{expect, expect_file};

use super::*;

pub fn convert_source(source: &str, wait_for_prior_grids: bool) -> CudaProgram {
    let options = ConversionOptions { wait_for_prior_grids };
    let program = convert_program_to_cuda(parse(source).unwrap(), options).unwrap();
    assert_round_trip(&program.module);
    program
}

/// The launch ABI as comments, and then the module.
fn describe_program(source: &str) -> String {
    let (program, mut text) = (convert_source(source, false), String::new());
    for format in &program.printf_formats {
        writeln!(text, "// format \"{}\"", format.escape_ascii()).unwrap();
    }
    for kernel in &program.kernels {
        writeln!(text, "// {}: {} bytes", kernel.name, kernel.parameter_size).unwrap();
        for slot in &kernel.slots {
            writeln!(text, "//   {} + {}: {:?}", slot.offset, slot.size, slot.content).unwrap();
        }
    }
    text + &program.module.to_string()
}

#[test]
fn variables_address_spaces_and_printf_convert() {
    expect_file!["../snapshots/program.ptx"].assert_eq(&describe_program(PROGRAM));
}

#[test]
fn images_become_texture_and_surface_objects() {
    expect_file!["../snapshots/images.ptx"].assert_eq(&describe_program(IMAGES));
}

#[test]
fn image_handles_become_records() {
    expect_file!["../snapshots/handles.ptx"].assert_eq(&describe_program(HANDLES));
}

#[test]
fn integer_coordinates_ignore_filter_and_normalization_of_constant_sampler() {
    for (mode, address_mode, expected_opcode) in [
        ("clamp_to_edge", AddressMode::ClampToEdge, "tex.2d.v4.f32.f32"),
        ("clamp_to_border", AddressMode::ClampToBorder, "tex.2d.v4.f32.s32"),
        ("mirror", AddressMode::ClampToBorder, "tex.2d.v4.f32.s32"),
    ] {
        let source = format!(
            "{HEADER} .global .samplerref sampler = {{ addr_mode_0 = {mode}, filter_mode = linear }};
            .entry k(.param .texref image) {{ tex.2d.v4.f32.s32 {{a, b, c, d}}, [image, sampler, {{x, y}}]; }}"
        );
        let program = convert_source(&source, false);
        let sampler = SamplerSource::Constant(ConstantSampler {
            has_normalized_coordinates: false,
            address_mode,
            has_linear_filter: false,
        });
        assert_eq!(program.kernels[0].slots[0].content, SlotContent::Texture { image: 0, sampler });
        assert!(program.module.to_string().contains(expected_opcode), "{mode}");
    }
}

#[test]
fn waits_need_compute_capability_90() {
    for (target, expected) in [("sm_89", false), ("sm_90", true), ("sm_120a", true)] {
        let program = convert_source(&PROGRAM.replace("sm_90", target), true);
        assert!(program.kernels.iter().all(|kernel| kernel.waits_for_prior_grids == expected));
        assert_eq!(program.module.to_string().contains("griddepcontrol"), expected, "{target}");
    }
}

#[test]
fn floating_point_arithmetic_is_unchanged() {
    let list_arithmetic = |module: &Module| {
        let statements = module.functions().flat_map(Function::statements);
        let instructions = statements.filter_map(|statement| match statement {
            Statement::Instruction(instruction) => Some(instruction),
            _ => None,
        });
        let is_float = |modifier| matches!(modifier, "f32" | "f64");
        instructions
            .filter(|instruction| !matches!(instruction.mnemonic(), "ld" | "tex"))
            .filter(|instruction| instruction.modifiers().any(is_float))
            .map(ToString::to_string)
            .filter(|text| !text.contains("%__clutch_coordinate"))
            .collect::<Vec<_>>()
    };
    let expected = list_arithmetic(&parse(ORDINARY).unwrap());
    assert!(expected.len() > 20);
    assert_eq!(list_arithmetic(&convert_source(ORDINARY, true).module), expected);
}

#[test]
fn rejections_name_the_construct() {
    let describe = |items| {
        let result = convert_program_to_cuda(parse_items(items), ConversionOptions::default());
        format!("{}\n", result.unwrap_err())
    };
    let programs = [
        ".func missing(); .entry k() { call missing; }",
        ".entry callee() {} .entry k() { call callee; }",
        ".global .texref image;",
        ".global .samplerref sampler = { addr_mode_0 = wrap, addr_mode_1 = mirror };",
        ".func helper(.param .texref image) {}",
        ".entry k(.param .b8 value[]) {}",
        ".entry k(.param .texref image) { txq.num_samples.b32 %r1, [image]; }",
        ".entry k(.param .texref image) { add.u64 %rd1, image, 1; }",
        ".entry k(.param .samplerref sampler) { txq.width.b32 %r1, [sampler]; }",
        ".entry k(.param .texref image) { tex.1d.v4.f32.f32 {a, b, c, d}, [image, {x}]; }",
    ];
    expect![[r#"
        uses the function missing, which is not defined in the program's PTX
        calls the kernel callee without inlining it
        has the declaration `.global .texref image`, which cannot be rewritten for CUDA
        has the declaration `.global .samplerref sampler = {addr_mode_0 = wrap, addr_mode_1 = mirror}`, which cannot be rewritten for CUDA
        has the declaration `.param .texref image`, which cannot be rewritten for CUDA
        has the declaration `.param .b8 value[]`, which cannot be rewritten for CUDA
        has the instruction `txq.num_samples.b32 %r1, [image]`, which cannot be rewritten for CUDA
        has the instruction `add.u64 %rd1, image, 1`, which cannot be rewritten for CUDA
        has the instruction `txq.width.b32 %r1, [sampler]`, which cannot be rewritten for CUDA
        has the instruction `tex.1d.v4.f32.f32 {a, b, c, d}, [image, {x}]`, which cannot be rewritten for CUDA
    "#]].assert_eq(&programs.map(describe).concat());
}
