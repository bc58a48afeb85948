#include "device_agents/opencl/api.h"

#include "device_agents/gpu/library.h"

namespace ferry::opencl {

Api Api::Load() {
  const DriverLibrary library("libOpenCL.so.1", "the loader",
                              "install it (on Debian, ocl-icd-libopencl1)");
  Api api;
#define FERRY_FIND(name) library.Find(api.name, {#name});
  FERRY_OPENCL_FUNCTIONS(FERRY_FIND)
#undef FERRY_FIND
  return api;
}

void Check(cl_int result, const char* doing) {
  switch (result) {
    case CL_SUCCESS: return;
    case CL_OUT_OF_HOST_MEMORY:
    case CL_MEM_OBJECT_ALLOCATION_FAILURE: throw OutOfDeviceMemory("OpenCL", doing);
    // Drivers give the first for a kernel's fault as well as for a lack of memory.
    case CL_OUT_OF_RESOURCES:
    case CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST:
      throw DriverError(absl::StatusCode::kAborted,
                        absl::StrFormat("the OpenCL device failed with error %d while %s, as "
                                        "happens when a kernel faults or memory runs out; try "
                                        "again, or use smaller inputs",
                                        result, doing));
    default:
      throw DriverError(
          absl::StatusCode::kInternal,
          absl::StrFormat("the OpenCL driver failed with error %d while %s", result, doing));
  }
}

}  // namespace ferry::opencl
