add_executable(ferry
  bench.cc
  bench_served.cc
  calibrate.cc
  compile.cc
  completion.cc
  console.cc
  devices.cc
  history.cc
  inputs.cc
  inspect.cc
  interrupt.cc
  jobs.cc
  main.cc
  models.cc
  ops.cc
  options.cc
  profile.cc
  publish.cc
  run.cc
  tokens.cc
  tune.cc)
target_link_libraries(ferry PRIVATE ferry_client ferry_images CLI11::CLI11)
target_precompile_headers(ferry REUSE_FROM ferry_headers)
# Parsing flags takes no time, and optimising CLI11 takes a lot.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)

if(NOT SKBUILD)
  install(TARGETS ferry)
endif()
