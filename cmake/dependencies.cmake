# The libraries that many folders use. A folder finds those that only it needs.

find_package(Threads REQUIRED)

if(NOT ISOTONE_KERNELS_ONLY)
  find_package(fmt REQUIRED)
  find_package(nlohmann_json REQUIRED)
  find_package(PkgConfig REQUIRED)
  if(ISOTONE_TESTS)
    find_package(GTest REQUIRED)
  endif()
  return()
endif()

# No compiled library is linked, so a cross build needs no packages of the target's architecture.
# Debian's cross compilers search /usr/include last, and find these headers there.
add_library(fmt::fmt INTERFACE IMPORTED)
target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
add_library(nlohmann_json::nlohmann_json INTERFACE IMPORTED)
if(ISOTONE_TESTS)
  set(INSTALL_GTEST OFF CACHE BOOL "")
  add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL SYSTEM)
  foreach(library IN ITEMS gtest gtest_main gmock)
    target_compile_options(${library} PRIVATE -O0 -w)
  endforeach()
endif()
