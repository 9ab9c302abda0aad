from levelseg.cli import main

main()
