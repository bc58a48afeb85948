ferry_library(ferry_runtime
  SOURCES
    cpu/cpu_device.cc
    cpu/huge_pages.cc
    cpu/shared_object.cc
    cpu/thread_pool.cc
    runtime/arena.cc
    runtime/bench.cc
    runtime/devices.cc
    runtime/local_executable.cc
    runtime/plan.cc
    runtime/program.cc
    runtime/selector.cc
    runtime/signature.cc
    runtime/statistics.cc
    runtime/variant.cc
    runtime/watchdog.cc
  PUBLIC ferry_common
  PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
ferry_hot_sources(cpu/thread_pool.cc runtime/arena.cc)

add_subdirectory(agent)
