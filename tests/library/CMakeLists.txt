# These see only what is published.

add_executable(list_events list_events.c)
target_link_libraries(list_events PRIVATE ptscope_options ptscope::ptscope)

add_executable(contract_test contract_test.c)
target_link_libraries(contract_test PRIVATE ptscope_options ptscope::static PkgConfig::CMOCKA)
add_test(NAME contract_test COMMAND contract_test)
