find_package(CURL 7.85 REQUIRED)
isotone_library(hub isotone_formats isotone_system ${CMAKE_DL_LIBS})
# Only the headers: see libcurl.h.
target_include_directories(isotone_hub SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
