isotone_test(cache isotone_cache)
