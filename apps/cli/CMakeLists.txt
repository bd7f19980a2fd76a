find_package(CLI11 REQUIRED)
pkg_check_modules(LIBEDIT REQUIRED IMPORTED_TARGET libedit)

# Optimising CLI11 takes far longer than it could ever save.
set_source_files_properties(parse.cpp PROPERTIES
  COMPILE_OPTIONS -O0 COMPILE_DEFINITIONS ISOTONE_VERSION="${PROJECT_VERSION}")
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
isotone_unite(sources)
add_executable(isotone ${sources})
target_link_libraries(isotone PRIVATE isotone_server isotone_convert CLI11::CLI11 PkgConfig::LIBEDIT)
