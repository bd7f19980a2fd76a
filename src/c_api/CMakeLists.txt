isotone_library(c_api isotone_train)
target_compile_definitions(isotone_c_api PRIVATE ISOTONE_VERSION="${PROJECT_VERSION}")
