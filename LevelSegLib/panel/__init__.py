"""The parts that both panels are built from. Each reads the scene in `refresh`, and changes it when the user acts."""
