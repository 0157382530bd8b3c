//! The header of a pipe. The packets follow it in a ring buffer.

use bytemuck::{Pod, Zeroable};

declare_shared_items! {
    /// The offset of the first packet, which is a multiple of every type's alignment.
    const PIPE_HEADER_BYTES: u32 = 128;
    /// The indices of the two ends in the arrays of a [`PipeHeader`].
    const READ_END: u32 = 0;
    const WRITE_END: u32 = 1;
    /// The unit of `committed_parts`. No work-group has more work-items.
    const PARTS_PER_PACKET: u32 = 1048576;

    ---
    /// The last three fields are totals since the pipe was created.
    struct PipeHeader {
        packet_size: u32,
        max_packets: u32,
        /// The packets that the end may still reserve. Signed: a failing reservation of one packet
        /// briefly decrements it below zero.
        credits: u64[2],
        reserved_counts: u64[2],
        committed_parts: u64[2],
        /// The packets that have been added to the other end's `credits`.
        published_counts: u64[2],
    }
}

impl PipeHeader {
    /// The header of an empty pipe.
    pub fn new(packet_size: u32, max_packets: u32) -> Self {
        let mut header = Self { packet_size, max_packets, ..Self::default() };
        header.credits[WRITE_END as usize] = max_packets.into();
        header
    }
}
