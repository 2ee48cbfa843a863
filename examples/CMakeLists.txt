# A project of its own, for an installed libptscope. ptscope's build includes it too.
cmake_minimum_required(VERSION 3.16)
project(ptscope_examples C)

if(NOT TARGET ptscope::ptscope)
  find_package(ptscope REQUIRED)
endif()

add_executable(calls calls.c)
target_link_libraries(calls PRIVATE ptscope::ptscope)

add_executable(count count.c)
target_link_libraries(count PRIVATE ptscope::static)
