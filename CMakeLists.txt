cmake_minimum_required(VERSION 3.22...3.28 FATAL_ERROR)

project(LevelSeg)

# example.org stands in for the project's public address.
set(EXTENSION_HOMEPAGE "https://example.org/SlicerLevelSeg")
set(EXTENSION_CONTRIBUTORS "The LevelSeg contributors")
set(EXTENSION_DESCRIPTION "Organs and fibre bundles from a few boxes, and brain tumours from MRI as acquired, on a CPU and offline.")
set(EXTENSION_ICONURL "https://example.org/SlicerLevelSeg/Resources/LevelSeg.png")
set(EXTENSION_SCREENSHOTURLS "https://example.org/SlicerLevelSeg/docs/images/slicer-boxes.png https://example.org/SlicerLevelSeg/docs/images/slicer-tumor.png")
set(EXTENSION_DEPENDS "NA")
set(EXTENSION_LICENSE_FILE ${CMAKE_CURRENT_SOURCE_DIR}/LICENSE)
set(EXTENSION_README_FILE ${CMAKE_CURRENT_SOURCE_DIR}/README.md)

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(LevelSetsOfProbabilities)
add_subdirectory(TumorVariational)

# The shared packages go whole into the modules' folder, with their data and the licence.
file(GLOB_RECURSE shared_resources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} levelseg/* LevelSegLib/*)
list(FILTER shared_resources EXCLUDE REGEX "/(__pycache__|\\.)")
set(shared_scripts ${shared_resources})
list(FILTER shared_scripts INCLUDE REGEX "\\.py$")
list(FILTER shared_resources EXCLUDE REGEX "\\.py$")
ctkMacroCompilePythonScript(
  TARGET_NAME LevelSegShared
  SCRIPTS "${shared_scripts}"
  RESOURCES "${shared_resources}"
  DESTINATION_DIR ${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR}
  INSTALL_DIR ${Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR}
  NO_INSTALL_SUBDIR
  )
install(FILES LICENSE DESTINATION ${Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR}/levelseg COMPONENT RuntimeLibraries)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
