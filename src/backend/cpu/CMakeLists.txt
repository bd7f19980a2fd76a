# Each file in sets/ is the same kernels, built for one instruction set. They are optimised in every
# kind of build: a function left out of line could be shared with code for another set.
function(kernel_set file)
  set(level $<IF:$<BOOL:${ISOTONE_SANITIZE}>,-O1,-O2>)
  set_source_files_properties(sets/${file} PROPERTIES COMPILE_OPTIONS "${level};${ARGN}")
endfunction()

kernel_set(portable.cpp)
kernel_set(portable_training.cpp)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
  kernel_set(avx2.cpp ${avx2})
  kernel_set(avx512_vnni.cpp ${avx512})
  kernel_set(avx512_bf16.cpp ${avx512} -mavx512bf16)
  kernel_set(avx2_training.cpp ${avx2})
  kernel_set(avx512_training.cpp ${avx512})
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  kernel_set(neon.cpp -march=armv8.2-a+dotprod)
  kernel_set(neon_training.cpp -march=armv8.2-a+dotprod)
endif()

isotone_library(cpu isotone_program)
