isotone_test(jinja isotone_text)
