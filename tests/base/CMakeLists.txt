isotone_test(base isotone_system)
