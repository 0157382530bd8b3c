//! Runs one work-item of a converted kernel. It has only the instructions of the samples and passes.
//!
//! All state spaces share one memory, and a register is identified by its name within a function.

use std::collections::HashMap;

use clutch_ptx::abi::SlotContent;
use clutch_ptx::passes::CudaProgram;
use clutch_ptx::syntax::*;

/// What every texture returns, in memory order.
pub const TEXEL: [u64; 4] = [10, 20, 30, 40];

type Names<'a> = HashMap<&'a str, u64>;

pub struct Emulator<'a> {
    program: &'a CudaProgram,
    pub memory: Vec<u8>,
    /// The addresses of the module's variables.
    globals: Names<'a>,
    /// The handle and the coordinates of each texture read and surface write.
    pub image_accesses: Vec<Vec<u64>>,
}

fn get_width(data_type: &str) -> u32 {
    data_type[1..].parse().unwrap_or(64)
}

/// Truncates `value` to `data_type`, and extends it by its signedness.
fn extend(value: u64, data_type: &str) -> i128 {
    let shift = 64 - get_width(data_type);
    match data_type.starts_with('s') {
        true => ((value << shift).cast_signed() >> shift).into(),
        false => (value << shift >> shift).into(),
    }
}

fn list_elements(operand: &Operand) -> &[Operand] {
    match operand {
        Operand::Vector(elements) | Operand::List(elements) => elements,
        _ => std::slice::from_ref(operand),
    }
}

fn convert_value(instruction: &Instruction, value: u64) -> u64 {
    let [.., target_type, source_type] = instruction.modifiers().collect::<Vec<_>>()[..] else {
        panic!("{instruction} has no types");
    };
    let float = f32::from_bits(value as u32);
    let integer = match (target_type, source_type) {
        ("f16", "f32") => return half::f16::from_f32(float).to_bits().into(),
        ("f32", _) => return (extend(value, source_type) as f32).to_bits().into(),
        (_, "f32") => float.round_ties_even() as i128,
        _ => extend(value, source_type),
    };
    let range = 1i128 << get_width(target_type);
    let minimum = if target_type.starts_with('s') { -range / 2 } else { 0 };
    let is_saturating = instruction.has_modifier("sat");
    (if is_saturating { integer.clamp(minimum, minimum + range - 1) } else { integer }) as u64
}

impl<'a> Emulator<'a> {
    pub fn new(program: &'a CudaProgram) -> Self {
        // Address 0 is null.
        let (memory, globals, image_accesses) = (vec![0], Names::new(), Vec::new());
        let mut emulator = Self { program, memory, globals, image_accesses };
        for variable in program.module.variables() {
            let element_size = get_width(&variable.data_type[1..]) as usize / 8;
            let values = variable.initializer.iter().flat_map(list_elements);
            let values = values.map(|value| emulator.evaluate(value, &Names::new()).to_le_bytes());
            let mut bytes: Vec<_> =
                values.flat_map(|bytes| bytes[..element_size].to_vec()).collect();
            bytes.resize(variable.compute_size().map_or(bytes.len(), |size| size as usize), 0);
            let address = emulator.allocate(&bytes);
            emulator.globals.insert(&variable.name, address);
        }
        emulator
    }

    /// The bytes between allocations are not zero.
    pub fn allocate(&mut self, contents: &[u8]) -> u64 {
        let address = (self.memory.len() + 1).next_multiple_of(128);
        self.memory.resize(address, 0xCC);
        self.memory.extend(contents);
        address as u64
    }

    pub fn get_bytes(&self, address: u64, size: usize) -> &[u8] {
        &self.memory[address as usize..][..size]
    }

    /// Fills each slot of the kernel with the leading bytes of `get_value`'s result.
    pub fn run_kernel(&mut self, name: &str, get_value: impl Fn(SlotContent) -> u128) {
        let abi = self.program.kernels.iter().find(|kernel| kernel.name == name).unwrap();
        let arguments = abi.slots.iter().map(|slot| get_value(slot.content).to_le_bytes());
        let arguments = arguments.map(|bytes| self.allocate(&bytes)).collect();
        self.run_function(name, arguments);
    }

    /// `arguments` are the results and then the parameters: addresses, or the values of registers.
    fn run_function(&mut self, name: &str, arguments: Vec<u64>) {
        let is_match =
            |function: &&Function| function.signature.name == name && function.body.is_some();
        let function = self.program.module.functions().find(is_match).unwrap();
        let parameters = function.signature.results.iter().chain(&function.signature.parameters);
        assert_eq!(parameters.clone().count(), arguments.len(), "arguments of {name}");
        let mut names: Names =
            parameters.map(|parameter| &*parameter.name).zip(arguments).collect();
        let (statements, mut index) = (function.statements().collect::<Vec<_>>(), 0);
        while let Some(statement) = statements.get(index) {
            index += 1;
            match statement {
                Statement::Variable(variable) if variable.space != StateSpace::Register => {
                    let contents = vec![0xCC; variable.compute_size().unwrap() as usize];
                    names.insert(&variable.name, self.allocate(&contents));
                }
                Statement::Instruction(instruction) => {
                    let is_false =
                        |guard: &Guard| (names[&*guard.predicate] & 1 != 0) == guard.is_negated;
                    match (instruction.mnemonic(), &instruction.operands[..]) {
                        _ if instruction.guard.as_deref().is_some_and(is_false) => {}
                        ("ret", _) => return,
                        ("bra", [Operand::Name(label)]) => {
                            let label = Statement::Label(label.clone());
                            index = statements.iter().position(|other| **other == label).unwrap();
                        }
                        _ => self.execute(instruction, &mut names),
                    }
                }
                _ => {}
            }
        }
    }

    fn evaluate(&self, operand: &Operand, names: &Names) -> u64 {
        let look_up = |name: &str| match names.get(name).or(self.globals.get(name)) {
            Some(value) => *value,
            None => panic!("{name} has no value"),
        };
        match operand {
            Operand::Name(name) => look_up(name),
            Operand::Offset(name, offset) => look_up(name).wrapping_add_signed(*offset),
            Operand::Integer(value) => value.cast_unsigned(),
            Operand::Literal(text) => u64::from_str_radix(&text[2..], 16).unwrap(),
            Operand::Address(parts) => self.evaluate(&parts[0], names),
            Operand::Application(parts) => self.evaluate(&parts.1, names),
            Operand::Unary('~', operand) => !self.evaluate(operand, names),
            Operand::Vector(halves) => {
                self.evaluate(&halves[0], names) & 0xFFFF_FFFF
                    | self.evaluate(&halves[1], names) << 32
            }
            _ => panic!("cannot evaluate {operand}"),
        }
    }

    fn load_value(&self, address: u64, size: usize) -> u64 {
        self.get_bytes(address, size).iter().rfold(0, |value, &byte| value << 8 | u64::from(byte))
    }

    fn store_value(&mut self, address: u64, size: usize, value: u64) {
        self.memory[address as usize..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
    }

    fn execute(&mut self, instruction: &'a Instruction, names: &mut Names<'a>) {
        let (operands, data_type) =
            (&instruction.operands, instruction.modifiers().last().unwrap_or("b64"));
        let size = get_width(data_type) as usize / 8;
        let evaluate_all = |operands: &[Operand]| -> Vec<u64> {
            operands.iter().map(|operand| self.evaluate(operand, names)).collect()
        };
        let results = match instruction.mnemonic() {
            "call" => {
                let (lists, callee): (Vec<_>, Vec<_>) =
                    operands.iter().partition(|operand| matches!(operand, Operand::List(_)));
                let arguments =
                    lists.into_iter().flat_map(|list| evaluate_all(list_elements(list)));
                return self.run_function(&callee[0].to_string(), arguments.collect());
            }
            "st" => {
                let address = self.evaluate(&operands[0], names);
                for (index, value) in
                    evaluate_all(list_elements(&operands[1])).into_iter().enumerate()
                {
                    self.store_value(address + (index * size) as u64, size, value);
                }
                return;
            }
            "ld" => {
                let addresses = (self.evaluate(&operands[1], names)..).step_by(size);
                let addresses = addresses.take(list_elements(&operands[0]).len());
                addresses.map(|address| self.load_value(address, size)).collect()
            }
            "atom" => {
                let [address, addend] = evaluate_all(&operands[1..])[..] else { unreachable!() };
                let previous = self.load_value(address, size);
                self.store_value(address, size, previous + addend);
                vec![previous]
            }
            mnemonic @ ("tex" | "sust") => {
                let Operand::Address(parts) = &operands[usize::from(mnemonic == "tex")] else {
                    unreachable!()
                };
                let access =
                    parts.iter().flat_map(|part| evaluate_all(list_elements(part))).collect();
                self.image_accesses.push(access);
                if mnemonic == "tex" { TEXEL.to_vec() } else { return }
            }
            _ => vec![compute_result(instruction, data_type, &evaluate_all(&operands[1..]))],
        };
        for (target, value) in list_elements(&operands[0]).iter().zip(results) {
            let Operand::Name(name) = target else { panic!("cannot assign to {target}") };
            names.insert(name, value);
        }
    }
}

fn compute_result(instruction: &Instruction, data_type: &str, sources: &[u64]) -> u64 {
    let get_source = |index: usize| extend(sources[index], data_type);
    let get_float = |index: usize| f32::from_bits(sources[index] as u32);
    let result = match (instruction.mnemonic(), data_type) {
        ("cvt", _) => return convert_value(instruction, sources[0]),
        ("mul", "f32") => (get_float(0) * get_float(1)).to_bits().into(),
        ("mov" | "cvta", _) => get_source(0),
        ("add", _) => get_source(0) + get_source(1),
        ("sub", _) => get_source(0) - get_source(1),
        ("mad", _) => get_source(0) * get_source(1) + i128::from(sources[2]),
        ("max", _) => get_source(0).max(get_source(1)),
        ("and", _) => get_source(0) & get_source(1),
        ("not", _) => !get_source(0),
        ("shl", _) => get_source(0) << get_source(1),
        ("selp", _) => get_source(usize::from(sources[2] & 1 == 0)),
        ("setp", _) => {
            let ordering = get_source(0).cmp(&get_source(1));
            let is_true = match instruction.modifiers().next() {
                Some("eq") => ordering.is_eq(),
                Some("ne") => ordering.is_ne(),
                Some("lt") => ordering.is_lt(),
                Some("gt") => ordering.is_gt(),
                Some("ge") => ordering.is_ge(),
                _ => panic!("cannot execute {instruction}"),
            };
            (is_true && (!instruction.has_modifier("and") || sources[2] & 1 != 0)).into()
        }
        _ => panic!("cannot execute {instruction}"),
    };
    result as u64
}
