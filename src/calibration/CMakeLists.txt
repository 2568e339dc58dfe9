plait_layer(calibration USES backend)

# Its loops over a panel's rows are written for the vectorizer.
target_compile_options(plait_calibration PRIVATE $<$<CONFIG:Release>:-O3>)

file(READ text.txt text)
file(READ more_text.txt more_text)
file(CONFIGURE OUTPUT text.inc CONTENT "R\"calibration(@text@\n@more_text@)calibration\"" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS text.txt more_text.txt)
target_include_directories(plait_calibration PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
