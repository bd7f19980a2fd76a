isotone_test(c_api isotone_c_api nlohmann_json::nlohmann_json)

if(NOT ISOTONE_SANITIZE AND NOT ISOTONE_PYTHON)
  add_test(NAME installed COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/installed.sh ${PROJECT_BINARY_DIR}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endif()
