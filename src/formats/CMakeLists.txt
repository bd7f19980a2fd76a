find_package(OpenSSL REQUIRED COMPONENTS Crypto)
isotone_library(formats isotone_tensor OpenSSL::Crypto)
