"""What users call: compiling a model, and asking its kernel."""
