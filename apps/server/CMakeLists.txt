find_package(Boost 1.74 CONFIG REQUIRED)

isotone_library(server isotone_learn isotone_system)
target_include_directories(isotone_server PUBLIC ${PROJECT_SOURCE_DIR}/apps PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(isotone_server PRIVATE Boost::headers)
if(ISOTONE_SANITIZE_THREADS)
  # The sanitizer cannot see a bare fence, and g++ warns of each. Asio's own lock orders its handlers.
  target_compile_definitions(isotone_server PRIVATE BOOST_ASIO_DISABLE_FENCED_BLOCK)
endif()

# The chat page is compiled in, so that the program needs no data beside it.
file(GLOB page_files CONFIGURE_DEPENDS page/*)
foreach(file IN LISTS page_files)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} digits HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${digits}")
  cmake_path(GET file FILENAME name)
  string(APPEND entries "{\"/${name}\", \"${bytes}\"sv},\n")
endforeach()
file(CONFIGURE OUTPUT page_files.inc CONTENT "@entries@" @ONLY)
