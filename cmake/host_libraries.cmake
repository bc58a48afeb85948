# The system's libraries that the device's side needs too. cmake/device/ gives the same names to
# static ones.

find_package(absl CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(Protobuf REQUIRED)
find_package(ZLIB REQUIRED)

# libzip's own CMake package fails where its command-line tools are not installed.
find_package(PkgConfig REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)
add_library(libzip::zip ALIAS PkgConfig::libzip)
pkg_check_modules(libseccomp REQUIRED IMPORTED_TARGET libseccomp)
