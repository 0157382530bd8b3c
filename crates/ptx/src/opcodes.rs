//! The instructions that the analyses recognise. They reject all others.

use crate::syntax::{Instruction, Operand, StateSpace, get_type_bits};

#[derive(Clone, Copy, PartialEq)]
pub enum Category {
    /// Writes its first operand, as a function of the others. Accesses no memory.
    Arithmetic,
    /// Writes only a truth value or a count to its first operand.
    Comparison,
    /// Writes no register, and neither reads nor writes memory.
    Control,
    Load,
    Store,
    Atomic,
    Reduction,
    ImageRead,
    ImageWrite,
    Call,
}

pub fn classify_instruction(instruction: &Instruction) -> Option<Category> {
    Some(match instruction.mnemonic() {
        "mov" | "cvt" | "cvta" | "selp" | "slct" | "add" | "addc" | "sub" | "subc" | "mul"
        | "mad" | "madc" | "mul24" | "mad24" | "sad" | "div" | "rem" | "abs" | "neg" | "min"
        | "max" | "popc" | "clz" | "bfind" | "fns" | "brev" | "bfe" | "bfi" | "szext" | "bmsk"
        | "dp4a" | "dp2a" | "fma" | "rcp" | "sqrt" | "rsqrt" | "sin" | "cos" | "lg2" | "ex2"
        | "tanh" | "copysign" | "and" | "or" | "xor" | "not" | "cnot" | "lop3" | "shf" | "shl"
        | "shr" | "prmt" | "shfl" | "vote" | "match" | "redux" | "activemask" => {
            Category::Arithmetic
        }
        "setp" | "set" | "testp" | "isspacep" | "istypep" => Category::Comparison,
        "bar" | "barrier" if instruction.has_modifier("red") => Category::Comparison,
        "bar" | "barrier" | "bra" | "brx" | "ret" | "exit" | "trap" | "membar" | "fence"
        | "nanosleep" | "prefetch" | "prefetchu" => Category::Control,
        "ld" | "ldu" => Category::Load,
        "st" => Category::Store,
        "atom" => Category::Atomic,
        "red" => Category::Reduction,
        "tex" | "tld4" | "txq" | "suq" | "suld" => Category::ImageRead,
        "sust" | "sured" => Category::ImageWrite,
        "call" => Category::Call,
        _ => return None,
    })
}

/// Whether the instruction has a type, and one of its types has at most 32 bits.
pub fn is_narrow(instruction: &Instruction) -> bool {
    instruction.modifiers().filter_map(get_type_bits).any(|bits| bits <= 32)
}

/// Whether a load, store or atomic has only modifiers that leave it a plain access to its address.
pub fn has_known_memory_modifiers(instruction: &Instruction) -> bool {
    #[rustfmt::skip]
    const MODIFIERS: [&str; 33] = [
        "v2", "v4", "v8",
        "weak", "volatile", "relaxed", "acquire", "release", "acq_rel",
        "cta", "cluster", "gpu", "sys",
        "nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt",
        "and", "or", "xor", "cas", "exch", "add", "inc", "dec", "min", "max", "noftz", "ftz",
    ];
    instruction.modifiers().all(|modifier| {
        get_type_bits(modifier).is_some()
            || parse_state_space(modifier).is_some()
            || MODIFIERS.contains(&modifier)
            || modifier.starts_with("L1::")
            || modifier.starts_with("L2::")
    })
}

/// Returns `None` for an access through a generic address.
pub fn get_state_space(instruction: &Instruction) -> Option<StateSpace> {
    instruction.modifiers().find_map(parse_state_space)
}

fn parse_state_space(modifier: &str) -> Option<StateSpace> {
    Some(match modifier {
        "param" | "param::entry" | "param::func" => StateSpace::Parameter,
        "local" => StateSpace::Local,
        "shared" | "shared::cta" => StateSpace::Shared,
        "const" => StateSpace::Constant,
        "global" => StateSpace::Global,
        _ => return None,
    })
}

/// Whether `name` is a special register or constant that has the same value in identical launches.
pub fn is_determined_by_launch(name: &str) -> bool {
    #[rustfmt::skip]
    const NAMES: [&str; 16] = [
        "%tid", "%ntid", "%ctaid", "%nctaid", "%envreg", "%laneid", "%nsmid", "%nwarpid", "WARP_SZ",
        "%lanemask_eq", "%lanemask_le", "%lanemask_lt", "%lanemask_ge", "%lanemask_gt",
        "%total_smem_size", "%dynamic_smem_size",
    ];
    NAMES.contains(&name.trim_end_matches(|character: char| character.is_ascii_digit()))
}

/// Whether `name` is a special register or constant that cannot hold an address.
pub fn is_predefined(name: &str) -> bool {
    is_determined_by_launch(name)
        || matches!(name, "%clock" | "%clock64" | "%globaltimer" | "%gridid" | "%smid" | "%warpid")
}

pub struct DirectCall<'a> {
    pub results: &'a [Operand],
    pub callee: &'a str,
    pub arguments: &'a [Operand],
}

/// Returns `None` for an indirect call, which also has a prototype or a list of targets.
pub fn parse_direct_call(instruction: &Instruction) -> Option<DirectCall<'_>> {
    let (results, operands) = match &instruction.operands[..] {
        [Operand::List(results), rest @ ..] => (&results[..], rest),
        operands => (&[][..], operands),
    };
    let (callee, arguments) = match operands {
        [Operand::Name(callee)] => (callee, &[][..]),
        [Operand::Name(callee), Operand::List(arguments)] => (callee, &arguments[..]),
        _ => return None,
    };
    Some(DirectCall { results, callee, arguments })
}
