isotone_test(tensor isotone_tensor)
