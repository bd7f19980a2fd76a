pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
isotone_library(cache isotone_base isotone_system PkgConfig::XXHASH)
