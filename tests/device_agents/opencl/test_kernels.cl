// The kernels of gpu/test_modules.h, to the interface of kernel_abi.h. There are no more, as PoCL
// takes a while over each.

#define BUFFER(name) global uchar* name##_base, uint name##_offset
#define AT(name, index) ((global int*)(name##_base + name##_offset))[index]
#define ELEMENT (first_task * (int)get_local_size(0) + (int)get_global_id(0))

kernel void increment(BUFFER(x), BUFFER(y), int first_task, int count, int size) {
  if (ELEMENT < count) AT(y, ELEMENT) = AT(x, ELEMENT) + 1;
}

kernel void add(BUFFER(x), BUFFER(y), BUFFER(table), int first_task, int count, int size) {
  const int i = ELEMENT;
  if (i < count) AT(y, i) = AT(x, i) + (size == 0 ? 0 : AT(table, i % size));
}

kernel void gather(BUFFER(x), BUFFER(y), BUFFER(table), BUFFER(error_word), int first_task,
                   int count, int size) {
  const int i = ELEMENT;
  if (i >= count) return;
  if (AT(x, i) < 0) AT(error_word, 0) = 1;
  if (AT(x, i) >= size) AT(error_word, 0) = 2;
  AT(y, i) = AT(table, clamp(AT(x, i), 0, size - 1));
}
