add_subdirectory(TRT)
add_subdirectory(Kernel)
add_subdirectory(Plan)
add_subdirectory(Tile)
