"""Choose which candidates tuning tries, and which of them wins."""
