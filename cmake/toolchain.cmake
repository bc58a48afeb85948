# Language level, warnings, and the tools that keep builds quick.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Executables get the libraries' flag too, so that they can share precompiled headers.
set(CMAKE_CXX_COMPILE_OPTIONS_PIE ${CMAKE_CXX_COMPILE_OPTIONS_PIC})
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# The time of a run is spent in generated kernels, so -O1 costs users little and builds much
# sooner. The few files with hot loops ask for more with ferry_hot_sources().
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")

# Every file gets -pthread, as some must, so that all can share precompiled headers.
add_compile_options(-pthread -Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare)

if(FERRY_SANITIZE)
  add_compile_options(-fsanitize=${FERRY_SANITIZE} -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=${FERRY_SANITIZE})
endif()
# Later versions name some templates otherwise than GCC, which built the system's libraries.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,Clang>:-fclang-abi-compat=17>)

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # The base directory lets checkouts in different places share one cache. The rest lets it cache
  # files that use a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
      CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>)
endif()

find_program(MOLD mold)
if(MOLD AND NOT CMAKE_CROSSCOMPILING)
  add_link_options(-fuse-ld=mold)
endif()
