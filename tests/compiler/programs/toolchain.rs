//! Selection of clang and llvm-spirv, their child processes, and build option parsing.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use clutch_compiler::clang::{Source, Toolchain};
use clutch_compiler::{Options, QuoteStyle, split_options};

use crate::harness::*;
use crate::tools::{find_tool_pair, require_emulated_pointers, require_opencl_3, run_kernel};

/// The program-scope variable forces the clang fallback on PoCL 3.1.
const SOURCE: &str =
    "global int value = VALUE; kernel void test(global int *out) { *out = value; }";

fn create_setups() -> [Setup; 2] {
    [Setup::plain(), Setup::plain().with_variable("CLUTCH_SPIRV", "translate-all")]
}

fn write_script(path: &Path, command: &str) {
    fs::write(path, format!("#!/bin/sh\n{command}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// Runs in a child process: a fork on another thread would keep a script open for writing.
#[test]
fn newest_working_pair_is_used() {
    let test = isolate_test(|| {
        let (directory, installed_pair) = (tempfile::tempdir().unwrap(), find_tool_pair());
        let write_pair = |version: u32, translator_command: &str| {
            let clang_command = format!(
                "echo clang {version} >&2; exec '{}' \"$@\"",
                installed_pair.clang.display()
            );
            write_script(&directory.path().join(format!("clang-{version}")), &clang_command);
            write_script(
                &directory.path().join(format!("llvm-spirv-{version}")),
                translator_command,
            );
        };
        let compile_kernel = || {
            let (text, options) = (b"kernel void test() {}", &Options::default());
            let source = Source { text, headers: &[], options, features: &[], macros: &[] };
            Toolchain::from_search_path(directory.path().as_os_str())
                .map(|tools| tools.compile_source(&source))
        };
        let working_command = format!("exec '{}' \"$@\"", installed_pair.translator.display());
        write_pair(14, &working_command);
        write_script(&directory.path().join("llvm-spirv-102"), &working_command);
        assert!(compile_kernel().is_none());

        write_pair(101, "echo broken translator >&2; exit 1");
        let error = compile_kernel().unwrap().err().unwrap().to_string();
        assert!(error.contains("broken translator"), "{error}");
        for version in [15, 22, 100] {
            write_pair(version, &working_command);
            assert_eq!(
                compile_kernel().unwrap().unwrap().warnings.trim(),
                format!("clang {version}")
            );
        }
        Ok(())
    });
    test.run(&Setup::plain());
}

#[test]
fn options_split_at_unquoted_whitespace() {
    let cases: [(&str, &[&str]); 6] = [
        (
            r#"-DA='a' -DB=' ' -DC='\'' -DD='\x41' -DE='"'"#,
            &["-DA='a'", "-DB=' '", r"-DC='\''", r"-DD='\x41'", "-DE='\"'"],
        ),
        ("-I \"a directory\"\r\n-I'b c'\t-Id\\ e", &["-I", "a directory", "-Ib c", "-Id e"]),
        (r#"-DTEXT="\"a\n\"" -DPLAIN=\"b\""#, &[r#"-DTEXT="a\n""#, r#"-DPLAIN="b""#]),
        ("-D 'SUM=1 + 2' -DTYPE='float'", &["-D", "SUM=1 + 2", "-DTYPE=float"]),
        ("-DQUOTE(x)=#x #y -Dé='é'", &["-DQUOTE(x)=#x", "#y", "-Dé=é"]),
        ("  \"\" ", &[]),
    ];
    for (text, expected) in cases {
        assert_eq!(split_options(text, QuoteStyle::CharacterConstants).unwrap(), expected);
    }
    assert_eq!(split_options("-DA='4'", QuoteStyle::Shell).unwrap(), ["-DA=4"]);
    assert!(split_options("-DA=\"4", QuoteStyle::Shell).is_err());
}

/// `'4'` is 52 on PoCL and 4 on NVIDIA, whose compiler removes the quotes.
#[test]
fn quotes_in_definition_match_vendor_semantics() {
    let setups = ["auto", "translate-all"]
        .map(|mode| Setup::with_vendor_platforms().with_variable("CLUTCH_SPIRV", mode));
    run_with_setups(
        setups,
        require_opencl_3(|fixture| {
            require_emulated_pointers(fixture)?;
            let vendor = fixture.create_vendor_fixture()?;
            let plain_source = SOURCE.replace("global int value", "constant int value");
            let reference =
                Program::build_from_source(&vendor.context, &plain_source, "-DVALUE='4'")?;
            let program =
                Program::build_from_source(&fixture.context, SOURCE, "-cl-std=CL2.0 -DVALUE='4'")?;
            assert_eq!(
                run_kernel(fixture, &program, "test", 1)?,
                run_kernel(&vendor, &reference, "test", 1)?
            );
            Ok(())
        }),
    );
}

#[test]
fn include_directory_may_contain_spaces() {
    run_with_setups(create_setups(), |fixture| {
        let directory = tempfile::Builder::new().prefix("a  directory").tempdir().unwrap();
        fs::write(directory.path().join("value.h"), "#define VALUE 9\n").unwrap();
        let source =
            "#include \"value.h\"\nkernel void test(global int *out) { *out = VALUE * SUM; }";
        let path = directory.path().display();
        // Clutch requotes the options for PoCL. Rusticl rejects the quoted form.
        let is_pocl = fixture.device.get_info_string(CL_DEVICE_VERSION)?.contains("PoCL");
        let sum = if is_pocl { "\"1 + 2\"" } else { "1+2" };
        for option in [format!("-I \"{path}\""), format!("-I\"{path}\"")] {
            let options = format!("-I \"no such directory\" {option} -D SUM={sum}");
            let program = Program::build_from_source(&fixture.context, source, &options)?;
            assert_eq!(run_kernel(fixture, &program, "test", 1)?, [11], "{options}");
        }
        Ok(())
    });
}

#[test]
fn clang_fallback_works_while_sigchld_is_ignored() {
    run_with_setups(
        create_setups(),
        require_opencl_3(|fixture| {
            require_emulated_pointers(fixture)?;
            // SAFETY: `SIG_IGN` installs no handler, and this process runs only this test.
            let previous_action = unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
            let program =
                Program::build_from_source(&fixture.context, SOURCE, "-cl-std=CL2.0 -DVALUE=5");
            let invalid =
                Program::build_from_source(&fixture.context, SOURCE, "-cl-std=CL2.0 -DVALUE=typo");
            // PoCL waits for its linker at the first launch.
            // SAFETY: this restores the action that `signal` returned.
            unsafe { libc::signal(libc::SIGCHLD, previous_action) };
            assert_eq!(run_kernel(fixture, &program?, "test", 1)?, [5]);
            let log = invalid.map(|_| ()).unwrap_err().to_string();
            assert!(log.contains("typo") && !log.contains("No child"), "{log}");
            Ok(())
        }),
    );
}
