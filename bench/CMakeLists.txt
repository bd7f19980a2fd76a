add_executable(ceilings EXCLUDE_FROM_ALL ceilings.cpp)
target_link_libraries(ceilings PRIVATE isotone_system)

if(NOT ISOTONE_KERNELS_ONLY)
  add_executable(masks EXCLUDE_FROM_ALL masks.cpp)
  target_link_libraries(masks PRIVATE isotone_grammar isotone_model)
endif()
