constant int table[4] = {1, 2, 3, 4};
constant char label[] = "label";
global int counter = 3;
global int *global counter_address = &counter;

__attribute__((noinline)) int look_up(constant int *values, local int *scratch) {
  return values[get_global_id(0)] + scratch[get_group_id(1)] + get_num_groups(2);
}

kernel void mix(global int *output, constant int *weights, local int *scratch, char shift, double16 wide) {
  *output = look_up(weights, scratch) + look_up(table, scratch) + *counter_address + shift + wide.s3;
}

kernel void increment(global const int *restrict step) { counter += *step; }

__attribute__((noinline)) int report(int value, float3 position) {
  return printf("%d %v3hlf %s\n", value, position, value ? label : "none");
}

kernel void print(global int *output, int value, float3 position) {
  output[0] = report(value, position);
  output[1] = printf("end\n");
}
