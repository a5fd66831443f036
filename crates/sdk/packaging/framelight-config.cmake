# Defines framelight::sdk, the header-only SDK of the framelight profiler.
if(NOT TARGET framelight::sdk)
    # The path is relative to this file, so the tarball can be unpacked anywhere.
    get_filename_component(_framelight_include "${CMAKE_CURRENT_LIST_DIR}/../../../include" ABSOLUTE)
    add_library(framelight::sdk INTERFACE IMPORTED)
    set_target_properties(framelight::sdk PROPERTIES
        INTERFACE_INCLUDE_DIRECTORIES "${_framelight_include}"
        INTERFACE_LINK_LIBRARIES "${CMAKE_DL_LIBS}")
    unset(_framelight_include)
endif()
