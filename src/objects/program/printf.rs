//! Extracts the `printf` formats from the PTX of a built program.

use crate::backend;
use clutch_ptx::queries::read_global_string;

/// Returns the strings in global memory, which include every format. The list is empty unless the
/// binary of `program` is PTX that calls `printf`.
pub fn find_global_strings(program: &dyn backend::Program) -> Vec<Vec<u8>> {
    let binary = program.get_binary().unwrap_or_default();
    // Avoids parsing the PTX of most programs.
    if memchr::memmem::find(&binary, b"vprintf").is_none() {
        return Vec::new();
    }
    parse_global_strings(&String::from_utf8_lossy(&binary))
}

fn parse_global_strings(ptx: &str) -> Vec<Vec<u8>> {
    let module = clutch_ptx::parse(ptx.trim_end_matches('\0')).unwrap_or_default();
    module.variables().filter_map(read_global_string).collect()
}

#[test]
fn global_byte_arrays_are_read_as_strings() {
    let ptx = ".version 8.2\n.target sm_90\n.address_size 64
        .global .align 1 .b8 _$_str[4] = {37, 122, 117};
        .const .align 1 .b8 table[2] = {37, 100};
        .global .align 1 .b8 format$1[4] = {97, 0, 98};\n\0";
    assert_eq!(parse_global_strings(ptx), [&b"%zu"[..], b"a"]);
}
