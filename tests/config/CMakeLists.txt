isotone_test(config isotone_config)
