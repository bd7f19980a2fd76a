isotone_test(train isotone_train)
