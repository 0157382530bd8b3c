//! Translates a function into data-flow rules, and checks on their solution.

use rustc_hash::FxHashMap;

use super::error::UnboundedAccess;
use super::value::{Operator, Value};
use crate::IndexedModule;
use crate::opcodes::{self, Category, DirectCall};
use crate::scope::{Binding, Scopes, visit_instructions};
use crate::syntax::{Function, Instruction, Operand, StateSpace, Variable};

/// The index of a register, `.param` variable, constant or temporary of one function.
pub type Cell = usize;

pub enum Rule<'a> {
    /// `target` includes the result of `operator`.
    Flow {
        target: Cell,
        operator: Operator,
        sources: [Cell; 2],
    },
    Call {
        callee: &'a str,
        arguments: Vec<Cell>,
        results: Vec<Cell>,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Usage {
    ReadAddress,
    WriteAddress,
    /// The value becomes reachable through memory, where the analysis does not track it.
    StoredValue,
}

#[derive(Clone, Copy)]
pub struct Check<'a> {
    pub cell: Cell,
    pub usage: Usage,
    pub instruction: &'a Instruction,
}

#[derive(Default)]
pub struct Constraints<'a> {
    /// The initial value of each cell. The parameters come first, and then the results.
    pub initial_values: Vec<Value>,
    pub rules: Vec<Rule<'a>>,
    pub checks: Vec<Check<'a>>,
}

/// The largest alignment that a mask on a pointer is taken to enforce.
const MAX_ALIGNMENT: i64 = 256;

pub fn build_constraints<'a>(
    module: &'a IndexedModule,
    function: &'a Function,
) -> Result<Constraints<'a>, UnboundedAccess> {
    let (mut constraints, mut cells) = (Constraints::default(), FxHashMap::default());
    for index in 0..function.signature.parameters.len() + function.signature.results.len() {
        cells.insert((index, 0), constraints.add_cell(Value::default()));
    }
    let offset_cell = constraints.add_cell(Value::OFFSET);
    visit_instructions(function, |instruction, scopes| {
        let (constraints, cells) = (&mut constraints, &mut cells);
        Translator { module, scopes, instruction, constraints, cells, offset_cell }
            .translate_instruction()
            .ok_or_else(|| UnboundedAccess::UnrecognisedInstruction(instruction.to_string()))
    })?;
    Ok(constraints)
}

impl Constraints<'_> {
    fn add_cell(&mut self, initial_value: Value) -> Cell {
        self.initial_values.push(initial_value);
        self.initial_values.len() - 1
    }

    fn add_flow(&mut self, target: Cell, operator: Operator, source: Cell) {
        self.rules.push(Rule::Flow { target, operator, sources: [source; 2] });
    }
}

/// Translates one instruction. Its methods return `None` for a form that they do not recognise.
struct Translator<'a, 'b> {
    module: &'a IndexedModule,
    scopes: &'b Scopes<'a>,
    instruction: &'a Instruction,
    constraints: &'b mut Constraints<'a>,
    /// By declaration index and name index.
    cells: &'b mut FxHashMap<(usize, u64), Cell>,
    /// The value of every literal and special register.
    offset_cell: Cell,
}

impl<'a> Translator<'a, '_> {
    fn translate_instruction(&mut self) -> Option<()> {
        let category = opcodes::classify_instruction(self.instruction)?;
        match (category, &self.instruction.operands[..]) {
            (Category::Control, _) => Some(()),
            (Category::Comparison, [target, ..]) => self.assign(target, self.offset_cell),
            (Category::Arithmetic, [target, sources @ ..]) => {
                let result = self.translate_arithmetic(target, sources)?;
                self.assign(target, result)
            }
            (Category::Load, [target, address]) => {
                self.translate_access(Some(target), address, &[])
            }
            (Category::Store | Category::Reduction, [address, value]) => {
                self.translate_access(None, address, std::slice::from_ref(value))
            }
            (Category::Atomic, [target, address, values @ ..]) if !values.is_empty() => {
                self.translate_access(Some(target), address, values)
            }
            (Category::ImageRead, [target, Operand::Address(address), ..]) => {
                let image = self.evaluate_operand(address.first()?)?;
                self.add_check(image, Usage::ReadAddress);
                self.assign_loaded_value(target)
            }
            (Category::ImageWrite, [Operand::Address(address), value]) => {
                let image = self.evaluate_operand(address.first()?)?;
                let value = self.evaluate_operand(value)?;
                self.add_check(image, Usage::WriteAddress);
                self.add_check(value, Usage::StoredValue);
                Some(())
            }
            (Category::Call, _) => self.translate_call(),
            _ => None,
        }
    }

    fn translate_arithmetic(&mut self, target: &Operand, sources: &'a [Operand]) -> Option<Cell> {
        use Operand::{Integer, Vector};
        let instruction = self.instruction;
        let is_narrow = opcodes::is_narrow(instruction);
        let is_integer = instruction.modifiers().any(|name| matches!(name, "s64" | "u64" | "b64"));
        let is_64_bit = is_integer && !is_narrow;
        let is_low_product = is_64_bit && instruction.has_modifier("lo");
        let operator = match (instruction.mnemonic(), sources) {
            // The second type of `slct` is that of its selector, not of its result.
            ("selp" | "slct", [_, _, _]) if is_integer => {
                return self.apply_unary(Operator::Copy, &sources[..2]);
            }
            ("slct", _) => Operator::Mix,
            ("mad", [_, _, addend]) if is_low_product || instruction.has_modifier("wide") => {
                let operator = if is_narrow { Operator::Narrow } else { classify_product(sources) };
                let product = self.apply_unary(operator, &sources[..2])?;
                let addend = self.evaluate_operand(addend)?;
                return Some(self.apply_binary(Operator::Add, [product, addend]));
            }
            _ if is_narrow => Operator::Narrow,
            (mnemonic @ ("add" | "sub"), [left, right]) if is_64_bit => {
                let operator = if mnemonic == "add" { Operator::Add } else { Operator::Subtract };
                let sources = [self.evaluate_operand(left)?, self.evaluate_operand(right)?];
                return Some(self.apply_binary(operator, sources));
            }
            // These assemble 64 bits from parts, which may be the halves of an address.
            ("mov", [Vector(_)]) | ("bfi", _) | ("shl", [_, Integer(32..)]) => {
                let result = self.apply_unary(Operator::Mix, sources)?;
                self.constraints.initial_values[result] |= Value::UNKNOWN;
                return Some(result);
            }
            ("mov", _) if matches!(target, Vector(_)) => Operator::Mix,
            ("mov" | "cvta" | "min" | "max", _) if is_64_bit => Operator::Copy,
            ("and", [source, Integer(mask)]) if (-MAX_ALIGNMENT..0).contains(mask) => {
                return self.evaluate_operand(source);
            }
            ("or", [source, Integer(0..MAX_ALIGNMENT)]) => return self.evaluate_operand(source),
            ("and", [_, Integer(0..=0xffff_ffff)]) => Operator::Narrow,
            // `shl 32` then `shr 30` sign-extends an index and multiplies it by 4.
            ("shl", [_, Integer(1..32)]) | ("shr", [_, Integer(24..)]) => Operator::Scale,
            ("mul", [_, _]) if is_low_product => classify_product(sources),
            _ => Operator::Mix,
        };
        self.apply_unary(operator, sources)
    }

    /// Translates an access that loads into `target`, stores `values`, or both.
    fn translate_access(
        &mut self,
        target: Option<&'a Operand>,
        address: &'a Operand,
        values: &'a [Operand],
    ) -> Option<()> {
        if !opcodes::has_known_memory_modifiers(self.instruction) {
            return None;
        }
        let Operand::Address(parts) = address else { return None };
        let [base] = &parts[..] else { return None };
        let space = opcodes::get_state_space(self.instruction);
        if space == Some(StateSpace::Parameter) {
            let (name, offset) = address.as_named_address()?;
            let binding = self.scopes.resolve(name)?;
            if binding.variable.space == StateSpace::Parameter {
                let is_in_bounds = u64::try_from(offset).ok()? < binding.variable.compute_size()?;
                return is_in_bounds.then(|| self.access_parameter(binding, target, values))?;
            }
            if !values.is_empty() {
                return None;
            }
        }
        let base = self.evaluate_operand(base)?;
        if matches!(space, None | Some(StateSpace::Global | StateSpace::Constant)) {
            if target.is_some() || self.instruction.mnemonic() == "red" {
                self.add_check(base, Usage::ReadAddress);
            }
            if !values.is_empty() {
                self.add_check(base, Usage::WriteAddress);
            }
        }
        for value in values {
            let value = self.evaluate_operand(value)?;
            self.add_check(value, Usage::StoredValue);
        }
        target.map_or(Some(()), |target| self.assign_loaded_value(target))
    }

    /// A `.param` variable that is accessed by name is tracked like a register.
    fn access_parameter(
        &mut self,
        binding: Binding,
        target: Option<&'a Operand>,
        values: &'a [Operand],
    ) -> Option<()> {
        let parameter = self.get_cell(binding);
        let is_narrow = opcodes::is_narrow(self.instruction);
        let operator = if is_narrow { Operator::Narrow } else { Operator::Copy };
        match (self.instruction.mnemonic(), target, values) {
            ("ld", Some(target), []) => {
                let result = self.apply_binary(operator, [parameter; 2]);
                self.assign(target, result)
            }
            ("st", None, [value]) => {
                let value = self.evaluate_operand(value)?;
                self.constraints.add_flow(parameter, operator, value);
                Some(())
            }
            _ => None,
        }
    }

    fn translate_call(&mut self) -> Option<()> {
        let DirectCall { results, callee, arguments } =
            opcodes::parse_direct_call(self.instruction)?;
        if self.scopes.resolve(callee).is_some() {
            return None;
        }
        let arguments = arguments.iter().map(|argument| {
            self.find_call_operand(argument).or_else(|| self.evaluate_operand(argument))
        });
        let arguments = arguments.collect::<Option<_>>()?;
        let results =
            results.iter().map(|result| self.find_call_operand(result)).collect::<Option<_>>()?;
        self.constraints.rules.push(Rule::Call { callee, arguments, results });
        Some(())
    }

    /// The cell of a register or `.param` variable, which a call passes by value.
    fn find_call_operand(&mut self, operand: &'a Operand) -> Option<Cell> {
        let Operand::Name(name) = operand else { return None };
        let binding = self.scopes.resolve(name)?;
        matches!(binding.variable.space, StateSpace::Register | StateSpace::Parameter)
            .then(|| self.get_cell(binding))
    }

    fn evaluate_operand(&mut self, operand: &'a Operand) -> Option<Cell> {
        match operand {
            Operand::Name(name) | Operand::Offset(name, _) => self.evaluate_name(name),
            Operand::Component(parts) => self.evaluate_name(&parts.0),
            Operand::Integer(_) | Operand::Literal(_) => Some(self.offset_cell),
            Operand::Vector(elements) => self.apply_unary(Operator::Copy, elements),
            Operand::Unary(_, inner) => {
                self.apply_unary(Operator::Mix, std::slice::from_ref(&**inner))
            }
            Operand::List(_) | Operand::Expression(_) => {
                let mut names = Vec::new();
                operand.collect_names(&mut names);
                names.is_empty().then_some(self.offset_cell)
            }
            _ => None,
        }
    }

    /// The contents of a register, or the address of a variable.
    fn evaluate_name(&mut self, name: &'a str) -> Option<Cell> {
        let Some(binding) = self.scopes.resolve(name) else {
            return match self.module.find_variable(name) {
                Some(variable) => self.evaluate_address(variable),
                None => opcodes::is_predefined(name).then_some(self.offset_cell),
            };
        };
        match binding.variable.space {
            StateSpace::Register => Some(self.get_cell(binding)),
            StateSpace::Parameter if binding.variable.get_opaque_type().is_some() => {
                Some(self.get_cell(binding))
            }
            StateSpace::Parameter => {
                // The parameter can now be read and written through its address.
                let parameter = self.get_cell(binding);
                self.constraints.initial_values[parameter] |= Value::UNKNOWN;
                self.add_check(parameter, Usage::StoredValue);
                self.evaluate_address(binding.variable)
            }
            _ => self.evaluate_address(binding.variable),
        }
    }

    fn evaluate_address(&mut self, variable: &Variable) -> Option<Cell> {
        let origin = match variable.space {
            StateSpace::Global | StateSpace::Constant => Value::VARIABLE,
            StateSpace::Local | StateSpace::Shared | StateSpace::Parameter => Value::PRIVATE,
            StateSpace::Register => return None,
        };
        Some(self.constraints.add_cell(Value::POINTER | origin))
    }

    /// Merges `source` into each register of `target`.
    fn assign(&mut self, target: &'a Operand, source: Cell) -> Option<()> {
        let name = match target {
            Operand::Name(name) if name == "_" => return Some(()),
            Operand::Name(name) => name,
            Operand::Component(parts) => &parts.0,
            Operand::Pair(pair) => {
                return pair.iter().try_for_each(|target| self.assign(target, source));
            }
            Operand::Vector(targets) => {
                return targets.iter().try_for_each(|target| self.assign(target, source));
            }
            _ => return None,
        };
        let binding = self.scopes.resolve(name)?;
        (binding.variable.space == StateSpace::Register).then(|| {
            let register = self.get_cell(binding);
            self.constraints.add_flow(register, Operator::Copy, source);
        })
    }

    fn assign_loaded_value(&mut self, target: &'a Operand) -> Option<()> {
        let source = match opcodes::is_narrow(self.instruction) {
            true => self.offset_cell,
            false => self.constraints.add_cell(Value::UNKNOWN),
        };
        self.assign(target, source)
    }

    /// A new cell that merges the results of `operator` on each of `sources`.
    fn apply_unary(&mut self, operator: Operator, sources: &'a [Operand]) -> Option<Cell> {
        let initial_value = if sources.is_empty() { Value::OFFSET } else { Value::default() };
        let result = self.constraints.add_cell(initial_value);
        for source in sources {
            let source = self.evaluate_operand(source)?;
            self.constraints.add_flow(result, operator, source);
        }
        Some(result)
    }

    fn apply_binary(&mut self, operator: Operator, sources: [Cell; 2]) -> Cell {
        let target = self.constraints.add_cell(Value::default());
        self.constraints.rules.push(Rule::Flow { target, operator, sources });
        target
    }

    fn get_cell(&mut self, binding: Binding) -> Cell {
        let entry = self.cells.entry((binding.declaration_index, binding.name_index));
        *entry.or_insert_with(|| self.constraints.add_cell(Value::default()))
    }

    fn add_check(&mut self, cell: Cell, usage: Usage) {
        self.constraints.checks.push(Check { cell, usage, instruction: self.instruction });
    }
}

/// The operator for the product of the first two of `factors`.
fn classify_product(factors: &[Operand]) -> Operator {
    let is_element_size = |factor: &Operand| matches!(factor, Operand::Integer(size) if (2..1 << 32).contains(&size.unsigned_abs()));
    if factors.iter().take(2).any(is_element_size) { Operator::Scale } else { Operator::Mix }
}
