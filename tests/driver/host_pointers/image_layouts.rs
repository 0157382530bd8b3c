//! Images of every type over host memory with padded row and slice pitches.

use crate::harness::*;

const ROW_PITCH: usize = 64;

/// An image's extent and the layout of its host memory.
#[derive(Clone, Copy, Debug)]
struct Geometry {
    image_type: cl_mem_object_type,
    extent: [usize; 3],
    /// In bytes; 0 for a type without slices.
    slice_pitch: usize,
    /// The OpenCL C type, and the coordinates of pixel (x, y, z) in it.
    kernel_type: &'static str,
    coordinates: &'static str,
}

const IMAGE_1D: Geometry = Geometry {
    image_type: CL_MEM_OBJECT_IMAGE1D,
    extent: [10, 1, 1],
    slice_pitch: 0,
    kernel_type: "image1d_t",
    coordinates: "x",
};
const IMAGE_1D_BUFFER: Geometry = Geometry {
    image_type: CL_MEM_OBJECT_IMAGE1D_BUFFER,
    kernel_type: "image1d_buffer_t",
    ..IMAGE_1D
};
const IMAGE_2D: Geometry = Geometry {
    image_type: CL_MEM_OBJECT_IMAGE2D,
    extent: [10, 6, 1],
    slice_pitch: 0,
    kernel_type: "image2d_t",
    coordinates: "(int2)(x,y)",
};
const IMAGE_1D_ARRAY: Geometry = Geometry {
    image_type: CL_MEM_OBJECT_IMAGE1D_ARRAY,
    slice_pitch: 3 * ROW_PITCH,
    kernel_type: "image1d_array_t",
    ..IMAGE_2D
};
const IMAGE_3D: Geometry = Geometry {
    image_type: CL_MEM_OBJECT_IMAGE3D,
    extent: [10, 6, 4],
    slice_pitch: 9 * ROW_PITCH,
    kernel_type: "image3d_t",
    coordinates: "(int4)(x,y,z,0)",
};
const IMAGE_2D_ARRAY: Geometry = Geometry {
    image_type: CL_MEM_OBJECT_IMAGE2D_ARRAY,
    kernel_type: "image2d_array_t",
    ..IMAGE_3D
};

impl Geometry {
    /// The distances in pixels between consecutive y and z coordinates in the host memory.
    fn get_strides(&self) -> [usize; 2] {
        let is_1d_array = self.image_type == CL_MEM_OBJECT_IMAGE1D_ARRAY;
        let y_stride = if is_1d_array { self.slice_pitch } else { ROW_PITCH };
        [y_stride, self.slice_pitch.max(y_stride * self.extent[1])].map(|bytes| bytes / PIXEL_SIZE)
    }

    fn generate_host_contents(&self, seed: u64) -> Vec<u32> {
        generate_random_data(seed, self.get_strides()[1] * self.extent[2])
    }

    /// Removes the padding from `host_contents`.
    fn pack_pixels(&self, host_contents: &[u32]) -> Vec<u32> {
        let mut pixels = vec![0; self.extent.iter().product()];
        let source = (host_contents, RegionLayout([0; 3], self.get_strides()));
        copy_region(
            source,
            (&mut pixels, RegionLayout::from_extent(self.extent, [0; 3])),
            self.extent,
        );
        pixels
    }

    fn create_image(&self, fixture: &Fixture, flags: u64, host: HostMemory) -> Result<Image> {
        let mut descriptor = create_image_descriptor(self.image_type, self.extent);
        if self.image_type == CL_MEM_OBJECT_IMAGE1D_BUFFER {
            let buffer = fixture.create_host_buffer(host)?;
            descriptor.buffer = buffer.raw();
            return fixture.create_image(&descriptor, None);
        }
        (descriptor.image_row_pitch, descriptor.image_slice_pitch) = (ROW_PITCH, self.slice_pitch);
        let (context, host) = (fixture.context.raw(), host.as_ptr());
        cl_new!(Memory: clCreateImage(context, flags, &PIXEL_FORMAT, &descriptor, host)).map(Image)
    }

    fn read_with_kernel(&self, fixture: &Fixture, image: &Image) -> Result<Vec<u32>> {
        let Self { kernel_type, coordinates, .. } = self;
        let source = format!(
            "kernel void pack(global uchar4 *output, read_only {kernel_type} image) {{
                int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
                output[(z * get_global_size(1) + y) * get_global_size(0) + x] =
                    convert_uchar4(read_imageui(image, {coordinates}));
            }}"
        );
        let kernel =
            Program::build_from_source(&fixture.context, &source, "")?.create_kernel("pack")?;
        let output = fixture
            .create_uninitialized_buffer(PIXEL_SIZE * self.extent.iter().product::<usize>())?;
        kernel.set_args(&[&output, image])?;
        fixture.queue.launch(&kernel, self.extent)?;
        fixture.read_buffer(&output)
    }
}

/// Maps a region at (2, 1, 1), after another queue has overwritten the image if `is_deferred`.
fn check_map(fixture: &Fixture, geometry: Geometry, is_deferred: bool) -> TestResult {
    println!("is_deferred = {is_deferred}");
    let Geometry { extent, .. } = geometry;
    let mut expected = geometry.generate_host_contents(1);
    let host = HostMemory::new(&expected);
    let image = geometry.create_image(fixture, CL_MEM_USE_HOST_PTR, host)?;
    let origin = [2, usize::from(extent[1] > 1), usize::from(extent[2] > 1)];
    let region: [usize; 3] = std::array::from_fn(|axis| extent[axis] - 2 * origin[axis]);
    let strides = geometry.get_strides();
    let (host_region, packed_region) =
        (RegionLayout(origin, strides), RegionLayout::from_extent(region, [0; 3]));

    let (queue, user_event) = (fixture.create_in_order_queue()?, fixture.create_user_event()?);
    let wait_list: &[&Event] = if is_deferred { &[&user_event] } else { &[] };
    let (mut row_pitch, mut slice_pitch) = (0, 0);
    let (map, address) = cl_map!(queue.enqueue_after(wait_list) => clEnqueueMapImage(
        image.raw(), (!is_deferred).into(), CL_MAP_READ | CL_MAP_WRITE,
        origin.as_ptr(), region.as_ptr(), &mut row_pitch, &mut slice_pitch
    ))?;
    if is_deferred {
        let pixels = generate_random_data::<u32>(2, extent.iter().product());
        // SAFETY: `pixels` holds the whole image.
        unsafe { fixture.queue.enqueue_after(&[]).write_image(&image, [0; 3], extent, &pixels) }?
            .wait()?;
        let source = (&pixels[..], RegionLayout::from_extent(extent, [0; 3]));
        copy_region(source, (&mut expected, RegionLayout([0; 3], strides)), extent);
    }
    user_event.complete()?;
    map.wait()?;

    let expected_offset = origin[0] + origin[1] * strides[0] + origin[2] * strides[1];
    let offset = address.addr().wrapping_sub(host.as_ptr().addr());
    assert_eq!(offset, PIXEL_SIZE * expected_offset, "the mapped address minus host_ptr");
    assert_eq!(slice_pitch, geometry.slice_pitch, "image_slice_pitch");
    if geometry.image_type != CL_MEM_OBJECT_IMAGE1D_BUFFER {
        assert_eq!(row_pitch, ROW_PITCH, "image_row_pitch");
    }
    let extract_region = |contents: &[u32]| {
        let mut pixels = vec![0; region.iter().product()];
        copy_region((contents, host_region), (&mut pixels, packed_region), region);
        pixels
    };
    assert_slices_equal(
        &extract_region(&host.to_vec()),
        &extract_region(&expected),
        "the mapped region",
    );

    let pixels = generate_random_data::<u32>(3, region.iter().product());
    let mut host_contents = host.to_vec();
    copy_region((&pixels, packed_region), (&mut host_contents, host_region), region);
    copy_region((&pixels, packed_region), (&mut expected, host_region), region);
    host.write_words(0, &host_contents);
    cl_enqueue!(queue.enqueue_after(&[]) => clEnqueueUnmapMemObject(image.raw(), address))?
        .wait()?;
    let expected_pixels = geometry.pack_pixels(&expected);
    assert_slices_equal(
        &fixture.read_pixels(&image, extent)?,
        &expected_pixels,
        "clEnqueueReadImage",
    );
    assert_slices_equal(
        &geometry.read_with_kernel(fixture, &image)?,
        &expected_pixels,
        "read_imageui",
    );

    // The padding belongs to the application.
    let mut host_contents = host.to_vec();
    let source = (&expected_pixels[..], RegionLayout::from_extent(extent, [0; 3]));
    copy_region(source, (&mut host_contents, RegionLayout([0; 3], strides)), extent);
    assert_slices_equal(&host_contents, &expected, "the padding");
    Ok(())
}

fn assert_maps_use_host_layout(geometry: Geometry) {
    run_plain_and_discrete(|fixture| {
        fixture.require_images()?;
        check_map(fixture, geometry, false)?;
        check_map(fixture, geometry, true)
    });
}

#[test]
fn image_1d_maps_with_host_layout() {
    assert_maps_use_host_layout(IMAGE_1D);
}

#[test]
fn image_1d_buffer_maps_with_host_layout() {
    assert_maps_use_host_layout(IMAGE_1D_BUFFER);
}

#[test]
fn image_1d_array_maps_with_host_layout() {
    assert_maps_use_host_layout(IMAGE_1D_ARRAY);
}

#[test]
fn image_2d_maps_with_host_layout() {
    assert_maps_use_host_layout(IMAGE_2D);
}

#[test]
fn image_2d_array_maps_with_host_layout() {
    assert_maps_use_host_layout(IMAGE_2D_ARRAY);
}

#[test]
fn image_3d_maps_with_host_layout() {
    assert_maps_use_host_layout(IMAGE_3D);
}

const PADDED_TYPES: [Geometry; 5] = [IMAGE_1D, IMAGE_2D, IMAGE_2D_ARRAY, IMAGE_3D, IMAGE_1D_ARRAY];

#[test]
fn copy_host_ptr_uses_padded_pitches() {
    run_plain_and_discrete(|fixture| {
        fixture.require_images()?;
        for geometry in PADDED_TYPES {
            let contents = geometry.generate_host_contents(1);
            let host = HostMemory::new(&contents);
            let image = geometry.create_image(fixture, CL_MEM_COPY_HOST_PTR, host)?;
            let pixels = fixture.read_pixels(&image, geometry.extent)?;
            assert_slices_equal(&pixels, &geometry.pack_pixels(&contents), geometry);
        }
        Ok(())
    });
}

#[test]
fn reads_and_writes_use_padded_pitches() {
    run_plain_and_discrete(|fixture| {
        fixture.require_images()?;
        for geometry @ Geometry { image_type, extent, slice_pitch, .. } in PADDED_TYPES {
            let image = fixture.create_image(&create_image_descriptor(image_type, extent), None)?;
            let [source, destination] =
                [1, 2].map(|seed| HostMemory::new(&geometry.generate_host_contents(seed)));
            let (origin, expected) = ([0; 3], geometry.pack_pixels(&source.to_vec()));
            cl_enqueue!(fixture.queue.enqueue() => clEnqueueWriteImage(
                image.raw(), CL_TRUE, origin.as_ptr(), extent.as_ptr(), ROW_PITCH, slice_pitch,
                source.as_ptr()
            ))?;
            assert_slices_equal(
                &fixture.read_pixels(&image, extent)?,
                &expected,
                ("write", geometry),
            );
            cl_enqueue!(fixture.queue.enqueue() => clEnqueueReadImage(
                image.raw(), CL_TRUE, origin.as_ptr(), extent.as_ptr(), ROW_PITCH, slice_pitch,
                destination.as_ptr()
            ))?;
            assert_slices_equal(
                &geometry.pack_pixels(&destination.to_vec()),
                &expected,
                ("read", geometry),
            );
        }
        Ok(())
    });
}
