cmake_minimum_required(VERSION 3.25)
project(isotone VERSION 0.1.0 LANGUAGES CXX DESCRIPTION "Runs open language models on one CPU or GPU")

option(ISOTONE_TESTS "Build the tests" ON)
option(ISOTONE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(ISOTONE_SANITIZE_THREADS "Build with ThreadSanitizer" OFF)
option(ISOTONE_FUZZ "Build the fuzzer, which needs clang" OFF)
option(ISOTONE_WERROR "Treat warnings as errors" OFF)
option(ISOTONE_CUDA "Build the CUDA backend if nvcc is found" ON)
option(ISOTONE_PYTHON "Build the Python module in place of the shared library, as pip does" OFF)
option(ISOTONE_KERNELS_ONLY "Build only the CPU backends and their tests, for cross-compiling" OFF)

include(cmake/options.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

# One target a folder, lowest level first. A folder links only folders listed before it.
set(folders
    src/base src/system
    src/tensor src/text src/cache src/config
    src/formats src/grammar src/hub src/program src/sampling src/schedule
    src/model src/backend/reference src/backend/cpu src/backend/cuda
    src/engine src/convert src/train src/learn src/c_api
    apps/server apps/cli bench)
if(ISOTONE_KERNELS_ONLY)
  set(folders src/base src/system src/tensor src/cache src/program src/backend/reference src/backend/cpu
      src/backend/cuda bench)
  set(ISOTONE_CUDA OFF)
endif()
foreach(folder IN LISTS folders)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

if(ISOTONE_PYTHON)
  add_subdirectory(python)
elseif(NOT ISOTONE_KERNELS_ONLY)
  include(cmake/install.cmake)
endif()

if(ISOTONE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
