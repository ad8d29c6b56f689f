add_subdirectory(TRT)
add_subdirectory(Kernel)
add_subdirectory(Plan)
