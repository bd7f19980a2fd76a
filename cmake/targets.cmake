# isotone_library(NAME [libraries...]): the static library isotone_NAME, from every .cpp file in
# the current folder and below.
function(isotone_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(isotone_${name} STATIC ${sources})
  target_include_directories(isotone_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(isotone_${name} PUBLIC ${ARGN})
endfunction()

# isotone_test(NAME [libraries...]): the GoogleTest program NAME_test, from every .cpp file in the
# current folder and below. It runs in tests/, so fixtures have relative paths.
function(isotone_test name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_test ${sources})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  # Optimising test code would take longer than running it.
  target_compile_options(${name}_test PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests)
endfunction()
