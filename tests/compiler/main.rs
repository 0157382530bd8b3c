//! Compiler tests. Like the driver tests, those that run kernels use the real loader in a child
//! process, and read the same environment variables. They require clang-N and llvm-spirv-N
//! (N >= 15) and `spirv-as`.
//!
//! | variable | meaning |
//! | --- | --- |
//! | `UPDATE_EXPECT` | if set, rewrite the snapshots |
//! | `COMPILER_TESTS_SEED` | the fuzzing seed (default 1) |
//! | `COMPILER_TESTS_ROUNDS` | the number of mutants per input (default 400) |

#[macro_use]
extern crate clutch_test_attribute;

#[macro_use]
#[path = "../driver/harness/mod.rs"]
#[allow(dead_code, unused_imports, unused_macros, reason = "shared with the driver's tests")]
mod harness;

mod differential;
mod enqueue;
mod extensions;
mod fuzzing;
mod global_variables;
mod instructions;
mod invalid_modules;
mod language;
mod library;
mod non_uniform;
mod pipes;
mod producers;
mod programs;
mod tools;

fn main() -> std::process::ExitCode {
    harness::runner::run_tests()
}
