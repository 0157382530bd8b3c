//! Propagates properties of functions to their callers.

use rustc_hash::FxHashMap;

use super::error::PassError;
use crate::opcodes::parse_direct_call;
use crate::scope::visit_instructions;
use crate::syntax::{Instruction, Module, Text};

/// The callee of every indirect call. It is not an identifier.
pub const INDIRECT_CALLEE: &str = "*";

/// The name of the function that `call` calls, or [`INDIRECT_CALLEE`].
pub fn get_callee(call: &Instruction) -> &str {
    parse_direct_call(call).map_or(INDIRECT_CALLEE, |call| call.callee)
}

/// Returns for each function the union of `get_flags` over the instructions that it can reach.
///
/// Every function whose address is taken has the same result as [`INDIRECT_CALLEE`]. Calls of
/// kernels and of undefined functions are errors.
pub fn collect_reachable_flags(
    module: &Module,
    get_flags: impl Fn(&Instruction) -> u16,
) -> Result<FxHashMap<Text, u16>, PassError> {
    let definitions = || module.functions().filter(|function| function.body.is_some());
    let is_kernel: FxHashMap<&str, bool> =
        definitions().map(|function| (&*function.signature.name, function.is_kernel)).collect();
    let mut flags = FxHashMap::from_iter([(INDIRECT_CALLEE, 0)]);
    let mut callers = FxHashMap::<&str, Vec<&str>>::default();
    let mut referenced_names = Vec::new();
    for initializer in module.variables().filter_map(|variable| variable.initializer.as_ref()) {
        initializer.collect_names(&mut referenced_names);
    }
    for function in definitions() {
        let (name, mut own_flags) = (&*function.signature.name, 0);
        visit_instructions(function, |instruction, scopes| {
            own_flags |= get_flags(instruction);
            match instruction.mnemonic() {
                "call" => {
                    let callee = get_callee(instruction);
                    match is_kernel.get(callee) {
                        Some(true) => return Err(PassError::KernelCall(callee.into())),
                        None if callee != INDIRECT_CALLEE => {
                            return Err(PassError::UndefinedFunction(callee.into()));
                        }
                        _ => callers.entry(callee).or_default().push(name),
                    }
                }
                "mov" => {
                    let names = instruction.collect_names().into_iter();
                    referenced_names.extend(names.filter(|name| scopes.resolve(name).is_none()));
                }
                _ => {}
            }
            Ok(())
        })?;
        flags.insert(name, own_flags);
    }
    for name in referenced_names {
        if is_kernel.get(&**name) == Some(&false) {
            callers.entry(name).or_default().push(INDIRECT_CALLEE);
            callers.entry(INDIRECT_CALLEE).or_default().push(name);
        }
    }
    // A function is visited again only when it gains a flag, so at most 16 times.
    let mut pending_names: Vec<_> = flags.keys().copied().collect();
    while let Some(callee) = pending_names.pop() {
        let callee_flags = flags[callee];
        for &caller in callers.get(callee).into_iter().flatten() {
            let caller_flags = flags.entry(caller).or_default();
            if callee_flags & !*caller_flags != 0 {
                *caller_flags |= callee_flags;
                pending_names.push(caller);
            }
        }
    }
    Ok(flags.into_iter().map(|(name, flags)| (name.into(), flags)).collect())
}
