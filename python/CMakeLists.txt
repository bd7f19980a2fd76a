find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# nanobind's own sources are not held to this project's warnings.
set_directory_properties(PROPERTIES COMPILE_OPTIONS "")
nanobind_add_module(_native NB_SUPPRESS_WARNINGS native/module.cpp)
target_compile_options(_native PRIVATE ${ISOTONE_FLAGS})
target_link_libraries(_native PRIVATE isotone_c_api)
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)

install(TARGETS _native DESTINATION isotone)
install(TARGETS isotone DESTINATION ${SKBUILD_SCRIPTS_DIR})
