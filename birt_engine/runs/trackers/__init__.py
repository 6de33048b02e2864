"""Live logging to TensorBoard, MLflow and W&B, from a run's event log. Imports without torch."""
