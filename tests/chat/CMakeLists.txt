isotone_test(chat isotone_engine)
