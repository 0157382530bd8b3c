//! Flow-insensitive dataflow analysis over registers.

use crate::ir::Register;

/// A lattice element. `join` must be monotonic, and the lattice must have a small finite height.
pub trait Lattice: Copy + Default + PartialEq {
    fn join(self, other: Self) -> Self;
}

pub struct DataflowGraph<F> {
    facts: Vec<F>,
    edges: Vec<(Register, Register)>,
}

impl<F: Lattice> DataflowGraph<F> {
    pub fn new(register_count: usize) -> Self {
        Self { facts: vec![F::default(); register_count], edges: Vec::new() }
    }

    pub fn add_fact(&mut self, register: Register, fact: F) {
        let current = &mut self.facts[register.index()];
        *current = current.join(fact);
    }

    pub fn add_edge(&mut self, source: Register, destination: Register) {
        self.edges.push((source, destination));
    }

    /// Iterates to the fixed point, and returns the value of each register.
    pub fn compute_fixed_point(mut self) -> Vec<F> {
        self.edges.sort_unstable();
        let mut worklist: Vec<Register> = self.edges.iter().rev().map(|edge| edge.0).collect();
        worklist.dedup();
        while let Some(source) = worklist.pop() {
            let first_edge = self.edges.partition_point(|edge| edge.0 < source);
            for &(_, destination) in
                self.edges[first_edge..].iter().take_while(|edge| edge.0 == source)
            {
                let joined = self.facts[destination.index()].join(self.facts[source.index()]);
                if std::mem::replace(&mut self.facts[destination.index()], joined) != joined {
                    worklist.push(destination);
                }
            }
        }
        self.facts
    }
}
