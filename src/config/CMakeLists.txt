isotone_library(config isotone_base)
