//! Emits the IR as OpenCL C.
//!
//! Integers are unsigned, so they wrap, and are cast to signed only for signed instructions.
//! Pointers are `uchar` pointers; memory is accessed through `may_alias` types with the alignment
//! that the module specifies.
//!
//! Names: `f` function, `v` register, `b` block, `m` private memory, `l` local and `c` constant
//! variable, `a` aggregate constant, `s` sampler.

mod arithmetic;
mod atomics;
mod collective;
mod enqueue;
mod function;
mod group_emulation;
mod image;
mod integer;
mod library;
mod memory;
mod pipe;
mod program;
mod synchronization;
mod syntax;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use super::Target;
use super::error::Result;
use super::interface::{ChildKernels, Globals, Kernel, Translation};
use super::ir::{Capture, ConstantId, EntryRole, Layout, Module};
use super::passes::Storage;

/// Appends formatted text to a `String`.
macro_rules! append {
    ($text:expr, $($format:tt)*) => {{
        use std::fmt::Write;
        write!($text, $($format)*).expect("writing to a String cannot fail")
    }};
}
use append;

const INITIALIZER_KERNEL_NAME: &str = "clutch_initialize";

struct Emitter<'a> {
    module: &'a Module,
    storage: &'a Storage,
    target: &'a Target,
    preamble: RefCell<PreambleRequirements>,
}

/// The declarations that the code emitted so far requires.
#[derive(Default)]
struct PreambleRequirements {
    extensions: BTreeSet<&'static str>,
    uses_latest_standard: bool,
    uses_generic_pointers: bool,
    uses_pipes: bool,
    aggregates: BTreeSet<Layout>,
    /// The underlying type and alignment of each `may_alias` typedef, by name.
    alias_types: BTreeMap<String, (String, u64)>,
    samplers: BTreeSet<ConstantId>,
}

pub(super) fn emit_module(
    module: &Module,
    storage: Storage,
    target: &Target,
) -> Result<Translation> {
    let emitter = Emitter { module, storage: &storage, target, preamble: RefCell::default() };
    let mut code = emitter.emit_constant_variables()?;
    let mut append_code = |text: String| {
        code.push_str(&text);
        module.budget.consume_bytes(text.len() as u64)
    };
    let mut call_counts = vec![0_u32; module.functions.len()];
    let callees = module.functions.iter().flat_map(|function| function.iter_callees());
    for callee in callees.chain(module.entry_points.iter().map(|entry| entry.function)) {
        call_counts[callee.index()] += 1;
    }
    for (index, call_count) in call_counts.into_iter().enumerate() {
        append_code(function::emit_function(
            &emitter,
            super::ir::FunctionId(index as u32),
            call_count == 1,
        )?)?;
    }
    let uses_sub_group_limits = emitter.uses_sub_group_limits();
    let mut kernels: Vec<Kernel> = Vec::new();
    for (index, entry) in module.entry_points.iter().enumerate() {
        let mut kernel = entry.kernel.clone();
        kernel.symbol = syntax::format_identifier('k', index, &kernel.name);
        if let Some(child) = entry.child {
            let (text, block_kernel) = emitter.emit_block_kernel(entry, child, kernel.symbol)?;
            kernels[child.root]
                .child_kernels
                .iter_mut()
                .for_each(|child_kernels| child_kernels.blocks.push(block_kernel.clone()));
            append_code(text)?;
            continue;
        }
        if entry.role == EntryRole::Kernel {
            append_code(emitter.emit_kernel(entry, &kernel.symbol)?)?;
        }
        if module[entry.function].captures.contains(&Capture::NestedLaunch) {
            let profiling_kernel = syntax::format_identifier('d', index, &kernel.name);
            append_code(enqueue::emit_profiling_kernel(&kernel, &profiling_kernel))?;
            kernel.child_kernels =
                Some(ChildKernels { blocks: Vec::new(), profiling_kernel, uses_sub_group_limits });
        }
        kernels.push(kernel);
    }
    let has_constructors = module.entry_points.iter().any(|entry| entry.role != EntryRole::Kernel);
    let mut roles = module.entry_points.iter().map(|entry| entry.role);
    kernels.retain(|_| roles.next() == Some(EntryRole::Kernel));
    let has_initializer = has_constructors || !storage.buffer.addresses.is_empty();
    if has_initializer {
        append_code(emitter.emit_initializer_kernel()?)?;
    }
    let source = emitter.emit_preamble() + &code;
    let uses_latest_standard = emitter.preamble.borrow().uses_latest_standard;
    let symbols = emitter.collect_symbols();
    Ok(Translation {
        source,
        standard: if uses_latest_standard { target.latest_standard } else { "CL1.2" },
        kernels,
        globals: (storage.buffer_size > 0 || has_initializer).then(|| Globals {
            size: storage.buffer_size.max(1) as usize,
            initialized_ranges: storage.buffer.ranges,
            initializer: has_initializer.then_some(INITIALIZER_KERNEL_NAME),
            symbols,
        }),
    })
}
