slicerMacroBuildScriptedModule(
  NAME TumorVariational
  SCRIPTS
    TumorVariational.py
    TumorVariationalLib/__init__.py
    TumorVariationalLib/logic.py
    TumorVariationalLib/prefill.py
    TumorVariationalLib/selftest.py
    TumorVariationalLib/widget.py
  RESOURCES
    Resources/Icons/TumorVariational.png
    Resources/UI/TumorVariational.ui
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT TumorVariational.py)
endif()
