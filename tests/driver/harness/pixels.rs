//! Images in one format, whose pixels are `u32` on the host.

use super::*;

/// In bytes.
pub const PIXEL_SIZE: usize = 4;
pub const PIXEL_FORMAT: cl_image_format =
    cl_image_format { image_channel_order: CL_RGBA, image_channel_data_type: CL_UNSIGNED_INT8 };

/// Creates an image descriptor from an extent in which the array size follows the last dimension.
pub fn create_image_descriptor(
    image_type: cl_mem_object_type,
    [x, y, z]: [usize; 3],
) -> cl_image_desc {
    let (image_height, image_depth, image_array_size) = match image_type {
        CL_MEM_OBJECT_IMAGE1D_ARRAY => (0, 0, y),
        CL_MEM_OBJECT_IMAGE2D => (y, 0, 0),
        CL_MEM_OBJECT_IMAGE2D_ARRAY => (y, 0, z),
        CL_MEM_OBJECT_IMAGE3D => (y, z, 0),
        _ => (0, 0, 0),
    };
    cl_image_desc {
        image_type,
        image_width: x,
        image_height,
        image_depth,
        image_array_size,
        image_row_pitch: 0,
        image_slice_pitch: 0,
        num_mip_levels: 0,
        num_samples: 0,
        buffer: null_mut(),
    }
}

impl Fixture {
    /// Whether the device supports images. Asserts that image creation fails otherwise.
    pub fn has_images(&self) -> Result<bool> {
        let supported = self.device.get_info::<cl_bool>(CL_DEVICE_IMAGE_SUPPORT)? == CL_TRUE;
        if !supported {
            assert_rejected! { CL_INVALID_OPERATION: self.create_image_2d([1, 1, 1], &[0]); }
        }
        Ok(supported)
    }

    /// Skips the test unless the device supports images.
    pub fn require_images(&self) -> Result<()> {
        skip_unless(self.has_images()?, "the device has no image support");
        Ok(())
    }

    /// Creates a 2D image with a copy of `pixels`.
    pub fn create_image_2d(&self, extent: [usize; 3], pixels: &[u32]) -> Result<Image> {
        self.create_image(&create_image_descriptor(CL_MEM_OBJECT_IMAGE2D, extent), Some(pixels))
    }

    pub fn create_image(
        &self,
        descriptor: &cl_image_desc,
        pixels: Option<&[u32]>,
    ) -> Result<Image> {
        let flags = pixels.map_or(CL_MEM_READ_WRITE, |_| CL_MEM_COPY_HOST_PTR);
        let (context, host) = (self.context.raw(), pixels.map_or(null(), as_void_ptr).cast_mut());
        cl_new!(Memory: clCreateImage(context, flags, &PIXEL_FORMAT, descriptor, host)).map(Image)
    }

    pub fn read_pixels(&self, image: &Image, extent: [usize; 3]) -> Result<Vec<u32>> {
        let mut pixels = vec![0; extent.iter().product()];
        let read = self.queue.enqueue();
        // SAFETY: `pixels` holds the whole region.
        unsafe { read.read_image(image, [0; 3], extent, &mut pixels) }?;
        Ok(pixels)
    }
}
