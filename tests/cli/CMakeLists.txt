isotone_test(cli nlohmann_json::nlohmann_json)
add_dependencies(cli_test isotone)
target_compile_definitions(cli_test PRIVATE ISOTONE_PROGRAM="$<TARGET_FILE:isotone>")
