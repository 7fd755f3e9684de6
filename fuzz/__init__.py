"""Coverage-guided fuzzing of the parsers and the compiled transcoder."""
