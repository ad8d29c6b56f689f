add_subdirectory(Dialect)
add_subdirectory(Import)
add_subdirectory(Runtime)
add_subdirectory(Support)
