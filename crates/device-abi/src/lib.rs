//! The data structures that translated kernels share with the host. Each is declared once, for both
//! Rust and OpenCL C.
//!
//! A kernel appends a [`Record`] to a *log* for each command that it enqueues. When all kernels of
//! one nesting level have completed, the host reads the log and launches the next level.

use bytemuck::{Pod, Zeroable};

macro_rules! get_c_type {
    (u32) => {
        "uint"
    };
    (i32) => {
        "int"
    };
    (u64) => {
        "ulong"
    };
}

macro_rules! declare_shared_items {
    (
        $($(#[$constant_doc:meta])* const $constant:ident: $constant_type:ident = $value:literal;)*
        $(
            ---
            $(#[$doc:meta])*
            struct $name:ident { $($(#[$field_doc:meta])* $field:ident: $ty:ident $([$count:literal])?,)* }
        )*
    ) => {
        $($(#[$constant_doc])* pub const $constant: $constant_type = $value;)*
        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Default, PartialEq, Pod, Zeroable)]
            #[repr(C)]
            pub struct $name { $($(#[$field_doc])* pub $field: declare_shared_items!(@type $ty $($count)?),)* }
        )*

        /// The OpenCL C declarations of the constants and structs.
        pub const DECLARATIONS: &str = concat!(
            $("#define ", stringify!($constant), " ((", get_c_type!($constant_type), ")", $value, ")\n",)*
            $(
                "typedef struct {",
                $(" ", get_c_type!($ty), " ", stringify!($field), $("[", $count, "]",)? ";",)*
                " } ", stringify!($name), ";\n",
            )*
        );
    };
    (@type $ty:ident) => { $ty };
    (@type $ty:ident $count:literal) => { [$ty; $count] };
}

pub mod pipe;

declare_shared_items! {
    /// The alignment of records in bytes, and the unit of a log's counters.
    const LOG_UNIT_BYTES: u32 = 16;
    /// The `block_index` of a marker.
    const NO_BLOCK: u32 = 0xFFFF_FFFF;
    /// The limit for one child kernel, and for one coalesced launch.
    const MAX_GROUP_COUNT: u32 = 0x7FFF_FFFF;
    /// Set in the offset of a record that is in the upload buffer instead of the previous log.
    const IN_UPLOAD_BUFFER: u32 = 0x8000_0000;
    /// Set in `dimensions` if the child is launched with its first and last axes swapped.
    const AXES_SWAPPED: u32 = 0x100;
    const MAX_EVENT_COUNT: u32 = 65536;
    /// The `status` of an event that has not completed.
    const EVENT_PENDING: i32 = 1;
    /// The `status` of an unallocated event slot.
    const EVENT_FREE: i32 = 2;

    ---
    /// The start of a log. The counters increase monotonically and wrap, so they need no reset.
    struct LogCounters {
        /// The units requested, including those of records that did not fit.
        unit_count: u32,
        /// The event slots that allocations have probed.
        slot_count: u32,
        /// From the last [`Speculation`] whose launch ran with this log as its output.
        sequence_number: u32,
        padding: u32,
    }

    ---
    /// A child kernel or a marker, followed by the block literal. Its last unit ends with the sizes
    /// of the block's local arguments and then the wait list.
    struct Record {
        /// Zero for a record that did not fit, which terminates the log.
        unit_count: u32,
        block_index: u32,
        /// The command's event, or zero. An event id is its slot index plus one.
        event: u32,
        /// The event of the nearest ancestor that has one, or zero.
        ancestor_event: u32,
        wait_count: u32,
        dimensions: u32,
        group_size: u32[3],
        /// The number of full-size work-groups in each dimension.
        full_group_counts: u32[3],
        size: u64[3],
        offset: u64[3],
    }

    ---
    /// A slot of the event table.
    struct Event {
        reference_count: u32,
        status: i32,
        /// The address that receives `durations` when the event completes, or zero.
        profiling_address: u64,
        /// From the start of the command to its end, and to its completion.
        durations: u64[2],
    }

    ---
    /// An argument of every kernel that may enqueue.
    struct NestingLevel {
        /// The log's counters at the start of the nesting level.
        first_unit: u32,
        first_slot: u32,
        /// The log's capacity in units.
        capacity: u32,
        /// Slots at or above this index are free, regardless of their contents.
        initialized_slot_count: u32,
    }

    ---
    /// An argument of a block kernel that maps each work-group to its child.
    struct Batch {
        /// The offset of the first record, or of the member array in the upload buffer.
        start_offset: u32,
        /// The distance between records in bytes.
        stride: u32,
        /// Zero if the children are listed in a member array.
        groups_per_child: u32,
        member_count: u32,
    }

    ---
    /// An argument of a block kernel. A speculative launch assumes that the launch with the
    /// previous sequence number logged exactly one child, with the same ND-range shape.
    struct Speculation {
        sequence_number: u32,
        /// The size of that child's record, or zero if the launch is not speculative.
        unit_count: u32,
        /// The counters of the previous log if the assumption holds.
        expected_unit_count: u32,
        expected_slot_count: u32,
    }

    ---
    /// The last argument of a kernel that the host launches once for each region of a non-uniform
    /// ND-range. All fields but `first_group` describe the whole range.
    struct Region {
        size: u64[3],
        offset: u64[3],
        group_size: u32[3],
        group_count: u32[3],
        /// The id of the region's first work-group.
        first_group: u32[3],
        /// Of a work-group of `group_size`. This field and the next are zero without sub-groups.
        sub_group_count: u32,
        max_sub_group_size: u32,
        padding: u32,
    }

    ---
    struct BatchMember {
        first_group: u32,
        record_offset: u32,
    }

    ---
    /// The limits that `enqueue_kernel` checks for one block, device and build.
    struct BlockLimits {
        max_group_size: u32,
        preferred_multiple: u32,
        /// The device's limits, which some vendors allow regardless of the limit reported for a
        /// kernel.
        device_max_group_size: u32,
        device_max_item_sizes: u32[3],
        /// The block does not depend on the work-item layout, so a child may set [`AXES_SWAPPED`].
        can_swap_axes: u32,
        /// The size of a full sub-group. This field and the next two are zero if the program does
        /// not read them.
        sub_group_size: u32,
        /// The maximum sub-group size that the device reports for a work-group of one work-item.
        min_sub_group_size: u32,
        /// Sub-groups follow the linear local id instead of restarting in each row.
        sub_groups_span_rows: u32,
        /// The local memory available for local arguments.
        local_bytes: u32,
        /// Built with `-cl-uniform-work-group-size`.
        is_uniform: u32,
        /// Built with `-g`, so each failure returns a specific error code. Equal for all blocks.
        detailed_errors: u32,
    }
}

/// The value of a `queue_t`. Zero is the null queue.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct DeviceQueueHandle {
    pub id: u32,
    pub size_bytes: u32,
}
