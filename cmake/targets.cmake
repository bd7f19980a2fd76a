# Replaces the .cpp files in the list named `variable` by one file for each folder, which includes them all
# and compiles several times as fast. So no two files of a folder may define the same name. Unlike CMake's
# own unity files these have relative paths, so checkouts share ccache's results. The folders named in
# ISOTONE_JOINED_FOLDERS count as the current one.
function(isotone_unite variable)
  foreach(source IN LISTS ${variable})
    cmake_path(ABSOLUTE_PATH source)
    get_source_file_property(options ${source} COMPILE_OPTIONS)
    if(options OR NOT source MATCHES "\\.cpp$")
      list(APPEND result ${source})
      continue()
    endif()
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME name)
    if(name IN_LIST ISOTONE_JOINED_FOLDERS)
      cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME name)
    endif()
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    list(APPEND names ${name})
    string(APPEND text_${name} "#include \"${source}\"\n")
  endforeach()
  list(REMOVE_DUPLICATES names)
  foreach(name IN LISTS names)
    file(CONFIGURE OUTPUT all_${name}.cpp CONTENT "@text_${name}@" @ONLY)
    list(APPEND result ${CMAKE_CURRENT_BINARY_DIR}/all_${name}.cpp)
  endforeach()
  set(${variable} ${result} PARENT_SCOPE)
endfunction()

# isotone_library(NAME [libraries...]): the static library isotone_NAME, from every .cpp file in
# the current folder and below.
function(isotone_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  isotone_unite(sources)
  add_library(isotone_${name} STATIC ${sources})
  target_include_directories(isotone_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(isotone_${name} PUBLIC ${ARGN})
endfunction()

# isotone_test(NAME [libraries...]): the GoogleTest program NAME_test, from every .cpp file in the
# current folder and below. It runs in tests/, so fixtures have relative paths.
function(isotone_test name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  isotone_unite(sources)
  add_executable(${name}_test ${sources})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  # Optimising test code would take longer than running it.
  target_compile_options(${name}_test PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests)
endfunction()
