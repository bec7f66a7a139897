"""Gymnasium's classic control tasks, as compiled environments with vector observations."""
