isotone_test(backend isotone_reference isotone_cpu isotone_cuda)

# A weak symbol built for one instruction set could be linked into code that runs on any processor.
add_test(NAME kernel_sets_share_no_code
  COMMAND ${CMAKE_NM} --defined-only --extern-only --demangle
          "$<FILTER:$<TARGET_OBJECTS:isotone_cpu>,INCLUDE,sets/(avx|neon)>"
  COMMAND_EXPAND_LISTS)
set_tests_properties(kernel_sets_share_no_code PROPERTIES FAIL_REGULAR_EXPRESSION " W ")
