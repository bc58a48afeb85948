# cmake -S examples/embedded -B example -DCMAKE_PREFIX_PATH=$PWD/dist/x86-64 && cmake --build example
cmake_minimum_required(VERSION 3.16)
project(RunModule C)

find_package(TensorFerry CONFIG REQUIRED)
add_executable(run_module run_module.c)
if(TARGET TensorFerry::runtime_static)
  target_link_libraries(run_module PRIVATE TensorFerry::runtime_static)
else()
  target_link_libraries(run_module PRIVATE TensorFerry::runtime)
endif()
