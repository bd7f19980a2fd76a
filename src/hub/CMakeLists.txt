find_package(CURL 7.85 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
isotone_library(hub isotone_system CURL::libcurl OpenSSL::Crypto)
