isotone_library(tensor isotone_system)
if(NOT ISOTONE_SANITIZE)
  # Conversions run at load. Both flags are needed to vectorise them, and neither changes a result.
  target_compile_options(isotone_tensor PRIVATE -O3 -fno-trapping-math)
endif()
