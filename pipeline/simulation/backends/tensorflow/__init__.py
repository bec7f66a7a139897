"""Trains stacks of neural agents. The drivers know no algorithm; see `NeuralAgent`."""
