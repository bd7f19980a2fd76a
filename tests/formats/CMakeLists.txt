isotone_test(formats isotone_formats)
