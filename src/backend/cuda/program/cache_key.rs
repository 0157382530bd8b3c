//! Hashes everything that can change the result of a build by NVIDIA's compiler.
//!
//! Nothing is preprocessed. Whatever looks like an include directive counts, even in a comment, and
//! so does every file that its name could refer to. A build that this cannot cover has no key.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use clutch_compiler::{QuoteStyle, split_options};
use memchr::memmem;
use rustc_hash::FxHashSet;

use crate::backend::cuda::program_cache::CacheKey;
use crate::backend::{Device, Platform, ProgramCode};
use crate::cl::*;

/// Changes with the layout of `BuildRecord`, and with what the OpenCL backend adds to a build.
const FORMAT_VERSION: &str = concat!("1 ", env!("CARGO_PKG_VERSION"));
/// The compiler searches these after the `-I` directories.
const DEFAULT_DIRECTORIES: [&str; 4] = [".", "/usr/local/include", "include", "/usr/include"];
/// The compiler looks for it on disk before it uses its own copy.
const IMPLICIT_HEADER: &[u8] = b"cl_kernel.h";
/// The compiler and the driver read variables with these prefixes.
const VARIABLE_PREFIXES: [&str; 4] = ["NVCL_", "NVVM", "NV_NVVM", "NV_OPENCL_"];
/// These depend on the time or on unnamed files, or can hide a directive.
const UNCACHEABLE_WORDS: [&str; 5] = ["__DATE__", "__TIME", "__has_include", "??=", "??/"];
const MAX_INCLUDED_SIZE: u64 = 64 << 20;
const MAX_LOOKUP_COUNT: usize = 1 << 16;
const MAX_NAME_LENGTH: usize = 4096;

#[derive(Clone, Default)]
pub struct KeyBuilder(blake3::Hasher);

impl KeyBuilder {
    /// Starts with the identity of the compiler and of its target.
    pub fn new(platform: &dyn Platform, device: &dyn Device) -> Self {
        let mut builder = Self::default();
        builder.add_field(FORMAT_VERSION.as_bytes());
        builder.add_field(&platform.get_info(CL_PLATFORM_VERSION).unwrap_or_default().0);
        for name in [
            CL_DRIVER_VERSION,
            CL_DEVICE_NAME,
            CL_DEVICE_VERSION,
            CL_DEVICE_EXTENSIONS,
            CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV,
            CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV,
        ] {
            builder.add_field(&device.get_info(name).unwrap_or_default().0);
        }
        builder
    }

    fn add_field(&mut self, bytes: &[u8]) {
        self.0.update(&(bytes.len() as u64).to_le_bytes()).update(bytes);
    }

    /// Returns `None` if the build must not be cached.
    pub fn compute_key(&self, code: ProgramCode, options: &CStr) -> Option<CacheKey> {
        let mut builder = self.clone();
        let mut variables: Vec<_> = std::env::vars_os().collect();
        variables.retain(|(name, _)| {
            VARIABLE_PREFIXES.iter().any(|prefix| name.as_bytes().starts_with(prefix.as_bytes()))
        });
        variables.sort_unstable();
        builder.add_field(format!("{variables:?}").as_bytes());
        builder.add_field(options.to_bytes());
        match code {
            ProgramCode::Source { prelude, text } => {
                for field in [b"source", prelude.as_bytes(), text] {
                    builder.add_field(field);
                }
                let text = [options.to_bytes(), prelude.as_bytes(), text].join(&b'\n');
                builder.add_included_files(&text, &find_include_directories(options)?)?;
            }
            ProgramCode::Binary(binary) => {
                builder.add_field(b"binary");
                builder.add_field(binary);
            }
            ProgramCode::Il(..) | ProgramCode::BuiltIn(_) => return None,
        }
        Some(builder.0.finalize())
    }

    fn add_included_files(&mut self, text: &[u8], directories: &[PathBuf]) -> Option<()> {
        let mut names = find_included_names(text)?;
        names.push(OsStr::from_bytes(IMPLICIT_HEADER).into());
        let mut pending_files = vec![(PathBuf::from("."), names)];
        let (mut visited_paths, mut visited_files) = (FxHashSet::default(), FxHashSet::default());
        let (mut remaining_size, mut lookup_count) = (MAX_INCLUDED_SIZE, 0);
        while let Some((own_directory, names)) = pending_files.pop() {
            let directories = || directories.iter().chain([&own_directory]);
            for path in names.iter().flat_map(|name| directories().map(move |base| base.join(name)))
            {
                lookup_count += 1;
                if lookup_count > MAX_LOOKUP_COUNT {
                    return None;
                }
                if !visited_paths.insert(path.clone()) {
                    continue;
                }
                // A missing file adds nothing, so the key changes when it appears.
                let Some(metadata) = path.metadata().ok().filter(|metadata| !metadata.is_dir())
                else {
                    continue;
                };
                // Reading a pipe or a device would take its contents from the compiler.
                remaining_size =
                    remaining_size.checked_sub(metadata.len()).filter(|_| metadata.is_file())?;
                let contents = std::fs::read(&path).ok()?;
                self.add_field(path.as_os_str().as_bytes());
                self.add_field(&contents);
                // A file's own directory is that of its path, even if the file is a symbolic link.
                let directory = path.parent()?.canonicalize().ok()?;
                if visited_files.insert(directory.join(path.file_name()?)) {
                    pending_files.push((directory, find_included_names(&contents)?));
                }
            }
        }
        Some(())
    }
}

fn find_include_directories(options: &CStr) -> Option<Vec<PathBuf>> {
    let words = split_options(options.to_str().ok()?, QuoteStyle::Shell).ok()?;
    let paths = words.iter().enumerate().filter_map(|(index, word)| {
        let path = word.strip_prefix("-I")?;
        if path.is_empty() { words.get(index + 1).map(String::as_str) } else { Some(path) }
    });
    Some(paths.chain(DEFAULT_DIRECTORIES).map(PathBuf::from).collect())
}

/// Joins each line that ends with a backslash to the next.
fn splice_lines(text: &[u8]) -> Vec<u8> {
    let mut parts = text.split(|&byte| byte == b'\\');
    let mut spliced = parts.next().unwrap_or_default().to_vec();
    for part in parts {
        match skip_blanks(part) {
            [b'\r', b'\n', rest @ ..] | [b'\n', b'\r', rest @ ..] | [b'\r' | b'\n', rest @ ..] => {
                spliced.extend(rest);
            }
            _ => spliced.extend(b"\\".iter().chain(part)),
        }
    }
    spliced
}

fn skip_blanks(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|byte| b" \t\x0B\x0C\0".contains(byte)).count()..]
}

/// Returns `None` if `text` may include a file that it does not name, or depends on the time.
fn find_included_names(text: &[u8]) -> Option<Vec<PathBuf>> {
    let text = splice_lines(text);
    if UNCACHEABLE_WORDS.iter().any(|word| memmem::find(&text, word.as_bytes()).is_some()) {
        return None;
    }
    let starts = memmem::find_iter(&text, "#").map(|index| index + 1);
    let mut names = Vec::new();
    for start in starts.chain(memmem::find_iter(&text, "%:").map(|index| index + 2)) {
        let directive = skip_blanks(&text[start..]);
        if directive.starts_with(b"/*") {
            return None;
        }
        let keywords = ["include_next", "include", "import"].map(str::as_bytes);
        let Some(operand) = keywords.iter().find_map(|keyword| directive.strip_prefix(*keyword))
        else {
            continue;
        };
        let (terminator, rest) = match skip_blanks(operand) {
            [b'"', rest @ ..] => (b'"', rest),
            [b'<', rest @ ..] => (b'>', rest),
            _ => return None,
        };
        let length = rest.iter().take(MAX_NAME_LENGTH).position(|&byte| byte == terminator)?;
        if rest[..length].contains(&b'\\') {
            return None;
        }
        names.push(Path::new(OsStr::from_bytes(&rest[..length])).to_owned());
    }
    Some(names)
}

#[cfg(test)]
mod tests {
    use std::ffi::CString;
    use std::fs;

    use super::*;

    fn compute_key(prelude: &str, text: &str, options: &str) -> Option<CacheKey> {
        let code = ProgramCode::Source { prelude, text: text.as_bytes() };
        KeyBuilder::default().compute_key(code, &CString::new(options).unwrap())
    }

    #[test]
    fn each_input_changes_the_key() {
        let mut other_device = KeyBuilder::default();
        other_device.add_field(b"other");
        let keys = [
            compute_key("", "ab", ""),
            compute_key("a", "b", ""),
            compute_key("", "b", "a"),
            compute_key("", "ab", "-w"),
            KeyBuilder::default().compute_key(ProgramCode::Binary(b"ab"), c""),
            other_device.compute_key(ProgramCode::Binary(b"ab"), c""),
        ];
        assert_eq!(keys.iter().flatten().collect::<FxHashSet<_>>().len(), keys.len());
        assert_eq!(compute_key("", "ab", ""), keys[0]);
    }

    #[test]
    fn key_follows_nested_shadowing_and_cyclic_includes() {
        let root = tempfile::tempdir().unwrap();
        let write_file = |name: &str, contents: &str| {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, contents).unwrap();
        };
        let options = format!("-I{0}/first -I \"{0}/second directory\"", root.path().display());
        let get_key = || compute_key("", "#include <nested/a.h>", &options).unwrap();
        let mut keys = FxHashSet::from_iter([get_key()]);
        for (name, contents) in [
            ("second directory/nested/a.h", "#include \"b.h\""),
            ("second directory/nested/b.h", "#include \"../nested/a.h\""),
            ("second directory/nested/b.h", "#include \"../nested/a.h\"\nint x;"),
            ("first/nested/a.h", ""),
            ("first/cl_kernel.h", ""),
        ] {
            write_file(name, contents);
            assert!(keys.insert(get_key()), "{name}");
        }
        let expected = get_key();
        write_file("first/unrelated.h", "");
        assert_eq!(get_key(), expected);
    }

    #[test]
    fn every_spelling_of_a_directive_is_found() {
        for text in [
            "#include \"a b.h\"",
            " #\tinclude<a b.h>\r\n",
            "%:import \"a b.h\"",
            "#include_next <a b.h>",
            "#inc\\ \r\nlude \"a \\\nb.h\"",
            "// include the bias\n/**/ #include \"a b.h\"\n#define JOIN(a, b) a##b",
        ] {
            assert_eq!(
                find_included_names(text.as_bytes()).unwrap(),
                [Path::new("a b.h")],
                "{text}"
            );
        }
    }

    #[test]
    fn build_with_unknown_inputs_has_no_key() {
        for (text, options) in [
            ("#include NAME", ""),
            ("#/**/include \"a.h\"", ""),
            ("#include /**/ \"a.h\"", ""),
            ("??=include \"a.h\"", ""),
            ("#include \"/dev/null\"", ""),
            ("#if __has_include(<a.h>)", ""),
            ("constant char date[] = __DATE__;", ""),
            ("", "-DNOW=__TIME__"),
            ("", "-I \"unterminated"),
        ] {
            assert_eq!(compute_key("", text, options), None, "{text} {options}");
        }
    }
}
