isotone_test(hub isotone_hub)
