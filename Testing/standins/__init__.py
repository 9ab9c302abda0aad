"""What the slicer-core wheel lacks of the desktop application. MRML, the logics and `slicer.util` are the real ones."""
