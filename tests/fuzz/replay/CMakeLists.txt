isotone_test(fuzz fuzz_targets)
