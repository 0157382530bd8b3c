//! Runs a generated program on concrete addresses. It shares no code with the analysis.

use std::collections::HashMap;

use fastrand::Rng;

use super::program::*;

/// The kernel's arguments, and one buffer that it can reach only through a loaded address.
pub const BUFFER_COUNT: usize = BUFFER_PARAMETER_COUNT + 1;
/// Each buffer extends this far on both sides of its address.
const BUFFER_RADIUS: u64 = 1 << 16;

pub struct Interpreter<'a> {
    program: &'a Program,
    random: &'a mut Rng,
    addresses: [u64; BUFFER_COUNT],
    memory: HashMap<u64, u64>,
    remaining_steps: usize,
    pub is_read: [bool; BUFFER_COUNT],
    pub is_written: [bool; BUFFER_COUNT],
}

impl<'a> Interpreter<'a> {
    /// Runs the kernel until it returns, accesses unmapped memory or reaches the step limit.
    pub fn run_kernel(program: &'a Program, random: &'a mut Rng) -> Self {
        let addresses = [(); BUFFER_COUNT].map(|()| random.u64(1 << 46..1 << 47) & !255);
        let mut interpreter = Self {
            program,
            random,
            addresses,
            memory: HashMap::new(),
            remaining_steps: 100,
            is_read: [false; BUFFER_COUNT],
            is_written: [false; BUFFER_COUNT],
        };
        let scalar = interpreter.generate_word();
        interpreter.run_function(0, [addresses[0], addresses[1], addresses[2], scalar]);
        interpreter
    }

    /// An index, the address of any buffer, or the distance between two.
    fn generate_word(&mut self) -> u64 {
        let [first, second] = [(); 2].map(|()| self.random.choice(self.addresses).unwrap());
        self.random.choice([8, first, first, first.wrapping_sub(second)]).unwrap()
    }

    fn find_buffer(&self, address: u64) -> Option<usize> {
        self.addresses.iter().position(|base| base.abs_diff(address) < BUFFER_RADIUS)
    }

    fn load_word(&mut self, address: u64) -> Option<u64> {
        self.is_read[self.find_buffer(address)?] = true;
        let initial_value = self.generate_word();
        Some(*self.memory.entry(address).or_insert(initial_value))
    }

    fn store_word(&mut self, address: u64, value: u64) -> Option<()> {
        self.is_written[self.find_buffer(address)?] = true;
        self.memory.insert(address, value);
        Some(())
    }

    fn run_function(&mut self, index: usize, arguments: [u64; PARAMETER_COUNT]) -> Option<u64> {
        let mut registers: [u64; REGISTER_COUNT] = std::array::from_fn(|register| {
            get_initial_parameter(register).map_or(0, |parameter| arguments[parameter])
        });
        let (mut stack, mut program_counter) = (self.generate_word(), 0);
        while let Some(&(operation, is_guarded)) = self.program.0[index].get(program_counter) {
            self.remaining_steps = self.remaining_steps.checked_sub(1)?;
            program_counter += 1;
            if is_guarded && self.random.bool() {
                continue;
            }
            let evaluate = |source| match source {
                Source::Register(register) => registers[register],
                Source::Immediate(value) => value as u64,
            };
            match operation {
                Operation::Move(target, source) => registers[target] = evaluate(source),
                Operation::Binary(opcode, target, left, right) => {
                    registers[target] = compute_binary(opcode, registers[left], evaluate(right));
                }
                Operation::Select(target, left, right) => {
                    registers[target] = registers[if self.random.bool() { left } else { right }];
                }
                Operation::Repack(target, source) => registers[target] = registers[source],
                Operation::Load { target, address, is_wide } => {
                    let word = self.load_word(registers[address])?;
                    registers[target] = if is_wide { word } else { word & 255 };
                }
                Operation::Store { address, value } => {
                    self.store_word(registers[address], registers[value])?;
                }
                Operation::Exchange { target, address, value } => {
                    let previous = self.load_word(registers[address])?;
                    self.store_word(registers[address], registers[value])?;
                    registers[target] = previous;
                }
                Operation::Spill(source) => stack = registers[source],
                Operation::Reload(target) => registers[target] = stack,
                Operation::Branch(target) => program_counter = target,
                Operation::Call { target, callee, arguments } => {
                    let arguments = arguments.map(|register| registers[register]);
                    registers[target] = self.run_function(callee, arguments)?;
                }
            }
        }
        Some(registers[0])
    }
}

fn compute_binary(opcode: &str, left: u64, right: u64) -> u64 {
    match opcode {
        "add.s64" => left.wrapping_add(right),
        "sub.s64" => left.wrapping_sub(right),
        "mul.lo.s64" => left.wrapping_mul(right),
        "shl.b64" => left << right,
        "and.b64" => left & right,
        "or.b64" => left | right,
        "xor.b64" => left ^ right,
        "max.u64" => left.max(right),
        _ => unreachable!("the generator does not emit {opcode}"),
    }
}
