//! A seeded mutation fuzzer. `PTX_FUZZ_CASES` sets the number of cases.

use clutch_ptx::access::analyse_kernel;
use clutch_ptx::passes::{ConversionOptions, convert_kernel_to_cuda, convert_program_to_cuda};
use clutch_ptx::{duration, queries};
use fastrand::Rng;

use super::*;

#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    "{", "}", "(", ")", "[", "]", ",", ";", ":", "|", "-", "+", "!", "=", "<", ">", "@", "%", "\"",
    "/*", "*/", "//", "\n", "\0", "é", "0", "1.", "0x", "9223372036854775807", "99999999999999999999",
    ".x", ".ptr", ".align", ".v2", ".loc", ".b8", ".param", "%envreg3", ".metadata_section",
];

/// Splits `source` so that each punctuation character and each word is an element.
fn split_words(source: &str) -> Vec<&str> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_$%".contains(byte);
    let chunks = source
        .as_bytes()
        .chunk_by(|left, right| (is_word(left) || *left == b'.') && is_word(right));
    chunks.map(|chunk| str::from_utf8(chunk).unwrap()).collect()
}

fn mutate_source(words: &[&str], random: &mut Rng) -> String {
    let mut mutant = words.to_vec();
    for _ in 0..random.usize(1..4) {
        let (index, word) = (random.usize(..mutant.len()), words[random.usize(..words.len())]);
        let end = mutant.len().min(index + random.usize(1..12));
        match random.u8(..6) {
            0 => mutant[index] = word,
            1 => mutant.insert(index, word),
            2 => mutant[index] = random.choice(FRAGMENTS).unwrap(),
            3 => mutant.insert(index, random.choice(FRAGMENTS).unwrap()),
            4 => _ = mutant.drain(index..end),
            _ => _ = mutant.splice(index..index, mutant[index..end].to_vec()),
        }
    }
    mutant.concat()
}

#[test]
fn mutated_modules_never_panic_and_round_trip() {
    let case_count = std::env::var("PTX_FUZZ_CASES").map_or(2_000, |count| count.parse().unwrap());
    let samples =
        [SYNTAX, INDIRECT, SYNTAX, HANDLES, SYNTAX, ORDINARY, PROGRAM, IMAGES].map(split_words);
    let mut accepted_count = 0;
    for seed in 0..case_count {
        let source =
            mutate_source(&samples[seed % samples.len()], &mut Rng::with_seed(seed as u64));
        let module = match parse(&source) {
            Ok(module) => IndexedModule::new(module),
            Err(error) => {
                assert!(error.line <= source.split('\n').count(), "seed {seed}: {error}");
                continue;
            }
        };
        accepted_count += 1;
        assert_round_trip(module.module());
        queries::compute_global_variable_size(module.module());
        let options = ConversionOptions { wait_for_prior_grids: true };
        if let Ok(program) = convert_program_to_cuda(module.module().clone(), options) {
            assert_round_trip(&program.module);
        }
        for function in module.module().functions() {
            let _ = analyse_kernel(&module, &function.signature.name);
            duration::find_duration_parameters(&module, &function.signature.name);
            if let Ok(converted) = convert_kernel_to_cuda(&module, &function.signature.name) {
                assert_round_trip(&converted);
            }
        }
    }
    assert!(accepted_count > case_count / 20, "only {accepted_count} mutants parse");
}
