isotone_library(engine
  isotone_config isotone_sampling isotone_schedule isotone_model isotone_text isotone_hub
  isotone_reference $<TARGET_NAME_IF_EXISTS:isotone_cpu>)
if(NOT TARGET isotone_cpu)
  set_source_files_properties(device.cpp PROPERTIES COMPILE_DEFINITIONS ISOTONE_REFERENCE_ONLY)
endif()
