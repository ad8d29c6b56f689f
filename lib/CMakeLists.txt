add_subdirectory(Dialect)
add_subdirectory(Runtime)
add_subdirectory(Support)
