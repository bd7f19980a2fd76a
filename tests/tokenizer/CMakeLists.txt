isotone_test(tokenizer isotone_text)
