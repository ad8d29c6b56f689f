add_subdirectory(TRT)
