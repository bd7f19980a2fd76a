isotone_test(engine isotone_engine)
