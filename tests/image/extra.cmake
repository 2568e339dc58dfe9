find_package(ZLIB REQUIRED)
target_link_libraries(image_test PRIVATE ZLIB::ZLIB)

# tests/full/test_images.py runs this.
add_executable(image_cost full/image_cost.cpp)
target_link_libraries(image_cost PRIVATE plait_image)
