//! Images and samplers.

use crate::harness::*;

/// Writes a region from padded rows and reads it back. Asserts that pixels outside it are unchanged
/// on both sides.
pub fn assert_region_round_trips(
    fixture: &Fixture,
    image_type: cl_mem_object_type,
    extent: [usize; 3],
) -> TestResult {
    let origin = extent.map(|length| usize::from(length > 2));
    let region: [usize; 3] = std::array::from_fn(|axis| extent[axis] - 2 * origin[axis]);
    let row_length = region[0] + 3;
    let (slice_length, slice_pitch) = match image_type {
        CL_MEM_OBJECT_IMAGE3D | CL_MEM_OBJECT_IMAGE2D_ARRAY => {
            (row_length * extent[1], row_length * extent[1])
        }
        CL_MEM_OBJECT_IMAGE1D_ARRAY => (row_length * extent[1], row_length),
        _ => (row_length * extent[1], 0),
    };
    let (image_layout, host_layout) = (
        RegionLayout::from_extent(extent, origin),
        RegionLayout([0; 3], [row_length, slice_length]),
    );
    let (mut contents, mut source) = (
        generate_random_data(1, extent.iter().product()),
        generate_random_data(2, slice_length * region[2]),
    );
    let image =
        fixture.create_image(&create_image_descriptor(image_type, extent), Some(&contents))?;
    let (start, size) = (origin.as_ptr(), region.as_ptr());

    cl_enqueue!(fixture.queue.enqueue() => clEnqueueWriteImage(
        image.raw(), CL_TRUE, start, size, row_length * PIXEL_SIZE, slice_pitch * PIXEL_SIZE, as_mut_void_ptr(&mut source[..])
    ))?;
    copy_region((&source, host_layout), (&mut contents, image_layout), region);
    assert_slices_equal(&fixture.read_pixels(&image, extent)?, &contents, (image_type, "written"));

    let mut actual = generate_random_data(3, source.len());
    let mut expected = actual.clone();
    cl_enqueue!(fixture.queue.enqueue() => clEnqueueReadImage(
        image.raw(), CL_TRUE, start, size, row_length * PIXEL_SIZE, slice_pitch * PIXEL_SIZE, as_mut_void_ptr(&mut actual[..])
    ))?;
    copy_region((&source, host_layout), (&mut expected, host_layout), region);
    assert_slices_equal(&actual, &expected, (image_type, "read"));
    Ok(())
}

#[test]
fn every_image_type_round_trips() {
    run_plain_and_discrete(|fixture| {
        fixture.require_images()?;
        assert_region_round_trips(fixture, CL_MEM_OBJECT_IMAGE1D, [19, 1, 1])?;
        assert_region_round_trips(fixture, CL_MEM_OBJECT_IMAGE1D_ARRAY, [19, 5, 1])?;
        assert_region_round_trips(fixture, CL_MEM_OBJECT_IMAGE2D, [19, 7, 1])?;
        assert_region_round_trips(fixture, CL_MEM_OBJECT_IMAGE2D_ARRAY, [19, 7, 4])?;
        assert_region_round_trips(fixture, CL_MEM_OBJECT_IMAGE3D, [19, 7, 5])?;
        Ok(())
    });
}

#[test]
fn images_are_filled_copied_and_mapped() {
    run_plain_and_discrete(|fixture| {
        fixture.require_images()?;
        let (extent, region, enqueue) = ([8, 6, 1], [3, 2, 1], || fixture.queue.enqueue());
        let (source, mut expected) = (generate_random_data::<u32>(1, 48), vec![0; 48]);
        let (source_image, destination_image) = (
            fixture.create_image_2d(extent, &source)?,
            fixture.create_image_2d(extent, &expected)?,
        );
        let (intermediate_buffer, size) = (fixture.create_counters()?, region.as_ptr());
        let [origin_a, origin_b, origin_c, origin_d] = [[1, 1, 0], [5, 0, 0], [0, 4, 0], [4, 3, 0]];
        let get_layout = |origin| RegionLayout::from_extent(extent, origin);

        cl_enqueue!(enqueue() => clEnqueueCopyImage(source_image.raw(), destination_image.raw(), origin_a.as_ptr(), origin_b.as_ptr(), size))?;
        copy_region((&source, get_layout(origin_a)), (&mut expected, get_layout(origin_b)), region);
        cl_enqueue!(enqueue() => clEnqueueCopyImageToBuffer(source_image.raw(), intermediate_buffer.raw(), origin_b.as_ptr(), size, 8))?;
        cl_enqueue!(enqueue() => clEnqueueCopyBufferToImage(intermediate_buffer.raw(), destination_image.raw(), 8, origin_c.as_ptr(), size))?;
        copy_region((&source, get_layout(origin_b)), (&mut expected, get_layout(origin_c)), region);
        cl_enqueue!(enqueue() => clEnqueueFillImage(destination_image.raw(), as_void_ptr(&[1u32, 2, 3, 4]), origin_d.as_ptr(), size))?;
        let color = [u32::from_ne_bytes([1, 2, 3, 4]); 48];
        copy_region((&color, get_layout(origin_d)), (&mut expected, get_layout(origin_d)), region);

        let (mut pitch, flags) = (0, CL_MAP_READ | CL_MAP_WRITE);
        let ((), mapped) = cl_map!(enqueue() => clEnqueueMapImage(
            destination_image.raw(), CL_TRUE, flags, origin_b.as_ptr(), size, &mut pitch, null_mut()
        ))?;
        // SAFETY: the second row of the mapped region, which stays mapped until the unmap below.
        let pixel = unsafe { &mut *mapped.byte_add(pitch).cast::<u32>() };
        assert_eq!(*pixel, expected[8 + 5]);
        (*pixel, expected[8 + 5]) = (77, 77);
        cl_enqueue!(enqueue() => clEnqueueUnmapMemObject(destination_image.raw(), mapped))?;
        assert_slices_equal(
            &fixture.read_pixels(&destination_image, extent)?,
            &expected,
            "the image",
        );
        Ok(())
    });
}

#[test]
fn kernel_samples_one_image_and_writes_another() {
    run_plain_and_discrete(|fixture| {
        fixture.require_images()?;
        let (extent, source, context) =
            ([4, 2, 1], generate_random_data::<u32>(1, 8), fixture.context.raw());
        let (source_image, destination_image) =
            (fixture.create_image_2d(extent, &source)?, fixture.create_image_2d(extent, &[0; 8])?);
        let mode = CL_SAMPLER_ADDRESSING_MODE;
        let properties =
            [mode, CL_ADDRESS_CLAMP, CL_SAMPLER_NORMALIZED_COORDS, CL_FALSE, 0].map(u64::from);
        let edge_mode = CL_ADDRESS_CLAMP_TO_EDGE;
        let edge_sampler =
            cl_new!(clCreateSampler(context, CL_FALSE, edge_mode, CL_FILTER_NEAREST))?;
        let border_sampler = cl_new!(clCreateSamplerWithProperties(context, properties.as_ptr()))?;
        for (sampler, left_column) in
            [(edge_sampler, [source[0], source[4]]), (border_sampler, [0, 0])]
        {
            let (mut sampler_context, user_event) = (null_mut(), fixture.create_user_event()?);
            let result_pointer = as_mut_void_ptr(&mut sampler_context);
            cl!(clGetSamplerInfo(sampler, CL_SAMPLER_CONTEXT, 8, result_pointer, null_mut()))?;
            assert_eq!(sampler_context, context);
            let kernel = fixture.create_kernel(
                "shift_image",
                &[&destination_image, &source_image, &(sampler as u64)],
            )?;
            let launch = fixture.queue.enqueue_after(&[&user_event]).launch(&kernel, [4, 2])?;
            cl!(clReleaseSampler(sampler))?;
            user_event.complete()?;
            launch.wait()?;
            let expected =
                [&left_column[..1], &source[..3], &left_column[1..], &source[4..7]].concat();
            assert_eq!(fixture.read_pixels(&destination_image, extent)?, expected);
        }
        Ok(())
    });
}

#[test]
fn image_from_buffer_aliases_buffer() {
    run_plain_and_discrete(|fixture| {
        fixture.require_images()?;
        let (data, extent) = (fixture.create_counters()?, [COUNTER_COUNT, 1, 1]);
        let descriptor = cl_image_desc {
            buffer: data.raw(),
            ..create_image_descriptor(CL_MEM_OBJECT_IMAGE1D_BUFFER, extent)
        };
        let (image, mut buffer) = (fixture.create_image(&descriptor, None)?, null_mut());
        let result_pointer = as_mut_void_ptr(&mut buffer);
        cl!(clGetImageInfo(image.raw(), CL_IMAGE_BUFFER, 8, result_pointer, null_mut()))?;
        assert_eq!(buffer, data.raw());
        assert_eq!(query_handle(&*image, CL_MEM_ASSOCIATED_MEMOBJECT)?, data.raw());
        fixture
            .queue
            .launch(&fixture.create_delayed_advance_kernel(&data, 6, 20)?, COUNTER_COUNT)?;
        drop(data);
        assert_eq!(fixture.read_pixels(&image, extent)?, compute_advanced_counters([6]));
        Ok(())
    });
}
