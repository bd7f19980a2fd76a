isotone_test(cuda isotone_engine)
target_sources(cuda_test PRIVATE ../backend/programs.cpp)
