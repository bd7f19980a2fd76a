# Compiler settings for every target.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Relative paths let checkouts in different folders share results.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()

# A contracted multiply-add rounds differently, so every fused one is written out.
set(ISOTONE_FLAGS -ffp-contract=off -fno-math-errno -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(ISOTONE_WERROR)
  list(APPEND ISOTONE_FLAGS -Werror)
endif()
if(ISOTONE_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  set(CMAKE_CXX_FLAGS_RELEASE "-O0 -g1")
elseif(ISOTONE_SANITIZE_THREADS)
  set(sanitizers -fsanitize=thread)
  set(CMAKE_CXX_FLAGS_RELEASE "-O0 -g1")
elseif(ISOTONE_FUZZ)
  # The assertions catch an index past a vector's size but within its capacity, and an empty optional.
  set(sanitizers -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1")
endif()
list(APPEND ISOTONE_FLAGS ${sanitizers})
add_link_options(${sanitizers})
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${ISOTONE_FLAGS}>")
