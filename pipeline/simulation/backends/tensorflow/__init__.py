"""Trains stacks of neural agents. The drivers know no algorithm; see `NeuralAgent`."""

from pipeline.simulation.backends.tensorflow.runner import create_runner

__all__ = ["create_runner"]
