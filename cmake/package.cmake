# What an outside project builds against: the C API's header, and the files by which CMake and
# pkg-config find the library in lib/.

include(CMakePackageConfigHelpers)
write_basic_package_version_file(TensorFerryConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
configure_file(cmake/ferry.pc.in ferry.pc @ONLY)

install(FILES device_agents/c_api/ferry.h DESTINATION include)
install(FILES ${DLPACK_HEADERS}/dlpack/dlpack.h DESTINATION include/dlpack)
install(FILES cmake/TensorFerryConfig.cmake ${PROJECT_BINARY_DIR}/TensorFerryConfigVersion.cmake
        DESTINATION lib/cmake/TensorFerry)
install(FILES ${PROJECT_BINARY_DIR}/ferry.pc DESTINATION lib/pkgconfig)
