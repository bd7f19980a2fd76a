isotone_test(grammar isotone_grammar)
