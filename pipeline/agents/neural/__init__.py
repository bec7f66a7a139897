"""Neural agents. TensorFlow is imported when one runs, not when its options are checked."""
