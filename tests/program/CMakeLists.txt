isotone_test(program isotone_program)
