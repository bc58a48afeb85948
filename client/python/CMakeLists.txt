# The Python package. It is built if the interpreter (-DPython_EXECUTABLE=...) has nanobind.

find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
find_package(nanobind CONFIG QUIET)
if(NOT nanobind_FOUND)
  message(STATUS "Leaving out the Python package: found no Python with its headers and nanobind")
  return()
endif()

set(package ${PROJECT_BINARY_DIR}/python/ferry)
nanobind_add_module(ferry_python NB_SUPPRESS_WARNINGS convert.cc graphs.cc native.cc quantise.cc)
set_target_properties(ferry_python PROPERTIES OUTPUT_NAME _native
                                              LIBRARY_OUTPUT_DIRECTORY ${package})
target_link_libraries(ferry_python PRIVATE ferry_client)
# What static libraries hold stays private, as other packages bring their own ONNX and protobuf.
target_link_options(ferry_python PRIVATE LINKER:--exclude-libs,ALL)

if(SKBUILD)
  install(TARGETS ferry_python LIBRARY DESTINATION ferry)
  install(TARGETS ferry ferry-agent ferry-server RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  # With links to the sources beside the extension, PYTHONPATH=build/python finds the package.
  file(MAKE_DIRECTORY ${package})
  file(GLOB sources CONFIGURE_DEPENDS ferry/*.py ferry/*.pyi ferry/py.typed)
  foreach(source IN LISTS sources)
    cmake_path(GET source FILENAME name)
    file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
  endforeach()
endif()
