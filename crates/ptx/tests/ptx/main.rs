//! Tests of the crate's public interface.

mod access;
mod conversion;
mod duration;
mod execution;
mod fuzzing;
mod generated_kernels;
mod parser;
mod passes;
mod printf;
mod queries;

use clutch_ptx::syntax::Module;
use clutch_ptx::{IndexedModule, parse};

const ORDINARY: &str = include_str!("../samples/ordinary.ptx");
const INDIRECT: &str = include_str!("../samples/indirect.ptx");
const PROGRAM: &str = include_str!("../samples/program.ptx");
const IMAGES: &str = include_str!("../samples/images.ptx");
const HANDLES: &str = include_str!("../samples/handles.ptx");
const SYNTAX: &str = include_str!("../samples/syntax.ptx");
const HEADER: &str = ".version 9.0\n.target sm_90, texmode_independent\n.address_size 64\n";

/// Parses `items` after the usual header.
#[track_caller]
fn parse_items(items: &str) -> Module {
    parse(&format!("{HEADER}{items}")).unwrap()
}

#[track_caller]
fn index_items(items: &str) -> IndexedModule {
    IndexedModule::new(parse_items(items))
}

#[track_caller]
fn assert_round_trip(module: &Module) {
    let text = module.to_string();
    assert!(parse(&text).as_ref() == Ok(module), "{:?} from\n{text}", parse(&text).err());
}
