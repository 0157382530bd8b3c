//! Finds the parameters that can influence how long a kernel runs.
//!
//! This is the backward slice of all branch conditions, over a dependence graph that ignores
//! control flow and calling contexts. Control dependences need no edges, because every branch
//! condition is a root of the slice.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::IndexedModule;
use crate::opcodes::{self, Category};
use crate::scope::{AmbiguousName, Scopes, visit_instructions};
use crate::syntax::{Function, Instruction, Operand, StateSpace, Statement};

const MAX_CALL_DEPTH: usize = 32;

/// Returns the ascending indices of the parameters that, with the range, determine a bound on the
/// number of instructions that the kernel executes. The list is empty for a kernel without loops.
///
/// Returns `None` if the kernel has a loop and a branch that depends on memory or a clock, or if it
/// sleeps, recurses, calls an unknown function or has an unrecognised instruction.
pub fn find_duration_parameters(module: &IndexedModule, kernel_name: &str) -> Option<Vec<usize>> {
    let kernel = module.find_kernel(kernel_name)?;
    let mut graph = DependenceGraph {
        module,
        sources: FxHashMap::default(),
        is_complete: FxHashMap::default(),
        node_count: 0,
        has_loop: false,
    };
    graph.add_function(kernel, 0).ok()?;
    if !graph.has_loop {
        return Some(Vec::new());
    }
    let (mut slice, mut pending_nodes) = (FxHashSet::default(), vec![Node::ControlFlow]);
    while let Some(node) = pending_nodes.pop() {
        if slice.insert(node) {
            pending_nodes.extend(graph.sources.get(&node).into_iter().flatten());
        }
    }
    let is_in_slice = |&index: &usize| slice.contains(&Node::Variable(kernel_name, index, 0));
    let indices = (0..kernel.signature.parameters.len()).filter(is_in_slice);
    (!slice.contains(&Node::Unpredictable)).then(|| indices.collect())
}

#[derive(Clone, Copy, Eq, Hash, PartialEq)]
enum Node<'a> {
    /// Depends on every branch condition.
    ControlFlow,
    /// Memory, clocks and anything else that can differ between identical launches.
    Unpredictable,
    CarryFlag,
    /// The result of one instruction.
    Result(usize),
    /// A function's name, a declaration index and a name index.
    Variable(&'a str, usize, u64),
}

/// The analysis cannot bound the kernel's duration.
struct Unbounded;

impl From<AmbiguousName> for Unbounded {
    fn from(_: AmbiguousName) -> Self {
        Self
    }
}

struct DependenceGraph<'a> {
    module: &'a IndexedModule,
    /// The nodes on which each node depends.
    sources: FxHashMap<Node<'a>, Vec<Node<'a>>>,
    /// By function name. It is false while the function's callees are being added.
    is_complete: FxHashMap<&'a str, bool>,
    node_count: usize,
    has_loop: bool,
}

/// The position of an instruction in the call graph.
#[derive(Clone, Copy)]
struct Site<'a, 'b> {
    function: &'a Function,
    scopes: &'b Scopes<'a>,
    call_depth: usize,
}

fn has_backward_branch(function: &Function) -> bool {
    let mut earlier_labels = FxHashSet::default();
    function.statements().any(|statement| match statement {
        Statement::Label(label) => {
            earlier_labels.insert(label);
            false
        }
        Statement::Instruction(instruction) => {
            match (instruction.mnemonic(), &*instruction.operands) {
                ("bra", [Operand::Name(label)]) => earlier_labels.contains(label),
                (mnemonic, _) => matches!(mnemonic, "bra" | "brx"),
            }
        }
        _ => false,
    })
}

impl<'a> DependenceGraph<'a> {
    fn add_function(&mut self, function: &'a Function, call_depth: usize) -> Result<(), Unbounded> {
        let name = &*function.signature.name;
        match self.is_complete.get(name) {
            Some(true) => return Ok(()),
            None if call_depth < MAX_CALL_DEPTH => {}
            _ => return Err(Unbounded),
        }
        self.is_complete.insert(name, false);
        self.has_loop |= has_backward_branch(function);
        visit_instructions(function, |instruction, scopes| {
            self.add_instruction(instruction, Site { function, scopes, call_depth })
        })?;
        self.is_complete.insert(name, true);
        Ok(())
    }

    fn add_instruction(
        &mut self,
        instruction: &'a Instruction,
        site: Site<'a, '_>,
    ) -> Result<(), Unbounded> {
        let category = opcodes::classify_instruction(instruction).ok_or(Unbounded)?;
        let mnemonic = instruction.mnemonic();
        let guard =
            instruction.guard.iter().filter_map(|guard| self.find_node(&guard.predicate, site));
        let mut sources: Vec<_> = guard.collect();
        let is_parameter_access =
            opcodes::get_state_space(instruction) == Some(StateSpace::Parameter);
        if category != Category::Call && !is_parameter_access {
            self.add_address_taken_parameters(instruction, site);
        }
        let targets = match (category, &instruction.operands[..]) {
            _ if mnemonic == "nanosleep" => return Err(Unbounded),
            (Category::Control, operands) => {
                if mnemonic == "brx" {
                    sources.extend(self.find_nodes(operands.get(..1).ok_or(Unbounded)?, site));
                }
                let is_branch = matches!(mnemonic, "bra" | "brx" | "ret" | "exit" | "trap");
                Vec::from_iter(is_branch.then_some(Node::ControlFlow))
            }
            (Category::Call, _) => {
                self.add_call(instruction, site)?;
                vec![Node::ControlFlow]
            }
            (Category::Store | Category::Reduction | Category::ImageWrite, _)
                if !is_parameter_access =>
            {
                return Ok(());
            }
            (_, operands) => {
                let (target, operands) = operands.split_at_checked(1).ok_or(Unbounded)?;
                sources.extend(self.find_nodes(operands, site));
                let is_pure = matches!(category, Category::Arithmetic | Category::Comparison);
                sources.extend((!is_pure && !is_parameter_access).then_some(Node::Unpredictable));
                sources.extend(
                    matches!(mnemonic, "addc" | "subc" | "madc").then_some(Node::CarryFlag),
                );
                let mut targets = self.find_nodes(target, site);
                targets.extend(instruction.has_modifier("cc").then_some(Node::CarryFlag));
                targets
            }
        };
        // An intermediate node keeps the number of edges linear in the number of operands.
        self.node_count += 1;
        let result = Node::Result(self.node_count);
        self.sources.insert(result, sources);
        targets.into_iter().for_each(|target| self.add_edges(target, [result]));
        Ok(())
    }

    /// Only a kernel's own parameters cannot be written through their address.
    fn add_address_taken_parameters(&mut self, instruction: &'a Instruction, site: Site<'a, '_>) {
        let function = site.function;
        let read_only_count =
            if function.is_kernel { function.signature.parameters.len() } else { 0 };
        for name in instruction.collect_names() {
            if let Some(binding) = site.scopes.resolve(name)
                && binding.variable.space == StateSpace::Parameter
                && binding.declaration_index >= read_only_count
                && let Some(node) = self.find_node(name, site)
            {
                self.add_edges(node, [Node::Unpredictable]);
            }
        }
    }

    fn add_call(
        &mut self,
        instruction: &'a Instruction,
        site: Site<'a, '_>,
    ) -> Result<(), Unbounded> {
        let call = opcodes::parse_direct_call(instruction).ok_or(Unbounded)?;
        let callee = self.module.find_function(call.callee).ok_or(Unbounded)?;
        self.add_function(callee, site.call_depth + 1)?;
        let get_callee_node = |index| Node::Variable(call.callee, index, 0);
        for (index, argument) in call.arguments.iter().enumerate() {
            let sources = self.find_nodes(std::slice::from_ref(argument), site);
            self.add_edges(get_callee_node(index), sources);
        }
        for (index, target) in self.find_nodes(call.results, site).into_iter().enumerate() {
            self.add_edges(target, [get_callee_node(callee.signature.parameters.len() + index)]);
        }
        Ok(())
    }

    fn add_edges(&mut self, target: Node<'a>, sources: impl IntoIterator<Item = Node<'a>>) {
        self.sources.entry(target).or_default().extend(sources);
    }

    fn find_nodes(&self, operands: &'a [Operand], site: Site<'a, '_>) -> Vec<Node<'a>> {
        let mut names = Vec::new();
        operands.iter().for_each(|operand| operand.collect_names(&mut names));
        names.into_iter().filter_map(|name| self.find_node(name, site)).collect()
    }

    /// Returns `None` for a name whose value depends at most on the range.
    fn find_node(&self, name: &'a str, site: Site<'a, '_>) -> Option<Node<'a>> {
        if let Some(binding) = site.scopes.resolve(name) {
            let function_name = &site.function.signature.name;
            return Some(Node::Variable(
                function_name,
                binding.declaration_index,
                binding.name_index,
            ));
        }
        let is_constant =
            opcodes::is_determined_by_launch(name) || self.module.find_variable(name).is_some();
        (!is_constant).then_some(Node::Unpredictable)
    }
}
