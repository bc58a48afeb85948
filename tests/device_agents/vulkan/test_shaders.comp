// The kernels of gpu/test_modules.h, to the interface of shader_abi.h. Each is built with its name,
// in capitals, defined. These are Vulkan's own:
//
//   wide    as increment, with 256 invocations
//   roomy   the same, through 16,400 bytes of shared memory
//   double  the same, in float64
//   count   y[i] = x[i], by a loop of so many trips

#version 450

#if defined(INCREMENT)
#define SIZE 1
#elif defined(WIDE)
#define SIZE 256
#else
#define SIZE 64
#endif

layout(local_size_x = SIZE) in;
layout(push_constant) uniform Constants { int first_task; };
layout(binding = 0) uniform Scalars { ivec4 scalars; };
layout(binding = 1) readonly buffer X { int x[]; };
layout(binding = 2) writeonly buffer Y { int y[]; };
#if defined(ADD) || defined(GATHER)
layout(binding = 3) readonly buffer Table { int table[]; };
#endif
#if defined(GATHER)
layout(binding = 4) writeonly buffer ErrorWord { uint error_word; };
#endif
#if defined(ROOMY)
shared ivec4 room[1025];
#endif

void main() {
  int i = (first_task + int(gl_WorkGroupID.x)) * SIZE + int(gl_LocalInvocationID.x);
  int count = scalars.x;
  int size = scalars.y;
  if (i >= count) return;
#if defined(ADD)
  y[i] = x[i] + (size == 0 ? 0 : table[i % size]);
#elif defined(GATHER)
  if (x[i] < 0) error_word = 1;
  if (x[i] >= size) error_word = 2;
  y[i] = table[clamp(x[i], 0, size - 1)];
#elif defined(ROOMY)
  room[gl_LocalInvocationID.x] = ivec4(x[i]);
  y[i] = room[gl_LocalInvocationID.x].w + 1;
#elif defined(DOUBLE)
  y[i] = int(double(x[i]) + 1.0lf);
#elif defined(COUNT)
  // The steps that it takes to count up to x[i], by a stride that the driver cannot know is 1.
  int trips = 0;
  for (int at = 0; at < x[i]; at += size) ++trips;
  y[i] = trips;
#else
  y[i] = x[i] + 1;
#endif
}
