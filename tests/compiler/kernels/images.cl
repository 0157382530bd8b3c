constant sampler_t clamp_sampler = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;

uint4 read_neighbor(read_only image2d_t image, sampler_t sampler, int2 position) {
    return read_imageui(image, sampler, position + (int2)(1, -1));
}

kernel void filter_image(write_only image2d_t destination, read_only image2d_t source, global int *image_info) {
    int2 position = (int2)(get_global_id(0), get_global_id(1));
    uint4 texel = read_neighbor(source, clamp_sampler, position) / 2 + read_imageui(source, position) / 4
        + read_imageui(source, clamp_sampler, convert_float2(position) - 0.5f) / 4;
    write_imageui(destination, position, texel);
    vstore2(get_image_dim(source), 0, image_info);
    image_info[2] = get_image_height(destination);
    image_info[3] = get_image_channel_order(source);
    image_info[4] = get_image_channel_data_type(destination);
}
