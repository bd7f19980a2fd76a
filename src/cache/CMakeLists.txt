isotone_library(cache isotone_base)
