if(ISOTONE_CUDA)
  # Not REQUIRED: without it the build goes on, and --device cuda says what is missing.
  find_package(CUDAToolkit 12.3 QUIET)
endif()

if(CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE)
  message(STATUS "CUDA backend: ${CUDAToolkit_NVCC_EXECUTABLE}")
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/absent.cpp$")

  isotone_unite(sources)
  # The kernels are compiled once for each set. Later GPUs compile the Ampere set's PTX when they load it.
  function(compile_kernels unit name is_hopper targets)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}_${unit}.o)
    set(source ${CMAKE_CURRENT_SOURCE_DIR}/kernels/${unit}.cu)
    add_custom_command(OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d VERBATIM
      COMMENT "Building ${unit}.cu for ${name}"
      COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++20 -O2 --fmad=false
              --expt-relaxed-constexpr -Xcompiler=-fPIC -Xfatbin=-compress-all -I${PROJECT_SOURCE_DIR}/src
              -DISOTONE_HOPPER=${is_hopper} -gencode=${targets} -MD -MF ${object}.d -c ${source} -o ${object})
    set(sources ${sources} ${object} PARENT_SCOPE)
  endfunction()
  foreach(unit IN ITEMS kernel_set expert_kernels mixer_kernels adapter_kernels coded_kernels draft_kernels)
    compile_kernels(${unit} ampere 0 "arch=compute_80,code=[sm_80,compute_80]")
    compile_kernels(${unit} hopper 1 "arch=compute_90a,code=sm_90a")
  endforeach()

  add_library(isotone_cuda STATIC ${sources})
  # The static runtime looks for the driver when first called, so the program starts without one.
  target_link_libraries(isotone_cuda PRIVATE CUDA::cudart_static)
else()
  message(STATUS "CUDA backend: off")
  add_library(isotone_cuda STATIC absent.cpp cache_sizes.cpp footprint.cpp sizes.cpp)
endif()
target_link_libraries(isotone_cuda PUBLIC isotone_program)
