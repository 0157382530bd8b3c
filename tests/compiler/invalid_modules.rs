//! Malformed, unsupported and oversized modules.

use crate::tools::{assemble_module, include_assembly, translate_module};

#[track_caller]
fn assert_module_rejected(module: &[u8], fragments: &[&str]) {
    let message = translate_module(module).map(|_| ()).unwrap_err().to_string();
    assert!(fragments.iter().all(|fragment| message.contains(fragment)), "{message}");
}

fn generate_lines(count: usize, format_line: impl Fn(usize) -> String) -> String {
    (1..=count).map(|index| format_line(index) + "\n").collect()
}

#[test]
fn error_names_instruction() {
    let cases = [
        ("OpCapability PipeStorage", "OpCapability", "PipeStorage"),
        ("OpExtension \"SPV_INTEL_vector_compute\"", "OpExtension", "SPV_INTEL_vector_compute"),
        ("%invalid = OpTypeInt 24 0", "OpTypeInt", "24 bits"),
        ("%invalid = OpTypeVector %uint 5", "OpTypeVector", "no vector of 5"),
        ("%invalid = OpConstantComposite %uint2 %1", "OpConstantComposite", "expected 2 members"),
        ("KERNEL\n%x = OpDPdx %float %1\nRESULTS", "OpDPdx", "not supported"),
        ("KERNEL\n%x = OpIAdd %uint %1 %missing\nRESULTS", "OpIAdd", "not a value"),
        ("KERNEL\n%x = OpFAdd %float %1 %2\nRESULTS", "OpFAdd", "expected float, found uint"),
        ("KERNEL\n%x = OpLoad %uint %1\nRESULTS", "OpLoad", "expected a pointer"),
        ("KERNEL\n%x = OpExtInst %uint %std u_max %1 %out\nRESULTS", "OpExtInst", "pointer"),
        ("KERNEL\nOpBranch %missing\nOpFunctionEnd", "OpBranch", "not a block"),
        ("KERNEL\n%x = OpFunctionCall %void %test %out\nRESULTS", "OpFunctionCall", "recursive"),
        ("KERNEL\n%x = OpReadClockKHR %uint2 %1\nRESULTS", "OpReadClockKHR", "device lacks"),
        (
            "%half = OpTypeFloat 16\nKERNEL\n%x = OpConvertUToF %half %1\nRESULTS",
            "OpConvertUToF",
            "cl_khr_fp16",
        ),
    ];
    for (text, instruction, reason) in cases {
        assert_module_rejected(
            &assemble_module(text),
            &[&format!("{instruction} at word "), reason],
        );
    }
}

#[test]
fn truncated_modules_are_rejected() {
    let module = assemble_module(include_assembly!(pointers));
    for length in 0..module.len() {
        // A module may end before its first entry point.
        let result = translate_module(&module[..length]);
        assert!(result.is_err() || length < 32 * 4, "{length} bytes were accepted");
    }
}

#[test]
fn header_is_validated_and_id_bound_is_ignored() {
    let module = assemble_module(include_assembly!(control));
    let replace_word = |index: usize, word: u32| {
        let mut modified = module.clone();
        modified[4 * index..][..4].copy_from_slice(&word.to_le_bytes());
        modified
    };
    assert_module_rejected(&replace_word(0, 0x4243), &["not SPIR-V"]);
    assert_module_rejected(&replace_word(1, 0x0002_0000), &["SPIR-V 2.0"]);
    assert_module_rejected(&replace_word(5, 17), &["OpCapability at word 5", "length of 0"]);
    assert_module_rejected(&replace_word(5, 0x0002_fffe), &["unknown opcode 65534"]);
    let expected = translate_module(&module).unwrap().source;
    assert_eq!(translate_module(&replace_word(3, u32::MAX)).unwrap().source, expected);
    let swapped: Vec<u8> = module.chunks(4).flat_map(|word| word.iter().rev()).copied().collect();
    assert_eq!(translate_module(&swapped).unwrap().source, expected);
}

#[test]
fn type_nesting_depth_is_limited() {
    let create_nested_module = |depth| {
        let levels = generate_lines(depth, |n| format!("%t{n} = OpTypeStruct %t{}", n - 1));
        assemble_module(&format!("%t0 = OpTypeInt 8 0\n{levels}"))
    };
    assert!(translate_module(&create_nested_module(255)).is_ok());
    assert_module_rejected(&create_nested_module(256), &["OpTypeStruct", "deeper than 255"]);
}

#[test]
fn exponential_constant_expansion_is_rejected() {
    let create_doubling_module = |depth| {
        let levels = generate_lines(depth, |n| {
            let m = n - 1;
            format!("%t{n} = OpTypeArray %t{m} %2\n%c{n} = OpConstantComposite %t{n} %c{m} %c{m}")
        });
        assemble_module(&format!(
            "%t0 = OpTypeInt 8 0\n%c0 = OpConstant %t0 1\n{levels}
            %pointer = OpTypePointer CrossWorkgroup %t{depth}
            %variable = OpVariable %pointer CrossWorkgroup %c{depth}"
        ))
    };
    assert_eq!(
        translate_module(&create_doubling_module(10))
            .unwrap()
            .globals
            .unwrap()
            .build_initial_contents(),
        [1; 1024]
    );
    assert_module_rejected(&create_doubling_module(30), &["expands"]);
    assert_module_rejected(&create_doubling_module(40), &["OpVariable", "exceeds"]);
    assert_module_rejected(&create_doubling_module(60), &["OpTypeArray", "exceeds"]);
}

#[test]
fn long_call_and_block_chains_do_not_overflow_stack() {
    const CHAIN_LENGTH: usize = 20_000;
    let format_function = |n, call: &str| {
        format!(
            "%f{n} = OpFunction %void None %void_function_type\n%l{n} = OpLabel\n{call}\nOpReturn\nOpFunctionEnd\n"
        )
    };
    let calls = generate_lines(CHAIN_LENGTH, |n| {
        format_function(n, &format!("%r{n} = OpFunctionCall %void %f{}", n - 1))
    });
    let blocks = generate_lines(CHAIN_LENGTH, |n| format!("OpBranch %b{n}\n%b{n} = OpLabel"));
    let kernel = format!("KERNEL\n{blocks}%r = OpFunctionCall %void %f{CHAIN_LENGTH}\nRESULTS");
    let source = translate_module(&assemble_module(&(format_function(0, "") + &calls + &kernel)))
        .unwrap()
        .source;
    assert_eq!(source.matches("\nstatic ").count(), CHAIN_LENGTH + 2);
}

#[test]
fn address_space_specializations_per_function_are_limited() {
    // Each level makes two calls with its pointers shifted by one, prepending a global or a private
    // pointer.
    const POINTER_COUNT: usize = 24;
    let generate_list = |count, format_item: &dyn Fn(usize) -> String| {
        generate_lines(count, format_item).replace('\n', " ")
    };
    let format_level = |n: usize| {
        let parameters =
            generate_lines(POINTER_COUNT, |k| format!("%p{n}_{k} = OpFunctionParameter %generic"));
        let forwarded = generate_list(POINTER_COUNT - 1, &|k| format!("%p{n}_{k}"));
        let calls = format!(
            "%private{n} = OpVariable %private Function
            %a{n} = OpPtrCastToGeneric %generic %private{n}
            %b{n} = OpPtrCastToGeneric %generic %variable
            %x{n} = OpFunctionCall %void %f{0} %a{n} {forwarded}
            %y{n} = OpFunctionCall %void %f{0} %b{n} {forwarded}",
            n + 1
        );
        let calls = if n < POINTER_COUNT { calls.as_str() } else { "" };
        format!(
            "%f{n} = OpFunction %void None %generic_function_type\n{parameters}%l{n} = OpLabel\n{calls}\nOpReturn\nOpFunctionEnd"
        )
    };
    let module = assemble_module(&format!(
        "%generic = OpTypePointer Generic %uint
        %private = OpTypePointer Function %uint
        %generic_function_type = OpTypeFunction %void {}
        %null = OpConstantNull %generic
        %variable = OpVariable %global CrossWorkgroup
        {}KERNEL\n%r = OpFunctionCall %void %f1 {}\nRESULTS",
        "%generic ".repeat(POINTER_COUNT),
        generate_lines(POINTER_COUNT, format_level),
        "%null ".repeat(POINTER_COUNT),
    ));
    let function_count = translate_module(&module).unwrap().source.matches(" void f").count();
    assert!(
        (POINTER_COUNT..=9 * POINTER_COUNT).contains(&function_count),
        "{function_count} functions"
    );
}
