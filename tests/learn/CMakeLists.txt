isotone_test(learn isotone_learn)
