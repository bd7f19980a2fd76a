isotone_test(convert isotone_convert)
