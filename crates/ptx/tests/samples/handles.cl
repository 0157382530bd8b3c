constant sampler_t border = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;

float fetch(image2d_t image, sampler_t sampler) {
  return read_imagef(image, sampler, (int2)(get_image_width(image), 0)).x;
}

kernel void forward(global float *output, image2d_t image, sampler_t sampler) {
  output[0] = fetch(image, sampler);
  output[1] = fetch(image, border);
}
