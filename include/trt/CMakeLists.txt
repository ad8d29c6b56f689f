
add_subdirectory(Dialect/TRT)
add_subdirectory(Dialect/Kernel)
add_subdirectory(Dialect/Tile)
add_subdirectory(Dialect/Plan)
add_subdirectory(Transforms)
add_subdirectory(Transforms/Tile)
add_subdirectory(Conversion)
