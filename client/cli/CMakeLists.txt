add_executable(ferry
  bench.cc
  compile.cc
  console.cc
  devices.cc
  inputs.cc
  inspect.cc
  interrupt.cc
  main.cc
  ops.cc
  options.cc
  run.cc)
target_link_libraries(ferry PRIVATE ferry_client ferry_images CLI11::CLI11)
target_precompile_headers(ferry REUSE_FROM ferry_headers)

if(NOT SKBUILD)
  install(TARGETS ferry)
endif()
