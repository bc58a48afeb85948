/* Runs a module once through the embedded runtime, on files of raw elements:
 *
 *   run_module MODULE.ferry [SYMBOL=SIZE]... INPUT... OUTPUT...
 *
 * With the module alone, it lists the inputs and outputs. The exit status is a FerryCode. */

#include <ferry.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(FerryError* error) {
  if (error == NULL) return;
  fprintf(stderr, "error: %s\n", ferry_error_message(error));
  const FerryCode code = ferry_error_code(error);
  ferry_error_free(error);
  exit(code);
}

static void fail(const char* message, const char* subject) {
  fprintf(stderr, "error: %s %s\n", message, subject);
  exit(FERRY_INVALID_ARGUMENT);
}

static void* allocate(uint64_t count, size_t size) {
  void* memory = count < PTRDIFF_MAX ? calloc(count + 1, size) : NULL;
  if (memory == NULL) fail("out of", "memory");
  return memory;
}

static void print(const char* side, const FerryTensorInfo* info) {
  printf("%s %s: %d-bit [", side, info->name, info->dtype.bits);
  for (int axis = 0; axis < info->ndim; ++axis) {
    if (axis > 0) putchar(',');
    if (info->symbols[axis] != NULL) {
      fputs(info->symbols[axis], stdout);
    } else {
      printf("%" PRId64, info->shape[axis]);
    }
  }
  puts("]");
}

/* The SIZE of the argument SYMBOL=SIZE. */
static int64_t size_of(const char* symbol, char** arguments) {
  const size_t length = strlen(symbol);
  for (; *arguments != NULL; ++arguments) {
    if (strncmp(*arguments, symbol, length) == 0 && (*arguments)[length] == '=') {
      return strtoll(*arguments + length + 1, NULL, 10);
    }
  }
  fail("give a SYMBOL=SIZE for", symbol);
  return 0;
}

/* Its shape and data are still to be filled in. */
static DLTensor new_tensor(const FerryTensorInfo* info) {
  const DLTensor tensor = {.device = {kDLCPU, 0},
                           .ndim = info->ndim,
                           .dtype = info->dtype,
                           .shape = allocate(info->ndim, sizeof(int64_t))};
  return tensor;
}

static uint64_t bytes_of(const DLTensor* tensor) {
  uint64_t bytes = tensor->dtype.bits / 8;
  for (int axis = 0; axis < tensor->ndim; ++axis) bytes *= tensor->shape[axis];
  return bytes;
}

static void read_tensor(DLTensor* tensor, const char* path) {
  const uint64_t bytes = bytes_of(tensor);
  tensor->data = allocate(bytes, 1);
  FILE* file = fopen(path, "rb");
  if (file == NULL) fail("cannot read", path);
  if (fread(tensor->data, 1, bytes + 1, file) != bytes)
    fail("the input's size is not that of", path);
  fclose(file);
}

static void write_tensor(const DLTensor* tensor, const char* path) {
  FILE* file = fopen(path, "wb");
  const uint64_t bytes = bytes_of(tensor);
  if (file == NULL || fwrite(tensor->data, 1, bytes, file) != bytes || fclose(file) != 0) {
    fail("cannot write", path);
  }
}

static void run(FerryModel* model, char** arguments, char** files) {
  const size_t input_count = ferry_input_count(model);
  const size_t output_count = ferry_output_count(model);
  DLTensor* inputs = allocate(input_count + output_count, sizeof(DLTensor));
  DLTensor* outputs = inputs + input_count;
  for (size_t i = 0; i < input_count; ++i) {
    const FerryTensorInfo* info = ferry_input(model, i);
    inputs[i] = new_tensor(info);
    for (int axis = 0; axis < info->ndim; ++axis) {
      const char* symbol = info->symbols[axis];
      inputs[i].shape[axis] = symbol != NULL ? size_of(symbol, arguments) : info->shape[axis];
    }
  }
  for (size_t i = 0; i < output_count; ++i) {
    outputs[i] = new_tensor(ferry_output(model, i));
    check(ferry_output_shape(model, inputs, input_count, i, outputs[i].shape));
    outputs[i].data = allocate(bytes_of(&outputs[i]), 1);
  }

  for (size_t i = 0; i < input_count; ++i) read_tensor(&inputs[i], files[i]);
  check(ferry_run(model, inputs, input_count, outputs, output_count));
  for (size_t i = 0; i < output_count; ++i) write_tensor(&outputs[i], files[input_count + i]);

  for (size_t i = 0; i < input_count + output_count; ++i) {
    free(inputs[i].shape);
    free(inputs[i].data);
  }
  free(inputs);
}

int main(int argc, char** argv) {
  if (argc < 2) fail("usage: run_module MODULE.ferry", "[SYMBOL=SIZE]... INPUT... OUTPUT...");
  FerryOptions options = FERRY_DEFAULT_OPTIONS;
  options.spin_microseconds = 200;
  FerryModel* model = NULL;
  check(ferry_load_file(argv[1], &options, &model));

  printf("%s, %d thread(s)\n", ferry_target(model), ferry_threads(model));
  for (size_t i = 0; i < ferry_input_count(model); ++i) print("input", ferry_input(model, i));
  for (size_t i = 0; i < ferry_output_count(model); ++i) print("output", ferry_output(model, i));

  const int files = (int)(ferry_input_count(model) + ferry_output_count(model));
  if (argc > 2 && argc - 2 < files) fail("give a file for each input and output of", argv[1]);
  if (argc > 2) run(model, argv + 2, argv + argc - files);
  ferry_model_free(model);
  return 0;
}
