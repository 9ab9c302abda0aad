slicerMacroBuildScriptedModule(
  NAME LevelSetsOfProbabilities
  SCRIPTS
    LevelSetsOfProbabilities.py
    LevelSetsOfProbabilitiesLib/__init__.py
    LevelSetsOfProbabilitiesLib/logic.py
    LevelSetsOfProbabilitiesLib/selftest.py
    LevelSetsOfProbabilitiesLib/widget.py
  RESOURCES
    Resources/Icons/LevelSetsOfProbabilities.png
    Resources/UI/LevelSetsOfProbabilities.ui
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT LevelSetsOfProbabilities.py)
endif()
