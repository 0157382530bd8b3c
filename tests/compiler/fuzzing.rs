//! Mutation fuzzing: every mutant of a valid module or binary returns a result or an error, without
//! a panic.

use std::panic::catch_unwind;

use clutch_compiler::container::{BinaryType, Container};
use clutch_compiler::{Spirv, Unit};
use fastrand::Rng;

use crate::harness::parse_variable;
use crate::tools::{
    assemble_module, compile_to_spirv, create_full_target, include_assembly, include_kernel,
    translate_for_target,
};

/// Mutates 1 to 3 words, mostly to values from elsewhere in the input, so that many mutants pass
/// early validation.
fn mutate(original: &[u8], random: &mut Rng) -> Vec<u8> {
    let (words, tail) = original.as_chunks::<4>();
    let mut words = words.to_vec();
    for _ in 0..random.usize(1..4) {
        let (index, other_index) = (random.usize(..words.len()), random.usize(..words.len()));
        let word = u32::from_le_bytes(words[index]);
        match random.u8(..12) {
            0 => words[index] = (word ^ 1 << random.u32(..32)).to_le_bytes(),
            1 => words[index] = [0, 1, u32::MAX, 1 << 31][random.usize(..4)].to_le_bytes(),
            2 => _ = words.remove(index),
            3 => words[index] = (word & !0xffff | random.u32(..410)).to_le_bytes(),
            4..7 => words[index] = word.wrapping_add_signed(random.i32(-3..4)).to_le_bytes(),
            7..10 => words[index] = words[index.saturating_sub(random.usize(..24))],
            _ => words[index] = words[other_index],
        }
    }
    [words.as_flattened(), tail].concat()
}

/// Returns the numbers of accepted and rejected mutants.
fn fuzz_input(original: &[u8], accepts_mutant: fn(Vec<u8>) -> bool) -> [usize; 2] {
    let seed = parse_variable("COMPILER_TESTS_SEED").unwrap_or(1);
    let mut random = Rng::with_seed(seed);
    let mut counts = [0; 2];
    for round in 0..parse_variable("COMPILER_TESTS_ROUNDS").unwrap_or(400) {
        let mutant = mutate(original, &mut random);
        let is_accepted = catch_unwind(|| accepts_mutant(mutant));
        let is_accepted =
            is_accepted.unwrap_or_else(|_| panic!("mutant {round} of seed {seed} panicked"));
        counts[usize::from(!is_accepted)] += 1;
    }
    counts
}

#[test]
fn mutated_modules_do_not_panic() {
    let sources = [
        include_kernel!(control),
        include_kernel!(floats),
        include_kernel!(images),
        include_kernel!(memory),
    ];
    let assemblies = [
        include_assembly!(arithmetic),
        include_assembly!(control),
        include_str!("enqueue/modules/dispatch.spvasm"),
        include_assembly!(halves),
        include_assembly!(integers),
        include_assembly!(pointers),
        include_assembly!(specialization),
        include_assembly!(sub_groups),
        include_assembly!(variables),
    ];
    let source_modules = sources.map(|source| compile_to_spirv(source, "-O0"));
    let generic_module = compile_to_spirv(include_kernel!(generic), "-O0 -cl-std=CL2.0");
    let enqueue_module =
        compile_to_spirv(include_str!("enqueue/kernels/module.cl"), "-O0 -cl-std=CL2.0");
    for module in source_modules
        .into_iter()
        .chain([generic_module, enqueue_module])
        .chain(assemblies.map(assemble_module))
    {
        translate_for_target(&create_full_target(), &module).unwrap();
        let counts = fuzz_input(&module, |mutant| {
            _ = Spirv::parse(&mutant).map(|spirv| spirv.get_specialization_sizes());
            translate_for_target(&create_full_target(), &mutant).is_ok()
        });
        assert!(counts.iter().all(|&count| count > 0), "{counts:?}");
    }
}

fn create_binary() -> (Container, Vec<u8>) {
    let mut unit =
        Unit::from(Spirv::parse(&assemble_module("%x = OpSpecConstant %uint 1")).unwrap());
    unit.specializations.extend([(1, 5), (9, u64::MAX)]);
    let container = Container {
        binary_type: BinaryType::Library,
        options: vec!["-cl-mad-enable".into(), "-cl-no-signed-zeros".into()],
        units: vec![unit.clone(), unit],
    };
    let bytes = container.to_bytes();
    (container, bytes)
}

#[test]
fn binary_round_trips_and_corruption_is_detected() {
    let (container, bytes) = create_binary();
    assert_eq!(Container::from_bytes(&bytes).unwrap(), container);
    for index in 0..bytes.len() {
        let mut corrupted = bytes.clone();
        corrupted[index] ^= 0x10;
        assert!(Container::from_bytes(&corrupted).is_err(), "corrupted byte {index}");
        assert!(Container::from_bytes(&bytes[..index]).is_err(), "truncated to {index} bytes");
    }
}

#[test]
fn mutated_binaries_with_valid_checksum_do_not_panic() {
    let counts = fuzz_input(&create_binary().1[..], |mut mutant| {
        // The offsets are those of the documented container layout.
        let checksum = crc32fast::hash(&mutant[16..]);
        mutant[12..16].copy_from_slice(&checksum.to_le_bytes());
        Container::from_bytes(&mutant).is_ok()
    });
    assert!(counts.iter().all(|&count| count > 0), "{counts:?}");
}
