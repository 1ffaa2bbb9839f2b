cmake_minimum_required(VERSION 3.24)
project(einjit_example LANGUAGES CXX)

find_package(einjit REQUIRED)

add_executable(example example.cpp)
target_link_libraries(example PRIVATE einjit::einjit)
