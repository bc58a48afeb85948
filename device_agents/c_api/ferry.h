/* TensorFerry's embedded runtime: loads a .ferry module, and runs it on the caller's own buffers.
 * This is public: a program written against one release works with every later one.
 *
 * A function that can fail returns NULL if it succeeds, and otherwise an error for the caller to
 * free. Nothing here prints, exits, throws or installs a signal handler. Any function may be called
 * from any thread; the runs of one model take turns.
 *
 * A module is native code, which runs in this process. Load only modules that you trust. */

#ifndef FERRY_H
#define FERRY_H

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FERRY_API __attribute__((visibility("default")))

/* "MAJOR.MINOR.PATCH". */
FERRY_API const char* ferry_version(void);

typedef struct FerryError FerryError;

/* Later releases may add more. The numbers are gRPC's. */
typedef enum FerryCode {
  FERRY_OK = 0,
  FERRY_INVALID_ARGUMENT = 3,    /* A wrong option or tensor, or a damaged module. */
  FERRY_NOT_FOUND = 5,           /* No such file or device. */
  FERRY_RESOURCE_EXHAUSTED = 8,  /* Too little memory or address space, or too many threads. */
  FERRY_FAILED_PRECONDITION = 9, /* The device can run none of the module's targets. */
  FERRY_UNIMPLEMENTED = 12,      /* The module is of a newer format. */
  FERRY_INTERNAL = 13            /* A failure of the system or a driver, or a bug. */
} FerryCode;

/* Each of these also takes NULL. A message says what is wrong and what to do, and lives as long as
 * its error. */
FERRY_API FerryCode ferry_error_code(const FerryError* error);
FERRY_API const char* ferry_error_message(const FerryError* error);
FERRY_API void ferry_error_free(FerryError* error);

/* Start from FERRY_DEFAULT_OPTIONS, since later releases may add fields. */
typedef struct FerryOptions {
  /* sizeof(FerryOptions). */
  size_t size;
  /* "cpu", or in a runtime that was built with GPUs also "vulkan", "cuda:1" and so on. NULL is
   * "cpu". */
  const char* device;
  /* The cores that runs are kept to: "big", "little", "all", or a list such as "0-3,6". NULL is
   * "big", which is all of them where they are alike. The calling thread does its share of a run on
   * these cores, and then gets its own back. */
  const char* cores;
  /* With the calling thread. 0 is one for each of the cores. */
  int32_t threads;
  /* How long an idle thread spins before it sleeps. 0 saves the most power, and costs tens of
   * microseconds a kernel. A negative time is the default, 2000. */
  int32_t spin_microseconds;
} FerryOptions;

#define FERRY_DEFAULT_OPTIONS {sizeof(FerryOptions), NULL, NULL, 0, -1}

typedef struct FerryModel FerryModel;

/* Each checks the module for damage, and loads the best of its targets that the device can run.
 * `options` may be NULL. The file or the memory is not needed afterwards. Memory that is not
 * aligned to 64 bytes costs a passing copy. On failure `*model` is NULL. */
FERRY_API FerryError* ferry_load_file(const char* path, const FerryOptions* options,
                                      FerryModel** model);
FERRY_API FerryError* ferry_load_memory(const void* data, size_t size, const FerryOptions* options,
                                        FerryModel** model);
/* Ends the model's threads. No other call on it may be in progress. Also takes NULL. */
FERRY_API void ferry_model_free(FerryModel* model);

/* DLPack's code for bool, which its older headers lack. A bool has 8 bits. */
#define FERRY_DL_BOOL 6

typedef struct FerryTensorInfo {
  const char* name;
  DLDataType dtype;
  int32_t ndim;
  /* -1 where the size is symbolic. */
  const int64_t* shape;
  /* There, the symbol or the expression: "batch", "2*length". NULL elsewhere. */
  const char* const* symbols;
} FerryTensorInfo;

/* What these return lives as long as the model. An index past the last gives NULL. */
FERRY_API size_t ferry_input_count(const FerryModel* model);
FERRY_API size_t ferry_output_count(const FerryModel* model);
FERRY_API const FerryTensorInfo* ferry_input(const FerryModel* model, size_t index);
FERRY_API const FerryTensorInfo* ferry_output(const FerryModel* model, size_t index);
/* The target that was loaded: "aarch64:cortex-a76". */
FERRY_API const char* ferry_target(const FerryModel* model);
/* 0 on a GPU. */
FERRY_API int32_t ferry_threads(const FerryModel* model);

/* Writes to `shape` the `ndim` sizes that an output has for these inputs, whose `data` it ignores.
 * It fails if one depends on data, as those with a # in their symbols do: use ferry_evaluate(). */
FERRY_API FerryError* ferry_output_shape(const FerryModel* model, const DLTensor* inputs,
                                         size_t input_count, size_t index, int64_t* shape);

/* Runs the model once. There is a tensor for each input and output, in order. Each is in the CPU's
 * memory, dense in row-major order, and aligned to its element; 64 bytes is faster. An output
 * overlaps no other tensor. On a CPU none is copied. After a failure the outputs' contents mean
 * nothing, and the model can run again. */
FERRY_API FerryError* ferry_run(FerryModel* model, const DLTensor* inputs, size_t input_count,
                                const DLTensor* outputs, size_t output_count);

/* The outputs of one run, in memory that the runtime took. */
typedef struct FerryResults FerryResults;

/* As ferry_run(), but the runtime makes the outputs, so their shapes may depend on data. The caller
 * frees `*results`, which need neither the inputs nor the model, and which later runs leave alone.
 * On failure `*results` is NULL. */
FERRY_API FerryError* ferry_evaluate(FerryModel* model, const DLTensor* inputs, size_t input_count,
                                     FerryResults** results);
/* An output, dense in the CPU's memory, which lives as long as `results`. The `data` of one with no
 * elements may be NULL. An index past the last gives NULL. */
FERRY_API const DLTensor* ferry_result(const FerryResults* results, size_t index);
/* Also takes NULL. */
FERRY_API void ferry_results_free(FerryResults* results);

#ifdef __cplusplus
}
#endif

#endif
