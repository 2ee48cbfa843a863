# libipt is only a peer to be timed against. Without it, there is no benchmark to build.
find_library(LIBIPT ipt)
if(LIBIPT)
  add_executable(libipt_walk libipt_walk.c)
  target_link_libraries(libipt_walk PRIVATE ptscope_core ${LIBIPT})
endif()
