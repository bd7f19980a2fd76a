isotone_library(system isotone_base)
