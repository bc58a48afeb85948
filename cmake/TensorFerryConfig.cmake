# find_package(TensorFerry) gives TensorFerry::runtime, which is shared, and from
# `make runtime` also TensorFerry::runtime_static.

if(TARGET TensorFerry::runtime)
  return()
endif()
get_filename_component(_ferry_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(TensorFerry::runtime SHARED IMPORTED)
set_target_properties(TensorFerry::runtime PROPERTIES
  IMPORTED_LOCATION "${_ferry_prefix}/lib/libferry.so.0"
  IMPORTED_SONAME libferry.so.0
  INTERFACE_INCLUDE_DIRECTORIES "${_ferry_prefix}/include")

if(EXISTS "${_ferry_prefix}/lib/libferry.a")
  add_library(TensorFerry::runtime_static STATIC IMPORTED)
  set_target_properties(TensorFerry::runtime_static PROPERTIES
    IMPORTED_LOCATION "${_ferry_prefix}/lib/libferry.a"
    INTERFACE_INCLUDE_DIRECTORIES "${_ferry_prefix}/include"
    INTERFACE_LINK_LIBRARIES m
    INTERFACE_LINK_OPTIONS LINKER:--gc-sections)
endif()

unset(_ferry_prefix)
