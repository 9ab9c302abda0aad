option(BUILD_TESTING "Register the self-tests" ON)
enable_testing()

function(ctkMacroCompilePythonScript)
  cmake_parse_arguments(ARG "NO_INSTALL_SUBDIR" "TARGET_NAME;DESTINATION_DIR;INSTALL_DIR" "SCRIPTS;RESOURCES" ${ARGN})
  if(ARG_UNPARSED_ARGUMENTS OR NOT (ARG_TARGET_NAME AND ARG_SCRIPTS AND ARG_NO_INSTALL_SUBDIR))
    message(FATAL_ERROR "Wrong arguments: ${ARGN}")
  endif()
  foreach(file IN LISTS ARG_SCRIPTS ARG_RESOURCES)
    configure_file(${file} ${ARG_DESTINATION_DIR}/${file} COPYONLY)
  endforeach()
  install(DIRECTORY ${ARG_DESTINATION_DIR}/ DESTINATION ${ARG_INSTALL_DIR})
endfunction()

function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(ARG "WITH_GENERIC_TESTS" "NAME" "SCRIPTS;RESOURCES" ${ARGN})
  ctkMacroCompilePythonScript(
    ${ARG_UNPARSED_ARGUMENTS} TARGET_NAME ${ARG_NAME} SCRIPTS ${ARG_SCRIPTS} RESOURCES ${ARG_RESOURCES} NO_INSTALL_SUBDIR
    DESTINATION_DIR ${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR}
    INSTALL_DIR ${Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR}
    )
endfunction()

function(slicer_add_python_unittest)
  cmake_parse_arguments(ARG "" "SCRIPT" "" ${ARGN})
  get_filename_component(name ${ARG_SCRIPT} NAME_WE)
  add_test(NAME py_${name} COMMAND Slicer)
endfunction()
