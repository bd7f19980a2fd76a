isotone_library(train isotone_engine)
