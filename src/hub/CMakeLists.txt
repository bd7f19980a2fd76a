find_package(CURL 7.85 REQUIRED)
isotone_library(hub isotone_formats isotone_system ${CMAKE_DL_LIBS})
# Only the headers: see libcurl.h.
target_include_directories(isotone_hub SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
# A wheel carries its libraries, and the tool that gathers them sees only those that are linked.
if(ISOTONE_PYTHON)
  target_compile_definitions(isotone_hub PRIVATE ISOTONE_LINKS_CURL)
  target_link_libraries(isotone_hub PRIVATE CURL::libcurl)
endif()
