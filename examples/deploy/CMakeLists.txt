cmake_minimum_required(VERSION 3.16)
project(upscale CXX)

find_package(tensmith 0.1 REQUIRED)

add_executable(upscale upscale.cpp)
target_compile_features(upscale PRIVATE cxx_std_11)
target_link_libraries(upscale PRIVATE tensmith::tensmith)

# One file to copy to a board or a phone.
add_executable(upscale-static upscale.cpp)
target_compile_features(upscale-static PRIVATE cxx_std_11)
target_link_libraries(upscale-static PRIVATE tensmith::static)
