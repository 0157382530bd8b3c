//! The SVM and USM allocations that a vendor's context holds.

use std::collections::BTreeMap;

use crate::backend::UnifiedKind;
use crate::command::Address;

#[derive(Default)]
pub struct PointerTable {
    entries: BTreeMap<Address, (usize, UnifiedKind)>,
    /// Changes with every insertion and removal.
    pub version: u64,
}

impl PointerTable {
    pub fn insert(&mut self, start: Address, size: usize, kind: UnifiedKind) {
        self.entries.insert(start, (size, kind));
        self.version += 1;
    }

    pub fn remove(&mut self, start: Address) {
        self.entries.remove(&start);
        self.version += 1;
    }

    /// The kind of the allocation that contains `address` or ends there.
    pub fn find_kind(&self, address: Address) -> Option<UnifiedKind> {
        let (start, &(size, kind)) = self.entries.range(..=address).next_back()?;
        (address.0 - start.0 <= size).then_some(kind)
    }

    pub fn is_usm(&self, address: Address) -> bool {
        matches!(self.find_kind(address), Some(UnifiedKind::Usm(_)))
    }

    pub fn iter_allocations(&self) -> impl Iterator<Item = (Address, UnifiedKind)> {
        self.entries.iter().map(|(&start, &(_, kind))| (start, kind))
    }
}
