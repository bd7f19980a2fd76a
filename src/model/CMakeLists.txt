isotone_library(model isotone_formats isotone_program isotone_text)

# The family files are compiled in, so that the program needs no data beside it.
file(GLOB_RECURSE family_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/families
     ${PROJECT_SOURCE_DIR}/families/*.json)
foreach(file IN LISTS family_files)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/families/${file})
  file(READ ${PROJECT_SOURCE_DIR}/families/${file} text)
  cmake_path(REMOVE_EXTENSION file LAST_ONLY OUTPUT_VARIABLE name)
  string(APPEND entries "{\"${name}\", R\"json(${text})json\"},\n")
endforeach()
file(CONFIGURE OUTPUT family_files.inc CONTENT "@entries@" @ONLY)
target_include_directories(isotone_model PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
