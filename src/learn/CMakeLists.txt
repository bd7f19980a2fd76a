isotone_library(learn isotone_train)
