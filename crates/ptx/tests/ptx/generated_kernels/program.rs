//! Random programs in a small language of their own, and their PTX.

use fastrand::Rng;

/// Registers below this index mostly hold pointers, and the others mostly hold integers.
const POINTER_REGISTER_COUNT: usize = 4;
pub const REGISTER_COUNT: usize = 8;
pub const BUFFER_PARAMETER_COUNT: usize = 3;
/// The buffers and one 64-bit scalar. Helpers have the same parameters, and return register 0.
pub const PARAMETER_COUNT: usize = BUFFER_PARAMETER_COUNT + 1;
const FUNCTION_COUNT: usize = 3;

pub type Register = usize;

#[derive(Clone, Copy)]
pub enum Source {
    Register(Register),
    Immediate(i64),
}

#[derive(Clone, Copy)]
pub enum Operation {
    Move(Register, Source),
    /// The mnemonic and type, the target and two sources.
    Binary(&'static str, Register, Register, Source),
    Select(Register, Register, Register),
    /// Splits a register into halves and joins them again.
    Repack(Register, Register),
    Load {
        target: Register,
        address: Register,
        is_wide: bool,
    },
    Store {
        address: Register,
        value: Register,
    },
    Exchange {
        target: Register,
        address: Register,
        value: Register,
    },
    Spill(Register),
    Reload(Register),
    /// Jumps to an operation's index.
    Branch(usize),
    Call {
        target: Register,
        callee: usize,
        arguments: [Register; PARAMETER_COUNT],
    },
}

/// An operation, and whether it depends on a condition that is unknown until it runs.
pub type Step = (Operation, bool);

/// Function 0 is the kernel. Each function calls only later ones.
pub struct Program(pub Vec<Vec<Step>>);

/// The parameter with which each pointer register starts. Integer registers start at 0, except the
/// last, which starts with the scalar.
pub fn get_initial_parameter(register: Register) -> Option<usize> {
    match register {
        ..POINTER_REGISTER_COUNT => Some(register % BUFFER_PARAMETER_COUNT),
        _ => (register == REGISTER_COUNT - 1).then_some(BUFFER_PARAMETER_COUNT),
    }
}

fn generate_operation(random: &mut Rng, function_index: usize, length: usize) -> Operation {
    let mut choose_register = |range| match random.u8(..12) {
        0 => random.usize(..REGISTER_COUNT),
        _ => random.usize(range),
    };
    let [pointer, second, third, fourth] =
        [(); 4].map(|()| choose_register(0..POINTER_REGISTER_COUNT));
    let [integer, index] =
        [(); 2].map(|()| choose_register(POINTER_REGISTER_COUNT..REGISTER_COUNT - 1));
    let any = random.usize(..REGISTER_COUNT);
    match random.u8(..24) {
        0 | 1 => Operation::Move(pointer, Source::Register(second)),
        2 => Operation::Move(integer, Source::Immediate(random.i64(0..64))),
        3 | 4 => Operation::Binary("add.s64", pointer, second, Source::Register(index)),
        5 => Operation::Binary("sub.s64", integer, pointer, Source::Register(second)),
        6 => {
            let opcodes = ["add.s64", "sub.s64", "xor.b64", "or.b64", "and.b64", "max.u64"];
            Operation::Binary(
                random.choice(opcodes).unwrap(),
                any,
                pointer,
                Source::Register(index),
            )
        }
        7 => {
            let forms = [
                ("shl.b64", 2),
                ("shl.b64", 0),
                ("mul.lo.s64", 12),
                ("mul.lo.s64", 1),
                ("and.b64", 15),
                ("and.b64", -16),
                ("or.b64", 4),
            ];
            let (opcode, immediate) = random.choice(forms).unwrap();
            Operation::Binary(opcode, integer, any, Source::Immediate(immediate))
        }
        8 | 9 => Operation::Select(pointer, second, third),
        10 => Operation::Repack(any, second),
        11 => Operation::Load { target: any, address: pointer, is_wide: true },
        12 | 13 => Operation::Load { target: integer, address: pointer, is_wide: false },
        14 => Operation::Exchange { target: any, address: pointer, value: index },
        15 => Operation::Spill(index),
        16 => Operation::Reload(any),
        17 | 18 => Operation::Branch(random.usize(..length)),
        19 | 20 if function_index + 1 < FUNCTION_COUNT => {
            let callee = random.usize(function_index + 1..FUNCTION_COUNT);
            Operation::Call { target: pointer, callee, arguments: [second, third, fourth, index] }
        }
        _ => Operation::Store { address: pointer, value: index },
    }
}

fn format_source(source: Source) -> String {
    match source {
        Source::Register(register) => format!("%rd{register}"),
        Source::Immediate(value) => value.to_string(),
    }
}

/// `guard` precedes the instruction that has the operation's effect.
fn format_operation(operation: Operation, guard: &str) -> String {
    match operation {
        Operation::Move(target, source) => {
            format!("{guard}mov.b64 %rd{target}, {};", format_source(source))
        }
        Operation::Binary(opcode, target, left, right) => {
            format!("{guard}{opcode} %rd{target},%rd{left},{};", format_source(right))
        }
        Operation::Select(target, left, right) => {
            format!("{guard}selp.b64 %rd{target}, %rd{left}, %rd{right}, q;")
        }
        Operation::Repack(target, source) => format!(
            "{{.reg .b32 low, high; mov.b64 {{low, high}}, %rd{source};
            {guard}mov.b64 %rd{target}, {{low, high}};}}"
        ),
        Operation::Load { target, address, is_wide } => {
            format!(
                "{guard}ld.global.u{} %rd{target}, [%rd{address}];",
                if is_wide { 64 } else { 8 }
            )
        }
        Operation::Store { address, value } => format!("{guard}st.u64[%rd{address}],%rd{value};"),
        Operation::Exchange { target, address, value } => {
            format!("{guard}atom.global.exch.b64 %rd{target}, [%rd{address}], %rd{value};")
        }
        Operation::Spill(source) => format!("{guard}st.local.u64 [stack], %rd{source};"),
        Operation::Reload(target) => format!("{guard}ld.local.u64 %rd{target}, [stack];"),
        Operation::Branch(index) => format!("{guard}bra L{index};"),
        Operation::Call { target, callee, arguments } => {
            let stores = arguments.iter().enumerate().map(|(index, register)| {
                format!(".param .b64 a{index}; st.param.b64 [a{index}+0], %rd{register};")
            });
            format!(
                "{{ {} .param .b64 returned; {guard}call (returned), f{callee}, (a0, a1, a2, a3);
                {guard}ld.param.b64 %rd{target}, [returned]; }}",
                stores.collect::<String>()
            )
        }
    }
}

impl Program {
    pub fn generate(random: &mut Rng) -> Self {
        let generate_function = |function_index| {
            let length = random.usize(2..if function_index == 0 { 12 } else { 6 });
            (0..length)
                .map(|_| (generate_operation(random, function_index, length), random.bool()))
                .collect()
        };
        Self((0..FUNCTION_COUNT).map(generate_function).collect())
    }

    /// The functions as PTX. The kernel is `f0`.
    pub fn to_ptx(&self) -> String {
        let mut text = String::new();
        for (function_index, steps) in self.0.iter().enumerate().rev() {
            let (kind, pointer, epilogue) = match function_index {
                0 => (".entry", ".param .u64 .ptr .global", ""),
                _ => (".func (.param .b64 result)", ".param .b64", "st.param.b64 [result], %rd0;"),
            };
            text += &format!(
                "{kind} f{function_index}({pointer} p0, {pointer} p1, {pointer} p2, .param .u64 p3) {{
                .reg .b64 %rd<{REGISTER_COUNT}>; .reg .b32 time; .reg .pred p, q; .local .b64 stack;\n"
            );
            for register in 0..REGISTER_COUNT {
                text += &match get_initial_parameter(register) {
                    Some(index) => format!("ld.param.u64 %rd{register}, [p{index}];\n"),
                    None => format!("mov.u64 %rd{register}, 0;\n"),
                };
            }
            for (index, &(operation, is_guarded)) in steps.iter().enumerate() {
                text += &format!(
                    "L{index}: mov.u32 time, %clock; setp.lt.s32 p|q, time, 0; {}\n",
                    format_operation(operation, if is_guarded { "@p " } else { "" })
                );
            }
            text += &format!("{epilogue} ret; }}\n");
        }
        text
    }
}
