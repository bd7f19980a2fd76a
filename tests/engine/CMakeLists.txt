isotone_test(engine isotone_engine)

# The example in docs/api.md is compiled and run as it stands there.
set(page ${PROJECT_SOURCE_DIR}/docs/api.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
file(READ ${page} text)
string(REGEX MATCH "```cpp\n([^`]*)```" text "${text}")
file(CONFIGURE OUTPUT api_example.cpp CONTENT "${CMAKE_MATCH_1}" @ONLY)
add_executable(api_example ${CMAKE_CURRENT_BINARY_DIR}/api_example.cpp)
target_link_libraries(api_example PRIVATE isotone_engine)
add_test(NAME api_example COMMAND api_example fixtures/llama WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests)
