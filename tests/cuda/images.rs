//! Images and samplers.

use crate::harness::*;
use crate::mock::*;

/// Each with its extent, and the origin and extent of a region in it.
const IMAGE_TYPES: [(cl_mem_object_type, [[usize; 3]; 3]); 5] = [
    (CL_MEM_OBJECT_IMAGE1D, [[9, 1, 1], [2, 0, 0], [5, 1, 1]]),
    (CL_MEM_OBJECT_IMAGE1D_ARRAY, [[9, 5, 1], [2, 1, 0], [5, 3, 1]]),
    (CL_MEM_OBJECT_IMAGE2D, [[9, 5, 1], [2, 1, 0], [5, 3, 1]]),
    (CL_MEM_OBJECT_IMAGE2D_ARRAY, [[9, 5, 4], [2, 1, 1], [5, 3, 2]]),
    (CL_MEM_OBJECT_IMAGE3D, [[9, 5, 4], [2, 1, 1], [5, 3, 2]]),
];

/// The indices of a region's pixels in a packed image.
fn list_indices([[width, height, _], origin, region]: [[usize; 3]; 3]) -> Vec<usize> {
    let iter_axis = move |axis: usize| origin[axis]..origin[axis] + region[axis];
    let rows = iter_axis(2).flat_map(|z| iter_axis(1).map(move |y| (z * height + y) * width));
    rows.flat_map(|row| iter_axis(0).map(move |x| row + x)).collect()
}

#[test]
fn every_image_type_is_copied_and_filled() {
    run_mocked(|fixture| {
        for (image_type, geometry @ [extent, origin, region]) in IMAGE_TYPES {
            let mut pixels = Vec::from_iter(0..extent.iter().product::<usize>() as u32);
            let descriptor = create_image_descriptor(image_type, extent);
            let (image, queue) =
                (fixture.create_image(&descriptor, Some(&pixels))?, &fixture.queue);
            let indices = list_indices(geometry);
            let (origin, region) = (origin.as_ptr(), region.as_ptr());
            let buffer = fixture.create_buffer(&vec![0u32; 1 + indices.len()])?;
            cl_enqueue!(queue.enqueue() => clEnqueueCopyImageToBuffer(
                image.raw(), buffer.raw(), origin, region, PIXEL_SIZE
            ))?;
            let expected = Vec::from_iter(indices.iter().map(|&index| pixels[index]));
            assert_eq!(fixture.read_buffer::<u32>(&buffer)?[1..], expected);

            let colour = as_void_ptr(&[1u32, 2, 3, 400]);
            cl_enqueue!(queue.enqueue() => clEnqueueFillImage(image.raw(), colour, origin, region))?;
            indices.iter().for_each(|&index| pixels[index] = 0xFF03_0201);
            assert_eq!(fixture.read_pixels(&image, extent)?, pixels);
        }
        Ok(())
    });
}

#[test]
fn every_image_type_is_mapped_with_its_pitches() {
    run_mocked(|fixture| {
        for (image_type, geometry @ [extent, origin, region]) in IMAGE_TYPES {
            let mut pixels = Vec::from_iter(0..extent.iter().product::<usize>() as u32);
            let descriptor = create_image_descriptor(image_type, extent);
            let image = fixture.create_image(&descriptor, Some(&pixels))?;
            let (mut row_pitch, mut slice_pitch) = (0, 0);
            let ((), mapped) = cl_map!(fixture.queue.enqueue() => clEnqueueMapImage(
                image.raw(), CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, origin.as_ptr(), region.as_ptr(),
                &mut row_pitch, &mut slice_pitch
            ))?;
            if image_type == CL_MEM_OBJECT_IMAGE1D_ARRAY {
                row_pitch = slice_pitch;
            }
            let offset = (region[2] - 1) * slice_pitch + (region[1] - 1) * row_pitch;
            let last_index = list_indices(geometry).pop().unwrap();
            // SAFETY: this is the last pixel of the mapped region.
            unsafe {
                let last = mapped.byte_add(offset).cast::<u32>().add(region[0] - 1);
                assert_eq!(last.replace(999), pixels[last_index]);
                fixture.queue.enqueue().unmap(&image, mapped)?;
            }
            pixels[last_index] = 999;
            assert_eq!(fixture.read_pixels(&image, extent)?, pixels);
        }
        Ok(())
    });
}

#[test]
fn texture_combines_image_and_sampler_and_is_cached() {
    run_mocked(|fixture| {
        let (context, output) = (&fixture.context, fixture.create_buffer(&[0u32; 3])?);
        // The settings are `CUaddress_mode`, `CUfilter_mode` and the `CU_TRSF_*` flags.
        for (channel_type, is_normalized, addressing, expected) in [
            (CL_UNORM_INT8, CL_TRUE, CL_ADDRESS_MIRRORED_REPEAT, [2, 1, 2]),
            (CL_FLOAT, CL_FALSE, CL_ADDRESS_CLAMP, [3, 1, 0]),
            (CL_SIGNED_INT16, CL_FALSE, CL_ADDRESS_NONE, [1, 0, 1]),
        ] {
            let image = Image::new_2d(context, CL_MEM_READ_ONLY, (CL_RGBA, channel_type), [4, 4])?;
            let sampler = cl_new!(clCreateSampler(
                context.raw(),
                is_normalized,
                addressing,
                CL_FILTER_LINEAR
            ))?;
            let kernel = fixture.create_kernel("sample_image", &[&image])?;
            cl!(clSetKernelArg(kernel.raw(), 1, size_of_val(&sampler), as_void_ptr(&sampler)))?;
            kernel.set_arg(2, &output)?;
            (0..2).try_for_each(|_| fixture.queue.launch(&kernel, 1))?;
            assert_eq!(fixture.read_buffer::<u32>(&output)?, expected);
            cl!(clReleaseSampler(sampler))?;
        }
        assert_eq!(get_counter(c"cuTexObjectCreate"), 3);
        Ok(())
    });
}

#[test]
fn unsupported_format_is_rejected() {
    run_mocked(|fixture| {
        let format = (CL_RGB, CL_UNORM_SHORT_565);
        assert_rejected! {
            CL_IMAGE_FORMAT_NOT_SUPPORTED: Image::new_2d(&fixture.context, 0, format, [4, 4]);
        }
        Ok(())
    });
}
