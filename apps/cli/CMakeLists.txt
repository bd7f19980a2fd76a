find_package(CLI11 REQUIRED)
pkg_check_modules(LIBEDIT REQUIRED IMPORTED_TARGET libedit)

# Optimising CLI11 takes far longer than it could ever save.
add_library(isotone_parse STATIC parse.cpp)
target_compile_options(isotone_parse PRIVATE -O0)
target_compile_definitions(isotone_parse PRIVATE ISOTONE_VERSION="${PROJECT_VERSION}")
target_link_libraries(isotone_parse PRIVATE isotone_server CLI11::CLI11)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/parse\\.cpp$")
isotone_unite(sources)
add_executable(isotone ${sources})
target_link_libraries(isotone PRIVATE isotone_server isotone_convert PkgConfig::LIBEDIT)

# The linker keeps the first copy of a template that it meets, and std::string is one. So the unoptimised code
# must come after every library, or tokenizing and parsing run at half their speed.
set(parse_library ${CMAKE_CURRENT_BINARY_DIR}/libisotone_parse.a)
string(APPEND CMAKE_CXX_STANDARD_LIBRARIES " \"${parse_library}\"")
add_dependencies(isotone isotone_parse)
set_property(TARGET isotone APPEND PROPERTY LINK_DEPENDS ${parse_library})

if(CMAKE_CROSSCOMPILING OR ISOTONE_SANITIZE OR ISOTONE_SANITIZE_THREADS)
  return()
endif()
include(GNUInstallDirs)
if(ISOTONE_PYTHON)
  set(CMAKE_INSTALL_DATADIR ${SKBUILD_DATA_DIR}/share)
endif()
function(install_completions shell folder name)
  add_custom_command(TARGET isotone POST_BUILD BYPRODUCTS ${name} COMMAND isotone completions ${shell} > ${name})
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name} DESTINATION ${CMAKE_INSTALL_DATADIR}/${folder})
endfunction()
install_completions(bash bash-completion/completions isotone.bash)
install_completions(zsh zsh/vendor-completions _isotone)
install_completions(fish fish/vendor_completions.d isotone.fish)
