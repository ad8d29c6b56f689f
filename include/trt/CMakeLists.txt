
add_subdirectory(Dialect/TRT)
