if(ISOTONE_KERNELS_ONLY)
  # The backends need this file alone, and it needs no xxHash.
  add_library(isotone_cache STATIC expert_residency.cpp)
  target_link_libraries(isotone_cache PUBLIC isotone_base)
  return()
endif()
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
isotone_library(cache isotone_base isotone_system PkgConfig::XXHASH)
