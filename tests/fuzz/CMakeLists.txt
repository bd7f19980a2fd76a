# Any compiler builds fuzz_test, which replays the targets' seeds. Only the fuzz preset links the fuzzer.
file(GLOB targets CONFIGURE_DEPENDS targets/*.cpp)
file(GLOB hooks CONFIGURE_DEPENDS fuzzer/*.cpp)
isotone_unite(targets)
isotone_unite(hooks)
add_library(fuzz_targets STATIC ${targets})
target_include_directories(fuzz_targets PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(fuzz_targets PUBLIC isotone_server)
target_compile_options(fuzz_targets PRIVATE -O0)

# Listed in every build, for clang-tidy.
add_executable(fuzzer EXCLUDE_FROM_ALL ${hooks})
target_link_libraries(fuzzer PRIVATE fuzz_targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer -Wl,--wrap=mmap,--wrap=munmap)

if(ISOTONE_FUZZ)
  # Tracing would slow these down, and tell the fuzzer nothing about a parser.
  foreach(target IN ITEMS fuzzer fuzz_targets isotone_cpu isotone_reference isotone_sampling isotone_tensor
          isotone_train)
    target_compile_options(${target} PRIVATE -fno-sanitize=fuzzer-no-link)
  endforeach()
  # The kernels take long to compile with a sanitizer, and the reference backend stands in for them.
  file(GLOB kernels ${PROJECT_SOURCE_DIR}/src/backend/cpu/sets/*.cpp)
  set_property(SOURCE ${kernels} TARGET_DIRECTORY isotone_cpu APPEND PROPERTY COMPILE_OPTIONS -O1 -fno-sanitize=all)
else()
  add_subdirectory(replay)
endif()
