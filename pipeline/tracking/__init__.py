"""Everything that touches MLflow. It is imported late, so that other work can overlap with it."""
