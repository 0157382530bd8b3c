//! Blocking writes and reads, by every transfer method between the host and the device.

use std::ops::DerefMut;

use anyhow::Result;
use clutch_client::sys::*;
use clutch_client::{Buffer, Image, Info, Kernel, Queue, Rect, Svm, call};

use crate::case::{Case, GIB, KIB, MIB, PARITY_RATIO, Row, format_size};
use crate::fixture::{Fixture, measure_per_call};
use crate::protocol::require_feature;
use crate::workload::{Affine, WORD_SIZE, WORK_GROUP_SIZE, create_range, generate_sequence};

const PARITY_RATIOS: [f64; 2] = [PARITY_RATIO; 2];

pub fn create_cases() -> Vec<Case> {
    let sizes =
        [4, 256, 4 * KIB, 64 * KIB, 256 * KIB, MIB, 4 * MIB, 16 * MIB, 64 * MIB, 256 * MIB, GIB];
    let mut cases = Vec::from(sizes.map(|size| {
        let ratios = match size {
            _ if size == 16 * MIB => [2.0, 2.0],
            _ if size == 256 * MIB => [3.0, 2.2],
            _ => PARITY_RATIOS,
        };
        create_transfer_case::<BufferTransfer>("ordinary memory", size, ratios, allocate_pageable)
    }));
    for size in [64 * KIB, 16 * MIB] {
        cases.extend([
            create_transfer_case::<BufferTransfer>(
                "pinned memory",
                size,
                PARITY_RATIOS,
                allocate_pinned,
            ),
            create_transfer_case::<MapTransfer>(
                "through a map",
                size,
                PARITY_RATIOS,
                allocate_pageable,
            ),
            create_transfer_case::<RectangleTransfer>(
                "a rectangle",
                size,
                PARITY_RATIOS,
                allocate_pageable,
            ),
            create_transfer_case::<ImageTransfer>(
                "an image",
                size,
                PARITY_RATIOS,
                allocate_pageable,
            ),
            create_transfer_case::<SvmTransfer>(
                "by SVM copy",
                size,
                PARITY_RATIOS,
                allocate_pageable,
            ),
        ]);
    }
    cases
}

type HostMemory = Box<dyn DerefMut<Target = [u32]>>;

fn allocate_pageable(_: &Fixture, word_count: usize) -> Result<HostMemory> {
    Ok(Box::new(generate_sequence(word_count)))
}

/// Allocates pinned memory portably, as a `CL_MEM_ALLOC_HOST_PTR` buffer that stays mapped.
fn allocate_pinned(fixture: &Fixture, word_count: usize) -> Result<HostMemory> {
    let buffer = Buffer::new(&fixture.context, CL_MEM_ALLOC_HOST_PTR, word_count * WORD_SIZE)?;
    let mut mapping = fixture.queue.map(&buffer, CL_MAP_READ | CL_MAP_WRITE, 0, word_count)?;
    mapping.copy_from_slice(&generate_sequence(word_count));
    Ok(Box::new(mapping))
}

/// The device changes the data after the write and again after the read, so neither can be skipped.
fn create_transfer_case<Method: TransferMethod>(
    description: &str,
    size: usize,
    [write, read]: [f64; 2],
    allocate: fn(&Fixture, usize) -> Result<HostMemory>,
) -> Case {
    let row = |verb, ratio| {
        Row::speedup(format!("{verb} {description}, {}", format_size(size)), ratio)
            .with_byte_count(size)
    };
    Case::new([row("write", write), row("read", read)], move |fixture| {
        let (queue, kernel) = (&fixture.queue, fixture.program.create_kernel("advance")?);
        kernel.set_arg(1, &1u32)?;
        kernel.set_arg(2, &0u32)?;
        let method = Method::new(fixture, size / WORD_SIZE)?;
        let mut host = allocate(fixture, size / WORD_SIZE)?;
        let mut expected = Affine::IDENTITY;
        let repeat_count = (MIB / size).clamp(1, 16) as u32;
        Ok(move || {
            // A blocking write may return before the device has the data.
            let write = measure_per_call(repeat_count, || {
                method.write(queue, &host).and_then(|()| Ok(queue.finish()?))
            })?;
            method.advance(queue, &kernel)?;
            queue.finish()?;
            let read = measure_per_call(repeat_count, || method.read(queue, &mut host))?;
            method.advance(queue, &kernel)?;
            queue.finish()?;
            expected = expected.then(Affine::STEP);
            expected.verify(&host)?;
            Ok([write, read])
        })
    })
    .with_data_size(size)
}

/// Device memory and the calls that transfer it. Host slices have the length given to `new`.
trait TransferMethod: Sized + 'static {
    fn new(fixture: &Fixture, word_count: usize) -> Result<Self>;
    fn write(&self, queue: &Queue, host: &[u32]) -> Result<()>;
    fn read(&self, queue: &Queue, host: &mut [u32]) -> Result<()>;
    /// Runs `kernel`, whose arguments are set except for the first, over every word.
    fn advance(&self, queue: &Queue, kernel: &Kernel) -> Result<()>;
}

struct BufferTransfer {
    buffer: Buffer,
    item_count: usize,
}

impl TransferMethod for BufferTransfer {
    fn new(fixture: &Fixture, word_count: usize) -> Result<Self> {
        let item_count = word_count.next_multiple_of(WORK_GROUP_SIZE);
        let max_allocation_size: u64 = fixture.device.get_info(CL_DEVICE_MAX_MEM_ALLOC_SIZE)?;
        require_feature((item_count * WORD_SIZE) as u64 <= max_allocation_size, "larger buffers")?;
        Ok(Self {
            buffer: Buffer::new(&fixture.context, CL_MEM_READ_WRITE, item_count * WORD_SIZE)?,
            item_count,
        })
    }

    fn write(&self, queue: &Queue, host: &[u32]) -> Result<()> {
        Ok(queue.write(&self.buffer, host)?)
    }

    fn read(&self, queue: &Queue, host: &mut [u32]) -> Result<()> {
        Ok(queue.enqueue().read(&self.buffer, 0, host)?)
    }

    fn advance(&self, queue: &Queue, kernel: &Kernel) -> Result<()> {
        kernel.set_arg(0, &self.buffer)?;
        Ok(queue.launch(kernel, create_range(self.item_count))?)
    }
}

/// Maps the buffer, copies on the host and unmaps it.
struct MapTransfer(BufferTransfer);

impl TransferMethod for MapTransfer {
    fn new(fixture: &Fixture, word_count: usize) -> Result<Self> {
        BufferTransfer::new(fixture, word_count).map(Self)
    }

    fn write(&self, queue: &Queue, host: &[u32]) -> Result<()> {
        queue
            .map(&self.0.buffer, CL_MAP_WRITE_INVALIDATE_REGION, 0, host.len())?
            .copy_from_slice(host);
        Ok(())
    }

    fn read(&self, queue: &Queue, host: &mut [u32]) -> Result<()> {
        host.copy_from_slice(&queue.map(&self.0.buffer, CL_MAP_READ, 0, host.len())?);
        Ok(())
    }

    fn advance(&self, queue: &Queue, kernel: &Kernel) -> Result<()> {
        self.0.advance(queue, kernel)
    }
}

/// The middle half of each row of a buffer.
struct RectangleTransfer(BufferTransfer, Rect);

impl TransferMethod for RectangleTransfer {
    fn new(fixture: &Fixture, word_count: usize) -> Result<Self> {
        let row_count = word_count.isqrt();
        let width = row_count * WORD_SIZE;
        let rect = Rect {
            buffer_origin: [width / 2, 0, 0],
            region: [width, row_count, 1],
            buffer_pitch: [2 * width, 0],
            ..Rect::default()
        };
        Ok(Self(BufferTransfer::new(fixture, 2 * word_count)?, rect))
    }

    fn write(&self, queue: &Queue, host: &[u32]) -> Result<()> {
        // SAFETY: the region, tightly packed, is no larger than the host slice.
        Ok(unsafe { queue.enqueue().write_rect(&self.0.buffer, &self.1, host) }?)
    }

    fn read(&self, queue: &Queue, host: &mut [u32]) -> Result<()> {
        // SAFETY: as in `write`.
        Ok(unsafe { queue.enqueue().read_rect(&self.0.buffer, &self.1, host) }?)
    }

    fn advance(&self, queue: &Queue, kernel: &Kernel) -> Result<()> {
        self.0.advance(queue, kernel)
    }
}

/// A square RGBA image, one word a pixel.
struct ImageTransfer {
    image: Image,
    region: [usize; 3],
    scratch: BufferTransfer,
}

impl TransferMethod for ImageTransfer {
    fn new(fixture: &Fixture, word_count: usize) -> Result<Self> {
        require_feature(
            fixture.device.get_info::<cl_bool>(CL_DEVICE_IMAGE_SUPPORT)? == CL_TRUE,
            "images",
        )?;
        let side_length = word_count.isqrt();
        let image = Image::new_2d(
            &fixture.context,
            CL_MEM_READ_WRITE,
            (CL_RGBA, CL_UNSIGNED_INT8),
            [side_length; 2],
        )?;
        Ok(Self {
            image,
            region: [side_length, side_length, 1],
            scratch: BufferTransfer::new(fixture, word_count)?,
        })
    }

    fn write(&self, queue: &Queue, host: &[u32]) -> Result<()> {
        // SAFETY: the image has no more pixels than the host slice has words.
        Ok(unsafe { queue.enqueue().write_image(&self.image, [0; 3], self.region, host) }?)
    }

    fn read(&self, queue: &Queue, host: &mut [u32]) -> Result<()> {
        // SAFETY: as in `write`.
        Ok(unsafe { queue.enqueue().read_image(&self.image, [0; 3], self.region, host) }?)
    }

    fn advance(&self, queue: &Queue, kernel: &Kernel) -> Result<()> {
        let (image, buffer) = (self.image.raw(), self.scratch.buffer.raw());
        let (origin, region) = ([0usize; 3], self.region);
        let (origin, region) = (origin.as_ptr(), region.as_ptr());
        // SAFETY: the handles are live, and the origin and region outlive the calls.
        unsafe {
            queue.enqueue().enqueue_raw(|queue, count, wait_list, event| {
                call!(clEnqueueCopyImageToBuffer(
                    queue, image, buffer, origin, region, 0, count, wait_list, event
                ))
            })?;
            self.scratch.advance(queue, kernel)?;
            queue.enqueue().enqueue_raw(|queue, count, wait_list, event| {
                call!(clEnqueueCopyBufferToImage(
                    queue, buffer, image, 0, origin, region, count, wait_list, event
                ))
            })?;
        }
        Ok(())
    }
}

/// Coarse-grain shared virtual memory.
struct SvmTransfer(Svm, usize);

impl TransferMethod for SvmTransfer {
    fn new(fixture: &Fixture, word_count: usize) -> Result<Self> {
        // An OpenCL 1.2 device does not support the query.
        let capabilities = fixture.device.get_info::<u64>(CL_DEVICE_SVM_CAPABILITIES);
        require_feature(capabilities.is_ok_and(|bits| bits != 0), "shared virtual memory")?;
        Ok(Self(Svm::new(&fixture.context, CL_MEM_READ_WRITE, word_count * WORD_SIZE)?, word_count))
    }

    fn write(&self, queue: &Queue, host: &[u32]) -> Result<()> {
        // SAFETY: the allocation is as large as the host slice.
        Ok(unsafe {
            queue.enqueue().copy_svm(host.as_ptr().cast(), self.0.raw(), size_of_val(host))
        }?)
    }

    fn read(&self, queue: &Queue, host: &mut [u32]) -> Result<()> {
        // SAFETY: as in `write`.
        Ok(unsafe {
            queue.enqueue().copy_svm(self.0.raw(), host.as_mut_ptr().cast(), size_of_val(host))
        }?)
    }

    fn advance(&self, queue: &Queue, kernel: &Kernel) -> Result<()> {
        kernel.set_svm_arg(0, &self.0)?;
        Ok(queue.launch(kernel, create_range(self.1))?)
    }
}
