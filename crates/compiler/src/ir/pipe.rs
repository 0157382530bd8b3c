//! Pipe operations. A pipe is a global pointer to a `PipeHeader`, and a reservation is a 64-bit
//! integer.

use super::{Layout, SyncScope};

/// The first operand of every operation is the pipe.
#[derive(Clone, Copy, Debug)]
pub enum PipeOp {
    /// Operand: packet count. Returns the reservation.
    Reserve(PipeAccess),
    /// Operands: packet count, local pointer. The first work-item of the work-group stores the
    /// reservation through the pointer.
    ReserveToLocal(PipeAccess),
    /// Operand: reservation.
    Commit(PipeAccess),
    /// Operand: pointer. Reserves, copies and commits one packet. Returns the status.
    Transfer(PipeAccess),
    /// Operands: reservation, index, pointer. Returns the status.
    ReservedTransfer(PipeAccess),
    PacketCount,
    MaxPacketCount,
}

#[derive(Clone, Copy, Debug)]
pub struct PipeAccess {
    pub is_write: bool,
    pub packet: Layout,
    /// The group that shares the reservation. Only its first work-item reserves.
    pub group: Option<SyncScope>,
}

/// The value of `CLK_NULL_RESERVE_ID`.
pub const NULL_RESERVATION: u64 = u64::MAX;
