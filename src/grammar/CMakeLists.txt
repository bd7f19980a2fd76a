pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)
isotone_library(grammar isotone_text PkgConfig::UTF8PROC)
