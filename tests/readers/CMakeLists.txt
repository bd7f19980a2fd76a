isotone_test(readers isotone_engine)
