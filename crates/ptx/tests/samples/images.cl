#pragma OPENCL EXTENSION cl_khr_3d_image_writes : enable
constant sampler_t smooth = CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_MIRRORED_REPEAT | CLK_FILTER_LINEAR;

kernel void sample(global float4 *output, image2d_t image, sampler_t sampler, float2 point, int2 pixel) {
  output[0] = read_imagef(image, smooth, point);
  output[1] = read_imagef(image, sampler, pixel);
}

kernel void read(global uint4 *output, image1d_t row, image1d_buffer_t buffer, image1d_array_t rows,
                 image2d_array_t layers, image3d_t volume, int4 pixel) {
  output[0] = read_imageui(row, pixel.x);
  output[1] = read_imageui(buffer, pixel.x);
  output[2] = read_imageui(rows, pixel.xy);
  output[3] = read_imageui(layers, pixel);
  output[4] = read_imageui(volume, pixel);
}

kernel void write(write_only image3d_t volume, write_only image1d_buffer_t buffer, int4 pixel, float4 color) {
  write_imagef(volume, pixel, color);
  write_imagef(buffer, pixel.x, color);
}

kernel void query(global int *output, image3d_t volume, write_only image2d_array_t layers, sampler_t unused) {
  output[0] = get_image_depth(volume);
  output[1] = get_image_channel_data_type(volume);
  output[2] = get_image_array_size(layers);
}
