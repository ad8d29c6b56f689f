
add_subdirectory(Support)
