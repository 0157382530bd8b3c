//! Solves the constraints of a kernel and of the functions that it calls.

use std::collections::VecDeque;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::constraints::{Cell, Check, Constraints, Rule, Usage, build_constraints};
use super::error::UnboundedAccess;
use super::value::Value;
use crate::IndexedModule;
use crate::opcodes::get_state_space;
use crate::syntax::{Function, StateSpace};

const MAX_CALL_DEPTH: usize = 32;
/// With [`BASE_STEP_BUDGET`], keeps the time linear however many calling contexts there are.
const STEP_BUDGET_PER_RULE: usize = 32;
const BASE_STEP_BUDGET: usize = 1 << 18;

type Result<T> = std::result::Result<T, UnboundedAccess>;
/// Creates an error from the text of the instruction that caused it.
type ErrorConstructor = fn(String) -> UnboundedAccess;

/// The effect of a function for one list of arguments.
#[derive(Default)]
pub struct Summary<'a> {
    results: Vec<Value>,
    pub read_origins: Value,
    pub written_origins: Value,
    /// The first check that fails. It is not an error at once, because the caller's arguments may
    /// not be final.
    pub failed_check: Option<(Check<'a>, ErrorConstructor)>,
}

struct FunctionGraph<'a> {
    function: &'a Function,
    constraints: Constraints<'a>,
    /// Each cell with the index of a rule that reads it, sorted.
    uses: Vec<(Cell, usize)>,
}

pub struct Solver<'a> {
    module: &'a IndexedModule,
    graphs: FxHashMap<&'a str, Rc<FunctionGraph<'a>>>,
    summaries: FxHashMap<(&'a str, Vec<Value>), Rc<Summary<'a>>>,
    call_stack: Vec<&'a str>,
    remaining_steps: usize,
}

impl<'a> Solver<'a> {
    pub fn new(module: &'a IndexedModule) -> Self {
        Self {
            module,
            graphs: FxHashMap::default(),
            summaries: FxHashMap::default(),
            call_stack: Vec::new(),
            remaining_steps: BASE_STEP_BUDGET,
        }
    }

    pub fn summarise_call(
        &mut self,
        name: &'a str,
        arguments: Vec<Value>,
    ) -> Result<Rc<Summary<'a>>> {
        self.consume_steps(arguments.len())?;
        let key = (name, arguments);
        if let Some(summary) = self.summaries.get(&key) {
            return Ok(summary.clone());
        }
        if self.call_stack.len() == MAX_CALL_DEPTH || self.call_stack.contains(&name) {
            return Err(UnboundedAccess::TooComplex);
        }
        let graph = self.get_graph(name)?;
        if graph.function.signature.parameters.len() != key.1.len() {
            return Err(UnboundedAccess::UndefinedFunction(name.to_owned()));
        }
        self.call_stack.push(name);
        let values = self.compute_fixed_point(&graph, &key.1)?;
        let summary = Rc::new(self.run_checks(&graph, &values)?);
        self.call_stack.pop();
        self.summaries.insert(key, summary.clone());
        Ok(summary)
    }

    fn get_graph(&mut self, name: &'a str) -> Result<Rc<FunctionGraph<'a>>> {
        if let Some(graph) = self.graphs.get(name) {
            return Ok(graph.clone());
        }
        let function = self.module.find_function(name);
        let function =
            function.ok_or_else(|| UnboundedAccess::UndefinedFunction(name.to_owned()))?;
        let constraints = build_constraints(self.module, function)?;
        let mut uses = Vec::new();
        for (rule_index, rule) in constraints.rules.iter().enumerate() {
            let sources = match rule {
                Rule::Flow { sources, .. } => &sources[..],
                Rule::Call { arguments, .. } => arguments,
            };
            uses.extend(sources.iter().map(|&cell| (cell, rule_index)));
        }
        uses.sort_unstable();
        uses.dedup();
        self.remaining_steps += STEP_BUDGET_PER_RULE * (uses.len() + constraints.checks.len());
        let graph = Rc::new(FunctionGraph { function, constraints, uses });
        self.graphs.insert(name, graph.clone());
        Ok(graph)
    }

    /// Applies the rules until no cell changes, and returns the value of each cell.
    fn compute_fixed_point(
        &mut self,
        graph: &FunctionGraph<'a>,
        arguments: &[Value],
    ) -> Result<Vec<Value>> {
        let Constraints { initial_values, rules, checks } = &graph.constraints;
        self.consume_steps(initial_values.len() + checks.len())?;
        let mut values = initial_values.clone();
        values.iter_mut().zip(arguments).for_each(|(value, &argument)| *value |= argument);
        let mut worklist: VecDeque<_> = (0..rules.len()).collect();
        let mut is_queued = vec![true; rules.len()];
        let mut updates = Vec::new();
        while let Some(rule_index) = worklist.pop_front() {
            is_queued[rule_index] = false;
            match &rules[rule_index] {
                &Rule::Flow { target, operator, sources: [left, right] } => {
                    updates.push((target, operator.apply(values[left], values[right])));
                }
                Rule::Call { callee, arguments, results } => {
                    let summary = self.summarise_call(callee, gather_values(arguments, &values))?;
                    if summary.results.len() != results.len() {
                        return Err(UnboundedAccess::UndefinedFunction((*callee).to_owned()));
                    }
                    updates.extend(results.iter().copied().zip(summary.results.iter().copied()));
                }
            }
            self.consume_steps(1 + updates.len())?;
            for (target, value) in updates.drain(..) {
                let merged = values[target] | value;
                if merged == values[target] {
                    continue;
                }
                values[target] = merged;
                let uses = &graph.uses[graph.uses.partition_point(|&(cell, _)| cell < target)..];
                for &(_, dependent) in uses.iter().take_while(|&&(cell, _)| cell == target) {
                    if !std::mem::replace(&mut is_queued[dependent], true) {
                        worklist.push_back(dependent);
                    }
                }
            }
        }
        Ok(values)
    }

    fn run_checks(&mut self, graph: &FunctionGraph<'a>, values: &[Value]) -> Result<Summary<'a>> {
        let signature = &graph.function.signature;
        let results = values[signature.parameters.len()..][..signature.results.len()].to_vec();
        let mut summary = Summary { results, ..Summary::default() };
        for &check in &graph.constraints.checks {
            let value = values[check.cell];
            match check.usage {
                Usage::ReadAddress => summary.read_origins |= value,
                Usage::WriteAddress => summary.written_origins |= value,
                Usage::StoredValue => {}
            }
            summary.failed_check =
                summary.failed_check.or_else(|| Some((check, find_violation(check, value)?)));
        }
        for rule in &graph.constraints.rules {
            if let Rule::Call { callee, arguments, .. } = rule {
                let callee = self.summarise_call(callee, gather_values(arguments, values))?;
                summary.read_origins |= callee.read_origins;
                summary.written_origins |= callee.written_origins;
                summary.failed_check = summary.failed_check.or(callee.failed_check);
            }
        }
        Ok(summary)
    }

    fn consume_steps(&mut self, step_count: usize) -> Result<()> {
        let remaining_steps = self.remaining_steps.checked_sub(step_count);
        self.remaining_steps = remaining_steps.ok_or(UnboundedAccess::TooComplex)?;
        Ok(())
    }
}

fn gather_values(cells: &[Cell], values: &[Value]) -> Vec<Value> {
    cells.iter().map(|&cell| values[cell]).collect()
}

/// Returns the constructor of the error, if `value` fails `check`.
fn find_violation(check: Check, value: Value) -> Option<ErrorConstructor> {
    // A private address is only an offset into its own state space.
    let is_in_wrong_space = || {
        value.intersects(Value::PRIVATE)
            && get_state_space(check.instruction) == Some(StateSpace::Global)
    };
    match check.usage {
        Usage::StoredValue => value.has_global_origin().then_some(UnboundedAccess::StoredPointer),
        _ if !value.is_pointer() || is_in_wrong_space() => Some(UnboundedAccess::UnknownAddress),
        Usage::WriteAddress if value.intersects(Value::VARIABLE) => {
            Some(UnboundedAccess::WrittenVariable)
        }
        _ => None,
    }
}
