# How a folder declares its library and its tests.

# Reading library headers is half the cost of a typical file, so they are compiled once for the
# libraries and once for the tests.
function(ferry_precompile name)
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/${name}.cc)
  # No absolute path enters the header, so checkouts in different places share ccache's entries.
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_precompile_headers(${name} PRIVATE <cmake/precompiled.h> ${ARGN})
endfunction()
ferry_precompile(ferry_headers)

# ferry_library(NAME SOURCES file... [PUBLIC dependency...] [PRIVATE dependency...])
# Headers are included by their path from the repository's root.
function(ferry_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  add_library(${name} STATIC ${ARG_SOURCES})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
  target_precompile_headers(${name} REUSE_FROM ferry_headers)
endfunction()

# ferry_hot_sources(file...): optimises files whose loops run over whole tensors.
function(ferry_hot_sources)
  # GCC 12 crashes on a header that was precompiled at another level.
  set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>
                                                 SKIP_PRECOMPILE_HEADERS ON)
endfunction()

# ferry_embed(LIBRARY FUNCTION FILE): a library in which `std::string_view ferry::FUNCTION()` gives
# the file's contents.
function(ferry_embed library function file)
  cmake_path(ABSOLUTE_PATH file)
  set(script ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
  add_custom_command(
    OUTPUT ${library}.cc
    COMMAND ${CMAKE_COMMAND} -DFUNCTION=${function} -DINPUT=${file} -DOUTPUT=${library}.cc -P ${script}
    DEPENDS ${file} ${script})
  add_library(${library} STATIC ${library}.cc)
endfunction()

# ferry_test(NAME SOURCES file... LIBRARIES dependency...): one GoogleTest program.
function(ferry_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_compile_options(${name} PRIVATE -O0)
  target_precompile_headers(${name} REUSE_FROM ferry_test_headers)
  target_link_libraries(${name} PRIVATE ${ARG_LIBRARIES} GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)
endfunction()
