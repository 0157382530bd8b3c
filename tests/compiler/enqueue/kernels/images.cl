int read_texel(read_only image2d_t image, sampler_t sampler, int x) {
    return read_imageui(image, sampler, (int2)(x, 0)).x;
}

kernel void fill_image(write_only image2d_t image, uint value) {
    enqueue_kernel(get_default_queue(), 0, ndrange_1D(get_image_width(image)), ^{
        write_imageui(image, (int2)(get_global_id(0), 0), value + (uint)get_global_id(0));
    });
}

void sample_in_children(global int *out, read_only image2d_t image, sampler_t edge, sampler_t border) {
    enqueue_kernel(get_default_queue(), 0, ndrange_1D(1), ^{
        out[0] = get_image_width(image);
        enqueue_kernel(get_default_queue(), 0, ndrange_1D(1), ^{
            out[1] = read_texel(image, edge, 99);
            out[2] = read_texel(image, border, 99);
        });
    });
}

kernel void sample_images(global int *out, read_only image2d_t first, read_only image2d_t second) {
    const sampler_t edge = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;
    const sampler_t border = CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
    sample_in_children(out, second, edge, border);
    sample_in_children(out + 3, first, edge, border);
}
