find_package(CURL 7.85 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
isotone_library(hub isotone_system OpenSSL::Crypto ${CMAKE_DL_LIBS})
# Only the headers: see libcurl.h.
target_include_directories(isotone_hub SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
