isotone_test(server isotone_server)
