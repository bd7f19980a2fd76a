cmake_minimum_required(VERSION 3.25)
project(isotone VERSION 0.1.0 LANGUAGES CXX)

option(ISOTONE_TESTS "Build the tests" ON)
option(ISOTONE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(ISOTONE_WERROR "Treat warnings as errors" OFF)

include(cmake/options.cmake)
include(cmake/targets.cmake)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
if(ISOTONE_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
endif()

# One target a folder, lowest level first. A folder links only folders listed before it.
foreach(folder IN ITEMS
    src/base src/system
    src/tensor src/text src/cache src/config
    src/formats src/hub src/program src/sampling src/schedule
    src/model src/backend/reference src/backend/cpu src/backend/cuda
    src/engine
    apps/cli)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

if(ISOTONE_TESTS)
  add_subdirectory(tests)
endif()
