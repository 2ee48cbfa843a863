# Defines ptscope::ptscope, the shared library, and ptscope::static.

# Found as /lib/cmake/ptscope, through the link to /usr/lib, it would look for /include.
get_filename_component(_ptscope_folder "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
include("${_ptscope_folder}/ptscope-targets.cmake")
unset(_ptscope_folder)
